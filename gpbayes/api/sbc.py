"""Simulation-based calibration of both engines on a user's model."""

import os
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from gpbayes.agreement.sbc.ranks import Build, calibrate
from gpbayes.agreement.sbc.verdict import Calibration, RankTest, judge_calibration
from gpbayes.api.engines import pymc_engine
from gpbayes.api.options import ModelSource, Options, Running, as_study
from gpbayes.api.pace import watched
from gpbayes.api.prepare import prepare
from gpbayes.api.results import in_notebook
from gpbayes.api.runs import PYMC_LIBRARIES, closed_form, library_versions
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.charts import Code, Page, Section
from gpbayes.records.comparison import Status
from gpbayes.records.folder import REPORT, write_folder
from gpbayes.records.process import one_blas_thread
from gpbayes.records.run import Provenance
from gpbayes.spec.arguments import with_checked_methods
from gpbayes.spec.errors import InputError, listed
from gpbayes.spec.study import Data, Study
from gpbayes.tables.problem import Problem

REPLICATES = 100  # Enough to show a bias of half a posterior sd.
MAX_SBC_ROWS = 2_000  # PyMC simulates from the dense covariance, and then fits hundreds of times.
MAX_SBC_ROWS_UNDER_A_LINK = 250  # There it samples a latent value for each row as well.


@with_checked_methods
@dataclass(frozen=True, repr=False)
class SbcResult:
    """What `sbc` returns."""

    title: str
    problem: Problem
    calibration: Calibration
    provenance: Provenance

    @property
    def verdict(self) -> Status:
        """Equal to "pass", "fail" or "inconclusive"."""
        return self.calibration.verdict

    @property
    def checks(self) -> tuple[RankTest, ...]:
        """The test of each quantity's ranks in each engine."""
        return self.calibration.tests

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``result.json``."""
        calibration = self.calibration
        return {
            "title": self.title,
            "verdict": self.verdict,
            "headline": calibration.headline,
            "reasons": calibration.reasons,
            "rows": len(self.problem),
            "replicates": len(calibration.series[0].replicates),
            "checks": [asdict(test) for test in self.checks],
            "engines": {
                series.engine: {
                    "simulator": series.simulator,
                    "failed": series.failed,
                    "unconverged": series.unconverged,
                    "ranks": {
                        name: [each.ranks[i] if each.ranks else None for each in series.replicates]
                        for i, name in enumerate(series.names)
                    },
                }
                for series in calibration.series
            },
            "priors": {p.name: str(p.prior) for p in self.problem.free},
            "provenance": asdict(self.provenance),
        }

    def to_html(self) -> str:
        """The report, as one self-contained page."""
        from gpbayes.agreement.sbc.charts import calibration_sections
        from gpbayes.records.answers.computation import MOODS
        from gpbayes.report import render

        calibration, provenance = self.calibration, self.provenance
        versions = ", ".join(f"{name} {version}" for name, version in provenance.versions.items())
        command = [Code(provenance.command)] if provenance.command else []
        repeat = Section(
            "To repeat this run", (*command, f"Seed {provenance.seed}; {versions}."), folded=True
        )
        page = Page(
            self.title,
            calibration.headline,
            MOODS[self.verdict],
            calibration.reasons,
            (*calibration_sections(self.problem, calibration, MOODS), repeat),
            badge=self.verdict,
            subtitle="Simulation-based calibration",
        )
        return render(page)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write ``report.html`` and ``result.json``, keeping an earlier result in ``previous/``."""
        return write_folder(Path(folder).expanduser(), self.to_dict(), {REPORT: self.to_html()})

    def __repr__(self) -> str:
        return f"<SbcResult: {self.title}. {self.calibration.headline}>"

    def _repr_html_(self) -> str:
        return in_notebook(self.title, self.to_html())


def sbc(
    model: ModelSource,
    data: Data | None = None,
    *,
    replicates: int = REPLICATES,
    seed: int = 0,
    executor: Executor | None = None,
    **options: Unpack[Options],
) -> SbcResult:
    """Calibrate each engine on data that the other simulates from the model.

    Parameters
    ----------
    model, data, seed, **options
        As for `fit`. The data give the inputs, the mean and the scale of any default prior.
    replicates
        How many simulated data sets each engine fits.
    executor
        Where the replicates run, such as `gpbayes.suites.executor()`; by default in this process,
        one at a time. It never changes the result.
    """
    with (
        watched(Running(seed)) as running,
        nullcontext(executor) if executor else ThreadPoolExecutor(1) as pool,
    ):
        return sbc_study(as_study(model, data, options), running, replicates, pool)


def sbc_study(study: Study, running: Running, replicates: int, executor: Executor) -> SbcResult:
    """`sbc`, for callers that already hold a study."""
    running.progress("Reading the data")
    prepared = prepare(study)
    gaussian = prepared.problem.likelihood.spec.conjugate
    if len(prepared.problem) > (most := MAX_SBC_ROWS if gaussian else MAX_SBC_ROWS_UNDER_A_LINK):
        raise InputError(
            f"Calibration fits the model hundreds of times, so it takes at most {most:,} "
            f"rows, and {prepared.table.name} has {len(prepared.problem):,}. Give it some of them."
        )
    builds: dict[str, Build] = {
        "closed_form": partial(ClosedFormEngine, solver=study.solver, jobs=1),
        "pymc": partial(pymc_engine, solver=study.pymc_solver),
    }
    with one_blas_thread():
        problem = closed_form(prepared, running).problem
        running.progress("Simulating")
        series = calibrate(
            problem,
            builds,
            executor,
            replicates=replicates,
            seed=running.seed,
            progress=running.progress,
        )
    table, versions = prepared.table, dict(library_versions(*PYMC_LIBRARIES))
    return SbcResult(
        study.title or f"{problem.response.name} by {listed(problem.encoding.names)}",
        problem,
        judge_calibration(series),
        Provenance(running.seed, table.name, table.digest, versions, running.command),
    )
