"""Query the engines for what a report shows, so that the report itself computes nothing."""

from collections.abc import Mapping

import numpy as np

from gpbayes.closed_form import ClosedFormEngine
from gpbayes.plot_data import parameters
from gpbayes.plot_data.components import components
from gpbayes.plot_data.curves import Fitted
from gpbayes.plot_data.priors import prior_range, prior_view
from gpbayes.plot_data.scene import at_rows, scene
from gpbayes.records.capabilities import Operation
from gpbayes.records.engine import Draws, Engine
from gpbayes.records.plot_data import Aside, PlotData
from gpbayes.records.run import Run
from gpbayes.records.thinning import representative

# Each draw costs a factorisation, and a curve's Monte Carlo error is soon thinner than its line.
MIN_CURVE_DRAWS, MAX_CURVE_DRAWS = 6, 64
# With fewer draws each, Monte Carlo error alone would separate two engines' curves.
MIN_SEPARATE_DRAWS = 16
LATENT_DRAWS = 1_000


def gather(run: Run, closed_form: ClosedFormEngine, others: Mapping[str, Engine]) -> PlotData:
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
    problem, count = run.problem, _draws_for(closed_form)
    named = problem.named(np.median(run.draws.flat, axis=0))
    # Each component is a query of its own, so each gets fewer draws.
    fewer = {
        "closed_form": (closed_form, representative(run.draws, max(MIN_CURVE_DRAWS, count // 2)))
    }
    main: dict[str, tuple[Engine, Draws]] = {
        "closed_form": (closed_form, representative(run.draws, count))
    }
    asides, same_draws = [], False
    for name, engine in others.items():
        if pair := _pair(run, closed_form, name, engine):
            limits = engine.capabilities
            one_point = len(pair[name][1].flat) == 1 and not limits.averaged
            if limits.rows is not None:
                asides.append(Aside(at_rows(run, limits.rows, pair), one_point))
            elif (one_point and problem.free) or pair["closed_form"][0] is not closed_form:
                asides.append(Aside(scene(run, engine.problem, pair, named, aside=True), one_point))
            else:
                main |= pair
                if count < MIN_SEPARATE_DRAWS and pair[name][1].latent is None:
                    main[name], same_draws = (engine, main["closed_form"][1]), True
    columns = parameters.columns(run)
    return PlotData(
        scene=scene(run, problem, main, named),
        asides=tuple(asides),
        components=components(run, fewer, named),
        columns=columns,
        prior_ranges={p.name: prior_range(p, run.level) for p in problem.free},
        marginals=parameters.marginals(problem, columns),
        pull=parameters.pull(run, closed_form),
        ranks=parameters.ranks(problem, columns),
        prior=prior_view(problem, run.level, run.provenance.seed, run.draws),
        same_draws=same_draws,
    )


def _draws_for(engine: ClosedFormEngine) -> int:
    return int(np.clip(engine.effort.plotted_draws, MIN_CURVE_DRAWS, MAX_CURVE_DRAWS))


def _pair(run: Run, closed_form: ClosedFormEngine, name: str, engine: Engine) -> Fitted | None:
    """The closed form and another engine on equal terms: the same rows, and as many draws.

    An engine without draws of its own is shown at one point, and the closed form at the same.
    """
    if not (run.comparison and Operation.PREDICT in engine.capabilities.methods):
        return None
    if run.comparison.rows_checked < len(run.problem):
        closed_form = ClosedFormEngine(engine.problem, jobs=1)
    fits, limits, count = run.comparison.fits, engine.capabilities, _draws_for(closed_form)
    ours = fits["closed_form"].draws or run.draws
    theirs = ours if limits.averaged else fits[name].draws
    if theirs is None or limits.values is not None:
        if not run.problem.likelihood.spec.conjugate:  # It needs latent values to predict.
            return None
        mode = fits[name].map or run.fits["closed_form"].map
        assert mode is not None
        ours = theirs = Draws.point(mode.values if limits.values is None else limits.values)
    # A draw with latent values gives one curve cheaply, and a band needs many of them.
    few = representative(theirs, count) if theirs.latent is None else theirs.thin(LATENT_DRAWS)
    return {
        "closed_form": (closed_form, representative(ours, count)),
        name: (engine, few),
    }
