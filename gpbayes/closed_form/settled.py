"""Find the engine that a problem can be fitted with: enough jitter, and a solver that settles."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gpbayes.closed_form.engine import ClosedFormEngine
from gpbayes.tables.problem import JITTER, Problem


def settled_engine(
    problem: Problem,
    solver: str,
    jobs: int,
    seed: int,
    *,
    without_priors: bool,
    trying: Callable[[ClosedFormEngine, bool], None],
) -> ClosedFormEngine:
    """An approximate solver that has not settled at the estimate gives way to a better one.

    The estimate is the MAP, unless it is `without_priors`. Before each engine's work begins,
    `trying` is told of it, and whether it replaces another.
    """
    estimate = ClosedFormEngine.maximum_likelihood if without_priors else ClosedFormEngine.optimise
    name: str | None = solver
    while name:
        engine = ClosedFormEngine(problem, name, jobs)
        trying(engine, name != solver)
        if engine.needs_jitter(seed):
            problem = replace(problem, jitter=JITTER)
            engine = ClosedFormEngine(problem, name, jobs)
        name = engine.better_solver(solver, partial(estimate, engine, seed))
    return engine
