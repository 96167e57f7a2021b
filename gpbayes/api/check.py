"""Fit a model in both engines and compare them."""

from dataclasses import replace
from functools import partial
from typing import Unpack

from gpbayes.agreement import Scope, conclude, examine
from gpbayes.agreement.delivered import check_convergence, check_on_every_row, check_with_sampler
from gpbayes.api.delivery import delivery
from gpbayes.api.engines import Builder, builder, pymc_engine, warm_up
from gpbayes.api.fit import completed, fit_closed_form, refuse_missed_rows
from gpbayes.api.options import ModelSource, Options, Running, as_study
from gpbayes.api.pace import watched, workload
from gpbayes.api.pairing import pairing
from gpbayes.api.prepare import Prepared, prepare
from gpbayes.api.results import CheckResult
from gpbayes.api.runs import PYMC_LIBRARIES, closed_form, finish
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.capabilities import Operation
from gpbayes.records.process import one_blas_thread
from gpbayes.spec.study import Data, Study


def check(
    model: ModelSource,
    data: Data | None = None,
    *,
    seed: int = 0,
    jobs: int | None = None,
    **options: Unpack[Options],
) -> CheckResult:
    """Fit a Gaussian process in closed form and with PyMC, and check that the two agree.

    The parameters are those of `fit`. The result's `verdict` is "pass", "fail" or "inconclusive".
    """
    with watched(Running(seed, jobs)) as running:
        return check_study(as_study(model, data, options), running)


def check_study(study: Study, running: Running) -> CheckResult:
    """`check`, for callers that already hold a study."""
    warm_up(running.jobs)
    running.progress("Reading the data")
    with one_blas_thread():
        prepared = prepare(study)
        with builder(running.cores) as build:
            return _check(prepared, running, build)


def _check(prepared: Prepared, running: Running, build: Builder) -> CheckResult:
    running.progress("Optimising")
    engine = closed_form(prepared, running)
    problem = engine.problem
    if problem.likelihood.spec.conjugate and problem.jitter:
        refuse_missed_rows(engine, engine.optimise(running.seed))
    running.progress("Setting up PyMC")
    pair = pairing(prepared, engine, running, build)
    targets = workload(engine, len(prepared.targets), prepared.derived)
    running.announce(pair.estimate(engine, targets, running.cores))
    obstacle = f"PyMC cannot take every row: {pair.obstacle}." if pair.obstacle else ""
    evidence = examine(
        pair.reference.problem,
        pair.reference,
        pair.pymc,
        seed=running.seed,
        asked=prepared.asked,
        scope=Scope(len(problem), obstacle, prepared.study.require_full, delivered=True),
        doublings=pair.doublings,
        witnesses=pair.witnesses,
        rebuild=ClosedFormEngine,
        rebuild_other=partial(build, pymc_engine),
        progress=running.progress,
    )
    fits = {side.name: side.fit for side in evidence.pair.sides}
    if pair.reference is engine:
        fits[engine.name] = completed(engine, running, fits[engine.name])
    else:
        fits[engine.name] = fit_closed_form(engine, running, "bayes")
        check_convergence(evidence, fits[engine.name])
    run = finish(prepared, running, engine, fits, checked=True, libraries=PYMC_LIBRARIES)
    if Operation.JOINT_DRAWS in pair.pymc.capabilities.methods:
        on_subset = None if pair.reference is engine else evidence.pair.reference.draws
        check_with_sampler(evidence, delivery(pair.reference, run, prepared, on_subset))
    if pair.whole:
        check_on_every_row(evidence, delivery(engine, run, prepared), pair.whole)
    return CheckResult(replace(run, comparison=conclude(evidence)), engine, pair.pymc)
