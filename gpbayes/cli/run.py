"""Carry out one run from the command line: fit, save, summarise and exit."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import typer

from gpbayes.api.options import Running
from gpbayes.api.results import Fit
from gpbayes.cli.command import no_stale_verdict
from gpbayes.cli.terminal import progress, say
from gpbayes.records.answers.adequacy import scores_in_words
from gpbayes.records.answers.found import found
from gpbayes.records.exits import Exit
from gpbayes.records.folder import MODEL_FILE, REPORT
from gpbayes.records.formatting import interval, number, percent
from gpbayes.records.run import Run
from gpbayes.records.summary import summarise
from gpbayes.records.units import measured, parameter_unit
from gpbayes.spec.study import Study

MAX_PRINTED_REASONS = 3  # The report has them all.


def run_and_exit(
    verb: Callable[[Study, Running], Fit],
    study: Study,
    folder: Path,
    command: str,
    *,
    seed: int,
    jobs: int | None,
    fail_on_findings: bool,
) -> NoReturn:
    """Apply `verb` to a study, and save the result in `folder`."""
    with progress() as stage:
        with no_stale_verdict(folder, command):
            result = verb(study, Running(seed, jobs, command, stage, stage.announce))
        stage("Writing the report")
        result.save(folder)
    run = result.run
    verdict = run.comparison.verdict if run.comparison else None
    say(f"{run.title}: {run.headline}", verdict, bool(result.findings))
    reasons = run.comparison.reasons[:MAX_PRINTED_REASONS] if run.comparison else ()
    for line in (*reasons, *run.notes):
        say(f"  {line}")
    outcome = found(run)
    for paragraph in (
        (outcome.lead, *outcome.details),
        scores_in_words(run).values(),
        _estimates(run),
    ):
        if paragraph:
            say("".join(f"\n  {line}" for line in paragraph))
    if run.chosen:
        say(f"\n  The model was built from the table, and is in {folder / MODEL_FILE}.")
        for line in run.chosen.found:
            say(f"    {line}")
    for line in run.effects.lines(run.problem, run.level):
        say(line and f"  {line}")
    for finding in result.findings:
        say(f"\n  Finding: {finding.message} {finding.remedy}")
        if finding.paste:
            say(f"    {finding.paste}")
    say(f"\nReport: {folder / REPORT}")
    raise typer.Exit(Exit.of(verdict, stop_on_findings=fail_on_findings and bool(result.findings)))


def _estimates(run: Run) -> list[str]:
    """The hyperparameters as a table. Scales are skewed, so each has a median and an interval."""
    problem, draws = run.problem, run.fits[run.predicted_by].draws
    if not problem.free:
        return []
    units = {p.name: parameter_unit(p, problem, run.wording) for p in problem.free}
    if draws is None:
        values, heading = problem.named(run.draws.flat[0]), "Estimate"
        estimates = {name: measured(number(values[name]), unit) for name, unit in units.items()}
    else:
        heading, estimates = f"Median ({percent(run.level)} interval)", {}
        summaries = summarise(draws, problem.names, run.level).values()
        for p, each in zip(problem.free, summaries, strict=True):
            median, lower, upper = interval(each.median, each.lower, each.upper)
            estimates[p.name] = f"{median} ({lower} to {upper}) {units[p.name]}".strip()
    rows = [("Hyperparameter", heading), *estimates.items()]
    width = max(len(name) for name, _ in rows)
    return [f"{name:{width}}  {estimate}" for name, estimate in rows]
