"""A table whose cells are converted only when the model asks for their column."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from gpbayes.spec.errors import InputError, did_you_mean, listed
from gpbayes.spec.reading import ReadOptions, option
from gpbayes.tables.reading import cells, numbers, times
from gpbayes.tables.reading.cells import CellError, as_text, cast, present, shown

SAMPLE = 1000  # Cells that decide whether a column holds dates, and a table's decimal mark.


@dataclass(frozen=True)
class Habits:
    """What a whole column shows about its spelling, which a few of its rows may not."""

    decimal: str | None
    date_order: str | None
    na_is_label: bool


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, each of which can be read as numbers, times or labels.

    Attributes
    ----------
    name
        What messages call the table: its file's name.
    columns
        The names in the header, without surrounding spaces.
    """

    name: str
    columns: tuple[str, ...]
    frame: pd.DataFrame = field(repr=False)  # Columns by position, and rows as the user counts.
    row_word: str = "row"
    options: ReadOptions = field(default_factory=ReadOptions)
    habits: tuple[Habits, ...] | None = None  # Of the table that these rows were taken from.
    na_labels: frozenset[str] = frozenset()  # Columns in which "NA" is known to be a label.

    def __len__(self) -> int:
        return len(self.frame)

    def has(self, name: str) -> bool:
        """Tell whether there is such a column, forgiving letter case and stray spaces."""
        return bool(self._matches(name))

    def find(self, name: str) -> str:
        """Give the column's name as the table spells it."""
        return self.columns[self._position(name)]

    def where(self, index: int) -> str:
        """Say where a row is, as its file shows it: "line 14"."""
        return f"{self.row_word} {self.frame.index[index]}"

    def take(self, indices: ArrayLike) -> "Table":
        """Keep some rows, by position or by mask. They read as they do in the whole table."""
        return replace(self, frame=self.frame.iloc[np.asarray(indices)], habits=self._all_habits)

    def knowing(self, labels: Mapping[str, Collection[str]]) -> "Table":
        """Read "NA" as a label in each column where another table had it among these."""
        names = [name for name, known in labels.items() if "NA" in known and self.has(name)]
        return replace(self, na_labels=frozenset(map(self.find, names)))

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Read a column as numbers, with NaN where a value is missing."""
        column = self._column(name)
        values = np.full(len(self), np.nan)
        with self._naming_cells(name):
            typed = _typed_numbers(column)
            values[typed.index] = typed.to_numpy(float, na_value=np.nan)
            if len(typed) < len(column):
                text = present(as_text(column.drop(typed.index)), self.options.missing)
                usual = self._decimal(self._position(name), text)
                values[text.index] = numbers.read_numbers(text, self.options.decimal, usual)
            # A code is matched at the precision in which the column was stored.
            precision = np.float32 if str(column.dtype).lower() == "float32" else np.float64
            codes = np.array(numbers.declared_numbers(self.options.missing), precision)
            values[np.isin(values, codes)] = np.nan
            if np.isinf(values).any():
                raise CellError(
                    column[np.isinf(values)],
                    "which is infinite. Correct it, or read it as a missing value with "
                    f"{option('missing')}.",
                )
        return values

    def is_time(self, name: str) -> bool:
        """Tell whether a column holds dates or timestamps. Plain numbers, like 1880, are not."""
        column = self._column(name)
        if column.dtype.kind in "bM":
            return bool(column.dtype.kind == "M")
        filled = column[column.notna() & column.ne("")]
        sample = present(as_text(filled.head(SAMPLE)), self.options.missing)
        if len(sample) and sample.str.match(times.DIGITS_ONLY).all():
            distinct = as_text(filled.drop_duplicates())
            return times.digits_are_dates(present(distinct, self.options.missing))
        return bool(2 * times.date_like(sample).sum() >= max(len(sample), 1))

    def times(self, name: str) -> NDArray[np.datetime64]:
        """Read a column as microseconds, with NaT where missing. Zoned stamps become UTC."""
        return self._times(name)[0].copy()

    def zone(self, name: str) -> str | None:
        """Name a column's time zone ("Europe/Oslo", "UTC+01:00"), if it has one."""
        return self._times(name)[1] if self.is_time(name) else None

    def labels(self, name: str) -> NDArray[np.object_]:
        """Read a column as text, with None where a label is missing."""
        position, text = self._position(name), as_text(self._column(name))
        keep_na = self.habits[position].na_is_label if self.habits else cells.uses_codes(text)
        keep_na |= self.columns[position] in self.na_labels
        return np.array(cells.read_labels(text, self.options.missing, keep_na), dtype=object)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the column names and cells, in hexadecimal."""
        digest = hashlib.sha256(repr((self.columns, len(self))).encode())
        for _, column in self.frame.items():
            if isinstance(column.dtype, np.dtype) and column.dtype != object:
                digest.update(column.dtype.str.encode() + column.to_numpy().tobytes())
            else:
                text = as_text(column)
                digest.update(text.str.len().to_numpy(np.int64).tobytes())
                digest.update(_joined(text))
        return digest.hexdigest()

    def _matches(self, name: str) -> list[int]:
        exact = [i for i, column in enumerate(self.columns) if column == name]
        key = cells.folded(name)
        return exact or [i for i, column in enumerate(self.columns) if cells.folded(column) == key]

    def _position(self, name: str) -> int:
        matches = self._matches(name)
        if not matches:
            named = [shown(column)[1:-1] for column in self.columns if column]
            raise InputError(
                f"{self.name} has no column {shown(name)}.{did_you_mean(name, named)} "
                f"Its columns are {listed(named)}."
            )
        if len(matches) > 1:
            raise InputError(
                f"{self.name} has {len(matches)} columns named {shown(name)} "
                f"(columns {listed(i + 1 for i in matches)}). Rename all but one."
            )
        return matches[0]

    def _column(self, name: str) -> pd.Series:
        return self.frame.iloc[:, self._position(name)].reset_index(drop=True)

    @contextmanager
    def _naming_cells(self, name: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise InputError(
                f"{self.name}, {self.where(error.position)}: column {shown(self.find(name))} "
                f"holds {error.text}, {error.complaint}"
            ) from None

    @cached_property
    def _times_read(self) -> dict[int, tuple[NDArray[np.datetime64], str | None]]:
        return {}

    def _times(self, name: str) -> tuple[NDArray[np.datetime64], str | None]:
        position, column = self._position(name), self._column(name)
        if position in self._times_read:
            return self._times_read[position]
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            read, zone = column.dt.tz_convert(None), _zone_name(column.dt.tz)
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
            read, zone = column, None
        else:
            text = present(as_text(column), self.options.missing)
            proven = self.habits[position].date_order if self.habits else times.proven_order(text)
            with self._naming_cells(name):
                read, zone = times.read_times(text, self.options.date_order or proven)
        values = np.full(len(self), np.datetime64("NaT", "us"))
        values[read.index] = read.to_numpy()
        return self._times_read.setdefault(position, (values, zone))

    def _decimal(self, position: int, text: pd.Series) -> str | None:
        """Find the decimal mark to take where a column's cells fit both."""
        if self.habits:
            return self.habits[position].decimal
        if self.options.delimiter == ";" or text.str.contains(",", regex=False).any():
            return self._usual_mark
        if numbers.points_may_group(text):
            return "." if self._usual_mark == "." else None
        # Otherwise 1.234 is a decimal, unless decimal commas elsewhere cast doubt on it.
        return None if self._usual_mark == "," else "."

    @cached_property
    def _usual_mark(self) -> str | None:
        sample = self.frame.head(SAMPLE).select_dtypes(["object", "string"])
        flat = pd.Series(sample.to_numpy(object).ravel(), np.tile(sample.columns, len(sample)))
        text = as_text(flat[np.array([isinstance(cell, str) for cell in flat], dtype=bool)])
        return numbers.usual_mark(present(text, self.options.missing), self.options.delimiter)

    @cached_property
    def _all_habits(self) -> tuple[Habits, ...]:
        return self.habits or tuple(map(self._habits, range(len(self.columns))))

    def _habits(self, position: int) -> Habits:
        column = self.frame.iloc[:, position]
        if column.dtype.kind in "biufM":
            return Habits(".", None, na_is_label=False)
        text = present(as_text(column))
        is_plain = self._decimal(position, text) == "." and cast(text, pa.float64()) is not None
        if is_plain or cast(text, pa.timestamp("us")) is not None:
            return Habits(".", None, na_is_label=False)
        text = text.drop_duplicates()
        proven = numbers.decimal_marks(text)
        decimal = proven.pop() if len(proven) == 1 else self._decimal(position, text)
        return Habits(decimal, times.proven_order(text), cells.uses_codes(text))


def _typed_numbers(column: pd.Series) -> pd.Series:
    """Pick the cells that are numbers already, to which no decimal mark applies."""
    if column.dtype.kind in "biuf":
        return column
    if column.dtype == object:
        return column[np.array([isinstance(cell, Real) for cell in column], dtype=bool)]
    return pd.Series(index=column.index[:0], dtype=float)


def _zone_name(zone: object) -> str:
    """A name that pandas reads back. The zones of dateutil have none, so they are shown in UTC."""
    try:
        return str(pd.Timestamp(0, tz=str(zone)).tz)
    except (KeyError, ValueError):
        return "UTC"


def _joined(text: pd.Series) -> bytes:
    strings = pa.chunked_array(pa.array(text)).combine_chunks().cast(pa.large_string())
    _, offsets, content = strings.buffers()
    ends = np.frombuffer(offsets, np.int64)[strings.offset :]
    return bytes(content[ends[0] : ends[len(strings)]])
