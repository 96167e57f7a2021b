"""Run a suite. Workers compute, and only this process writes."""

import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from gpbayes.api.options import Running
from gpbayes.records.folder import RUN_FILES, read_result, refuse_foreign, withdraw, write_folder
from gpbayes.records.paths import without_folders
from gpbayes.spec.errors import InputError
from gpbayes.spec.study import Study
from gpbayes.suites import resume
from gpbayes.suites.changes import earlier_results, read_run, with_changes
from gpbayes.suites.index import index_page, summary
from gpbayes.suites.isolation import WorkerDied
from gpbayes.suites.junit import junit_xml
from gpbayes.suites.members import Member
from gpbayes.suites.outcomes import Ending, Outcome, Result, Suite

if TYPE_CHECKING:
    from gpbayes.api.results import Fit

INDEX, JUNIT = "index.html", "junit.xml"
REMOVED = "removed"  # It takes the place of the verdict of a member that has left the suite.

type Task = Callable[[Study, Running], tuple[Result, dict[str, bytes]]]


def check_member(study: Study, running: Running) -> tuple[Result, dict[str, bytes]]:
    """Check one study, and give its result and the content of its files. This runs on a worker."""
    from gpbayes.api.check import check_study

    return saved(check_study(study, running))


def saved(fit: "Fit") -> tuple[Result, dict[str, bytes]]:
    """A fit's result and the content of its files, for another machine to write."""
    with TemporaryDirectory() as scratch:
        folder = fit.save(scratch)
        result = read_result(folder)
        return result, {name: (folder / name).read_bytes() for name in result["files"]}


@dataclass(frozen=True)
class Settings:
    """How a suite is run, and where its results go."""

    out: Path
    seed: int = 0
    against: Path | None = None
    fail_on_findings: bool = False
    command: str = ""  # The command line that the index records.
    indexed: bool = True  # If not, `out` is the folder of the only member.
    task: Task = check_member
    command_for: Callable[[Path], str] | None = None  # Gives the command that runs one file alone.

    def folder(self, name: str) -> Path:
        """Where the files of the member of this name go."""
        return self.out / name if self.indexed else self.out

    def running(self, member: Member) -> Running:
        """How a member is run. Its report repeats its own model, and links to the index."""
        command = self.command
        if self.indexed and self.command_for and member.source:
            command = self.command_for(member.source)
        return Running(self.seed, jobs=1, command=command, index=f"../{INDEX}" * self.indexed)


def run_suite(
    members: Sequence[Member],
    pool: Executor,
    settings: Settings,
    notes: Sequence[str] = (),
    progress: Callable[[Outcome], None] = lambda _: None,
) -> Suite:
    """Check every member that is not finished and unchanged, then write the index and JUnit XML.

    Each result is written as it arrives, so a run that is stopped keeps what it has done.

    Parameters
    ----------
    members, notes
        From `plan`.
    pool
        From `executor`.
    settings
        The folder, the seed and an earlier run to compare with.
    progress
        Told each outcome as it becomes known.
    """
    if settings.indexed:
        refuse_foreign(settings.out, (INDEX, JUNIT))
    # Read first, because the earlier run may be the one that this run replaces.
    names = [member.name for member in members]
    earlier = earlier_results(settings.against, names) if settings.against else {}
    index = read_result(settings.out)
    last = {each["name"]: each["label"] for each in index.get("models", ())}
    absent = {name: last[name] for name in last.keys() - names}
    known = {}
    for outcome in _outcomes(members, pool, settings):
        if outcome.result is None:
            outcome = _withdrawn(outcome, absent, settings)
        known[outcome.name] = outcome
        progress(outcome)
    # Another command may share the folder, and its members have not left its own suite.
    if absent and index.get("provenance", {}).get("command") == settings.command:
        for name in absent:
            try:
                withdraw(settings.folder(name), REMOVED, "It is no longer a member of the suite.")
            except InputError as error:
                notes = [*notes, without_folders(str(error))]
    suite = Suite(tuple(known[name] for name in names), tuple(notes))
    if settings.against:
        now = {m.name: read_run(settings.folder(m.name)) for m in members if known[m.name].result}
        suite = with_changes(suite, settings.against, earlier, now)
    if settings.indexed:
        from gpbayes.report import render  # Slow to import, and a lone member has no index.

        public = replace(suite, outcomes=tuple(map(_public, suite.outcomes)))
        files = {INDEX: render(index_page(public)), JUNIT: junit_xml(public)}
        write_folder(settings.out, summary(public, settings.command), files)
    return suite


