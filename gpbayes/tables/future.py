"""The rows that continue a series, for `until` and `horizon`."""

import math
from datetime import date

import numpy as np

from gpbayes.spec.durations import SECONDS, Duration
from gpbayes.spec.errors import InputError
from gpbayes.spec.priors import finite_number
from gpbayes.spec.reading import ReadOptions
from gpbayes.spec.study import Study
from gpbayes.tables.arrays import Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.inputs import Input, TimeInput, in_utc
from gpbayes.tables.panel import OFF_GRID, Panel
from gpbayes.tables.problem import Problem
from gpbayes.tables.reading import read_table

MOST_STEPS = 10_000  # A longer forecast takes wider steps.
MOST_PREDICTED = 10_000_000  # Rows in one prediction table; their columns then take about 1 GB.
LAST_DATE = np.array(["9999-12-01"], "datetime64[us]")  # Python's dates end with that month.


def future_rows(problem: Problem, study: Study) -> Rows:
    """Step on from the last row at the series' own spacing, for every site or group."""
    continuous = problem.encoding.continuous
    panel = Panel.along(problem, continuous[0]) if len(continuous) == 1 else Panel.find(problem)
    if panel is None:
        raise InputError(
            "until and horizon continue a series, and this model has no single time input. "
            "Give the rows to predict with --at (at under [predict] in a model file)."
        )
    time, forecast = problem.encoding.inputs[panel.time], study.forecast
    seen = np.unique(problem.rows.x[:, panel.time])
    if forecast.horizon is not None:
        length = length_along(time, forecast.horizon, study.model.time_unit, "horizon")
        end = seen[-1] + _in_whole_days(length, time, seen)
    else:
        end = _moment(time, forecast.until, study.reading)
    if end <= seen[-1]:
        last = time.decode(seen[-1:])[0]
        raise InputError(
            f'until must be after the last "{time.name}" in the table, which is {last}.'
        )
    if isinstance(time, TimeInput) and end > time.elapsed(LAST_DATE)[0]:
        raise InputError("The forecast would run past the year 9999. Shorten it.")

    reach = end - seen[-1]
    step = max(np.median(np.diff(seen)) if len(seen) > 1 else reach, reach / MOST_STEPS)
    step = _in_whole_days(step, time, seen)
    steps = max(1, math.ceil(reach / step - OFF_GRID))
    times = np.append(seen[-1] + step * np.arange(1, steps), end)
    if panel.label is not None and steps > 1 and end - times[-2] < step * (1 - OFF_GRID):
        times = times[:-1]  # Sites report at whole steps.
    refuse_too_many(len(times) * len(panel.first_rows))
    return panel.at(times)


def refuse_too_many(rows: int) -> None:
    """Hold a prediction to the stated limit."""
    if rows > MOST_PREDICTED:
        raise InputError(f"That is {rows:,} rows to predict, and the limit is {MOST_PREDICTED:,}.")


def length_along(column: Input, given: float | str, time_unit: str | None, what: str) -> float:
    """A positive number, or a duration such as '18 months', in a column's encoded unit."""
    dated = isinstance(column, TimeInput)
    unit = column.unit if isinstance(column, TimeInput) else time_unit
    try:
        length = finite_number(float(given), what)
    except ValueError:
        duration = Duration.parse(str(given))
        if unit is None:
            raise InputError(
                f'"{column.name}" holds plain numbers, so {what} must be one too. '
                "Or say what they count with --time-unit (time_unit in a model file)."
            ) from None
        return duration.in_unit(unit)
    if dated and not time_unit:
        raise InputError(
            f"\"{column.name}\" holds dates, so {what} needs a unit, as in '18 months'."
        )
    if length <= 0:
        raise InputError(f"{what} must be positive, not {length:g}.")
    return length


def _in_whole_days(length: float, column: Input, seen: Vector) -> float:
    """Round a day or more, where the data are whole days apart, so that dates stay dates."""
    if not isinstance(column, TimeInput) or column.day_of_month:
        return length
    day = SECONDS["day"] / SECONDS[column.unit]
    if length < day or abs(seen / day - np.round(seen / day)).max() > OFF_GRID:
        return length
    return float(np.round(length / day) * day)


def _moment(column: Input, given: float | str | date | None, reading: ReadOptions) -> float:
    """Read one value the way the column's own cells are read."""
    text = str(given).strip().removesuffix(".0")
    if isinstance(column, TimeInput) and len(text) == 4 and text.isdigit():
        text += "-01-01"
    cell = read_table({column.name: [text]}, ReadOptions(date_order=reading.date_order))
    try:
        if isinstance(column, TimeInput) and not cell.zone(column.name):
            moment = in_utc(cell.times(column.name), column.zone)  # On the column's own clock.
            return finite_number(column.elapsed(moment)[0], "until")
        return finite_number(column.encode(cell)[0], "until")
    except InputError as error:
        kind = "a date, such as 2030-01-31" if isinstance(column, TimeInput) else "a plain number"
        raise InputError(f'until must be {kind}, like "{column.name}", not {text:.60}.') from error
