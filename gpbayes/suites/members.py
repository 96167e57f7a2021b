"""What a suite consists of: a study for each model file, or for each group of its table."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpbayes.records.folder import MODEL_FILE, PREVIOUS, read_result
from gpbayes.records.paths import is_private, without_folders
from gpbayes.spec.errors import InputError, listed
from gpbayes.spec.model_file import folder_name, is_model_file
from gpbayes.spec.study import Study
from gpbayes.tables.bind import columns_of
from gpbayes.tables.reading import Table, read_table

MAX_GROUPS = 10_000  # A column with more distinct values holds measurements, not labels.
OTHER_TABLES = ("at", "later", "minus")  # The keys of a forecast that name tables.
# The suite's own files, and the names that Windows keeps for devices.
RESERVED = re.compile(
    r"previous(-\d+)?|result\.json|index\.html|junit\.xml|(con|prn|aux|nul|com\d|lpt\d)(\..*)?",
    re.I,
)


@dataclass(frozen=True)
class Member:
    """One check to run. Its tables are in memory, so a worker needs no files."""

    label: str  # For people: the model's name, the group's label, or both.
    study: Study | Exception  # An exception says why the study could not be read.
    name: str = ""  # The name of its folder.
    source: Path | None = None  # The model file or the table that it came from.


def plan(
    paths: Sequence[Path], load: Callable[[Path], Study], by: str | None = None
) -> tuple[list[Member], list[str]]:
    """List the members of a suite, with notes on any rows that belong to none.

    Parameters
    ----------
    paths
        Model files, tables, and folders that hold model files.
    load
        Gives the study of one file.
    by
        A column whose labels split each table into groups.
    """
    sources = dict(_sources(paths))
    members: list[Member] = []
    notes: list[str] = []
    for path, label in _told_apart(sources).items():
        try:
            study = load(path)
            column = by or study.by
            study = in_memory(study, column)
            label = label if is_model_file(path) else study.name
            if column is None:
                members.append(Member(label, study, source=path))
                continue
            groups, left_out = groups_of(study, column)
        except Exception as error:  # Whatever is wrong with one model, the others run.
            if len(sources) == 1:
                raise
            members.append(Member(label, error))
            continue
        prefix = f"{label} " if len(sources) > 1 else ""
        members += [Member(prefix + group, part, source=path) for group, part in groups.items()]
        notes += [f"{label}: {note[0].lower()}{note[1:]}" for note in left_out]
    names = folder_names([member.label for member in members])
    return [replace(m, name=name) for m, name in zip(members, names, strict=True)], notes


def folder_names(labels: Sequence[str]) -> list[str]:
    """Name a folder for each label, so that all differ even where letter case is ignored."""
    names = [folder_name(label) for label in labels]
    uses = Counter(name.casefold() for name in names)
    seen: Counter[str] = Counter()
    for i, (name, label) in enumerate(zip(names, labels, strict=True)):
        if uses[name.casefold()] > 1 or RESERVED.fullmatch(name):
            # A tag made from the label, unlike a number, does not depend on the order of rows.
            seen[label] += 1
            tag = hashlib.sha256(f"{label} {seen[label]}".encode(errors="replace")).hexdigest()
            names[i] = f"{name.replace('.', '_')}-{tag[:8]}"
    return names


def tables_of(study: Study) -> list[Table]:
    """The tables of a member's study."""
    held = (study.data, study.sites, *(getattr(study.forecast, key) for key in OTHER_TABLES))
    return [table for table in held if isinstance(table, Table)]


def _sources(paths: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """Each file once, with its name: a model in a folder goes by its path within that folder."""
    seen = set()
    for path in paths:
        within = _model_files(path) if path.is_dir() else [Path(path.name)]
        for relative in within:
            file = path / relative if path.is_dir() else path
            if file.resolve() not in seen:
                seen.add(file.resolve())
                yield file, relative.with_suffix("").as_posix()


def _told_apart(sources: dict[Path, str]) -> dict[Path, str]:
    """Label files of the same name by their paths, without the folders of this machine."""
    uses = Counter(sources.values())
    alike = [path for path, label in sources.items() if uses[label] > 1]
    shown = alike
    if any(map(is_private, alike)):
        shared = os.path.commonpath([path.resolve().parent for path in alike])
        shown = [Path(without_folders(str(path.resolve().relative_to(shared)))) for path in alike]
    return sources | {p: s.with_suffix("").as_posix() for p, s in zip(alike, shown, strict=True)}


def _model_files(folder: Path) -> list[Path]:
    found = [
        path
        for path in sorted(file.relative_to(folder) for file in folder.rglob("*"))
        if is_model_file(path)
        and path.name != "pyproject.toml"
        and not any(part.startswith(".") for part in path.parts)
        and not _is_output(folder, path)
    ]
    if not found:
        raise InputError(f"{folder} holds no model files. Their names end in .toml.")
    return found


def _is_output(folder: Path, path: Path) -> bool:
    """Whether a model within `folder` is one that a suite built, or a copy in ``previous/``."""
    if path.name != MODEL_FILE or not path.parent.name:
        return False
    result = read_result(folder / path.parent)
    return "resume" in result or (bool(result) and path.parent.parent.name.startswith(PREVIOUS))


def in_memory(study: Study, by: str | None) -> Study:
    """The study with each of its tables read."""
    wanted = [*columns_of(study.model), *([by] if by else [])]
    data = read_table(study.data, study.reading, wanted)
    sources = {"sites": study.sites} | {key: getattr(study.forecast, key) for key in OTHER_TABLES}
    tables: dict[str, Any] = {
        key: None if source is None else read_table(source, study.reading_of(source), wanted)
        for key, source in sources.items()
    }
    sites = tables.pop("sites")
    return replace(study, data=data, sites=sites, forecast=replace(study.forecast, **tables))


def groups_of(study: Study, by: str, most: int = MAX_GROUPS) -> tuple[dict[str, Study], list[str]]:
    """A study for each label, and notes on the rows that belong to none.

    Each group gets its own rows of the other tables, or all of one that has no labels.
    """
    table = read_table(study.data)
    rows, column = _rows_by_label(table, by), table.find(by)
    if not 0 < len(rows) <= most:
        raise InputError(
            f'"{column}" has {len(rows):,} different labels, and --by takes 1 to {most:,}. '
            "Name a column that sorts the rows into groups."
        )
    unlabelled = len(table) - sum(map(len, rows.values()))
    notes = [f'Rows with no "{by}" are left out: {unlabelled:,}.'] if unlabelled else []
    own: dict[str, dict[str, Any]] = {label: {} for label in rows}
    for key in OTHER_TABLES:
        if (other := getattr(study.forecast, key)) is not None and other.has(by):
            matched = other.knowing(by, rows, typed=table.spellings([by])[0].typed)
            theirs = _rows_by_label(matched, by)
            for label, tables in own.items():
                tables[key] = other.take(theirs[label]) if label in theirs else None
            if unknown := [label for label in theirs if label not in rows]:
                notes.append(f"The labels {listed(unknown)} of {other.name} have no data to fit.")
    studies = {
        label: replace(
            study,
            data=table.take(positions),
            title=f"{study.title or study.model.y}: {column} = {label}",
            forecast=replace(study.forecast, **own[label]),
            by=None,
        )
        for label, positions in rows.items()
    }
    return studies, notes


def _rows_by_label(table: Table, by: str) -> dict[str, np.ndarray]:
    labels = pd.Series(table.labels(by), dtype=object)
    return dict(labels.groupby(labels, sort=False).indices)
