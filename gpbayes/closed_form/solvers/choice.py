"""Choose a solver from the structure of the kernel, the inputs and the noise."""

from collections.abc import Callable

import psutil

from gpbayes.closed_form.solvers.dense import Dense
from gpbayes.closed_form.solvers.protocol import Declined, Solver, Structure
from gpbayes.closed_form.solvers.state_space import StateSpace
from gpbayes.closed_form.solvers.toeplitz import Toeplitz
from gpbayes.closed_form.solvers.woodbury import NoiseAlone, with_finite_terms
from gpbayes.spec.errors import InputError
from gpbayes.spec.model import choice

MEMORY_SHARE = 0.5  # Of the machine's memory; the rest is for the table, PyMC and the system.
GIGABYTE = 1e9

SOLVERS: dict[str, Callable[[Structure], Solver]] = {
    "dense": Dense,
    "toeplitz": with_finite_terms(Toeplitz),
    "state_space": with_finite_terms(StateSpace),
    "finite_rank": with_finite_terms(NoiseAlone),
}


def memory_limit() -> int:
    """The bytes that the solver may use, over all its threads."""
    return int(MEMORY_SHARE * psutil.virtual_memory().total)


def choose_solver(structure: Structure, name: str = "auto") -> Solver:
    """The solver of that name, or with "auto" the quickest one that suits.

    Raises
    ------
    InputError
        Before anything large is allocated, with each solver's reason for declining.
    """
    name = choice(name, ["auto", *SOLVERS], "solver")
    suited, reasons = [], []
    for each in SOLVERS if name == "auto" else [name]:
        try:
            suited.append(_within_memory(SOLVERS[each](structure)))
        except Declined as reason:
            reasons.append(f"The {each} solver needs {reason}.")
    if not suited:
        raise InputError(
            f"Cannot fit this model to {len(structure.x):,} distinct inputs. {' '.join(reasons)}"
        )
    return min(suited, key=lambda solver: solver.cost)


def _within_memory(solver: Solver) -> Solver:
    if solver.memory > memory_limit():
        raise Declined(
            f"{solver.memory / GIGABYTE:,.1f} GB of memory, and may use "
            f"{memory_limit() / GIGABYTE:,.1f} GB here; fit fewer rows, or average nearby ones"
        )
    return solver
