"""The units of distances and of hyperparameters, as far as the table and the user's words tell."""

from gpbayes.spec.durations import SECONDS
from gpbayes.spec.wording import Wording
from gpbayes.tables.inputs import Input, TimeInput
from gpbayes.tables.problem import Parameter, Problem, Role


def distance_unit(column: Input, wording: Wording) -> str:
    """What distances along an input are counted in, or nothing. One called "week" counts weeks."""
    if isinstance(column, TimeInput):
        return _plural(column.unit)
    words = (wording.label(column.name), column.name)
    implied = (word.lower() for word in words if word.lower().removesuffix("s") in SECONDS)
    return _plural(wording.unit(column.name) or next(implied, ""))


def measured(amount: str, unit: str) -> str:
    """A number that is already text, with any unit: "1 week", "2.5 weeks" and "3 ms"."""
    single = amount == "1" and unit.removesuffix("s") in SECONDS
    return f"{amount} {unit.removesuffix('s') if single else unit}".strip()


def latent_unit(problem: Problem, wording: Wording) -> str:
    """The unit of y, if the function is fitted on its scale."""
    plain = not (problem.likelihood.spec.link.latent or problem.response.transform)
    return wording.unit(problem.response.name) * plain


def parameter_unit(parameter: Parameter, problem: Problem, wording: Wording) -> str:
    """A scale of y has its unit, and a length has the unit that its inputs share."""
    if parameter.unit:
        return _plural(parameter.unit)
    if parameter.role in (Role.AMPLITUDE, Role.NOISE):
        return latent_unit(problem, wording)
    columns: list[int] = []
    for factor in (factor for term in problem.terms for factor in term.factors):
        # A periodic kernel's lengthscale is a share of its period, and so has no unit.
        lengths = [factor.period] * len(factor.columns) if factor.period else factor.lengthscales
        pairs = zip(factor.columns, lengths, strict=False)
        columns += [column for column, name in pairs if name == parameter.name]
    return shared_unit(tuple(columns), problem, wording)


def shared_unit(columns: tuple[int, ...], problem: Problem, wording: Wording) -> str:
    """The unit of distances along some columns of the rows, if they have the same."""
    encoding = problem.encoding
    units = {distance_unit(encoding.variables[i], wording) for i in encoding.behind(columns)}
    return units.pop() if len(units) == 1 else ""


def _plural(unit: str) -> str:
    return f"{unit}s" if unit in SECONDS else unit
