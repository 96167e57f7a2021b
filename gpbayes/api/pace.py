"""How long a fit should take, and progress for those who call gpbayes from Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from gpbayes.api.joint import Derived
from gpbayes.api.options import Running
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.closed_form.effort import SEARCH, waste
from gpbayes.records.engine import Draws
from gpbayes.records.progress import Estimate, Watch, log, rough
from gpbayes.records.run import Method, draws_to_predict_over
from gpbayes.tables.targets import Targets

# Work is counted in likelihoods, whose cost the solver knows. No estimate reads a clock.
SEARCHING = 20  # For each hyperparameter. A quick likelihood also gets the budget for restarts.
MAX_RESTARTING = 300  # For each hyperparameter.
SAMPLING, MAX_ESS = 2, 4_000  # For each effective draw, of which a fit takes at most so many.
CONDITIONING, PREDICTING = 1, 3  # For each draw: once, and for as many rows as were fitted.
ASSESSING = 20  # Findings and figures.
ENTRY_SECONDS = 2.5e-8  # For each fitted row, in a slope or contrast that needs a solve of its own.
START_SECONDS = 3.0  # Imports and the report's fixed parts.
SHARED = 0.7  # The share of the work that cores divide among them.


def workload(engine: ClosedFormEngine, targets: int, derived: Derived | None) -> int:
    """The rows to predict, with slopes and contrasts counted as the rows that cost as much."""
    solves, rows = derived.solves(engine) if derived else 0, len(engine.problem)
    return targets + solves * round(1 + ENTRY_SECONDS * rows**2 / (PREDICTING * engine.cost))


def fit_estimate(
    engine: ClosedFormEngine, method: Method | None, targets: int, cores: int
) -> Estimate:
    """Of a whole fit with predictions at so many rows, and what would shorten it.

    With no `method` it is in full Bayes, for a verb that offers no other.
    """
    problem, free = engine.problem, len(engine.problem.free)
    restarting = min(SEARCH / engine.effort.operations, MAX_RESTARTING * free)
    search = _seconds(engine, SEARCHING * free + restarting, cores)
    at_mode = START_SECONDS + search + after_search(engine, "map", targets, cores)
    seconds = START_SECONDS + search + after_search(engine, method or "bayes", targets, cores)
    if method and seconds > 2 * at_mode:
        advice = f"A fit with --method map (method='map') would take about {rough(at_mode)}."
    elif targets > 10 * len(problem):
        advice = "Fewer rows to predict would be quicker."
    else:
        advice = "Fewer rows or terms, or fixing some hyperparameters, would be quicker."
    work = f"Fitting {len(problem):,} rows with the {engine.solver} solver"
    return Estimate(work, seconds, advice=advice)


def after_search(engine: ClosedFormEngine, method: Method, targets: int, cores: int) -> float:
    """The seconds of a fit that are left once its mode is known."""
    free = len(engine.problem.free)
    averaged = method == "bayes" and bool(free)
    sampling = SAMPLING * waste(free) * min(engine.effort.ess(free), MAX_ESS) * averaged
    draws = draws_to_predict_over(len(engine.problem)) if averaged else 1
    return _seconds(engine, sampling + _predicting(engine, draws, targets) + ASSESSING, cores)


def prediction_estimate(
    engine: ClosedFormEngine, draws: Draws, targets: Targets, derived: Derived | None
) -> Estimate:
    """Of predictions from a finished fit, which knows how many rows have skewed marginals."""
    count = len(draws.flat)
    likelihoods = _predicting(engine, count, workload(engine, len(targets), derived))
    # Finding that out conditions on the data once more, which only many draws can justify.
    if count > 1 and draws.latent is None:
        reshaping = engine.reshaping_cost(draws.flat[0], targets.rows.x[targets.complete])
        likelihoods += count * reshaping / engine.cost
    seconds = _seconds(engine, likelihoods, engine.jobs)
    advice = "Fewer rows would be quicker" + ", and so would a fit by --method map" * (count > 1)
    return Estimate(f"Predicting {len(targets):,} rows", seconds, advice=f"{advice}.")


def _predicting(engine: ClosedFormEngine, draws: int, targets: int) -> float:
    return draws * (CONDITIONING + PREDICTING * targets / len(engine.problem))


def _seconds(engine: ClosedFormEngine, likelihoods: float, cores: int) -> float:
    return engine.cost * likelihoods * (1 - SHARED + SHARED / cores)


def forewarn(running: Running, estimate: Estimate) -> None:
    """Announce work that will take long."""
    if estimate.long:
        running.announce(estimate)


@contextmanager
def watched(running: Running, stage: str = "Starting") -> Iterator[Running]:
    """Log the estimate and the progress of long work. Short work says nothing."""
    watch = Watch(log)
    watch(stage)
    told = replace(running, progress=watch, announce=watch.announce)
    with watch.ticking():
        yield replace(told, announce=partial(forewarn, told))
