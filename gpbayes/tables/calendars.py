"""The calendar that a series of dates keeps: weekdays, month ends, third Fridays and so on.

`pandas.infer_freq` gives up at the first gap or holiday, and knows no semi-monthly series. So
pandas' date offsets are tried in turn, and the calendar is the one that describes the dates most
briefly (minimum description length: Rissanen, 1978).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpbayes.tables.arrays import Indices, Times, Vector
from gpbayes.tables.inputs import MONTH_END, Input, TimeInput, in_utc, on_clock

OFF_GRID = 1e-6  # In steps: more than rounding error, less than any real irregularity.
MIN_ON_GRID = 0.8  # The share of a regular series' gaps that are whole steps.
# A weekday or a time belongs to a calendar if it has this share of the commonest one's count.
MIN_COMMON = 0.3
SUNDAY_TO_THURSDAY = (6, 0, 1, 2, 3)  # The working week where the weekend starts on Friday.
MAX_DAYS_IN_MONTH = 3  # As in a series of ten-day periods.
# A date within this share of a gap from a date of the calendar stands for it. A holiday or the
# length of a month moves a date by less, and Sunday is further than that from Monday.
NEAR = 0.3
LAST_DAY = np.datetime64("9999-10-31")  # An offset can step on from here within Python's dates.
_DAY = np.timedelta64(1, "D")

type DayRule = tuple[pd.DateOffset, ...]  # It picks the days that are on any of the offsets.


@dataclass(frozen=True, eq=False)
class Calendar:
    """Every `stride`-th day of a rule, counted from `anchor`, at some times on a column's clock."""

    rule: DayRule
    anchor: np.datetime64
    stride: int
    regular: bool  # Otherwise the stride is only the typical gap.
    times_of_day: NDArray[np.timedelta64]
    column: TimeInput

    @classmethod
    def of(cls, column: Input, seen: Vector) -> Self | None:
        """The calendar of a column's distinct, sorted values.

        It is None if steps of the encoded value describe them better, as they do numbers, dates
        that count months and timestamps that ignore the clock.
        """
        if not isinstance(column, TimeInput) or column.day_of_month:
            return None
        if len(times := np.unique(column.decode(seen))) < 2:
            return None
        clock = on_clock(times, column.zone)
        days = clock.astype("datetime64[D]")
        distinct, rows = np.unique(days, return_counts=True)
        times_of_day = _common(clock - days, int(rows.max()))  # A time that wanders is one time.
        slot = pd.Index(times_of_day).get_indexer(clock - days)
        tick = np.timedelta64(np.gcd.reduce(np.diff(times).astype(int)), "us")
        ticks = (times - times[0]) // tick
        stray = math.log(ticks[-1] + 1)  # The length of naming one moment outright.

        best, shortest = None, _length(ticks, np.zeros_like(ticks), 1, stray)
        of_times = (len(times_of_day) - 1) * math.log(max(_DAY / tick, 2))
        if of_times > shortest:
            return None
        for rule, of_rule in _rules(pd.DatetimeIndex(distinct)):
            listed = _days(rule, days[0], days[-1])
            place = pd.Index(listed).get_indexer(days)
            if len(np.unique(place[on := (place >= 0) & (slot >= 0)])) < 2:
                continue
            length = _length(place[on], slot[on], len(times_of_day), stray)
            length += of_rule + of_times + (~on).sum() * stray
            if length < shortest or (length == shortest and not best):
                kept = np.unique(place[on])
                stride, regular = usual_step(kept)
                anchor = kept[_in_phase(kept, stride)][0] if regular else kept[-1]
                best = cls(rule, listed[anchor], stride, regular, times_of_day, column)
                shortest = length
        return best

    def between(self, after: float, end: float, limit: int, *, near: bool = False) -> Vector:
        """Its encoded times past `after`, up to `end` or, if `near`, to one that stands for it.

        There is always one. If there would be more than about `limit`, whole days are skipped.
        """
        ends = self.column.decode(np.array([after, end])).astype("datetime64[D]")
        beyond = min(ends[1] + (2 * self.stride + 1) * MONTH_END * _DAY, LAST_DAY)
        days = _days(self.rule, self.anchor, beyond)[:: self.stride]
        start, stop = np.searchsorted(days, ends)
        skip = max(math.ceil((stop - start) * len(self.times_of_day) / limit), 1)
        days = days[max(start - 2, 0) : stop + 3 : skip]
        moments = np.unique(in_utc(days[:, None] + self.times_of_day, self.column.zone))
        times = self.column.elapsed(moments)
        times, earliest = times[1:], times[1:] - NEAR * np.diff(times)
        reached = ((earliest if near else times) <= end)[earliest > after]
        return np.asarray(times[earliest > after][: max(reached.sum(), 1)])


