"""A run's quantities and places, in its user's labels and units."""

import math
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpbayes.records.formatting import interval, number, percent
from gpbayes.records.run import Run
from gpbayes.tables.inputs import LabelInput, TimeInput

MAX_NAMED_INPUTS = 3  # A place with more coordinates than this is too long to read.
MAX_SYMBOL_LENGTH = 2  # "day 3" reads well, but "x 3" does not.
PLACE_DIGITS = 6  # A decimal year then shows its month, and a grid reference its metre.
_WORD = re.compile(r"[^\W\d]{4}")  # Such as a town's name, and not a code or "yes".


@dataclass(frozen=True)
class Phrases:
    """The words for one run."""

    run: Run

    @property
    def response(self) -> str:
        """What y is called."""
        return self.run.wording.label(self.run.problem.response.name)

    @property
    def unit(self) -> str:
        """The unit of y, or nothing."""
        return self.run.wording.unit(self.run.problem.response.name)

    @property
    def function(self) -> str:
        """What the fitted function is called, on the table's scale."""
        problem = self.run.problem
        if problem.likelihood.spec.support.bounded:
            return f"probability of {self.response}"
        if self.run.bin_width is not None:
            return f"{self.response} per {self.bin}"
        if exposure := problem.encoding.exposure:
            return f"{self.response} per unit of {self.run.wording.heading(exposure)}"
        return self.response

    @property
    def heading(self) -> str:
        """The same with its unit, for an axis."""
        return f"{self.function} ({self.unit})" if self.unit else self.function

    @property
    def bin(self) -> str:
        """The width of a bin of events, to follow "per"."""
        column, wording = self.run.problem.encoding.inputs[0], self.run.wording
        width = str(self.run.bin_width).removesuffix(".0")
        if width[-1].isalpha():
            return width.removeprefix("1 ")
        unit = column.unit if isinstance(column, TimeInput) else wording.unit(column.name)
        if width == "1" and (unit or column.name in wording.labels):
            return unit or wording.label(column.name)
        return f"{width} {unit}" if unit else f"{width} of {wording.label(column.name)}"

    def amount(self, centre: float, lower: float, upper: float) -> str:
        """Such as "381 ppm (95% interval 375 to 387)"."""
        middle, low, high = interval(centre, lower, upper)
        return f"{self.with_unit(middle)} ({percent(self.run.level)} interval {low} to {high})"

    def probability(self, centre: float, lower: float, upper: float) -> str:
        """Such as "31% (95% interval 24% to 40%)"."""
        middle, low, high = interval(100 * centre, 100 * lower, 100 * upper)
        return f"{middle}% ({percent(self.run.level)} interval {low}% to {high}%)"

    def with_unit(self, text: str) -> str:
        """A value of y, followed by its unit."""
        return f"{text} {self.unit}".strip()

    def miss(self, size: float) -> str:
        """A distance between two values of y. What is counted is its own unit."""
        counts = self.run.problem.likelihood.spec.support.discrete
        if counts and not self.unit and len(self.response) > MAX_SYMBOL_LENGTH:
            return f"{number(size, 3)} {self.response}"
        return self.with_unit(number(size, 3))

    def place(self, row: pd.Series, without: str = "") -> str:
        """Where a row of the predictions lies, such as ", at Leeds, 1951-03-02"; or nothing."""
        encoding = self.run.problem.encoding
        named = any(isinstance(each, LabelInput) for each in encoding.inputs)
        # A site that has a name needs no longitude and latitude.
        hidden = {encoding.inputs[i].column for pair in encoding.spheres for i in pair if named}
        shown = [each for each in encoding.inputs if each.column not in (*hidden, without)]
        shown.sort(key=lambda each: not isinstance(each, LabelInput))
        if len(shown) > MAX_NAMED_INPUTS or (named and without):
            shown = [each for each in shown if isinstance(each, LabelInput | TimeInput)]
        if not 0 < len(shown) <= MAX_NAMED_INPUTS:
            return ""
        where = ", ".join(self.position(e.column, self.cell(row, e.column)) for e in shown)
        return f", {'on' if isinstance(shown[0], TimeInput) else 'at'} {where}"

    def cell(self, row: pd.Series, column: str) -> Any:
        """An input's value in a row of the predictions, where its name may have been changed."""
        return row.iloc[self.run.problem.encoding.columns.index(column)]

    def position(self, column: str, value: Any) -> str:
        """One input's value, with its name unless it is a date or a word that speaks for itself."""
        if isinstance(value, pd.Timestamp) or (isinstance(value, str) and _WORD.search(value)):
            return self.value(column, value)
        name, unit = self.run.wording.label(column), self.run.wording.unit(column)
        equals = " =" * (len(name) <= MAX_SYMBOL_LENGTH)
        return f"{name}{equals} {self.value(column, value)} {unit}".strip()

    def value(self, column: str, value: Any) -> str:
        """One input's value, to the digits that tell it from its neighbours."""
        if isinstance(value, pd.Timestamp):
            return str(value.date() if value == value.normalize() else value)
        if isinstance(value, str):
            return value
        problem = self.run.problem
        x = problem.rows.x[:, [each.column for each in problem.encoding.variables].index(column)]
        span = float(x.max() - x.min()) or 1.0
        shared = math.floor(math.log10(max(abs(value) / span, 1)))
        digits = min(max(PLACE_DIGITS, 4 + shared), 15)
        return f"{float(f'{value:.{digits}g}'):.15g}".replace("-", "−", int(value < 0))
