"""Which of a model's hyperparameters is which of the problem's, and in what form."""

import heapq
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from gpbayes.external.pymc.units import Units
from gpbayes.external.renames import Rename
from gpbayes.records.user_model import Unknown
from gpbayes.spec.errors import InputError, did_you_mean, listed
from gpbayes.spec.kernels import Kind
from gpbayes.tables.arrays import Vector
from gpbayes.tables.problem import Parameter, Problem, Role

# Names only decide which matching is tried first.
USUAL_NAMES = {
    Role.LENGTHSCALE: r"ls|ell|ℓ|rho|len|^l\b|^l_",
    Role.AMPLITUDE: r"eta|η|amp|_f\b|signal|scale$",
    Role.NOISE: r"sigma|σ|noise|tau|^s2?$",
    Role.PERIOD: r"per",
    Role.ALPHA: r"alpha|α",
    Role.DISPERSION: r"alpha|α|phi|disp",
    Role.SHAPE: r"alpha|α|shape",
    Role.DF: r"nu|ν|df",
    Role.INTERCEPT: r"intercept|mu|^[ab]0?$",
}
# The costs of a pairing. A prior that agrees says more than a name, and a name more than a form.
OTHER_PRIOR, SAME_NAME, UNUSUAL_NAME, UNUSUAL_FORM, OUT_OF_ORDER = 1.0, 0.5, 0.4, 0.15, 0.01


@dataclass(frozen=True)
class Matching:
    """For each of the problem's free parameters, the unknown that stands for it."""

    positions: tuple[int, ...]
    renames: tuple[Rename, ...]

    def theirs(self, values: Vector) -> Vector:
        """Their hyperparameters, given ours."""
        theirs = np.empty(len(values))
        theirs[list(self.positions)] = [*map(forward, self.renames, values)]
        return theirs

    def slopes(self, values: Vector) -> Vector:
        """The derivative of each of theirs by ours, in our order."""
        return np.array([*map(slope, self.renames, values)])


def forward(rename: Rename, ours: float) -> float:
    """Their value, given ours."""
    theirs = rename.factor * ours**rename.power
    return float(np.log(theirs) if rename.logged else theirs)


def slope(rename: Rename, ours: float) -> float:
    """The derivative of `forward`."""
    return float(
        rename.power * (1 / ours if rename.logged else rename.factor * ours ** (rename.power - 1))
    )


def stated(problem: Problem, unknowns: Sequence[Unknown], given: Sequence[Rename]) -> list[Rename]:
    """The user's renames, entry by entry. A vector is paired by its labels, or else in order."""
    renames: list[Rename] = []
    variables = dict.fromkeys(unknown.variable for unknown in unknowns)
    for rename in given:
        theirs = [u.label for u in unknowns if rename.theirs in (u.label, u.variable)]
        ours = [name for name in problem.names if rename.ours in (name, name.partition("[")[0])]
        if not theirs:
            raise InputError(
                f'The PyMC model has no hyperparameter "{rename.theirs}".'
                f"{did_you_mean(rename.theirs, variables)} It has {listed(variables)}. In rename, "
                "its name comes first, and is that of the variable with the prior."
            )
        if not ours:
            value = problem.parameter(rename.ours).value
            raise InputError(f"{rename.ours} is fixed at {value:g}, so nothing is renamed to it.")
        labelled = [rename.theirs + name.removeprefix(rename.ours) for name in ours]
        theirs = labelled if {*labelled} == {*theirs} else theirs
        renames += [replace(rename, theirs=t, ours=o) for t, o in zip(theirs, ours, strict=False)]
    for side in ([r.theirs for r in renames], [r.ours for r in renames]):
        if twice := [name for name in side if side.count(name) > 1]:
            raise InputError(f"rename gives {twice[0]} twice. Keep one of them.")
    return renames