def usual_step(values: NDArray[Any]) -> tuple[Any, bool]:
    """The step between sorted values, and whether they keep to it but for gaps.

    If they do not, it is the median gap.
    """
    gaps = np.diff(values)
    step, median = np.quantile(gaps, [0.25, 0.5], method="lower")
    regular = np.mean(abs(gaps / step - np.round(gaps / step)) < OFF_GRID) >= MIN_ON_GRID
    return (step if regular else median), bool(regular)


def _rules(days: pd.DatetimeIndex) -> Iterator[tuple[DayRule, float]]:
    """The rules worth trying, each with the length of its description in nats."""
    offsets = pd.offsets
    of_month = _common(np.where(days.is_month_end, MONTH_END, days.day)).tolist()
    if len(of_month) <= MAX_DAYS_IN_MONTH:
        yield tuple(pd.DateOffset(months=1, day=day) for day in of_month), len(of_month) - 1
    yield (offsets.Day(),), 0
    yield from (
        ((each,), 1) for each in (offsets.BDay(), offsets.BMonthEnd(), offsets.BMonthBegin())
    )
    yield tuple(offsets.Week(weekday=day) for day in SUNDAY_TO_THURSDAY), 2
    weekdays = _common(days.day_of_week).tolist()
    if len(weekdays) == 1:
        yield (offsets.LastWeekOfMonth(weekday=weekdays[0]),), 1
        if max(weeks := _common((days.day - 1) // 7).tolist()) < 4:
            yield tuple(offsets.WeekOfMonth(week=w, weekday=weekdays[0]) for w in weeks), len(weeks)
    elif len(weekdays) < 7:
        yield tuple(offsets.Week(weekday=day) for day in weekdays), 7 * math.log(2)


def _days(rule: DayRule, first: np.datetime64, last: np.datetime64) -> Times:
    """The days of a rule from `first` to `last`."""
    # A day of the month is reached only by a step, so each range starts a month early.
    start = pd.Timestamp(first) - pd.DateOffset(months=1)
    ranges = [pd.date_range(start, last, freq=offset).to_numpy() for offset in rule]
    days = np.unique(np.concatenate(ranges).astype("datetime64[D]"))
    return days[days >= first]


def _length(place: Indices, slot: Indices, slots: int, stray: float) -> float:
    """The nats that it takes to say which cells of a grid are filled, at the better of two strides.

    The grid has `slots` cells at each place. Those that are out of step cost `stray` each.
    """
    lengths = []
    for stride in {np.gcd.reduce(np.diff(place)), usual_step(np.unique(place))[0]}:
        on = _in_phase(place, stride)
        filled = np.unique(place[on] // stride * slots + slot[on])
        size, count = int(np.ptp(filled)) + 1, len(filled)
        # The log of the binomial coefficient, summed so that it holds for billions of cells.
        ways = np.log((size - np.arange(count)) / (count - np.arange(count))).sum()
        lengths.append(float(ways + (len(place) - count) * stray))
    return min(lengths)


def _in_phase(place: Indices, stride: int) -> NDArray[np.bool_]:
    phases, counts = np.unique(place % stride, return_counts=True)
    return np.asarray(place % stride == phases[counts.argmax()])


def _common(values: NDArray[Any], limit: int | None = None) -> NDArray[Any]:
    """The values that occur often, sorted; at most the `limit` commonest."""
    distinct, counts = np.unique(values, return_counts=True)
    top = np.argsort(-counts, kind="stable")[:limit]
    return np.sort(distinct[top[counts[top] >= MIN_COMMON * counts.max()]])
