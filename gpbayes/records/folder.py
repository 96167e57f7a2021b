"""Write results so that nothing is lost: not an earlier result, and not a file of the user's.

A result is a set of files that ``result.json`` lists. A new one is written in full to a hidden
folder, which one rename then marks as complete. Only after that is the earlier result copied into
``previous/`` and replaced. Whoever next opens the folder finishes a replacement that was cut short.
"""

import filecmp
import json
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from gpbayes.spec.errors import InputError

FORMAT = 1  # Of result.json and fit.nc.
RESULT = "result.json"
REPORT, PREDICTIONS, FIT = RUN_FILES = ("report.html", "predictions.csv", "fit.nc")
PREVIOUS = "previous"
_PARTIAL = ".gpbayes-partial-"
_COMPLETE = ".gpbayes-complete"

type Content = str | bytes | Callable[[Path], object]  # Text, bytes, or a function that writes.


def write_folder(folder: Path, result: Mapping[str, Any], files: Mapping[str, Content]) -> Path:
    """Store `result` as ``result.json`` in `folder`, with `files` beside it."""
    refuse_foreign(folder, files)
    record = {"format": FORMAT, "generator": "gpbayes", **result, "files": list(files)}
    text = json.dumps(_plain(record), indent=1, allow_nan=False) + "\n"
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with _staging(folder) as staged:
            for name, content in {**files, RESULT: text}.items():
                _write(staged / name, content)
            staged.rename(folder / _COMPLETE)
        finish_replacing(folder)
    return folder


def write_file(path: Path, content: Content) -> None:
    """Replace one file in a single step. A link stays a link, and its target is written."""
    with _explained(path):
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with _staging(path.parent) as staged:
            _write(staged / path.name, content)
            (staged / path.name).replace(path)


def refuse_foreign(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder where a result could not be written, or would replace a user's file."""
    with _explained(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(
                f"{nearest} is not a folder that can be written to. Choose another --out."
            )
        finish_replacing(folder)
        ours = result_files(folder)
        for name in (RESULT, *names):
            if os.path.lexists(folder / name) and name not in ours:
                raise InputError(
                    f"{folder / name} is not part of a result that gpbayes wrote, so it will not "
                    "be replaced. Move it, or choose another folder with --out."
                )


def read_result(folder: Path) -> dict[str, Any] | None:
    """The folder's ``result.json``, if gpbayes wrote one there."""
    try:
        result = json.loads((folder / RESULT).read_bytes())
    except (OSError, ValueError):
        return None
    return result if isinstance(result, dict) and result.get("generator") == "gpbayes" else None


def result_files(folder: Path) -> list[str]:
    """The names of the files of the result in a folder."""
    if (result := read_result(folder)) is None:
        return []
    listed = [*result.get("files", []), RESULT]
    return [path.name for path in folder.iterdir() if path.name in listed and path.is_file()]


def finish_replacing(folder: Path) -> None:
    """Put a complete new result in place, if one is waiting."""
    complete = folder / _COMPLETE
    if not complete.is_dir():
        return
    new, old = result_files(complete), result_files(folder)
    # The new result.json moves last, so while it lists a file that has gone, the move had begun.
    untouched = (result := read_result(complete)) and len(new) == len(result["files"]) + 1
    if untouched and old:
        copies = (complete, *folder.glob(f"{PREVIOUS}/*"))
        if all(filecmp.cmpfiles(folder, copy, old, shallow=False)[0] != old for copy in copies):
            _keep(folder, old)
        for name in set(old) - set(new):
            (folder / name).unlink()
    for name in sorted(new, key=lambda name: name == RESULT):
        (complete / name).replace(folder / name)
    complete.rmdir()


def _keep(folder: Path, names: list[str]) -> None:
    """Copy a result to the next free number in ``previous/``."""
    (folder / PREVIOUS).mkdir(exist_ok=True)
    with _staging(folder) as staged:
        for name in names:
            _write(staged / name, lambda path: shutil.copy2(folder / path.name, path))
        numbered = (folder / PREVIOUS / str(number) for number in count(1))
        staged.rename(next(path for path in numbered if not path.exists()))


@contextmanager
def _staging(parent: Path) -> Iterator[Path]:
    """A hidden folder of this process's own, after clearing those of processes that were killed."""
    for left in parent.glob(f"{_PARTIAL}*"):
        owner = left.name.removeprefix(_PARTIAL)
        if owner.isdigit() and (int(owner) == os.getpid() or not psutil.pid_exists(int(owner))):
            shutil.rmtree(left, ignore_errors=True)
    staged = parent / f"{_PARTIAL}{os.getpid()}"
    staged.mkdir()
    try:
        yield staged
    finally:
        with suppress(FileNotFoundError):
            shutil.rmtree(staged)


def _write(path: Path, content: Content) -> None:
    if callable(content):
        content(path)
    else:
        path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Earlier results are unharmed."
        ) from error


def _plain(value: Any) -> Any:
    """Strict JSON: NumPy's numbers become Python's, and what is not finite becomes null."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
