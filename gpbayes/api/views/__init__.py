"""Query the engines for what a report shows, so that the report itself computes nothing."""

from collections.abc import Mapping

import numpy as np

from gpbayes.api.views import parameters
from gpbayes.api.views.components import components
from gpbayes.api.views.curves import Fitted
from gpbayes.api.views.priors import prior_range, prior_view
from gpbayes.api.views.scene import scene
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.comparison import EngineFit
from gpbayes.records.engine import Draws, Engine
from gpbayes.records.run import Run
from gpbayes.records.views import Views
from gpbayes.tables.problem import Problem

# Each draw costs a factorisation, and a curve's Monte Carlo error is soon thinner than its line.
FEWEST_DRAWS, MOST_DRAWS = 6, 96
BUDGET = 0.06  # In the nominal seconds of a likelihood; a prediction takes several times as long.
COMPONENT_SHARE = 2  # A component gets half as many, since there are several.


def look(run: Run, closed_form: ClosedFormEngine, others: Mapping[str, Engine]) -> Views:
    """All that the report of a run shows.

    Parameters
    ----------
    run
        What was fitted.
    closed_form
        The engine of `run.problem`.
    others
        The engines that it was compared with, by name. Those that cannot predict are not drawn.
    """
    problem = run.problem
    count = _draws_for(closed_form)
    named = problem.named(np.median(run.draws.flat, axis=0))
    alone: Fitted = {"closed_form": (closed_form, run.draws.thin(count))}
    columns = parameters.columns(run)
    if any(column.subset for column in columns):
        both, subset = alone, _subset(run, others)
    else:
        both, subset = _fitted({"closed_form": closed_form, **others}, run.fits, count), None
    fewer = run.draws.thin(max(FEWEST_DRAWS, count // COMPONENT_SHARE))
    return Views(
        scene=scene(run, problem, both if len(both) > 1 else alone, named),
        draws=min(count, len(run.draws.flat)),
        subset=scene(run, *subset, named) if subset else None,
        components=components(run, {"closed_form": (closed_form, fewer)}, named),
        columns=columns,
        prior_ranges={p.name: prior_range(p, run.level) for p in problem.free},
        marginals=parameters.marginals(problem, columns),
        pull=parameters.pull(run, closed_form),
        ranks=parameters.ranks(problem, columns),
        prior=prior_view(problem, run.level, run.provenance.seed, run.draws),
    )


def _draws_for(engine: ClosedFormEngine) -> int:
    return int(np.clip(BUDGET / engine.cost, FEWEST_DRAWS, MOST_DRAWS))


def _fitted(engines: Mapping[str, Engine], fits: Mapping[str, EngineFit], count: int) -> Fitted:
    """The engines that can predict, each with as many draws, or its mode if it has none."""
    fitted = {}
    for name, engine in engines.items():
        fit = fits.get(name)
        if fit and hasattr(engine, "predict") and (best := fit.draws or fit.map):
            draws = best.thin(count) if isinstance(best, Draws) else Draws.point(best.values)
            fitted[name] = engine, draws
    return fitted


def _subset(run: Run, others: Mapping[str, Engine]) -> tuple[Problem, Fitted] | None:
    """The rows that were checked, and both engines on them."""
    problems = [engine.problem for engine in others.values() if hasattr(engine, "problem")]
    if not (problems and run.comparison):
        return None
    reference = ClosedFormEngine(problems[0], jobs=1)
    engines = {"closed_form": reference, **others}
    fitted = _fitted(engines, run.comparison.fits, _draws_for(reference))
    return (problems[0], fitted) if len(fitted) > 1 else None
