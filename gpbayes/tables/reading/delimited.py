"""Text files: values parted by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from gpbayes.spec.errors import InputError
from gpbayes.spec.reading import ReadOptions, option
from gpbayes.tables.reading import layout, limits, split_numbers
from gpbayes.tables.reading.table import Table

# A tie goes to the earlier delimiter, which is less likely to occur inside a value.
DELIMITERS = "\t;,| "
# What spreadsheets export, unless a byte-order mark names UTF-16. They are tried in this order:
# statistical detectors take short UTF-8 files with a name like CO₂ for Windows-1252.
USUAL_ENCODINGS = ["utf-8", "windows-1252"]
MAX_HEAD_CHARACTERS = 2_000_000  # The header is searched for among so many.
ROWS_COMPARED = 50  # So many rows below a header are compared with its width.
SPACED_COMMENT = r"(?m)^[ \t]*#(?!N/A).*|[ \t]#(?:[ \t].*)?$"


@dataclass(frozen=True)
class Header:
    """The header of a file, as it reads with one delimiter."""

    delimiter: str
    names: layout.Row
    last_line: int  # The data start on the next one.
    widest: int  # The most cells in any of the first rows.
    merit: tuple[int, bool, float]


def read_delimited(name: str, content: bytes, options: ReadOptions, wanted: Sequence[str]) -> Table:
    """Read the bytes of a text file."""
    line_count = max(content.count(b"\n"), content.count(b"\r"))
    limits.check_shape(name, line_count, 1)
    text = _decoded(name, content, options.encoding)
    lines = text[:MAX_HEAD_CHARACTERS].split("\n")[
        : layout.MAX_HEAD_ROWS + (options.header_row or 0)
    ]
    if options.header_row and options.header_row > len(lines):
        raise InputError(f"{name} has no line {options.header_row}. Check {option('header_row')}.")
    stated = re.fullmatch(r'"?sep=([\t;,|])"?', lines[0])  # Excel's delimiter line.
    top = "".join(lines)
    seen = [mark for mark in DELIMITERS if mark in top or mark.isspace()]
    delimiters = options.delimiter or (stated[1] if stated else seen)
    readings = [_header(name, lines, mark, options.header_row, wanted) for mark in delimiters]
    header = max(readings, key=lambda reading: reading.merit)
    if columns := layout.names_to_give(options, header.names, wanted):
        readings = [_headless(lines, mark, options.header_row, columns) for mark in delimiters]
        header = max(readings, key=lambda reading: reading.merit)
        names = layout.given_names(name, columns, len(header.names))
        below = _without_prose(text.split("\n"), header)
    else:
        names = layout.column_names(name, header.names, wanted)
        below = "".join(text.split("\n", header.last_line)[header.last_line :])
    limits.check_shape(name, line_count, header.widest)
    body = _body(name, below, header)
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
        line = text and 1 + text.count("\n", 0, text.index("\0"))
        cause = f": line {line} holds a null character" if line else ""
        raise InputError(
            f"{name} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}{cause}. If it is "
            f"text, name its encoding with {option('encoding')}. If it is an archive such as tar, "
            "unpack it. Otherwise save it as CSV, Excel or Parquet."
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


def _headless(lines: list[str], delimiter: str, given: int | None, columns: layout.Row) -> Header:
    """Find where the data start, and how wide they are, in a file whose columns the user names."""
    rows = [_cells(line, delimiter) for line in lines]
    data = [i for i in range(given or 0, len(rows)) if layout.may_be_data(rows[i], len(columns))]
    widths = [
        len(columns) if len(row) >= len(columns) and not any(row[len(columns) :]) else len(row)
        for row in (rows[i] for i in data)
    ]
    width, count = Counter(widths or [len(columns)]).most_common(1)[0]
    start = given or next(iter(data), 0)
    widest = max(width, *(len(rows[i]) for i in data), 0)
    return Header(delimiter, [""] * width, start, widest, (len(data), width == len(columns), count))


def _without_prose(lines: list[str], header: Header) -> str:
    """Empty the lines that repeat one above the data, and drop the notes below the last row."""
    width, below = len(header.names), lines[header.last_line :]
    titles = {
        line.strip()
        for line in lines[: header.last_line]
        if not layout.may_be_data(_cells(line, header.delimiter), width)
    }
    below = ["" if line.strip() in titles else line for line in below]
    end = len(below)
    for i in reversed(range(len(below))):
        if layout.may_be_data(cells := _cells(below[i], header.delimiter), width):
            break
        # Unless an empty line parts it from the data, what starts or ends like a row may be one.
        is_prose = end == i + 1 and len(cells) != width and not re.match(r"\W*\d", below[i])
        if is_prose or not below[i].strip():
            end = i
    return "\n".join(below[:end]) + "\n"


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = re.sub(SPACED_COMMENT, "", line).replace("\t", " ").strip()
    cut = line[: csv.field_size_limit()]
    return next(csv.reader([cut], delimiter=delimiter, skipinitialspace=True), [])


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
        if header.delimiter == "," and header.widest > width:
            split_numbers.refuse_longer_rows(name, rows, header.last_line, width)
    body.index += header.last_line
    if '"' in text and len(body) <= text.count("\n") + (not text.endswith("\n")):
        breaks = np.sum([column.str.count("\n") for _, column in body.items()], axis=0)
        body.index += np.cumsum(breaks) - breaks
        lines = rows.split("\n")
        for line, count in zip(body.index[breaks > 0], breaks[breaks > 0], strict=True):
            first = line - header.last_line
            _refuse_swallowed_rows(name, line, lines[first : first + count + 1], header.delimiter)
    body = body.iloc[1:]
    for _, beyond in body.iloc[:, width:].items():
        if (filled := beyond.str.strip() != "").any():
            raise layout.misshapen(name, filled.idxmax(), "more", width)
    # With nothing to mark an empty cell, a short row does not say which value it lacks.
    if spaced and (short := (body[0] != "") & (body[width - 1] == "")).any():
        raise layout.misshapen(name, short.idxmax(), "fewer", width)
    if header.delimiter == ",":
        split_numbers.refuse_shifted_rows(name, body.iloc[:, :width])
    return body.iloc[:, :width]


def _refuse_swallowed_rows(name: str, line: int, spanned: list[str], delimiter: str) -> None:
    """Refuse a quoted cell whose further lines are rows, as between two ditto marks."""

    def value_positions(text: str) -> set[int]:
        cells = text.split(None if delimiter == " " else delimiter)
        bare = (re.sub(r'^"(.+)"$', r"\1", cell.strip()) for cell in cells)
        return {i for i, cell in enumerate(bare) if layout.VALUE.fullmatch(cell)}

    first, *others = map(value_positions, spanned)
    if any(len(first & other) > len(first) / 2 for other in others):
        raise InputError(
            f"{name}, line {line}: a quotation mark opens a cell that runs to line "
            f"{line + len(others)}, and takes in what look like rows of data. Remove the mark or, "
            "if they are one cell, its line breaks."
        )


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
            raise layout.misshapen(name, line, "more", len(header.names)) from None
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
        return re.sub(SPACED_COMMENT, "", text)

    def unless_row(line: re.Match[str]) -> str:
        parts = line[0].count(header.delimiter) + 1
        is_row = parts == len(header.names) and not (parts == 1 and line[0].startswith("# "))
        return line[0] if is_row or '"' in line[0] else ""

    return re.sub(r"(?m)^#.*", unless_row, text)