def matchings(
    problem: Problem,
    unknowns: Sequence[Unknown],
    units: Units,
    given: Sequence[Rename],
    same_prior: Callable[[int, Rename], bool],
    signed: Sequence[bool],
) -> Iterator[Matching]:
    """Every matching that keeps the `given` renames, the most plausible first."""
    labels, fixed = [u.label for u in unknowns], {rename.ours: rename for rename in given}
    free = [j for j, label in enumerate(labels) if label not in {r.theirs for r in given}]

    def options(i: int, parameter: Parameter) -> Iterator[tuple[float, int, Rename]]:
        if rename := fixed.get(parameter.name):
            yield 0.0, labels.index(rename.theirs), rename
            return
        for j in free:
            usual = re.search(USUAL_NAMES.get(parameter.role, "coef"), labels[j].lower())
            cost = UNUSUAL_NAME * (not usual) - SAME_NAME * (
                _plain(labels[j]) == _plain(parameter.name)
            )
            cost += OUT_OF_ORDER * (i - j) ** 2 / len(labels) ** 2
            for oddity, form in _forms(problem, parameter, units, labels[j], signed[j]):
                yield cost + oddity + OTHER_PRIOR * (not same_prior(j, form)), j, form

    choices = [list(options(i, parameter)) for i, parameter in enumerate(problem.free)]
    least = [min(cost for cost, *_ in each) for each in choices]
    tie = count()
    queue: list[tuple[float, int, Matching]] = [(0.0, next(tie), Matching((), ()))]
    while queue:  # A best-first search, with each cost counted from the least that it could be.
        cost, _, matching = heapq.heappop(queue)
        if (i := len(matching.positions)) == len(choices):
            yield matching
            continue
        for more, j, rename in choices[i]:
            if j not in matching.positions:
                longer = Matching((*matching.positions, j), (*matching.renames, rename))
                heapq.heappush(queue, (cost + more - least[i], -next(tie), longer))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _forms(
    problem: Problem, parameter: Parameter, units: Units, label: str, signed: bool
) -> Iterator[tuple[float, Rename]]:
    """The forms in which people write a parameter, each with a cost for being unusual."""
    if not parameter.positive:
        yield 0.0, Rename(label, parameter.name)
        return
    scale = parameter.role in (Role.AMPLITUDE, Role.NOISE)
    for rank, factor in enumerate(dict.fromkeys(_factors(problem, parameter, units))):
        for power in (1, 2, -2) if scale else (1, -1, 2):
            oddity = UNUSUAL_FORM * (bool(rank) + (power != 1))
            if signed:
                yield oddity, Rename(label, parameter.name, power, factor**power, logged=True)
            if not signed or power == 1:
                yield oddity + signed, Rename(label, parameter.name, power, factor**power)


def _factors(problem: Problem, parameter: Parameter, units: Units) -> Iterator[float]:
    """What a parameter may be multiplied by in their model, the likeliest first."""

    def scales(column: int) -> list[float]:
        return [each.scale for each in units.x[column]] if column < len(units.x) else []

    name, of_y = parameter.name, 1 / units.y.scale if units.y else 1.0
    if parameter.role in (Role.AMPLITUDE, Role.NOISE):
        yield of_y
    for term in problem.terms:
        for factor in term.factors:
            if name == term.amplitude and factor.kind is Kind.LINEAR:  # PyMC's is not standardised.
                yield from (of_y * each / factor.scale[0] for each in scales(factor.columns[0]))
            elif name == factor.period:
                yield from (1 / each for each in scales(factor.columns[0]))
            elif name in factor.lengthscales and factor.kind is Kind.PERIODIC:
                yield 0.5
            elif name in factor.lengthscales:
                found = scales(factor.columns[factor.lengthscales.index(name)])
                yield from (1 / each for each in found)
                if factor.kind is Kind.MATERN12:  # PyMC's Exponential is exp(-r/2).
                    yield 0.5 / next(iter(found), 1)
    yield 1.0


def in_words(rename: Rename, problem: Problem) -> str:
    """What one of their variables is, in the problem's conventions."""
    formula, kind = str(rename).removeprefix(f"{rename.theirs}="), ""
    if problem.parameter(rename.ours).role in (Role.AMPLITUDE, Role.NOISE) and not rename.logged:
        kind = {1.0: "an sd, ", 2.0: "a variance, ", -2.0: "a precision, "}.get(
            round(rename.power, 6), ""
        )
    cycles = (f for term in problem.terms for f in term.factors if f.kind is Kind.PERIODIC)
    halved = rename.factor == 0.5 and any(rename.ours in f.lengthscales for f in cycles)
    return f"`{rename.theirs}` is {kind}{formula}" + " (PyMC's Periodic halves it)" * halved
