"""Carry out one run from the command line: fit, save, summarise and exit."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import typer

from gpbayes.api.options import Running
from gpbayes.api.results import REPORT, RUN_FILES, Fit
from gpbayes.cli.terminal import command_line, progress, say
from gpbayes.records.exits import Exit
from gpbayes.records.folder import refuse_foreign
from gpbayes.records.run import Run
from gpbayes.records.summary import summarise
from gpbayes.records.words import number
from gpbayes.spec.study import Study

MOST_REASONS = 3  # The report has them all.


def run_and_exit(
    verb: Callable[[Study, Running], Fit],
    study: Study,
    *,
    out: Path | None,
    seed: int,
    jobs: int | None,
    fail_on_findings: bool,
) -> NoReturn:
    """Apply `verb` to a study. A folder that cannot be used is refused before the work starts."""
    folder = out or Path("reports", study.name)
    refuse_foreign(folder, RUN_FILES)
    with progress() as stage:
        result = verb(study, Running(seed, jobs, command_line(), stage))
        stage("Writing the report")
        result.save(folder)
    run = result.run
    verdict = run.comparison.verdict if run.comparison else None
    say(f"{run.title}: {run.headline}", verdict)
    for line in (*(run.comparison.reasons[:MOST_REASONS] if run.comparison else ()), *run.notes):
        say(f"  {line}")
    if estimates := _estimates(run):
        say()
        for name, estimate in estimates.items():
            say(f"  {name:{max(map(len, estimates))}}  {estimate}")
    for finding in result.findings:
        say(f"\n  Finding: {finding.message} {finding.remedy}")
        if finding.paste:
            say(f"    {finding.paste}")
    say(f"\nReport: {folder / REPORT}")
    raise typer.Exit(Exit.of(verdict, stop_on_findings=fail_on_findings and bool(result.findings)))


def _estimates(run: Run) -> dict[str, str]:
    problem, draws = run.problem, run.fits[run.predicted_by].draws
    if draws is None:
        figures = [number(value) for value in run.draws.flat[0]]
    else:
        summaries = summarise(draws, problem.names).values()
        figures = [f"{number(summary.mean)} ± {number(summary.sd)}" for summary in summaries]
    return {
        p.name: f"{figure} {p.unit}".strip()
        for p, figure in zip(problem.free, figures, strict=True)
    }
