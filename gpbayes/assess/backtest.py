"""Rolling-origin backtests: forecast the table's own later rows from its earlier ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np
import pandas as pd

from gpbayes.assess.axis import WordedAxis
from gpbayes.assess.baselines import baselines
from gpbayes.assess.fitted_model import FittedModel, engine_for
from gpbayes.assess.scoring import BLANK_SCORE, model_scores, normal_scores, summary, within_reach
from gpbayes.auto.axis import Axis
from gpbayes.auto.choice import choose
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.assessment import MODEL
from gpbayes.records.charts import TONES, Chart, Figure, Line, Rule, Section, TextTable
from gpbayes.records.engine import Draws, Values
from gpbayes.records.formatting import counted, number, percent
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Indices, Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.inputs import TimeInput
from gpbayes.tables.subsets import patches, scattered

ORIGINS = 12
ORIGINS_WHEN_LARGE = 6
# The first origin is this far into the span. Shorter fits say little about the whole.
FIRST_ORIGIN = 1 / 3
MIN_TIMES_BEFORE_ORIGIN = 8  # An origin needs at least this many times before it.
BANDS = (0.1, 0.25, 0.5, 1.0)  # The upper ends of the bands of horizons, as shares of the longest.
MAX_REFITTED_ROWS = 600  # Hyperparameters are refitted to so many; forecasts use all earlier rows.
MAX_RECHOSEN_ROWS = 300  # Building a model from this many takes about half a second.
MAX_BAND_ROWS = 40  # At most this many rows are scored in each band after each origin.
SLACK = 1e-6  # A horizon within this many steps of a whole number counts as whole.


def horizon_of(axis: Axis | None, asked: Rows | None) -> float | None:
    """How far the rows asked for go past the data, if that is a step or more."""
    if axis is None or asked is None:
        return None
    beyond = float(np.nanmax(axis.of(asked), initial=axis.values[-1]) - axis.values[-1])
    return beyond if beyond >= axis.step * 0.85 else None


@dataclass(frozen=True, eq=False)
class Backtest:
    """Forecasts from each origin, by the model and by the baselines."""

    axis: WordedAxis
    horizon: float  # Asked for; the backtests may not reach as far.
    origins: Vector
    # A row for each forecast: method, origin, band (its longest horizon) and the scores.
    forecasts: pd.DataFrame

    @classmethod
    def run(cls, fitted: FittedModel, horizon: float, period: float | None) -> Self:
        """Bind, refit and forecast at each origin, with only the rows up to it."""
        axis = fitted.axis
        assert axis
        count = ORIGINS if len(fitted.problem) <= MAX_REFITTED_ROWS else ORIGINS_WHEN_LARGE
        origins, bands = _plan(axis, horizon, count)
        times, done, frames = axis.of(fitted.problem.rows), [], []
        values = fitted.values
        for origin in origins:
            band = np.searchsorted(bands + SLACK * axis.step, times - origin)
            members = [np.flatnonzero((band == b) & (times > origin)) for b in range(len(bands))]
            ahead = np.concatenate([rows[scattered(len(rows), MAX_BAND_ROWS)] for rows in members])
            before = np.flatnonzero(times <= origin)
            if not len(ahead):
                continue
            try:
                if chooses_again(fitted):
                    scores = _chosen_forecast(fitted, before, ahead)
                else:
                    values, scores = _forecast(fitted, before, ahead, values)
            except InputError:  # The rows so far cannot be fitted: y may still be constant.
                continue
            done.append(origin)
            for method, frame in [(MODEL, scores), *_simple(fitted, axis, before, ahead, period)]:
                frames.append(frame.assign(method=method, origin=origin, band=bands[band[ahead]]))
        return cls(axis, horizon, np.array(done), pd.concat(frames) if frames else pd.DataFrame())

    @property
    def ran(self) -> bool:
        """Whether the series was long enough for any."""
        return bool(len(self.origins))

    def windows(self, length: float) -> int:
        """How many forecasts of this length fit in the data without overlapping."""
        count, free_from, length = 0, -np.inf, length - SLACK * self.axis.step
        for origin in self.origins:
            if free_from <= origin <= self.axis.values[-1] - length:
                count, free_from = count + 1, origin + length
        return count

    @cached_property
    def by_band(self) -> list[dict[str, Any]]:
        """The scores of each method in each band of horizons."""
        return [
            {
                "horizon": float(band),
                "windows": self.windows(band),
                "method": method,
                **summary(rows),
            }
            for band, within in self.forecasts.groupby("band")
            for method, rows in within.groupby("method", sort=False)
        ]

    @cached_property
    def overall(self) -> dict[str, dict[str, float | None]]:
        """The scores of each method over every horizon."""
        return {name: summary(rows) for name, rows in self.forecasts.groupby("method", sort=False)}

    def outcome(self, level: float) -> str:
        """How the model fared over all horizons, in a sentence."""
        overall = self.overall
        crps = {name: np.inf if s["crps"] is None else s["crps"] for name, s in overall.items()}
        own, rival = crps.pop(MODEL), min(crps, key=crps.__getitem__)
        covered = (
            f"Over all horizons, the model's {percent(level)} intervals covered "
            f"{percent(overall[MODEL]['coverage'])} of outcomes"
        )
        if not np.isfinite([own, crps[rival]]).all():
            return f"{covered}."
        return (
            f"{covered}, and its CRPS of {number(own, 3)} was "
            f"{'better' if own < crps[rival] else 'no better'} than the best baseline's "
            f"({rival}, {number(crps[rival], 3)})."
        )

    def chart(self, score: str, label: str, *rules: Rule) -> Chart:
        """One score against the horizon, with a line for each method."""
        methods = pd.DataFrame(self.by_band).groupby("method", sort=False)
        lines = [
            Line(rows.horizon.to_numpy(), rows[score].to_numpy(float), name, tone, name != MODEL)
            for (name, rows), tone in zip(methods, TONES, strict=True)
        ]
        return Chart((*lines, *rules), f"horizon ({self.axis.unit})", label)

    def coverage_chart(self, level: float) -> Chart:
        """How often the intervals held."""
        stated = Rule(y=level, label=percent(level))
        return self.chart("coverage", f"coverage of {percent(level)} intervals", stated)


def _plan(axis: Axis, horizon: float, count: int) -> tuple[Vector, Vector]:
    """The origins, which are times in the table, and the upper end of each band of horizons."""
    times = axis.values
    usable = times[MIN_TIMES_BEFORE_ORIGIN - 1 : -1]
    usable = usable[usable >= times[0] + FIRST_ORIGIN * axis.span]
    if not len(usable):
        return usable, usable
    reach = min(horizon, times[-1] - usable[0])
    steps = np.maximum(1, np.round(np.array(BANDS[:-1]) * reach / axis.step))
    bands = np.unique(steps * axis.step)
    bands = np.append(bands[bands < reach - axis.step / 2], reach)
    wanted = np.linspace(usable[0], max(usable[0], times[-1] - bands[0]), count)
    chosen = np.searchsorted(usable, wanted + SLACK * axis.step, side="right") - 1
    return usable[np.unique(chosen)], bands


def _forecast(
    fitted: FittedModel, before: Indices, ahead: Indices, previous: Values
) -> tuple[Values, pd.DataFrame]:
    """The optimum on the rows before an origin, and the scores of its forecast."""
    problem, model = fitted.problem, fitted.model
    # The starts are in the whole table's unit of time, so the shorter table must keep that unit.
    units = [each.unit for each in problem.encoding.inputs if isinstance(each, TimeInput)]
    model = fitted.model.changed(time_unit=units[0]) if units else model
    past = fitted.rebound(model, fitted.table.take(problem.positions[before]))
    future = past.encoding.encode(fitted.table.take(problem.positions[ahead]))
    engine = engine_for(past)
    few = (
        engine_for(past.take(patches(past.inputs, MAX_REFITTED_ROWS)))
        if _large(fitted) and len(past) > MAX_REFITTED_ROWS
        else engine
    )
    # A start only saves time. The past rows alone choose the start and the optimum.
    start = max(previous, fitted.values, key=lambda values: _log_likelihood(few, values))
    values = few.optimise(fitted.seed, start).values
    return values, model_scores(fitted, engine, Draws.point(values), future, problem.y[ahead])


def chooses_again(fitted: FittedModel) -> bool:
    """Whether the model was built from the table, and is cheap enough to build at each origin."""
    quick = fitted.gaussian and len(fitted.problem) <= MAX_RECHOSEN_ROWS
    return quick and fitted.model.chosen_for is not None


def _chosen_forecast(fitted: FittedModel, before: Indices, ahead: Indices) -> pd.DataFrame:
    """The scores of a model that is built from the rows before an origin alone."""
    problem, given = fitted.problem, fitted.model.chosen_for
    assert given
    best = choose(given, fitted.table.take(problem.positions[before])).best
    later, past = fitted.table.take(problem.positions[ahead]), best.whole
    y = within_reach(past.response, observed := later.numbers(past.response.name))
    engine = best.engine if best.problem is past else engine_for(past)
    chosen = replace(fitted, model=best.model, engine=engine)
    draws = Draws.point(best.optimum.values)
    scores = model_scores(chosen, engine, draws, past.encoding.encode(later), y)
    return scores.assign(observed=observed)


def _how_refitted(fitted: FittedModel) -> str:
    if chooses_again(fitted):
        return "the whole model was chosen again and fitted (MAP) from the rows up to it."
    if not fitted.model.chosen_for:
        return "the model and its default priors were fitted again (MAP) to the rows up to it."
    return (
        "the model was refitted (MAP) to the rows up to it. It was not chosen again: its terms and "
        "priors come from the whole table, which flatters these scores."
    )


def _large(fitted: FittedModel) -> bool:
    return len(fitted.problem) > MAX_REFITTED_ROWS and not fitted.engine.effort.allows_refits


def _log_likelihood(engine: ClosedFormEngine, values: Values) -> float:
    return float(engine.log_likelihoods(values[None])[0])


def _simple(
    fitted: FittedModel, axis: Axis, before: Indices, ahead: Indices, period: float | None
) -> Iterator[tuple[str, pd.DataFrame]]:
    """The baselines' scores. Where the other inputs mark out series, each has its own fit."""
    problem = fitted.problem
    times, others = axis.of(problem.rows), np.delete(problem.inputs, axis.column, axis=1)
    series = []
    keys, index = np.unique(others[ahead], axis=0, return_inverse=True)
    for position, key in enumerate(keys):
        own = before[(others[before] == key).all(axis=1)]
        series.append(
            (
                index == position,
                own if len(np.unique(times[own])) >= MIN_TIMES_BEFORE_ORIGIN else before,
            )
        )
    for name, baseline in baselines(period).items():
        mean, sd = np.empty((2, len(ahead)))
        for these, own in series:
            mean[these], sd[these] = baseline(times[own], problem.y[own], times[ahead[these]])
        yield name, normal_scores(mean, sd, problem.y[ahead], problem.response, fitted.level)


