"""Find the header among title rows, and the rows of data below it."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpbayes.spec.errors import InputError, listed
from gpbayes.spec.reading import ReadOptions, option
from gpbayes.tables.reading.cells import MISSING_VALUES, as_text, cell_text, clean_name, folded

# Rows searched for the header. Published series carry a few hundred lines of notes.
MAX_HEAD_ROWS = 1000
VALUE = re.compile(r"[-+−($€£ ]*[.,]?\d[-+\d.,:/'’eETZ%)$€£\s]*")  # A number or a date.
ADVICE = (
    f"If the header is absent or unusable, name the columns with {option('columns', 'a,b,c')}, "
    "and give the last line above the data with --header-row if that is not enough."
)

type Row = Sequence[str]


def names_found(row: Row, wanted: Sequence[str]) -> int:
    """Count the wanted columns that a row names."""
    names = {folded(cell) for cell in row if cell in wanted or not VALUE.fullmatch(cell)}
    return sum(folded(name) in names for name in wanted) if names else 0


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> int:
    """Find the row that names most of the wanted columns, and is most like a header.

    A header is about as wide as most rows, holds no values, and has values below it.
    """
    filled = {i: cells for i, row in enumerate(rows) if (cells := [c for c in row if c.strip()])}
    if not filled:
        return 0
    width = Counter(map(len, filled.values())).most_common(1)[0][0]
    length = Counter(len(rows[i]) for i in filled).most_common(1)[0][0]
    has_values = {i: _holds_values(row) for i, row in filled.items()}
    # Comments may part a header from its values, so the nearest wide row above them wins.
    values_below, run = {}, 0
    for i in reversed(filled):
        values_below[i] = run
        if has_values[i]:
            run += 1
        elif len(filled[i]) >= width:
            run = 0

    def merit(i: int) -> tuple[int, ...]:
        wide = len(filled[i]) >= max(width - 1, min(width, 2))  # An index column has no name.
        found = names_found(filled[i], wanted) if wanted else 0
        return found, wide, not has_values[i], len(rows[i]) == length, values_below[i], -i

    # Files that were joined end to end repeat their header, and the data starts at the first.
    names = set(filled[max(filled, key=merit)])
    return next(i for i, row in filled.items() if set(row) == names)


def _holds_values(row: Row) -> bool:
    """Tell a row of data, even one with every value missing, from a row of names or units."""
    return any(map(VALUE.fullmatch, row)) or all(c.strip().lower() in MISSING_VALUES for c in row)


def column_names(name: str, header: Sequence[object], wanted: Sequence[str]) -> tuple[str, ...]:
    """Tidy a header's names, and refuse a row of values in its place."""
    names = tuple(clean_name(cell_text(cell)) for cell in header)
    if not any(names):
        raise InputError(f"{name} has no column names. It needs a header and rows of data.")
    if all(VALUE.fullmatch(cell) for cell in names if cell) and not names_found(names, wanted):
        raise InputError(
            f"{name} has no column names above its values. Give them with "
            f"{option('columns', 'a,b,c')}, or say where the header is with --header-row."
        )
    return names


def names_to_give(options: ReadOptions, header: Row, wanted: Sequence[str]) -> tuple[str, ...]:
    """The names in place of a header: those given, or the fitted table's if it names nothing."""
    if options.columns or not options.precedent or names_found(header, wanted):
        return options.columns
    return options.precedent.columns


def given_names(name: str, columns: Sequence[str], width: int) -> tuple[str, ...]:
    """Refuse names that are more or fewer than the table's columns."""
    if len(columns) != width:
        raise InputError(
            f"{name} has {width} columns, and {option('columns')} names {len(columns)}: "
            f"{listed(columns)}. Name every column, in order."
        )
    return tuple(map(clean_name, columns))


def misshapen(name: str, line: int, comparison: str, width: int) -> InputError:
    """The error for a line with "more" or "fewer" values than the table has columns."""
    advice = (
        "Put quotation marks around a value that holds the delimiter"
        if comparison == "more"
        else "Write NA for a missing value"
    )
    return InputError(
        f"{name}, line {line}: there are {comparison} values than the table's {width} columns. "
        f"{advice}. {ADVICE} --delimiter sets what parts the cells."
    )


def may_be_data(row: Row, width: int) -> bool:
    """Tell a row from prose where there is no header: it is full, or it is mostly values.

    A doubtful row counts as data, so that it gets a message and is not lost.
    """
    cells = [cell.strip() for cell in row]
    values = sum(bool(VALUE.fullmatch(cell)) for cell in cells)
    if not values or (cells[0].startswith("#") and not re.match(r"#(\d|N/A)", cells[0])):
        return False
    filled = sum(map(bool, cells))
    return len(cells) == width or (filled > 1 and 2 * values > filled)


def data_rows(body: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Drop empty rows, a row of units, repeats of the header, and notes below the data."""
    first = as_text(body.iloc[:, 0])
    # Only rows whose first cell is empty or a word are in doubt, and most tables have few.
    doubtful = body[~first.str.contains(r"^[-+.]?\d").to_numpy()].apply(as_text)
    if doubtful.empty:
        return body
    filled = doubtful.ne("").to_numpy()
    empty = doubtful.index[~filled.any(axis=1)]
    repeats = doubtful.index[(doubtful == np.array(names, dtype=object)).all(axis=1)]
    kept = body.drop(empty.union(repeats))
    if len(kept) > 1 and _are_units(*([*map(cell_text, kept.iloc[i])] for i in (0, 1))):
        kept = kept.iloc[1:]
    notes = doubtful.index[filled[:, 0] & ~filled[:, 1:].any(axis=1)]
    data = kept.index.difference(notes)
    # Notes fill the first column alone, and an empty row parts them from the data.
    if len(data) and (gaps := empty[empty > data[-1]]).size:
        return kept.loc[: gaps[0]]
    return kept


def _are_units(row: Row, below: Row) -> bool:
    """Tell units from a mistyped first row: they are in brackets, or above several values."""
    if _holds_values(row):
        return False
    over_values = [c.strip() for c, value in zip(row, below, strict=True) if VALUE.fullmatch(value)]
    words = [cell for cell in over_values if cell.lower() not in MISSING_VALUES]
    return len(words) > 1 or any(re.fullmatch(r"\[.*\]|\(.*\)", word) for word in words)
