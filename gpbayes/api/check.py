"""Fit a model in both engines and compare them."""

from dataclasses import dataclass, replace
from typing import Unpack

from threadpoolctl import threadpool_limits

from gpbayes.agreement import Witness, compare
from gpbayes.api.fit import fit_closed_form, without_priors
from gpbayes.api.options import Options, Running, Subject, as_study
from gpbayes.api.prepare import Prepared, prepare
from gpbayes.api.results import CheckResult
from gpbayes.api.runs import closed_form, closed_form_on, finish
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.comparison import Comparison
from gpbayes.records.engine import Engine
from gpbayes.spec.study import Data, Study
from gpbayes.tables.subset import subset

WITNESS_ROWS = 600  # The untuned gradient takes about a second there, and grows as the cube.


def check(
    model: Subject,
    data: Data | None = None,
    *,
    seed: int = 0,
    jobs: int | None = None,
    **options: Unpack[Options],
) -> CheckResult:
    """Fit a Gaussian process in closed form and with PyMC, and check that the two agree.

    The parameters are those of `fit`. The result's `verdict` is "pass", "fail" or "inconclusive".
    """
    return check_study(as_study(model, data, options), Running(seed, jobs))


def check_study(study: Study, running: Running) -> CheckResult:
    """`check`, for callers that already hold a study."""
    running.progress("Reading the data")
    prepared = prepare(study)
    return conclude(prepared, running, cross_check(prepared, running))


@dataclass(frozen=True)
class CrossCheck:
    """Two engines and their comparison."""

    engine: ClosedFormEngine  # On every row, even if the comparison is on a subset.
    other: Engine
    comparison: Comparison


def cross_check(prepared: Prepared, running: Running) -> CrossCheck:
    """Compare the two engines, with no predictions or findings."""
    from gpbayes.pymc_engine import PymcEngine  # Takes seconds, so bad input is refused first.

    with threadpool_limits(1):
        running.progress("Optimising")
        engine = closed_form(prepared, running)
        problem = engine.problem
        running.progress("Setting up PyMC")
        pymc = PymcEngine(problem, running.cores, prepared.study.pymc_solver, prepared.asked)
        checked, obstacle = subset(problem, pymc.most_rows), pymc.obstacle
        if checked is not problem:
            pymc = PymcEngine(checked, running.cores)
        few = subset(checked, WITNESS_ROWS)
        untuned = Witness(
            "untuned gp.Marginal" + ("" if few is checked else f" on {len(few)} rows"),
            few,
            closed_form_on(few, engine, running),
            PymcEngine(few, running.cores).reference(),
        )
        comparison = compare(
            checked,
            closed_form_on(checked, engine, running),
            pymc,
            seed=running.seed,
            asked=prepared.asked,
            total_rows=len(problem),
            witnesses=[untuned],
            rebuild=ClosedFormEngine,
            rebuild_other=PymcEngine,
            progress=running.progress,
        )
    if checked is not problem:
        reason = f"PyMC cannot take every row: {obstacle}."
        comparison = replace(comparison, reasons=(*comparison.reasons, reason))
    return CrossCheck(engine, pymc, comparison)


def conclude(prepared: Prepared, running: Running, crossed: CrossCheck) -> CheckResult:
    """Complete the closed form's fit on every row, and gather the run."""
    engine, comparison = crossed.engine, crossed.comparison
    fits = dict(comparison.fits)
    own = fits[engine.name]
    with threadpool_limits(1):
        if comparison.rows_checked == len(engine.problem) and own.map and own.draws:
            fits[engine.name] = replace(own, ml=without_priors(engine, own.map, running.seed))
        else:
            fits[engine.name] = fit_closed_form(engine, running, "bayes")
        run = finish(prepared, running, engine, fits, comparison=comparison)
    return CheckResult(run, engine, crossed.other)
