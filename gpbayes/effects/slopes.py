"""Slopes along a column of the table, as central differences of the function."""

import numpy as np

from gpbayes.closed_form.kernels import Named, columns_of
from gpbayes.closed_form.kernels.resolution import finest_step
from gpbayes.records.functionals import Stencil
from gpbayes.spec.errors import InputError, did_you_mean, listed
from gpbayes.spec.study import Forecast
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.inputs import LabelInput, TimeInput
from gpbayes.tables.problem import KernelFactor, Problem, Term
from gpbayes.tables.reading.cells import folded
from gpbayes.tables.targets import variables_of

# The step of a central difference, as a share of the distance over which the function changes.
# Rounding costs the variance 1e-16 / step² of its prior. Truncation costs it step², or one step if
# the function has only one derivative.
STEP, ROUGH_STEP = 1e-3, 3e-5
TRIAL_STEP = 1e-6  # Of a column's range, to see how fast it moves the kernel's inputs.


def scale_of(problem: Problem, slope: str | None) -> str:
    """A sentence on the units of terms, contrasts and slopes."""
    scale = problem.likelihood.spec.link.latent or problem.response.label
    if slope is None:
        return f"They are in units of {scale}."
    each = problem.encoding.variables[_positions(problem, slope)[0]]
    unit = each.unit if isinstance(each, TimeInput) else f"unit of {each.column}"
    return f"They are changes in {scale} per {unit}."


def _positions(problem: Problem, column: str) -> list[int]:
    """The variables that are read from a column."""
    encoding = problem.encoding
    named = [each.column for each in encoding.variables]
    for spelled in (str, folded):
        if found := [i for i, name in enumerate(named) if spelled(name) == spelled(column)]:
            return found
    raise InputError(
        f'The model has no input or covariate "{column}" to give a slope along.'
        f"{did_you_mean(column, encoding.columns)} It has {listed(encoding.columns) or 'none'}."
    )


def differentiable(problem: Problem, asked: Forecast) -> tuple[list[int], list[KernelFactor]]:
    """The variables that a slope moves and the kernels that read them, if there is a derivative."""
    encoding, positions = problem.encoding, _positions(problem, str(asked.slope))
    if not (moved := set(positions) & set(variables_of(problem, asked.terms))):
        raise InputError(f'The terms asked for do not depend on "{asked.slope}".')
    if any(isinstance(encoding.variables[i], LabelInput) for i in moved):
        raise InputError(
            f'"{asked.slope}" holds labels, which have no slope. Compare them with minus instead.'
        )
    factors = [
        factor
        for term in problem.terms_of(asked.terms)
        for factor in term.factors
        if moved.intersection(encoding.behind(factor.columns))
    ]
    for factor in factors:
        if not factor.kind.spec.derivatives:
            raise InputError(
                f"A function from {factor.kind}() has no derivative, so it has no slope along "
                f'"{asked.slope}". Leave that term out with term, compare two rows with minus, or '
                "fit a smoother kernel such as matern32()."
            )
    return positions, factors


def central_difference(problem: Problem, asked: Forecast, named: Named, x: Matrix) -> Stencil:
    """The rows on either side of each row of x, and their weights."""
    positions, factors = differentiable(problem, asked)
    encoding, first = problem.encoding, positions[0]
    logged = {i: encoding.variables[i].column != encoding.variables[i].name for i in positions}
    value = np.exp(x[:, first]) if logged[first] else x[:, first]

    def at(values: Vector) -> Matrix:
        moved = x.copy()
        for i, is_log in logged.items():
            moved[:, i] = np.log(values) if is_log else values
        return encoding.rows(moved).x

    extent = value if any(logged.values()) else np.ptp(problem.rows.x[:, first]) or 1.0
    trial = TRIAL_STEP * extent
    terms = [Term("", "", tuple(factors))]
    columns = list(columns_of(terms))
    spreads = problem.rows.x[:, columns].std(axis=0)
    share = ROUGH_STEP if any(each.kind.spec.derivatives == 1 for each in factors) else STEP
    # Only the kernel's step shrinks for roughness. Along a nearly flat input, a shorter step would
    # lose the slope to rounding.
    steps = np.minimum(
        [share * finest_step(terms, named, column) for column in columns],
        STEP * np.where(spreads > 0, spreads, np.inf),
    )
    speed = (abs(at(value + trial) - x)[:, columns] / steps).max(axis=1) / trial
    step = 1 / np.maximum(speed, 1 / (STEP * extent))
    upper, lower = value + step, value - step
    return [(1 / (upper - lower), at(upper)), (-1 / (upper - lower), at(lower))]
