"""Text files: values parted by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from gpbayes.spec.errors import InputError
from gpbayes.spec.reading import ReadOptions, option
from gpbayes.tables.reading import layout, limits
from gpbayes.tables.reading.table import Table

DELIMITERS = "\t;,| "  # Among equals the first wins: it is the least likely to stand in a value.
# What spreadsheets export, unless a byte-order mark names UTF-16. They are tried in this order:
# statistical detectors take short UTF-8 files with a name like CO₂ for Windows-1252.
USUAL_ENCODINGS = ["utf-8", "windows-1252"]
LONGEST_HEAD = 2_000_000  # Characters searched for the header.
ROWS_COMPARED = 50  # Rows below a header that are held against its width.


@dataclass(frozen=True)
class Header:
    """One reading of the top of a file."""

    delimiter: str
    names: layout.Row
    last_line: int
    widest: int  # The most cells in any of the first rows.
    merit: tuple[int, bool, float]


def read_delimited(name: str, content: bytes, options: ReadOptions, wanted: Sequence[str]) -> Table:
    """Read the bytes of a text file."""
    line_count = max(content.count(b"\n"), content.count(b"\r"))
    limits.check_shape(name, line_count, 1)
    text = _decoded(name, content, options.encoding)
    lines = text[:LONGEST_HEAD].split("\n")[: layout.HEAD + (options.header_row or 0)]
    if options.header_row and options.header_row > len(lines):
        raise InputError(f"{name} has no line {options.header_row}. Check {option('header_row')}.")
    stated = re.fullmatch(r'"?sep=([\t;,|])"?', lines[0])  # Excel's own way to say it.
    top = "".join(lines)
    seen = [mark for mark in DELIMITERS if mark in top or mark.isspace()]
    delimiters = options.delimiter or (stated[1] if stated else seen)
    readings = [_header(name, lines, mark, options.header_row, wanted) for mark in delimiters]
    header = max(readings, key=lambda reading: reading.merit)
    limits.check_shape(name, line_count, header.widest)
    names = layout.column_names(name, header.names, wanted)
    body = _body(name, "".join(text.split("\n", header.last_line)[header.last_line :]), header)
    options = replace(options, delimiter=header.delimiter)
    return Table(name, names, layout.data_rows(body, names), "line", options)


def _decoded(name: str, content: bytes, encoding: str | None) -> str:
    text = None
    if encoding or content.isascii():
        with suppress(UnicodeError):
            text = content.decode(encoding or "ascii")
    else:
        from bs4.dammit import UnicodeDammit  # Slow to import, and ASCII has no need of it.

        decoded = UnicodeDammit(content, user_encodings=USUAL_ENCODINGS)
        if decoded.original_encoding in (decoded.detector.sniffed_encoding, *USUAL_ENCODINGS):
            text = None if decoded.contains_replacement_characters else decoded.unicode_markup
    if text is None or "\0" in text:
        raise InputError(
            f"{name} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it as "
            f"CSV in UTF-8, Excel or Parquet, or name its encoding with {option('encoding')}."
        )
    for line_end in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(line_end, "\n")
    return text.strip("\ufeff\x1a")


def _header(
    name: str, lines: list[str], delimiter: str, given: int | None, wanted: Sequence[str]
) -> Header:
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    skipped = given - 1 if given else 0
    reader = csv.reader(
        (line + "\n" for line in lines[skipped:]), delimiter=delimiter, skipinitialspace=True
    )
    read = []
    with suppress(csv.Error):  # A cell of over 128 KB ends the search.
        for row in reader:
            read.append((row, skipped + reader.line_num))
    rows, ends = zip(*read or [([], 1)], strict=True)
    limits.check_shape(name, 1, max(map(len, rows)))
    # NumPy and many instruments write the header as a comment.
    bare = [_uncommented(row, delimiter, wanted) for row in rows]
    at = 0 if given else layout.find_header(bare, wanted)
    below = [row for row in rows[at + 1 :] if any(row) and not row[0].startswith("#")]
    names = bare[at]
    # R's write.table starts each row with its name, in quotes, and has no header for that.
    quoted = all(line.startswith('"') for line in lines[ends[at] - 1 :] if line)
    if quoted and {len(row) for row in below} == {len(names) + 1} and all(r[-1] for r in below):
        names = ["", *names]
    width = len(names)
    fits = [len(row) >= width and not any(row[width:]) for row in below[:ROWS_COMPARED]]
    share = sum(fits) / len(fits) if fits else 1.0
    merit = layout.names_found(names, wanted), width > 1 and share > 0.5, share
    return Header(delimiter, names, ends[at], max(map(len, [names, *below])), merit)


def _uncommented(row: list[str], delimiter: str, wanted: Sequence[str]) -> list[str]:
    if not row or not row[0].startswith("#") or layout.names_found(row[:1], wanted):
        return row
    if first := row[0].lstrip("# "):
        return [first, *row[1:]]
    return row[1:] if delimiter == " " else row


def _body(name: str, text: str, header: Header) -> pd.DataFrame:
    """Read the lines below the header as text, each row under the number of its line."""
    width, spaced = len(header.names), header.delimiter == " "
    # The first row fixes the width, and stands for the header in the parser's line numbers.
    rows = header.delimiter.join("-" * header.widest) + "\n" + _blanked(text, header)
    body = None if spaced else _regular_rows(rows, header)
    if body is None:
        body = _ragged_rows(name, rows, header)
    body.index += header.last_line
    if '"' in text and len(body) <= text.count("\n") + (not text.endswith("\n")):
        breaks = sum(column.str.count("\n").to_numpy() for _, column in body.items())
        body.index += np.cumsum(breaks) - breaks
    body = body.iloc[1:]
    for _, beyond in body.iloc[:, width:].items():
        if (filled := beyond.str.strip() != "").any():
            raise _misshapen(name, filled.idxmax(), "more", width)
    # With nothing to mark an empty cell, a short row does not say which value it lacks.
    if spaced and (short := (body[0] != "") & (body[width - 1] == "")).any():
        raise _misshapen(name, short.idxmax(), "fewer", width)
    return body.iloc[:, :width]


def _regular_rows(text: str, header: Header) -> pd.DataFrame | None:
    """Parse rows that are equally long and plainly quoted with Arrow, many times faster."""
    if '"' in text and (text.count('"') % 2 or f'{header.delimiter} "' in text):
        return None
    names = list(map(str, range(header.widest)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    return pd.DataFrame({i: pd.array(column, "str") for i, column in enumerate(table.columns)})


def _ragged_rows(name: str, text: str, header: Header) -> pd.DataFrame:
    try:
        return pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if header.delimiter == " " else header.delimiter,
            header=None,
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+)", str(error)):
            line = header.last_line + int(found[1]) - 1
            raise _misshapen(name, line, "more", len(header.names)) from None
        start = re.search(r"at row (\d+)", str(error))
        raise InputError(
            f"{name}, line {header.last_line + (int(start[1]) if start else 0)}: "
            "a quotation mark opens a cell and nothing closes it. Close it or remove it."
        ) from None


def _blanked(text: str, header: Header) -> str:
    """Empty the comments. A line as wide as the header is a row, such as "#1,20"."""
    if "#" not in text:
        return text
    if header.delimiter == " ":
        return re.sub(r"(?m)^[ \t]*#(?!N/A).*|[ \t]#(?:[ \t].*)?$", "", text)

    def unless_row(line: re.Match[str]) -> str:
        parts = line[0].count(header.delimiter) + 1
        is_row = parts == len(header.names) and not (parts == 1 and line[0].startswith("# "))
        return line[0] if is_row or '"' in line[0] else ""

    return re.sub(r"(?m)^#.*", unless_row, text)


def _misshapen(name: str, line: int, comparison: str, width: int) -> InputError:
    advice = (
        "Put quotation marks around a value that holds the delimiter"
        if comparison == "more"
        else "Write NA for a missing value"
    )
    return InputError(
        f"{name}, line {line}: there are {comparison} values than the header's {width}. {advice}, "
        f"or set {option('delimiter')} or --header-row."
    )
