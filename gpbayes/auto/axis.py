"""The input along which a table is a series, and how to write positions along it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gpbayes.records.charts import Coordinates
from gpbayes.spec.durations import SECONDS, Duration
from gpbayes.tables.arrays import Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.inputs import Input, TimeInput, longest_unit
from gpbayes.tables.problem import Problem

MIN_SERIES_VALUES = 8  # Fewer evenly spaced values look like the levels of an experiment.
MIN_SINGLE_STEPS = 0.8  # This share of the gaps is one step; the rest may be missing rows.
STEP_TOLERANCE = 0.15  # Months in decimal years differ in length by a tenth or more.
PERIOD_DIGITS = 5  # The phase then slips by under 1% in a hundred cycles.


@dataclass(frozen=True)
class Axis:
    """One input column of a problem."""

    column: int
    input: Input
    values: Vector  # Distinct and sorted.

    @classmethod
    def at(cls, problem: Problem, column: int) -> Self:
        """The input at that position."""
        return cls(column, problem.encoding.inputs[column], np.unique(problem.rows.x[:, column]))

    @classmethod
    def of_series(cls, problem: Problem) -> Self | None:
        """The only measured input; among several, the dates or the longest even sequence."""
        axes = [cls.at(problem, column) for column in problem.encoding.continuous]
        axes = [
            axis for axis in axes if axis.span and (len(axes) == 1 or axis._indexes_rows(problem))
        ]
        return max(axes, key=lambda axis: (axis.dated, len(axis.values)), default=None)

    @property
    def name(self) -> str:
        """The column's name."""
        return self.input.name

    @property
    def dated(self) -> bool:
        """Whether the column holds dates."""
        return isinstance(self.input, TimeInput)

    @property
    def unit(self) -> str:
        """What distances along the axis are counted in."""
        return f"{self.input.unit}s" if isinstance(self.input, TimeInput) else self.name

    @property
    def span(self) -> float:
        """From the first value to the last."""
        return float(self.values[-1] - self.values[0])

    @cached_property
    def step(self) -> float:
        """The usual gap between neighbours, averaged so that rounding in the table cancels."""
        gaps = np.diff(self.values)
        middle = np.quantile(gaps, 0.5, method="lower")
        return float(gaps[abs(gaps / middle - 1) < STEP_TOLERANCE].mean())

    @property
    def like_time(self) -> bool:
        """Whether the column holds dates or evenly spaced numbers."""
        return self.dated or (len(self.values) >= MIN_SERIES_VALUES and self._even)

    def is_series(self, rows: int) -> bool:
        """The same for a table's only input, whose few values are no levels if none repeats."""
        return self.like_time or (len(self.values) == rows and self._even)

    @property
    def _even(self) -> bool:
        return bool(
            np.mean(abs(np.diff(self.values) / self.step - 1) < STEP_TOLERANCE) >= MIN_SINGLE_STEPS
        )

    def _indexes_rows(self, problem: Problem) -> bool:
        """Whether each value has about as many rows, as weeks do and whole-number ages do not."""
        if self.dated or not self.like_time:
            return self.dated
        _, counts = np.unique(self.of(problem.rows), return_counts=True)
        return bool(2 * np.median(counts) > counts.max())

    def of(self, rows: Rows) -> Vector:
        """This column of some rows."""
        return rows.x[:, self.column]

    def shown(self, x: Vector) -> Coordinates:
        """Values as the table has them, for a chart."""
        return self.input.decode(x)

    def place(self, x: float, digits: int = 4) -> str:
        """One value in words: "year = 2012" or "2012-01-01"."""
        value = self.shown(np.array([x]))[0]
        if self.dated:
            return str(np.datetime_as_string(value, unit="auto"))
        offset = int(np.log10(max(abs(x) / self.span, 1)) + 1)  # Digits that all values share.
        return f"{self.name} = {float(f'{value:.{digits + offset}g}'):.15g}"

    def length(self, amount: float, digits: int = 3) -> Duration | float:
        """A distance along the axis, rounded; for dates, in the longest unit that it fills."""
        if not isinstance(self.input, TimeInput):
            return float(f"{amount:.{digits}g}")
        seconds = amount * SECONDS[self.input.unit] * (1 + 1e-9)
        unit = longest_unit(seconds, months=bool(self.input.day_of_month))
        return Duration(float(f"{seconds / SECONDS[unit]:.{digits}g}"), unit)

    def period(self, amount: float) -> Duration | float:
        """A period as a kernel takes it."""
        return self.length(amount, PERIOD_DIGITS)

    def distance(self, amount: float, digits: int = 3) -> str:
        """A distance along the axis in words: "18 months" or "2.5"."""
        return str(self.length(amount, digits)).removesuffix(".0")
