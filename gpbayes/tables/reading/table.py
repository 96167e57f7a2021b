"""A table whose cells are converted only when the model asks for their column."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from gpbayes.spec.errors import InputError, did_you_mean, for_shell, listed
from gpbayes.spec.reading import NO_CODES, Precedent, ReadOptions, Spelling, option
from gpbayes.tables.reading import cells, layout, numbers, sentinels, times
from gpbayes.tables.reading.cells import CellError, as_text, cast, present, shown
from gpbayes.tables.reading.zones import zone_of

SAMPLE = 1000  # Cells that decide whether a column holds dates, and a table's decimal mark.

type ZonedTimes = tuple[NDArray[np.datetime64], str | None]


@dataclass(frozen=True)
class Habits:
    """What a whole column shows about how it is written, which a few of its rows may not."""

    spelling: Spelling
    assumed_decimal: str | None = "."  # Where nothing shows the mark. None asks the user.
    na_is_label: bool = False
    is_time: bool | None = None  # None leaves it to the rows at hand.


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
    frame: pd.DataFrame = field(repr=False)  # Its index holds the file's line numbers.
    row_word: str = "row"
    options: ReadOptions = field(default_factory=ReadOptions)
    habits: tuple[Habits, ...] | None = None  # Set by `take`, from the whole table.
    na_labels: frozenset[str] = frozenset()  # Columns in which "NA" is known to be a label.
    verbatim: frozenset[str] = frozenset()  # Columns that gpbayes wrote, which hold no codes.
    in_memory: bool = False  # The rows go by the index of the user's DataFrame, not by a file's.
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # Of pandas, in order.
    # What has been worked out so far, by the position of its column.
    _numbers_read: dict[int, NDArray[np.float64]] = field(
        default_factory=dict, init=False, repr=False
    )
    _times_read: dict[int, ZonedTimes] = field(default_factory=dict, init=False, repr=False)
    _is_time_found: dict[int, bool] = field(default_factory=dict, init=False, repr=False)
    _habits_found: dict[int, Habits] = field(default_factory=dict, init=False, repr=False)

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
        habits = tuple(
            replace(self._habits(position), is_time=self._is_time(position))
            for position in range(len(self.columns))
        )
        return replace(self, frame=self.frame.iloc[np.asarray(indices)], habits=habits)

    def spellings(self, names: Iterable[str]) -> tuple[Spelling, ...]:
        """Say how each of these columns is written, if the table has it."""
        return tuple(
            self._habits(self._position(name)).spelling for name in filter(self.has, names)
        )

    def following(self, precedent: Precedent | None) -> "Table":
        """Read what this table leaves open as the fitted table was read."""
        return replace(self, options=replace(self.options, precedent=precedent))

    def knowing(self, name: str, labels: Collection[str], *, typed: bool) -> "Table":
        """Read a column's labels as another table has them, in which they may be `typed`.

        "NA" is a label if it is among them. If either table holds numbers or booleans in place
        of text, labels match by value, so that 7 is "007" and True is "TRUE".
        """
        position, table = self._position(name), self
        if "NA" in labels:
            table = replace(self, na_labels=self.na_labels | {self.find(name)})
        if not (typed or self._habits(position).spelling.typed):
            return table
        by_value: dict[object, list[str]] = {}
        for label in labels:
            by_value.setdefault(cells.typed_value(label), []).append(label)
        own, respelled = pd.Series(table.labels(name), dtype=object), {}
        for row, label in own.dropna().drop_duplicates().items():
            matches = by_value.get(cells.typed_value(label), [label])
            if len(matches) > 1:
                raise InputError(
                    f"{self.name}, {self.where(row)}: {shown(label)} in {shown(self.find(name))} "
                    f"may be any of the labels {listed(map(shown, matches))}. Give it as text."
                )
            respelled[label] = matches[0]
        frame = self.frame.copy()
        frame.isetitem(position, own.map(respelled).astype("str").array)
        return replace(table, frame=frame)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Read a column as numbers, with NaN where a value is missing."""
        position = self._position(name)
        if position not in self._numbers_read:
            with self._naming_cells(name):
                self._numbers_read[position] = self._numbers(position, self._column(name))
        return self._numbers_read[position].copy()

    def refuse_codes(self, name: str, known: ArrayLike = (), *, places: bool = False) -> None:
        """Refuse a value such as -999 that stands far from the column's others and `known`.

        If the values are `places` that were chosen by hand, 99 and 999 are meant as they stand.
        """
        if NO_CODES in self.options.missing or self.find(name) in self.verbatim:
            return
        try:
            values = self.times(name) if self.is_time(name) else self.numbers(name)
        except InputError:  # Whoever reads the column next has better advice.
            return
        rows = np.flatnonzero(sentinels.suspects(values, known))
        if places and not self.is_time(name):
            far = self.numbers(name)[rows]
            rows = rows[(far < 0) | (far > 1000)]
        if not len(rows):
            return
        codes = as_text(self._column(name).iloc[rows]).unique()
        declare = " ".join(f"--missing {for_shell(code)}" for code in (*self.options.codes, *codes))
        raise InputError(
            f"{self.name}: column {shown(self.find(name))} holds {' and '.join(codes)}, far from "
            f"its other values, in {self.row_word}{'s' * (len(rows) > 1)} "
            f"{listed(self.frame.index[rows])}. If that stands for a missing value, give "
            f"{declare}. If it is data, give {option('missing', NO_CODES)}."
            + " In Python, that is reading=gb.ReadOptions(missing=...)."
            * self.in_memory
        )

    def is_time(self, name: str) -> bool:
        """Tell whether a column holds dates or timestamps. Plain numbers, like 1880, are not."""
        return self._is_time(self._position(name))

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
        return np.array(cells.read_labels(text, self._codes(position), keep_na), dtype=object)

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
            hint = did_you_mean(name, named)
            advice = f" If those are not their names, give the names with {option('columns')}."
            raise InputError(
                f"{self.name} has no column {shown(name)}.{hint} Its columns are {listed(named)}."
                + ("" if hint or self.in_memory or self.options.columns else advice)
            )
        if len(matches) > 1:
            raise InputError(
                f"{self.name} has {len(matches)} columns named {shown(name)} "
                f"(columns {listed(i + 1 for i in matches)}). Rename all but one"
                + ("." if self.in_memory else f", or name them all with {option('columns')}.")
            )
        return matches[0]

    def _column(self, name: str) -> pd.Series:
        return self.frame.iloc[:, self._position(name)].reset_index(drop=True)

    @contextmanager
    def _naming_cells(self, name: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            at_top = error.position == 0 and error.complaint == numbers.NOT_A_NUMBER
            raise InputError(
                f"{self.name}, {self.where(error.position)}: column {shown(self.find(name))} "
                f"holds {error.text}, {error.complaint}"
                + f" {layout.ADVICE}"
                * (at_top and not self.in_memory)
            ) from None

    def _codes(self, position: int) -> tuple[str, ...]:
        return () if self.columns[position] in self.verbatim else self.options.codes

    def _precedent(self, position: int) -> Spelling:
        return (self.options.precedent or Precedent()).spelling(self.columns[position])

    def _numbers(self, position: int, column: pd.Series) -> NDArray[np.float64]:
        values, codes = np.full(len(self), np.nan), self._codes(position)
        typed = _typed_numbers(column)
        values[typed.index] = typed.to_numpy(float, na_value=np.nan)
        if len(typed) < len(column):
            text, habits = present(as_text(column.drop(typed.index)), codes), self._habits(position)
            usual = habits.spelling.decimal or self._precedent(position).decimal
            values[text.index] = numbers.read_numbers(
                text, self.options.decimal, usual or habits.assumed_decimal
            )
        # A code is matched at the precision in which the column was stored.
        precision = np.float32 if str(column.dtype).lower() == "float32" else np.float64
        values[np.isin(values, np.array(numbers.declared_numbers(codes), precision))] = np.nan
        if np.isinf(values).any():
            raise CellError(
                column[np.isinf(values)],
                "which is infinite. Correct it, or read it as a missing value with "
                f"{option('missing')}.",
            )
        return values

    def _is_time(self, position: int) -> bool:
        if self.habits and (known := self.habits[position].is_time) is not None:
            return known
        if position not in self._is_time_found:
            self._is_time_found[position] = self._find_is_time(position)
        return self._is_time_found[position]

    def _find_is_time(self, position: int) -> bool:
        column = self.frame.iloc[:, position].reset_index(drop=True)
        if column.dtype.kind in "bM":
            return bool(column.dtype.kind == "M")
        if column.dtype.kind == "f" and column.mod(1).gt(0).mean() > 0.5:
            return False  # Spelling out so many fractions, only to find no date, is slow.
        filled, codes = column[column.notna() & column.ne("")], self._codes(position)
        sample = present(as_text(filled.head(SAMPLE)), codes)
        if len(sample) and sample.str.match(times.DIGITS_ONLY).all():
            distinct = as_text(filled.drop_duplicates())
            return times.digits_are_dates(present(distinct, codes))
        return bool(2 * times.date_like(sample).sum() >= max(len(sample), 1))

    def _times(self, name: str) -> ZonedTimes:
        if (position := self._position(name)) in self._times_read:
            return self._times_read[position]
        column = self._column(name)
        if column.dtype.kind == "M" and (codes := self._codes(position)):
            column = column.mask(as_text(column).isin(codes))
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            read, zone = column.dt.tz_convert(None), _zone_name(column)
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
            read, zone = column, None
        else:
            text = present(as_text(column), self._codes(position))
            order = self.options.date_order or self._habits(position).spelling.date_order
            with self._naming_cells(name):
                read, zone = times.read_times(text, order or self._precedent(position).date_order)
        values = np.full(len(self), np.datetime64("NaT", "us"))
        values[read.index] = read.to_numpy()
        return self._times_read.setdefault(position, (values, zone))

    @cached_property
    def _usual_mark(self) -> str | None:
        sample = self.frame.head(SAMPLE).select_dtypes(["object", "string"])
        flat = pd.Series(sample.to_numpy(object).ravel(), np.tile(sample.columns, len(sample)))
        text = as_text(flat[np.array([isinstance(cell, str) for cell in flat], dtype=bool)])
        return numbers.usual_mark(present(text, self.options.codes), self.options.delimiter)

    def _habits(self, position: int) -> Habits:
        if self.habits:
            return self.habits[position]
        if position not in self._habits_found:
            self._habits_found[position] = self._find_habits(position)
        return self._habits_found[position]

    def _find_habits(self, position: int) -> Habits:
        name, column = self.columns[position], self.frame.iloc[:, position].reset_index(drop=True)
        if column.dtype.kind in "biufM":
            return Habits(Spelling(name, typed=True))
        typed = _typed_numbers(column).dropna()
        text = present(as_text(column.drop(typed.index)), self._codes(position))
        if len(text) and cast(text, pa.timestamp("us")) is not None:
            return Habits(Spelling(name))
        # The first cells of a column of plain numbers tell as much as all of them, and far sooner.
        is_plain = cast(text, pa.float64()) is not None
        distinct = (text.head(SAMPLE) if is_plain else text).drop_duplicates()
        proven, usual = numbers.decimal_marks(distinct), self._usual_mark
        shows_usual = self.options.delimiter == ";" or distinct.str.contains(",").any()
        by_table = usual if shows_usual or usual == "." else None
        decimal = proven.pop() if len(proven) == 1 else by_table
        # 1.234 is a decimal, unless something in the table suggests that points group thousands.
        in_doubt = shows_usual or usual == "," or numbers.points_may_group(text)
        return Habits(
            Spelling(name, decimal, times.proven_order(distinct), typed=not typed.empty),
            None if in_doubt else ".",
            cells.uses_codes(distinct),
        )


def _typed_numbers(column: pd.Series) -> pd.Series:
    """Pick the cells that are numbers already, to which no decimal mark applies."""
    if column.dtype.kind in "biuf":
        return column
    if column.dtype == object:
        return column[np.array([isinstance(cell, Real) for cell in column], dtype=bool)]
    return pd.Series(index=column.index[:0], dtype=float)


def _zone_name(column: pd.Series) -> str:
    """A name that pandas reads back. The zones of dateutil have none, so their offsets tell."""
    try:
        return str(pd.Timestamp(0, tz=str(column.dt.tz)).tz)
    except (KeyError, ValueError):
        utc = column.dt.tz_convert(None)
        return zone_of(utc, column.dt.tz_localize(None) - utc)


def _joined(text: pd.Series) -> bytes:
    strings = pa.chunked_array(pa.array(text)).combine_chunks().cast(pa.large_string())
    _, offsets, content = strings.buffers()
    ends = np.frombuffer(offsets, np.int64)[strings.offset :]
    return bytes(content[ends[0] : ends[len(strings)]])
