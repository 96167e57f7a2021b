"""Refuse a CSV file in which an unquoted 1,050 has become two cells, and shifted the next ones."""

import csv
import io
import re
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from gpbayes.spec.errors import InputError
from gpbayes.tables.reading import layout
from gpbayes.tables.reading.cells import cast, present
from gpbayes.tables.reading.numbers import FIRST_CELLS

# What stands before and after the comma of a number such as 1,050.5.
THOUSANDS, UNITS = r" *[-$€£]*[1-9]\d{0,2}", r"\d{3}(?:\.\d+)?"
SPLIT_THOUSANDS = re.compile(rf"(^|,){THOUSANDS},{UNITS},")
SPLIT_DECIMALS = re.compile(r"(^|,) *-?\d+,\d+,")
MIN_SIZE_RATIO = 1000**0.5  # On the log scale, a number this large is nearer to 1,000 than to 1.


def refuse_longer_rows(name: str, text: str, header_line: int, width: int) -> None:
    """Refuse a row that is longer than the header and than other rows, if only by an empty cell.

    The first line of `text` stands for the header.
    """
    reader, rows = csv.reader(io.StringIO(text), skipinitialspace=True), {}
    next(reader)
    with suppress(csv.Error):  # A cell of over 128 KB ends the search.
        for row in filter(any, reader):
            rows[header_line + reader.line_num - 1] = row
    shortest = min((len(row) for row in rows.values() if len(row) > 1), default=0)
    # If the last column is always filled, a stray comma at the end is the likelier cause.
    last_filled = all(any(row[width - 1 :]) for row in rows.values())
    for line, row in rows.items():
        if len(row) > max(width, shortest) and row[width - 1]:
            joined = "".join(cell.replace(",", " ") + "," for cell in row)
            decimals = not last_filled and SPLIT_DECIMALS.search(joined)
            if decimals or SPLIT_THOUSANDS.search(joined):
                raise layout.misshapen(name, line, "more", width)


def refuse_shifted_rows(name: str, body: pd.DataFrame) -> None:
    """Refuse rows that fit the header only because the split has filled their last column.

    They are told from the other rows, in which the number is nearer to 1,050 than to 1, and the
    next column holds no number or the last one has blanks.
    """
    last = body.iloc[:, -1]
    if cast(last, pa.float64()) is not None:  # No row leaves out a last column of numbers.
        return
    filled = last != ""
    for at in range(body.shape[1] - 1):
        left, right = body[at], body[at + 1]
        short = left[filled & (left.str.len() <= len("-$999"))]
        starts = short.index[short.str.fullmatch(THOUSANDS)]
        split = starts[right[starts].str.fullmatch(UNITS)]
        if split.empty:
            continue
        others = present(left.drop(split))
        least = MIN_SIZE_RATIO * _sizes(left[split]).max()
        # The first rows rule out most columns, and far sooner than all of them would.
        if not all(_sizes(part).min() > least for part in (others.head(FIRST_CELLS), others)):
            continue
        if _sizes(right[others.index]).isna().all() or not filled[others.index].all():
            whole, units = left[split[0]].strip(), right[split[0]]
            raise InputError(
                f"{name}, line {split[0]}: {whole},{units} may be one number or two. Write it "
                f"without its comma or, if they are two, write the first as {whole}.0."
            )


def _sizes(text: pd.Series) -> pd.Series:
    """The absolute value of each cell; NaN where it is no number."""
    return pd.to_numeric(text.str.lstrip(" -$€£"), errors="coerce").astype(float)
