"""Choose a solver from the structure of the kernel, the inputs and the noise."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

import psutil

from gpbayes.closed_form.solvers.basis import basis
from gpbayes.closed_form.solvers.container import container_memory
from gpbayes.closed_form.solvers.dense import Dense
from gpbayes.closed_form.solvers.grouped import grouped
from gpbayes.closed_form.solvers.kronecker import Kronecker
from gpbayes.closed_form.solvers.protocol import Declined, Solver, Structure, describe
from gpbayes.closed_form.solvers.repeats import repeats
from gpbayes.closed_form.solvers.series import Series
from gpbayes.closed_form.solvers.state_space import StateSpace
from gpbayes.closed_form.solvers.toeplitz import Toeplitz
from gpbayes.closed_form.solvers.vecchia import Vecchia
from gpbayes.closed_form.solvers.woodbury import NoiseAlone, with_finite_terms
from gpbayes.spec.errors import InputError, listed
from gpbayes.spec.model import choice

MEMORY_SHARE = 0.5  # Of all there is; the rest is for the table, PyMC and the system.
GIGABYTE = 1e9
# An exact answer is worth a wait: up to this many seconds a likelihood, which is a full-Bayes fit
# in a minute or two, or up to this many times what an approximation would take.
WORTH_WAITING, WORTH_TIMES = 0.02, 3
MAX_COST = 60.0  # Seconds a likelihood. Past it a fit takes days, so the solver must be named.

SOLVERS: dict[str, Callable[[Structure], Solver]] = {
    "dense": Dense,
    "toeplitz": with_finite_terms(Toeplitz),
    "state_space": with_finite_terms(StateSpace),
    "series": with_finite_terms(Series),
    "finite_rank": with_finite_terms(NoiseAlone),
    "repeats": with_finite_terms(repeats),
    "grouped": grouped,
    "kronecker": with_finite_terms(Kronecker),
    "basis": basis,
    "vecchia": Vecchia,
}


@cache
def memory_limit() -> int:
    """The bytes that the solver may use, over all its threads."""
    return int(MEMORY_SHARE * min(psutil.virtual_memory().total, container_memory()))


def choose_solver(structure: Structure, name: str = "auto") -> Solver:
    """The solver of that name, or with "auto" the quickest that suits, exact if that is affordable.

    Raises
    ------
    InputError
        Before anything large is allocated, with the kernels and sizes that would work.
    """
    base, _, size = name.partition(":")
    if size.isdecimal() and (solver := choose_solver(structure, base).sized(int(size))):
        if solver.memory > memory_limit():
            raise InputError(f"The {name} solver cannot fit this model: it needs {_lack(solver)}.")
        return solver
    name = choice(name, ["auto", *SOLVERS], "solver")
    if name != "auto":
        try:
            return _build(name, structure, math.inf)
        except Declined as reason:
            others = listed(_survey(structure)[0])
            instead = f"These suit it: {others}." if others else "No other solver suits it either."
            raise InputError(
                f"The {name} solver cannot fit this model: it needs {reason}. {instead}"
            ) from None
    suited, reasons = _survey(structure)
    if not suited:
        raise InputError(
            f"No solver can fit this model to {len(structure.x):,} distinct inputs. "
            f"{_cause(structure)}Change the model to suit one, or fit fewer rows: any kernel works "
            "on about "
            f"{_max_dense_rows(structure):,}.\n" + "\n".join(reasons)
        )
    return min(suited.values(), key=_rank)


def exact_alternative(structure: Structure, max_cost: float) -> str | None:
    """The name of the quickest exact solver, if a likelihood takes it at most so many seconds."""
    costs = {name: solver.cost for name, solver in _survey(structure)[0].items() if solver.exact}
    return next(
        (name for name in sorted(costs, key=costs.__getitem__) if costs[name] <= max_cost), None
    )


def least_operations(chosen: Solver) -> float:
    """The size of a problem: the fewest operations in which its likelihood can be computed.

    Among exact solvers it is the same whichever was chosen, so it does not depend on their tuning.
    """
    operations = [chosen.operations]
    for build in SOLVERS.values() if chosen.exact else ():
        with suppress(Declined):
            if (solver := build(chosen.structure)).exact:
                operations.append(solver.operations)
    return min(operations)


def _survey(structure: Structure) -> tuple[dict[str, Solver], list[str]]:
    """The solvers that suit, and why each of the others does not."""
    suited, reasons = {}, []
    for name in SOLVERS:
        try:
            suited[name] = _build(name, structure, MAX_COST)
        except Declined as reason:
            reasons.append(f"- {name} needs {reason}.")
    return suited, reasons


def _build(name: str, structure: Structure, max_cost: float) -> Solver:
    solver = SOLVERS[name](structure)
    if solver.memory > memory_limit():
        raise Declined(_lack(solver))
    if solver.cost > max_cost:
        raise Declined(
            f"about {solver.cost:,.0f} seconds for each likelihood, so it runs only if named"
        )
    return solver


def _lack(solver: Solver) -> str:
    return (
        f"{solver.memory / GIGABYTE:,.1f} GB of memory, and may use "
        f"{memory_limit() / GIGABYTE:,.1f} GB here"
    )


def _cause(structure: Structure) -> str:
    """A sentence on the components without any one of which the model could be fitted."""
    causes = []
    for component in dict.fromkeys(term.component for term in structure.terms):
        rest = tuple(term for term in structure.terms if term.component != component)
        if rest and _survey(replace(structure, terms=rest))[0]:
            causes.append(describe(next(t for t in structure.terms if t.component == component)))
    return f"Without {' or '.join(causes)} one could. " if causes else ""


def _rank(solver: Solver) -> float:
    return solver.cost if solver.exact else max(WORTH_WAITING, WORTH_TIMES * solver.cost)


def _max_dense_rows(structure: Structure) -> int:
    """The most rows that the dense solver would take unasked, to two figures."""
    rows = len(structure.x)
    while rows > 1:
        rows = int(float(f"{0.9 * rows:.2g}"))
        with suppress(Declined):
            _build("dense", replace(structure, x=structure.x[:rows]), MAX_COST)
            break
    return rows
