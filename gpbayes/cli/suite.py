"""`gpbayes check` on many models or groups: progress, a line for each, and the exit status."""

from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from gpbayes.spec.model_file import folder_name
from gpbayes.spec.study import Study
from gpbayes.suites import executor
from gpbayes.suites.index import MOODS
from gpbayes.suites.members import plan
from gpbayes.suites.outcomes import EXIT_STATUS, Ending, Outcome
from gpbayes.suites.running import INDEX, Settings, run_suite

REPORTS = Path("reports")
COLOURS = {"good": "green", "doubtful": "yellow", "bad": "red"}


def check_suite(
    paths: Sequence[Path],
    load: Callable[[Path], Study],
    *,
    out: Path | None = None,
    seed: int = 0,
    jobs: int | None = None,
    by: str | None = None,
    against: Path | None = None,
    scheduler: str | None = None,
    time_limit: float | None = None,
    fail_on_findings: bool = False,
    command: str = "",
) -> int:
    """Check model files, folders of them or the groups of a table, and give the exit status."""
    members, notes = plan(paths, load, by)
    one_file = len(paths) == 1 and not paths[0].is_dir()
    indexed = by is not None or not one_file
    if out is None:
        out = _default_folder(load(paths[0]).name if one_file else None, by)
    settings = Settings(out, seed, against, fail_on_findings, command, indexed)

    console, errors = Console(highlight=False, soft_wrap=True), Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("Checking", total=len(members))

    def show(outcome: Outcome) -> None:
        console.print(_line(outcome))
        if outcome.detail and not indexed:
            errors.print(Text(outcome.detail))
        bar.advance(task)

    with executor(jobs, scheduler, time_limit) as pool, bar:
        suite = run_suite(members, pool, settings, notes, show)
    for outcome in suite.outcomes:
        for change in outcome.moved or ():
            console.print(_plain(f"{outcome.label}: {change}"))
    for line in (*suite.notes, suite.headline):
        console.print(_plain(line))
    if indexed or suite.outcomes[0].result:
        console.print(_plain(f"Report: {out / (INDEX if indexed else 'report.html')}"))
    return EXIT_STATUS[suite.ending]


def _default_folder(name: str | None, by: str | None) -> Path:
    """A model has the same folder alone and in a suite. Groups get a folder to themselves."""
    if by is not None:
        return REPORTS / folder_name(f"{name or 'suite'}_by_{by}")
    return REPORTS / name if name else REPORTS


def _line(outcome: Outcome) -> Text:
    timing = "unchanged" if outcome.reused else outcome.seconds and f"{outcome.seconds:.1f} s"
    reasons = outcome.result["reasons"] if outcome.result else []
    why = reasons[:1] if outcome.ending is not Ending.PASS else []
    label = f"{outcome.label} ({timing})" if timing else outcome.label
    return Text.assemble(
        (f"{outcome.ending:<13}", COLOURS[MOODS[outcome.ending]]),
        _plain(" ".join([f"{label}:", outcome.message, *why])),
    )


def _plain(text: str) -> Text:
    """Users' text, with no markup read into it and no codes that a terminal would obey."""
    return Text("".join(character if character.isprintable() else " " for character in text))
