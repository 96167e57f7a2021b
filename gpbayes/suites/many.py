"""``fit --by``: fit each series of a table alone, and gather the results in one table."""

import os
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import pandas as pd

from gpbayes.api.options import Running
from gpbayes.records.effects import EFFECTS
from gpbayes.records.folder import PREDICTIONS, write_folder
from gpbayes.records.run import Method
from gpbayes.spec.arguments import with_checked_methods
from gpbayes.spec.errors import InputError, did_you_mean
from gpbayes.spec.model import choice
from gpbayes.spec.study import Study
from gpbayes.suites import resume
from gpbayes.suites.batches import FITTED, SERIES, Batch, Work, failure, in_batches
from gpbayes.suites.journal import Journal
from gpbayes.suites.members import Member, folder_names, groups_of, in_memory
from gpbayes.suites.outcomes import Ending
from gpbayes.suites.running import refuse_other_versions
from gpbayes.suites.workers import executor
from gpbayes.tables.reading import Table, read_table, write_csv

if TYPE_CHECKING:
    from gpbayes.api.results import Fit

SUMMARY = "summary.csv"
MAX_SERIES = 100_000  # As many as the M4 competition had. Each holds some kilobytes until the end.


@with_checked_methods
@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """A fit of each series in a table. In each DataFrame, the first column is the series' label."""

    predictions: pd.DataFrame  # At the rows that were asked for, or else at the table's own.
    summary: pd.DataFrame  # A row for each series: its status, its model and its parameters.
    effects: pd.DataFrame | None  # Any terms, contrasts or slopes that were asked for.
    notes: tuple[str, ...]
    _about: dict[str, Any]
    _members: dict[str, Member]
    _work: Work

    @property
    def failures(self) -> pd.DataFrame:
        """The label, `status` and `message` of each series that has no fit."""
        return self.summary[self.summary["status"] != FITTED].iloc[:, :3]

    @property
    def headline(self) -> str:
        """The count of each status, in a line."""
        counts = Counter(self.summary["status"]).most_common()
        return f"{len(self.summary):,} series: {', '.join(f'{n:,} {s}' for s, n in counts)}."

    def fit_of(self, label: Hashable) -> "Fit":
        """Fit one series again, to the same numbers, with its findings, plots and report."""
        from gpbayes.api.fit import fit_study

        own = dict(zip(self.summary.iloc[:, 0], self._members.values(), strict=True))
        if not (member := own.get(label) or self._members.get(str(label))):
            hint = did_you_mean(str(label), self._members)
            raise InputError(f'There is no series "{label!s:.60}".{hint}')
        assert isinstance(member.study, Study)
        return fit_study(member.study, self._work.running, self._work.method)

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``result.json``."""
        failed = zip(self._members, self.summary["status"], self.summary["message"], strict=True)
        return {
            "headline": self.headline,
            "series": len(self.summary),
            "failures": [
                {"label": label, "status": status, "message": message}
                for label, status, message in failed
                if status != FITTED
            ],
            "notes": self.notes,
            **self._about,
        }

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the tables. A different earlier result there is kept in ``previous/``."""
        tables = {PREDICTIONS: self.predictions, SUMMARY: self.summary, EFFECTS: self.effects}
        files = {n: partial(write_csv, table) for n, table in tables.items() if table is not None}
        return write_folder(Path(folder).expanduser(), self.to_dict(), files)

    def __repr__(self) -> str:
        return f"<Fits of {self.headline}>"


@dataclass(frozen=True)
class Spread:
    """Where the series are fitted, and what is written as they finish."""

    scheduler: str | None = None
    time_limit: float | None = None  # For each series.
    reports: Path | None = None  # It gets a whole run's folder for each series.
    out: Path | None = None  # It gets the result, and until then the journal.
    progress: Callable[[int, int], None] = field(default=lambda done, total: None)


