"""Fit a model with the closed form alone. PyMC is never imported."""

from typing import Unpack, get_args

from threadpoolctl import threadpool_limits

from gpbayes.api.options import Options, Running, Subject, as_study
from gpbayes.api.prepare import prepare
from gpbayes.api.results import Fit
from gpbayes.api.runs import STORED_DRAWS, closed_form, finish
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.comparison import EngineFit
from gpbayes.records.run import Method
from gpbayes.spec.model import choice
from gpbayes.spec.study import Data, Study

METHODS: tuple[Method, ...] = get_args(Method.__value__)


def fit(
    model: Subject,
    data: Data | None = None,
    *,
    method: Method = "bayes",
    seed: int = 0,
    jobs: int | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit a Gaussian process in closed form.

    Parameters
    ----------
    model
        A `Model`, or the path of a model file.
    data
        A DataFrame, or the path of a table. A model file names its own.
    method
        "bayes" averages over the hyperparameters; "map" and "ml" use one estimate of them.
    seed
        The same seed gives the same result on one machine with the same versions.
    jobs
        The number of cores to use; by default all of them.
    **options
        `at`, `until` or `horizon` for rows to predict, `level` for the intervals, and the other
        keys of `Options`.
    """
    return fit_study(as_study(model, data, options), Running(seed, jobs), method)


def fit_study(study: Study, running: Running, method: str = "bayes") -> Fit:
    """`fit`, for callers that already hold a study."""
    chosen = choice(method, METHODS, "method")
    running.progress("Reading the data")
    prepared = prepare(study)
    with threadpool_limits(1):  # The engines spend their cores on whole evaluations.
        running.progress("Optimising")
        engine = closed_form(prepared, running)
        fits = {engine.name: fit_closed_form(engine, running, chosen)}
        return Fit(finish(prepared, running, engine, fits, chosen), engine)


def fit_closed_form(engine: ClosedFormEngine, running: Running, method: Method) -> EngineFit:
    """Maximum likelihood, then as much more as the method needs."""
    ml = engine.maximum_likelihood(running.seed)
    mode = None if method == "ml" else engine.optimise(running.seed)
    draws = None
    if method == "bayes":
        running.progress("Integrating over the hyperparameters")
        draws = engine.sample(STORED_DRAWS, running.seed)
    return EngineFit(engine.solver, engine.approximation, ml, mode, draws)