@dataclass(frozen=True)
class _Done:
    result: Result
    files: dict[str, bytes]
    software: str  # The worker's, which need not be this process's.
    seconds: float


def _outcomes(members: Sequence[Member], pool: Executor, settings: Settings) -> Iterator[Outcome]:
    calls: dict[Future[_Done], tuple[Member, str]] = {}
    for member in members:
        if isinstance(member.study, Exception):
            yield failed(member, member.study)
            continue
        inputs = resume.fingerprint(member.study, settings.seed)
        try:
            if result := resume.finished(settings.folder(member.name), inputs):
                yield replace(_judged(member, result, settings), reused=True)
                continue
            refuse_foreign(settings.folder(member.name), RUN_FILES)
        except InputError as error:
            yield failed(member, error)
            continue
        running = settings.running(member)
        calls[pool.submit(_timed, settings.task, member.study, running)] = member, inputs
    for call in as_completed(calls):
        member, inputs = calls.pop(call)  # This frees the memory that holds its files.
        try:
            yield _stored(member, call.result(), inputs, settings)
        except Exception as error:
            yield failed(member, error)


def _timed(task: Task, study: Study, running: Running) -> _Done:
    software, start = resume.software(), time.perf_counter()
    return _Done(*task(study, running), software, round(time.perf_counter() - start, 3))


def refuse_other_versions(versions: Mapping[str, str]) -> None:
    """Refuse the work of a worker whose libraries are not ours."""
    if others := resume.other_versions(versions):
        raise InputError(
            f"A worker has {', '.join(others)}, so the result would depend on where it ran. "
            "Install the same versions on every worker."
        )


def _stored(member: Member, done: _Done, inputs: str, settings: Settings) -> Outcome:
    refuse_other_versions(done.result["provenance"]["versions"])
    result = resume.stamped(done.result, done.files, inputs, done.software, done.seconds)
    write_folder(settings.folder(member.name), result, done.files)
    return _judged(member, result, settings)


def _withdrawn(outcome: Outcome, absent: dict[str, str], settings: Settings) -> Outcome:
    """Withdraw the earlier verdict of a member that has none now, and those of its groups.

    A model that cannot be read is not split by --by, so its groups are taken out of `absent`.
    """
    groups = [name for name, label in absent.items() if label.startswith(f"{outcome.label} ")]
    for name in groups:
        del absent[name]
    try:
        for name in (outcome.name, *groups):
            withdraw(settings.folder(name), outcome.ending, _public(outcome).message)
    except InputError as error:
        if str(error) != outcome.message:
            return replace(outcome, message=f"{outcome.message} {error}")
    return outcome


def _public(outcome: Outcome) -> Outcome:
    """The outcome as files record it. The terminal shows the paths in full."""
    message, detail = without_folders(outcome.message), without_folders(outcome.detail)
    return replace(outcome, message=message, detail=detail)


def _judged(member: Member, result: Result, settings: Settings) -> Outcome:
    ending = Ending(result["verdict"])
    if ending is Ending.PASS and settings.fail_on_findings and result["findings"]:
        ending = Ending.FINDINGS
    seconds = result["resume"]["seconds"]
    return Outcome(member.name, member.label, ending, result["headline"], result, seconds)


def failed(member: Member, error: Exception) -> Outcome:
    """What an error means for a member."""
    ending, message, detail = Ending.ERROR, str(error), ""
    match error:
        case InputError():
            ending = Ending.BAD_INPUT
        case TimeoutError():
            ending, message = Ending.TIME_LIMIT, "It did not finish in time. Raise --time-limit."
        case CancelledError():
            message = "The cluster dropped it. Run again to carry on from here."
        case WorkerDied():
            pass
        case _:
            message = f"Internal error: {type(error).__name__}: {error}"
            # A worker attaches its traceback to the exception as a note.
            detail = "".join(getattr(error, "__notes__", ()) or traceback.format_exception(error))
    return Outcome(member.name, member.label, ending, message, detail=detail)
