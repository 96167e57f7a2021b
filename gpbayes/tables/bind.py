"""Bind a model to a table."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from gpbayes.spec.covariates import COVARIATES, INTERCEPT, ColumnUse, HasColumn
from gpbayes.spec.errors import InputError, listed
from gpbayes.spec.kernels import Basic
from gpbayes.spec.model import Model
from gpbayes.spec.noise import MAX_NOISE_FUNCTIONS, Varying
from gpbayes.spec.terms import flatten
from gpbayes.tables import covariates, defaults
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.encoding import (
    Encoding,
    NoiseBasis,
    refuse_rows,
    refuse_too_large,
    refuse_too_small,
)
from gpbayes.tables.inputs import (
    Input,
    LabelInput,
    NumberInput,
    holds_words,
    input_name,
    measured_input,
)
from gpbayes.tables.problem import JITTER, LATENT_JITTER, Problem, Role
from gpbayes.tables.reading import Source, Table, read_table
from gpbayes.tables.resolve import Resolver
from gpbayes.tables.response import Response
from gpbayes.tables.rough import rough_latent

MAX_PARAMETERS = 100  # Neither sampler can integrate over more in useful time.
MIN_UNEXPLAINED = 0.01  # Of the spread of y: the least that default priors leave to the kernel.
MIN_LINK_SCALE = 0.5  # Sparse counts and labels understate how far their log rate moves.
# Words in a column's name, and how strongly each says latitude (above 0) or longitude (below 0).
COORDINATE_WORDS = {
    r"[a-z]?lat(s|dd|deg|itud\w*)?|breite\w*": 2,
    r"[a-z]?(lon|long|lng)(s|dd|deg|itud\w*)?|l(ä|ae)nge\w*": -2,
    r"north(ing)?|y": 1,
    r"east(ing)?|x": -1,
}


def columns_of(model: Model, has: HasColumn | None = None) -> tuple[str, ...]:
    """Every column that the model reads.

    Until `has` tells what the table holds, "log(price)" may be a column's name, and so may "price".
    """
    if has is None:
        literal, parsed = columns_of(model, lambda _: True), columns_of(model, lambda _: False)
        return tuple(dict.fromkeys([*parsed, *literal]))
    variables = [ColumnUse.of(name, has) for name in _input_names(model)]
    variables += [each for covariate in model.covariates for each in covariate.variables(has)]
    others = (model.y, model.y_error, model.exposure)
    return tuple(dict.fromkeys([*(each.column for each in variables), *filter(None, others)]))


def measured_columns(model: Model, has: HasColumn) -> tuple[str, ...]:
    """The columns that the model reads as numbers or dates, and not as labels."""
    others = (model.y, model.y_error, model.exposure)
    grouped = {
        name for k in kernels_of(model) if k.kind.spec.inputs == "labels" for name in k.columns
    }
    inputs = [*_input_names(model, labels=False), *(x for x in model.x if x not in grouped)]
    variables = [ColumnUse.of(name, has) for name in inputs]
    variables += [each for covariate in model.covariates for each in covariate.variables(has)]
    names = [each.column for each in variables if each.function != "factor"]
    return tuple(dict.fromkeys([*names, *filter(None, others)]))


def bind(model: Model, source: Source, known: Encoding | None = None) -> Problem:
    """Encode the rows and resolve every default.

    Rows with a missing y or a missing input are left out; `Problem.positions` tells which are kept.
    The `known` encoding of a larger table keeps its covariates, though some may be constant here.
    """
    table = read_table(source, wanted=columns_of(model))
    response, y = read_response(model, table)
    observed = ~np.isnan(y)
    if not observed.any():
        raise InputError(f'{table.name} has no rows with a value of "{response.name}".')

    with_y = table if observed.all() else table.take(np.flatnonzero(observed))
    products = () if known else covariates.products_of(model, with_y)
    encoding = known or covariates.with_variables(_encoding(model, with_y), products, with_y)
    if response.name in encoding.columns:
        raise InputError(f'"{response.name}" cannot be both an input and the column to model.')
    try:
        rows = encoding.encode(table)
    except InputError:
        _refuse_words(encoding, table)
        raise
    used = observed & ~np.isnan(rows.x).any(axis=1)
    if not used.any():
        wanted = listed(columns_of(model, table.has))
        raise InputError(f"{table.name} has no row with a value in all of {wanted}.")
    names = (response.name, *(each.name for each in encoding.variables))
    for name, values in zip(names, (y, *rows.x.T), strict=False):
        refuse_too_small(table, name, values[used])
    if encoding.error and rows.error is not None:
        refuse_rows(
            table, encoding.error, used & np.isnan(rows.error), "leaves y without its error"
        )
    if encoding.exposure and rows.exposure is not None:
        fault = "is no exposure for a count; if nothing was observed, leave the count blank"
        refuse_rows(table, encoding.exposure, used & ~(rows.exposure > 0), fault)
    rows, y = rows.take(used), response.forward(y[used])
    if products:
        encoding = covariates.with_coefficients(encoding, model, products, table, rows.x)
        rows = encoding.rows(rows.x, rows.error, rows.exposure)

    def position(name: str) -> int:
        return encoding.names.index(input_name(table, name))

    if isinstance(model.noise, Varying):
        basis = _noise_basis(model.noise, encoding, rows.x, position)
        encoding, rows = (
            replace(encoding, noise_basis=basis),
            replace(rows, noise_basis=basis.at(rows.x)),
        )
    problem = Problem(
        (), (), rows, y, np.flatnonzero(used), 0.0, encoding, response.given(y), model.likelihood
    )
    return _without_noise(_resolved(problem, model, position), table)


def kernels_of(model: Model) -> list[Basic]:
    """Every factor of every term, each with its columns named."""
    return [leaf.kernel for term in flatten(model.kernel, model.x) for leaf in term.leaves]


def _input_names(model: Model, *, labels: bool = True) -> list[str]:
    kernels = [k for k in kernels_of(model) if labels or k.kind.spec.inputs != "labels"]
    of_noise = model.noise.columns if isinstance(model.noise, Varying) else ()
    return [*(model.x if labels else ()), *(name for k in kernels for name in k.columns), *of_noise]


def _encoding(model: Model, table: Table) -> Encoding:
    def find(text: str) -> str:
        return input_name(table, text)

    names = list(dict.fromkeys(map(find, _input_names(model))))
    measured = set(map(find, _input_names(model, labels=False)))
    grouped = {
        find(c) for k in kernels_of(model) if k.kind.spec.inputs == "labels" for c in k.columns
    }
    # An x that the kernel reads only through its log is not a second input.
    logged = {ColumnUse.of(name, table.has).column for name in measured if not table.has(name)}
    names = [name for name in names if name not in logged - measured - grouped]

    def learn(name: str) -> Input:
        if name in grouped - measured:
            return LabelInput.learn(table, name)
        return measured_input(table, ColumnUse.of(name, table.has), model.time_unit)

    pairs = []
    for kernel in kernels_of(model):
        if kernel.geographic:
            if len(kernel.columns) != 2:
                raise InputError(f"{kernel} takes two columns: longitude and latitude.")
            given = [*map(find, kernel.columns)]
            pairs.append(pair := sorted(given, key=_says_latitude))
            if pair != given:
                first, second = sorted(map(names.index, pair))
                names[first], names[second] = pair
    spheres = [(names.index(longitude), names.index(latitude)) for longitude, latitude in pairs]
    return Encoding(
        tuple(map(learn, names)),
        tuple(dict.fromkeys(spheres)),
        error=model.y_error and table.find(model.y_error),
        exposure=model.exposure and table.find(model.exposure),
    )


def _says_latitude(name: str) -> int:
    words = re.findall(r"[^\W\d_]+", re.sub("([a-z])([A-Z])", r"\1 \2", name).lower())
    return sum(
        weight
        for pattern, weight in COORDINATE_WORDS.items()
        if any(re.fullmatch(pattern, word) for word in words)
    )


def _refuse_words(encoding: Encoding, table: Table) -> None:
    """Refuse a numeric input that holds only words, and suggest the kernel for labels."""
    for each in encoding.inputs:
        if (
            isinstance(each, NumberInput)
            and any(table.labels(each.column))
            and holds_words(table, each.column)
        ):
            group = f"group({each.name!r})"
            raise InputError(
                f'{table.name}: "{each.name}" holds labels, which only group() can read. Take it '
                f'out of x, and use the kernel "matern52() + {group}" to give each label an '
                f'offset, or "matern52() * {group}" to give each a curve of its own. Or make it a '
                "covariate."
            )


def read_response(model: Model, table: Table) -> tuple[Response, Vector]:
    """The column to model and its values, if the transform and the likelihood allow them all."""
    response = Response(table.find(model.y), model.transform)
    y = table.numbers(response.name)
    refuse_too_large(table, response.name, y)
    if response.transform:
        refuse_rows(table, response.name, y <= -response.shift, f"has no {response.transform}")
    support = model.likelihood.spec.support
    wrong = y < support.lowest
    if support.discrete:
        wrong |= y % 1 > 0
    trials = table.numbers(model.trials) if model.trials else np.ones(1)
    refuse_rows(table, model.trials or "", trials % 1 > 0, "is not a whole number of trials")
    wrong |= y > support.highest * trials
    refuse_rows(table, response.name, wrong, support.fault)
    return response, y


def _noise_basis(
    noise: Varying, encoding: Encoding, x: Matrix, position: Callable[[str], int]
) -> NoiseBasis:
    columns = tuple(map(position, noise.columns)) or encoding.continuous
    along = x[:, list(columns)]
    if not columns or not np.ptp(along, axis=0).all():
        raise InputError(f"{noise} needs input columns of numbers or dates that vary.")
    functions = noise.functions or max(
        defaults.MIN_NOISE_FUNCTIONS, defaults.NOISE_FUNCTIONS // len(columns)
    )
    if functions * len(columns) > MAX_NOISE_FUNCTIONS:
        raise InputError(
            f"{noise} would have over {MAX_NOISE_FUNCTIONS} coefficients. Name the columns that "
            f"the noise depends on, as in varying({encoding.names[columns[0]]!r})."
        )
    return NoiseBasis(
        columns, tuple(along.min(0).tolist()), tuple(along.max(0).tolist()), functions
    )


def _resolved(problem: Problem, model: Model, position: Callable[[str], int]) -> Problem:
    """Add the mean, the terms and the parameters to a problem that has only its rows."""
    spec, y = model.likelihood.spec, rough_latent(problem)
    mean = float(y.mean()) if model.mean is None else model.mean

    def total_scale() -> float:
        spread = math.sqrt(np.mean((y - mean) ** 2))
        if spec.support.discrete:
            return max(spread, MIN_LINK_SCALE)
        if spread == 0 or not np.ptp(y):
            rows = "has only one value" if len(y) == 1 else "is the same in every row"
            raise InputError(
                f'"{problem.response.name}" {rows}, so default priors have no scale to go by. '
                "Fix the amplitude and the noise, or give them priors."
            )
        return spread

    unexplained = _unexplained(problem, y - mean)

    def scale() -> float:
        return max(total_scale() * unexplained, MIN_LINK_SCALE * spec.support.discrete)

    resolver = Resolver(problem.encoding, problem.rows.x, position, scale, bool(model.time_unit))
    terms = resolver.terms(flatten(model.kernel, model.x))
    if problem.encoding.coefficients:
        if taken := {INTERCEPT, COVARIATES} & {term.component for term in terms}:
            raise InputError(f'Covariates add a term named "{min(taken)}". Rename the kernel\'s.')
        width = defaults.coefficient_sd(total_scale(), linked=bool(spec.link.latent))
        fixed, of_mean = covariates.mean_terms(
            problem.encoding, width, intercept=model.mean is None
        )
        resolver.parameters |= {parameter.name: parameter for parameter in fixed}
        terms = of_mean + terms
    if "noise" in spec.settings:
        level = model.noise.level if isinstance(model.noise, Varying) else model.noise
        resolver.declare("noise", Role.NOISE, level, lambda: defaults.noise(scale()))
    if not spec.conjugate:  # On the scale of y, the mean is a constant, as it is for a Gaussian.
        # Covariates bring a term for the intercept, which is integrated out along with them.
        given = model.mean if spec.link.latent and not model.covariates else mean
        resolver.declare("intercept", Role.INTERCEPT, given, lambda: defaults.intercept(y))
    for name, prior in spec.parameters.items():
        resolver.declare(name, Role(name), getattr(model, name), prior)
    if problem.rows.noise_basis is not None:
        for number in range(1, problem.rows.noise_basis.shape[1] + 1):
            name = f"noise.coefficient[{number}]"
            resolver.declare(name, Role.NOISE_COEFFICIENT, None, defaults.NOISE_COEFFICIENT)
    if len(resolver.parameters) > MAX_PARAMETERS:
        raise InputError(
            f"The model has {len(resolver.parameters)} hyperparameters, and the limit is "
            f"{MAX_PARAMETERS}. Use fewer inputs or terms, or isotropic=True."
        )
    parameters = tuple(resolver.parameters.values())
    return replace(
        problem, parameters=parameters, terms=terms, mean=mean if spec.conjugate else 0.0
    )


def _unexplained(problem: Problem, residual: Vector) -> float:
    """The share of the spread of y that a least-squares fit of the covariates leaves."""
    encoding, spare = problem.encoding, len(problem) - len(problem.encoding.coefficients)
    if not encoding.coefficients or spare < 2 or not residual.any():
        return 1.0
    design = covariates.standardised(encoding, problem.rows.x[:, list(encoding.design)])
    left = residual - design @ np.linalg.lstsq(design, residual)[0]
    share = math.sqrt(left @ left / spare / np.mean(residual**2))
    return min(max(share, MIN_UNEXPLAINED), 1.0)


def _without_noise(problem: Problem, table: Table) -> Problem:
    """Add jitter if some rows have no noise, and refuse such rows at the same inputs."""
    if not (spec := problem.likelihood.spec).conjugate:  # Measurements show finer detail.
        return replace(problem, jitter=LATENT_JITTER if spec.support.discrete else JITTER)
    if problem.parameter("noise").value != 0:
        return problem
    exact = (
        problem
        if problem.rows.error is None
        else problem.take(np.flatnonzero(problem.rows.error == 0))
    )
    repeats = pd.DataFrame(exact.rows.x).duplicated().to_numpy()
    if repeats.any():
        same = (exact.rows.x == exact.rows.x[repeats.argmax()]).all(axis=1)
        raise InputError(
            f"{table.name}: {listed(table.where(int(row)) for row in exact.positions[same])} have "
            "the same inputs, which a model without noise cannot fit. Let the noise be fitted, "
            "or average those rows."
        )
    return replace(problem, jitter=JITTER) if len(exact) else problem