def backtest_section(fitted: FittedModel, backtest: Backtest) -> tuple[Section, dict[str, Any]]:
    """The scores by horizon, and their charts."""
    axis, bands = backtest.axis, backtest.by_band
    rows: list[tuple[str, ...]] = []
    for horizon, methods in groupby(bands, key=lambda row: row["horizon"]):
        windows = counted(backtest.windows(horizon), "independent window")
        rows.append((f"Up to {axis.distance(horizon)} ahead: {windows}",))
        rows += [
            (
                row["method"],
                number(row["rmse"], 3),
                number(row["crps"], 3),
                percent(row["coverage"]),
            )
            for row in methods
        ]
    first, last = map(axis.place, backtest.origins[[0, -1]])
    large = (
        f" The optimum came from at most {MAX_REFITTED_ROWS} of those rows, in patches."
        if _large(fitted)
        else ""
    )
    method = (
        f"At each of {counted(len(backtest.origins), 'starting point')}, from {first} to {last}, "
        f"{_how_refitted(fitted)}{large} Forecasts that "
        "overlap share their luck, so the evidence is as thin as the number of independent "
        "windows. These fits have fewer rows and take their hyperparameters as known, so their "
        "intervals tend to hold less often than the forecast's."
    )
    grid = TextTable(
        ("Forecast", *map(fitted.heading, ("RMSE", "CRPS")), "Coverage"),
        tuple(rows),
        "Each range of horizons starts where the last ends."
        + f" {BLANK_SCORE}" * any(row["crps"] is None for row in bands),
    )
    charts = backtest.chart("crps", fitted.heading("CRPS")), backtest.coverage_chart(fitted.level)
    caption = (
        "The model's past forecasts beside simple baselines: a line, a parabola, and a naive "
        "forecast, which repeats the last value or the last season."
    )
    figure = Figure(charts, caption, columns=2)
    scores = {
        "horizon": backtest.horizon,
        "origins": len(backtest.origins),
        "windows": backtest.windows(backtest.horizon),
        **({"chosen_again": chooses_again(fitted)} if fitted.model.chosen_for else {}),
        "overall": backtest.overall,
        "by_horizon": bands,
    }
    return Section("Backtests", (backtest.outcome(fitted.level), method, figure, grid)), scores
