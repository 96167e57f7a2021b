"""The bytes of a file, unpacked if it is compressed."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from gpbayes.spec.errors import InputError, did_you_mean, listed
from gpbayes.spec.reading import shown_path
from gpbayes.tables.reading import limits
from gpbayes.tables.reading.cells import shown

ZIP_SIGNATURE = b"PK\x03\x04"
WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}  # Excel and OpenDocument files are zips too.
OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
# The zipfile module raises RuntimeError for a password, or a method that it lacks.
UNPACKING_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_bytes(path: Path) -> tuple[str, bytes, str | None]:
    """Give a file's name, its unpacked content, and the sheet that follows a # in its path."""
    if "\0" in str(path):
        raise InputError(f"{shown(str(path))} is not the name of a file.")
    part = None
    try:
        whole, _, after = str(path).rpartition("#")
        if whole and after and not path.exists() and Path(whole).is_file():
            path, part = Path(whole), Path(after).as_posix()
        limits.check_bytes(path.name, size := path.stat().st_size)
        with path.open("rb") as file:
            content = file.read(size if path.is_file() else limits.MAX_BYTES + 1)  # Or a pipe.
    except FileNotFoundError:
        hint = did_you_mean(path.name, [file.name for file in path.parent.glob("*")])
        raise InputError(f"There is no file {shown_path(path)}.{hint}") from None
    except OSError as error:
        raise InputError(f"{shown_path(path)} cannot be read: {error.strerror}.") from None
    limits.check_bytes(path.name, len(content))
    try:
        return path.name, *_unpacked(path.name, content, part)
    except UNPACKING_ERRORS as error:
        raise InputError(
            f"{path.name} cannot be unpacked ({error}). Fetch it again, or save it again "
            "without a password."
        ) from None


def _unpacked(name: str, content: bytes, part: str | None) -> tuple[bytes, str | None]:
    if content.startswith(ZIP_SIGNATURE):
        archive = zipfile.ZipFile(io.BytesIO(content))
        if WORKBOOK_PARTS & {*archive.namelist()}:
            return content, part
        stream, part = archive.open(_member(name, archive, part)), None
    elif signature := next(filter(content.startswith, OPENERS), None):
        stream = OPENERS[signature](io.BytesIO(content))
    else:
        return content, part
    with stream:
        content = stream.read(limits.MAX_BYTES + 1)
    limits.check_bytes(f"{name}, unpacked as far as the limit,", len(content))
    return content, part


def _member(name: str, archive: zipfile.ZipFile, asked: str | None) -> zipfile.ZipInfo:
    """Choose the file that was asked for, by name or path, or the only one that is not hidden."""
    files = [
        each
        for each in archive.infolist()
        if not (each.is_dir() or PurePosixPath(each.filename).name.startswith("."))
    ]
    exact = [each for each in files if asked in (None, each.filename)]
    chosen = exact or [each for each in files if asked == PurePosixPath(each.filename).name]
    if len(chosen) != 1:
        names = [each.filename for each in sorted(files, key=lambda each: -each.file_size)]
        raise InputError(
            f"{name} holds {listed(map(shown, names)) or 'no file'}. Unpack it, or name one file "
            f"after it: {shown(f'{name}#{names[0] if names else "data.csv"}')}."
        )
    return chosen[0]
