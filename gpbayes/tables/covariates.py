"""Turn a model's covariates into the columns of a design matrix, coded as R's formulas are."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache
from itertools import product

import numpy as np

from gpbayes.spec.covariates import COVARIATES, INTERCEPT, ColumnUse
from gpbayes.spec.errors import InputError, listed
from gpbayes.spec.kernels import Kind
from gpbayes.spec.model import Model
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.encoding import Coefficient, Encoding
from gpbayes.tables.inputs import Input, LabelInput, TimeInput, holds_words, measured_input
from gpbayes.tables.problem import KernelFactor, Parameter, Role, Term
from gpbayes.tables.reading import Table
from gpbayes.tables.reading.cells import typed_value

MAX_COEFFICIENTS = 200  # Each costs a solve, and a line of the report.
# The sine of the angle between a column and the span of those before it. Below the first, it is
# their combination to rounding error. The second is a variance inflation factor of 1,000.
COLLINEAR, NEARLY_COLLINEAR = 1e-7, 1000**-0.5
PARTNER = 0.01  # The smallest standardised weight in such a combination that is worth naming.

type Products = Sequence[Sequence[Input]]  # The variables of each covariate.


def with_variables(encoding: Encoding, products: Products, table: Table) -> Encoding:
    """Add the columns that the covariates read, unless the kernel reads them the same way."""
    learned = (each for term in products for each in term)
    extra = tuple(dict.fromkeys(each for each in learned if each not in encoding.inputs))
    for each in extra:
        try:
            each.encode(table)
        except InputError as error:
            if each.column != each.name:
                raise
            advice = f'If it holds labels, write the covariate as "factor({each.name})".'
            raise InputError(f"{error} {advice}") from None
    return replace(encoding, covariates=extra)


def with_coefficients(
    encoding: Encoding, model: Model, products: Products, table: Table, x: Matrix
) -> Encoding:
    """Add the design's columns, given the variables `x` of the rows that are fitted."""
    variables = encoding.variables
    terms = [tuple(map(variables.index, term)) for term in products]
    levels = {
        i: _levels(each, x[:, i], table.categories.get(each.name, ()))
        for i, each in enumerate(variables)
        if isinstance(each, LabelInput) and any(i in term for term in terms)
    }
    present = {frozenset(), *map(frozenset, terms)}
    coefficients: list[Coefficient] = []
    for term, covariate in zip(terms, model.covariates, strict=True):
        # A label has a reference level wherever the term without it is in the model too.
        choices: list[Sequence[int | None]] = [
            levels[i][frozenset(term) - {i} in present :] if i in levels else [None] for i in term
        ]
        if not all(choices):
            raise _constant(covariate.formula)
        if len(coefficients) + np.prod([*map(len, choices)]) > MAX_COEFFICIENTS:
            raise InputError(
                f'With "{covariate.formula}" there are over {MAX_COEFFICIENTS} coefficients. For '
                "an effect of each of many labels, add group('COLUMN') to the kernel instead."
            )
        for chosen in product(*choices):
            factors = tuple(zip(term, chosen, strict=True))
            name = ":".join(_name(variables[i], level) for i, level in factors)
            coefficients.append(
                Coefficient(
                    name, factors, prior_sd=covariate.prior.sigma if covariate.prior else None
                )
            )
    if any(each.name == INTERCEPT for each in coefficients):
        raise InputError(f'The model has an intercept already. Leave "{INTERCEPT}" out.')
    design = np.column_stack([each.at(x) for each in coefficients])
    # A given mean is the intercept itself, so the columns then keep their own origin.
    centres = design.mean(axis=0) * (model.mean is None)
    spreads = np.sqrt(np.mean((design - centres) ** 2, axis=0))
    for each, column, spread in zip(coefficients, design.T, spreads, strict=True):
        if spread <= len(x) * np.spacing(abs(column).max()):
            raise _constant(each.name)
    encoding = replace(
        encoding,
        levels=tuple(levels.items()),
        typical=tuple(_typical(each, x[:, i]) for i, each in enumerate(variables)),
        coefficients=tuple(
            replace(each, centre=centre, spread=spread)
            for each, centre, spread in zip(
                coefficients, centres.tolist(), spreads.tolist(), strict=True
            )
        ),
    )
    for name, partners in dependent_columns(encoding, design, COLLINEAR):
        raise InputError(
            f'The covariates are collinear: "{name}" follows exactly from {listed(partners)}, so '
            "the data cannot tell their effects apart. Leave one out, or if it is a product of "
            "labels, add each of its labels as a covariate too."
        )
    return encoding


