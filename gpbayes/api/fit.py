"""Fit a model with the closed form alone. PyMC is never imported."""

from dataclasses import replace
from typing import get_args

import numpy as np

from gpbayes.api.options import Running
from gpbayes.api.prepare import Prepared, prepare
from gpbayes.api.results import Fit
from gpbayes.api.runs import STORED_DRAWS, closed_form, finish
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.comparison import EngineFit
from gpbayes.records.engine import Draws, Optimum, Query
from gpbayes.records.process import one_blas_thread
from gpbayes.records.run import Method
from gpbayes.spec.errors import InputError
from gpbayes.spec.model import choice
from gpbayes.spec.study import Study

METHODS: tuple[Method, ...] = get_args(Method.__value__)
NOTABLY_HIGHER = 1.0  # In log likelihood. Less is "barely worth mentioning" on Jeffreys's scale.
MAX_MISS = 0.05  # In sds of y. Jitter alone, or digits rounded off y, move a fit far less.


def fit_study(study: Study, running: Running, method: str = "bayes") -> Fit:
    """Fit one model."""
    chosen = choice(method, METHODS, "method")
    running.progress("Reading the data")
    prepared = prepare(study)
    with one_blas_thread():
        running.progress("Optimising")
        engine, found = fit_prepared(prepared, running, chosen)
        return Fit(finish(prepared, running, engine, {engine.name: found}, chosen), engine)


def fit_prepared(
    prepared: Prepared, running: Running, method: Method, *, with_ml: bool = True
) -> tuple[ClosedFormEngine, EngineFit]:
    """The engine and its fit. A model that was chosen on every row is at its MAP already."""
    best = prepared.choice and prepared.choice.best
    if best and method == "map" and prepared.study.solver == "auto":
        engine, mode = best.engine, best.optimum
        found = best.problem is best.whole and mode.converged and not mode.on_boundary
        if found and not engine.better_solver("auto", lambda: mode):
            return engine, fit_closed_form(engine, running, method, mode, with_ml=with_ml)
    engine = closed_form(prepared, running, method)
    return engine, fit_closed_form(engine, running, method, with_ml=with_ml)


def fit_closed_form(
    engine: ClosedFormEngine,
    running: Running,
    method: Method,
    mode: Optimum | None = None,
    *,
    with_ml: bool = True,
) -> EngineFit:
    """As much as the method needs besides a known `mode`; for a report, maximum likelihood too."""
    if method == "ml":
        ml = engine.maximum_likelihood(running.seed)
        refuse_missed_rows(engine, ml)
        return EngineFit(engine.solver, engine.approximation_at(ml.values), ml)
    mode, draws = mode or engine.optimise(running.seed), None
    refuse_missed_rows(engine, mode)
    if method == "bayes":
        running.progress("Integrating over the hyperparameters")
        draws = engine.sample(min(STORED_DRAWS, engine.affordable_ess), running.seed)
    plain = without_priors(engine, mode, running.seed) if with_ml else None
    return EngineFit(engine.solver, engine.approximation_at(mode.values), plain, mode, draws)


def completed(engine: ClosedFormEngine, running: Running, compared: EngineFit) -> EngineFit:
    """A full-Bayes fit, from as much of it as a comparison on every row has made."""
    if not (compared.map and compared.draws):
        return fit_closed_form(engine, running, "bayes")
    return replace(compared, ml=without_priors(engine, compared.map, running.seed))


def refuse_missed_rows(engine: ClosedFormEngine, optimum: Optimum) -> None:
    """With no noise a fit passes through every row, or else the jitter has become the noise."""
    problem = engine.problem
    noiseless = any(p.name == "noise" and p.value == 0 for p in problem.parameters)
    if not noiseless or problem.rows.error is not None or not np.ptp(problem.y):
        return
    fitted = engine.predict(Draws.point(optimum.values), Query(problem.rows)).function.mean
    if (miss := abs(fitted - problem.y).max()) > MAX_MISS * problem.y.std():
        raise InputError(
            f"The noise is fixed at 0, but this kernel cannot pass through every row: it misses "
            f"{problem.response.label} by up to {miss:.3g}. Let the noise be fitted."
        )


def without_priors(engine: ClosedFormEngine, mode: Optimum, seed: int) -> Optimum:
    """The likelihood's local maximum nearest to the MAP. The two differ by the priors' effect."""
    nearest = engine.maximum_likelihood(seed, mode.values, engine.modes(seed))
    if not engine.effort.allows_refits:
        return nearest
    highest = engine.maximum_likelihood(seed)
    if highest.log_likelihood < nearest.log_likelihood + NOTABLY_HIGHER:
        return nearest
    note = (
        f"The maximum likelihood shown is the peak next to the MAP ({nearest.log_likelihood:.2f}). "
        f"There is a higher one ({highest.log_likelihood:.2f}) where the priors put less weight; "
        "gpbayes fit --method ml reports it."
    )
    return replace(nearest, message=f"{nearest.message} {note}".strip())
