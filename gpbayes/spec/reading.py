"""The options that settle how a table is read, where the file leaves it open."""

import operator
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self

from gpbayes.spec.errors import InputError

# A tab or a run of spaces is hard to type in a shell.
NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}
NO_CODES = "none"  # Among the missing-value codes, it says that every other number is data.


def option(key: str, value: str = "") -> str:
    """Name an option for a message, as the command line and a model file spell it."""
    flag = f"--{key.replace('_', '-')} {value}".strip()
    return f"{flag} ({key} under [data] in a model file)"


def shown_path(path: Path) -> str:
    """Spell a path for a message. A suite's reports repeat messages, so it is never absolute."""
    if not path.is_absolute():
        return str(path)
    inside = path.is_relative_to(here := Path.cwd()) and here != Path(here.anchor)
    return str(path.relative_to(here)) if inside else path.name


@dataclass(frozen=True)
class Spelling:
    """What a table shows about how one of its columns is written. None stands for not shown."""

    column: str
    decimal: str | None = None
    date_order: str | None = None
    typed: bool = False  # The cells are numbers or booleans, so 007 has become 7.


@dataclass(frozen=True)
class Precedent:
    """How the fitted table was read. It settles what another table leaves open."""

    columns: tuple[str, ...] = ()  # The names that were given in place of a header.
    spellings: tuple[Spelling, ...] = ()

    def spelling(self, column: str) -> Spelling:
        """The column's own spelling, or else the one on which the other columns agree."""
        same = (each for each in self.spellings if each.column.casefold() == column.casefold())
        own = next(same, Spelling(column))
        marks = {each.decimal for each in self.spellings} - {None}
        orders = {each.date_order for each in self.spellings} - {None}
        return replace(
            own,
            decimal=own.decimal or (marks.pop() if len(marks) == 1 else None),
            date_order=own.date_order or (orders.pop() if len(orders) == 1 else None),
        )


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. What is left out is worked out from the file, or asked for.

    Attributes
    ----------
    encoding
        Of a text file that is not UTF-8, UTF-16 or Windows-1252.
    delimiter
        One character, ``"tab"`` or ``"space"``.
    decimal
        The decimal mark, ``"."`` or ``","``. The other one may then group thousands.
    sheet
        The name of a workbook's sheet, or its position from 1. A path may also name its own, as in
        ``book.xlsx#Future``.
    date_order
        Whether 01/02/2024 has its day first (``"dmy"``) or its month (``"mdy"``), or
        24-02-01 its year (``"ymd"``).
    missing
        Codes such as ``"-99.99"`` that stand for a missing value, beside the usual spellings.
        ``"none"`` says that every other number is data, even one that looks like such a code.
    header_row
        The line or row that holds the column names, counted from 1.
    columns
        Names for all the columns, in order, where the header is absent or unusable.
    """

    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | int | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    missing: tuple[str, ...] = ()
    header_row: int | None = None
    columns: tuple[str, ...] = ()
    # The sheet was named for another file, so a workbook with one filled sheet need not have it.
    inherited: bool = field(default=False, kw_only=True, repr=False)
    precedent: Precedent | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.missing is None:
            raise InputError(f'missing takes codes, or "{NO_CODES}" if every number is data.')
        codes = (self.missing,) if isinstance(self.missing, str | Real) else self.missing
        object.__setattr__(self, "missing", tuple(str(code).strip() for code in codes))
        names = self.columns.split(",") if isinstance(self.columns, str) else self.columns
        object.__setattr__(self, "columns", tuple(str(name).strip() for name in names))
        if self.columns and not any(self.columns):
            raise InputError(f"{option('columns')} takes a name for each column, as in year,level.")
        if self.delimiter is not None:
            delimiter = NAMED_DELIMITERS.get(self.delimiter, self.delimiter)
            if len(delimiter) != 1 or delimiter in '"\r\n\0' or not delimiter.isascii():
                raise InputError(f'{option("delimiter")} is one ASCII character, "tab" or "space".')
            object.__setattr__(self, "delimiter", delimiter)
        if self.decimal not in (None, ".", ","):
            raise InputError(f'{option("decimal")} is "." or ",", not "{self.decimal}".')
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f'{option("date_order")} is dmy, mdy or ymd, not "{self.date_order}".')
        if self.header_row is not None and operator.index(self.header_row) < 1:
            raise InputError(f"{option('header_row')} counts from 1; it is {self.header_row}.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise InputError(
                    f'{option("encoding")} is "{self.encoding}", which names no text encoding. '
                    "Examples are utf-8, cp1250 and shift_jis."
                ) from None

    @property
    def codes(self) -> tuple[str, ...]:
        """The cells that were declared to stand for a missing value."""
        return tuple(code for code in self.missing if code != NO_CODES)

    def for_other_files(self) -> Self:
        """Keep the options about how cells are written, and drop those about one file's layout."""
        precedent = self.precedent or (Precedent(self.columns) if self.columns else None)
        layout: dict[str, Any] = {"header_row": None, "delimiter": None, "columns": ()}
        return replace(self, **layout, inherited=True, precedent=precedent)

    def overridden(self, given: Self) -> Self:
        """Let the options that are set in `given` take over."""
        stated = {key: value for key, value in vars(given).items() if value}
        stated["inherited"] = self.inherited and given.sheet is None
        return replace(self, **stated)