def mean_terms(
    encoding: Encoding, default_sd: float, *, intercept: bool
) -> tuple[tuple[Parameter, ...], tuple[Term, ...]]:
    """Normal coefficients, integrated out: a linear kernel whose amplitude is fixed.

    See Rasmussen and Williams, section 2.7. `default_sd` is for a change of one sd in a column.
    """
    coefficients = encoding.coefficients
    sds = [each.prior_sd or default_sd / each.spread for each in coefficients]
    amplitude = max(sd * each.spread for sd, each in zip(sds, coefficients, strict=True))
    line = KernelFactor(
        Kind.LINEAR,
        encoding.design,
        centre=tuple(each.centre for each in coefficients),
        scale=tuple(amplitude / sd for sd in sds),
    )
    parts = [(INTERCEPT, default_sd, KernelFactor(Kind.CONSTANT))] * intercept
    parts.append((COVARIATES, amplitude, line))
    return (
        tuple(Parameter(f"{name}.amplitude", Role.AMPLITUDE, value=sd) for name, sd, _ in parts),
        tuple(Term(name, f"{name}.amplitude", (factor,)) for name, _, factor in parts),
    )


def dependent_columns(
    encoding: Encoding, design: Matrix, limit: float
) -> Iterator[tuple[str, list[str]]]:
    """Each column that lies within `limit` of the span of earlier ones, and which those are."""
    names, unit = [each.name for each in encoding.coefficients], standardised(encoding, design)
    sines = np.zeros(len(names))
    sines[: len(unit)] = abs(np.linalg.qr(unit, mode="r").diagonal()) / np.sqrt(len(unit))
    for column in np.flatnonzero(sines < limit):
        weights = np.linalg.lstsq(unit[:, :column], unit[:, column])[0]
        yield names[column], [f'"{names[i]}"' for i in np.flatnonzero(abs(weights) > PARTNER)]


def standardised(encoding: Encoding, design: Matrix) -> Matrix:
    """The design about its centre, with each column's root mean square at 1."""
    centre, spread = np.array([(each.centre, each.spread) for each in encoding.coefficients]).T
    return np.asarray((design - centre) / spread)


def products_of(model: Model, table: Table) -> Products:
    """Learn how to read each variable of each covariate."""

    @cache
    def learn(variable: ColumnUse) -> Input:
        name = table.find(variable.column)
        if variable.function == "factor" or (not variable.function and _holds_labels(table, name)):
            return LabelInput.learn(table, name)
        return measured_input(table, variable, model.time_unit)

    return [[*map(learn, covariate.variables(table.has))] for covariate in model.covariates]


def _holds_labels(table: Table, name: str) -> bool:
    """Whether a column is categorical, or holds words. True and False count as numbers."""
    if name in table.categories:
        return True
    try:
        table.numbers(name)
    except InputError:
        return holds_words(table, name) and not table.is_time(name)
    return False


def _levels(column: LabelInput, codes: Vector, categories: Sequence[str]) -> tuple[int, ...]:
    """The codes that occur, in the order of any `categories`; or else numbers, and then words."""
    positions = {label: position for position, label in enumerate(categories)}

    def order(code: int) -> tuple[int, Decimal, str]:
        label = column.labels[code]
        number = value if isinstance(value := typed_value(label), Decimal) else Decimal("inf")
        return positions.get(label, len(positions)), number, label.casefold()

    return tuple(sorted(np.unique(codes).astype(int).tolist(), key=order))


def _name(column: Input, level: int | None) -> str:
    if isinstance(column, LabelInput) and level is not None:
        return f"{column.name}[{column.labels[level]}]"
    return f"{column.name}[per {column.unit}]" if isinstance(column, TimeInput) else column.name


def _typical(column: Input, x: Vector) -> float:
    if isinstance(column, LabelInput):
        return float(np.bincount(x.astype(np.intp)).argmax())
    return float(np.quantile(x, 0.5, method="lower"))


def _constant(name: str) -> InputError:
    return InputError(
        f'The covariate "{name}" is the same in every fitted row, so nothing can be learned about '
        "its effect. Leave it out of the model."
    )