def fit_many(study: Study, running: Running, method: str, spread: Spread) -> Fits:
    """Read the table once, split it by `study.by`, and fit each part on a worker."""
    by, chosen = study.by, choice(method, get_args(Method.__value__), "method")
    assert by
    whole = in_memory(study, by)
    table = read_table(whole.data)
    # Among any labels, "NA" may be Namibia or North America, and its rows must not go unforecast.
    table = replace(table, na_labels=table.na_labels | {table.find(by)})
    whole = replace(whole, data=table)
    studies, notes = groups_of(whole, by, MAX_SERIES)
    members = [*map(Member, studies, studies.values(), folder_names([*studies]))]
    asked = whole.forecast
    own_rows = not asked.grid and all(x is None for x in (asked.at, asked.until, asked.horizon))
    plain = Running(running.seed, running.jobs, running.command)  # Callbacks do not travel.
    work = Work(plain, chosen, own_rows, spread.reports is not None)
    journal = None
    if spread.out:
        key = f"{resume.fingerprint(whole, running.seed)[:32]}{resume.software()[:32]}"
        journal = Journal(spread.out, f"{key}-{chosen}-{work.reports}")
    batches = _run(members, work, spread, journal)
    lines = {i: line for batch in batches for i, line in batch.lines.items()}
    if all(line["status"] == Ending.BAD_INPUT for line in lines.values()):
        raise InputError(
            f'No series can be fitted. For "{members[0].label}": {lines[0]["message"]}'
        )
    labels = _labels(table, by, members)
    summary = pd.DataFrame([{**lines[i], SERIES: i} for i in range(len(members))])
    if "rows" in summary:
        summary["rows"] = summary["rows"].astype("Int64")
    provenance = {"seed": running.seed, "data_name": table.name, "data_hash": table.digest}
    versions = next((batch.versions for batch in batches if batch.versions), None)
    predictions, effects = (_gathered(batches, name, labels) for name in ("predictions", "effects"))
    fits = Fits(
        labels[:0].to_frame() if predictions is None else predictions,
        _labelled(summary, labels),
        effects,
        tuple(notes),
        {
            "by": labels.name,
            "method": chosen,
            "level": asked.level,
            "provenance": provenance | {"versions": versions, "command": running.command},
        },
        {member.label: member for member in members},
        work,
    )
    if journal:
        fits.save(journal.out)
        journal.discard()
    return fits


def _run(members: list[Member], work: Work, spread: Spread, journal: Journal | None) -> list[Batch]:
    batches = list(journal.batches()) if journal else []
    done = {i for batch in batches for i in batch.lines}
    left = {i: member for i, member in enumerate(members) if i not in done}
    singly = work.reports or spread.time_limit is not None
    spread.progress(len(done), len(members))
    with executor(work.running.jobs, spread.scheduler, spread.time_limit) as pool:
        for batch in in_batches(left, work, pool, singly=singly):
            refuse_other_versions(batch.versions)
            if spread.reports:
                _write_reports(batch, members, spread.reports)
            if journal:
                journal.keep(batch)
            batches.append(batch)
            done.update(batch.lines)
            spread.progress(len(done), len(members))
    return batches


def _write_reports(batch: Batch, members: list[Member], reports: Path) -> None:
    """Write each run's folder, and free the memory that held it."""
    while batch.runs:
        position, run = batch.runs.popitem()
        try:
            write_folder(reports / members[position].name, *run)
            batch.lines[position]["folder"] = members[position].name
        except InputError as error:
            batch.lines[position] = failure(members[position], error)
            batch.tables = {}  # With reports, a batch is one series.


def _labels(table: Table, by: str, members: list[Member]) -> pd.Series:
    """As the table has them: text from a file, and a DataFrame's own values."""
    name = table.find(by)
    if not table.in_memory:
        return pd.Series([member.label for member in members], name=name, dtype="str")
    texts = pd.Series(table.labels(by), dtype=object)
    column = table.frame.iloc[texts.dropna().drop_duplicates().index, table.columns.index(name)]
    return column.reset_index(drop=True).rename(name)


def _gathered(batches: list[Batch], name: str, labels: pd.Series) -> pd.DataFrame | None:
    if not (parts := [batch.tables[name] for batch in batches if name in batch.tables]):
        return None
    parts.sort(key=lambda part: part[SERIES].iloc[0])
    return _labelled(pd.concat(parts).sort_values(SERIES, kind="stable"), labels)


def _labelled(table: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    """Put each row's label first, making way for the fixed names if it has one of them."""
    table = table.reset_index(drop=True)
    own = labels.take(table.pop(SERIES)).reset_index(drop=True)
    table.insert(0, f"{labels.name} (input)" if labels.name in table else labels.name, own)
    return table
