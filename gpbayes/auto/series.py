"""One additive kernel for any series, under priors that shrink the terms it does not need.

The form follows Corani, Benavoli and Zaffalon (2021). The constants minimise the errors of
forecasts on the M1 collection and half of the Tourism one. Each is a prior's mode, which is where a
MAP estimate is drawn to.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betainc

from gpbayes.auto.axis import MIN_SERIES_VALUES, Axis
from gpbayes.spec.kernels import Kernel, linear, matern12, matern32, matern52, periodic
from gpbayes.spec.priors import LogNormal
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.bind import MIN_LINK_SCALE
from gpbayes.tables.groups import Groups
from gpbayes.tables.problem import Problem
from gpbayes.tables.rough import rough_latent

TREND, BEND, SLOW, SHORT, SEASON = "trend", "bend", "slow", "short", "season"


@dataclass(frozen=True)
class Shrinkage:
    """A LogNormal prior whose mode is a multiple of some scale."""

    multiple: float  # For a series of `USUAL_STEPS`.
    log_sd: float
    power: float = 0.0  # The multiple goes as this power of the number of steps.

    def about(self, scale: float, steps: float, widening: float) -> LogNormal:
        """The prior, rounded so that it reads well in a model file."""
        log_sd = math.hypot(self.log_sd, widening)
        mu = math.log(self.multiple * scale) + self.power * log_length(steps) + log_sd**2
        return LogNormal(round(mu, 2) + 0.0, round(log_sd, 2))


# benchmarks/priors.py prints this table, and `prior_scales` says what each is a multiple of.
PRIORS = {
    "trend.amplitude": Shrinkage(0.611, 0.50, -0.12),
    "noise": Shrinkage(0.367, 0.69, 0.69),
    "season.amplitude": Shrinkage(1.09, 0.56),
    "season.shape": Shrinkage(0.466, 0.71),
    "season.drift": Shrinkage(24.4, 0.50),
    "slow.amplitude": Shrinkage(0.699, 0.50, -0.02),
    "slow.lengthscale": Shrinkage(22, 0.80),
    "short.amplitude": Shrinkage(1.19, 0.50),
    "short.lengthscale": Shrinkage(24.2, 0.50),
}
NOISE_WEIGHT = 0.7  # That of the roughness, in a geometric mean with the spread.
# The series that set the priors have about this range of lengths. In a longer one the priors widen,
# and at `LONG` times the longest the trend may also bend. Simulated series bore this out.
MIN_STEPS, USUAL_STEPS, TUNED_STEPS = 8, 40, 130
LONG = 1.5
BEND_AMPLITUDE = Shrinkage(4.0, 0.53)  # Of the spread.
BEND_LENGTH = Shrinkage(2.0, 0.5)  # Of the span.
WIDENING = 0.3  # In log sds, for each factor of e by which a series is longer.
TREND_LEVEL = 0.05  # Of the t-test of a slope.
HARMONICS = 6  # They describe any monthly season.
MIN_ROUGHNESS = 1e-3  # Of the spread of y. Exact lines and cycles would have priors at zero.


@dataclass(frozen=True)
class Scales:
    """Sizes on the fitted scale, from a least-squares fit of a line, seasons and covariates."""

    spread: float  # The sd of y without its seasons and covariates.
    roughness: float  # The sd that white noise would need, to give the same steps from row to row.
    seasons: tuple[float, ...]  # The sd of each.

    @classmethod
    def of(cls, problem: Problem, axis: Axis, periods: tuple[float, ...]) -> Self:
        """Measure a problem's rows. Where labels mark out several series, each has its own mean."""
        times, y = axis.of(problem.rows), rough_latent(problem)
        labels = np.delete(problem.inputs, axis.column, axis=1)
        order = np.lexsort([times, *labels.T])
        groups = Groups.of(labels) if labels.size else None
        if groups and len(groups.counts) <= len(y) / 2:
            y = y - (groups.sums(y) / groups.counts)[groups.index]
        count = min(HARMONICS, len(y) // (4 * max(len(periods), 1)))
        blocks = [_harmonics(times - axis.values[0], axis, p, count) for p in periods]
        blocks.append(problem.rows.x[:, list(problem.encoding.design)])
        blocks = [(b - b.mean(axis=0)) / np.where(b.std(axis=0), b.std(axis=0), 1) for b in blocks]
        design = np.column_stack([*blocks, (times - times.mean()) / times.std()])
        weights, _, rank, _ = np.linalg.lstsq(design, y - y.mean(), rcond=1e-6)
        ends = np.cumsum([block.shape[1] for block in blocks])
        parts = [b @ w for b, w in zip(blocks, np.split(weights, ends), strict=False)]
        adjusted = y - sum(parts)
        freedom = len(y) / max(len(y) - int(rank) + 1, 1)
        roughness = math.sqrt(freedom * np.diff(adjusted[order]).var() / 2)
        least = MIN_ROUGHNESS * (y.std() or problem.y.std() or MIN_LINK_SCALE)
        floor = MIN_LINK_SCALE * problem.likelihood.spec.support.bounded
        return cls(
            max(float(adjusted.std()), least, floor),
            max(roughness, least),
            tuple(max(float(part.std()), least) for part in parts[:-1]),
        )


def _harmonics(times: Vector, axis: Axis, period: float, count: int) -> Matrix:
    """The sines and cosines that the rows can show. The sine of two steps a cycle vanishes."""
    cycles = np.arange(1, count + 1) / period
    angles, nyquist = 2 * np.pi * np.outer(times, cycles), 2 * axis.step * cycles
    return np.hstack([np.cos(angles[:, nyquist < 1.01]), np.sin(angles[:, nyquist < 0.99])])


def has_short_trend(problem: Problem, axis: Axis) -> bool:
    """Whether a few rows pass the t-test of a slope. So few cannot repay the priors of a series."""
    if len(problem) >= MIN_SERIES_VALUES:
        return False
    unexplained = 1 - np.corrcoef(axis.of(problem.rows), problem.y)[0, 1] ** 2
    return bool(betainc(len(problem) / 2 - 1, 0.5, max(unexplained, 0)) < TREND_LEVEL)


def log_length(steps: float) -> float:
    """The log of a series' length over the usual one, within the range that set the priors."""
    return math.log(min(max(steps, MIN_STEPS), TUNED_STEPS) / USUAL_STEPS)


def prior_scales(axis: Axis, scales: Scales, size: float, period: float) -> dict[str, float]:
    """What each of `PRIORS` is a multiple of, given one season's size and period."""
    spread, roughness = scales.spread, scales.roughness
    between = math.sqrt(spread * roughness)
    return {
        "trend.amplitude": spread,
        "noise": spread ** (1 - NOISE_WEIGHT) * roughness**NOISE_WEIGHT,
        "season.amplitude": math.sqrt(size * roughness),
        "season.shape": 1.0,
        "season.drift": math.sqrt(axis.span * period),
        "slow.amplitude": between if _is_long(axis) else spread,  # The bend takes over its size.
        "slow.lengthscale": axis.step,
        "short.amplitude": between,
        "short.lengthscale": axis.step,
    }


def _is_long(axis: Axis) -> bool:
    return axis.span / axis.step > LONG * TUNED_STEPS


def series_terms(
    axis: Axis, scales: Scales, seasons: dict[str, float]
) -> tuple[dict[str, Kernel], LogNormal]:
    """The terms by name, given each season's name and period; and the prior of the noise."""
    x, steps = axis.name, axis.span / axis.step
    wider = WIDENING * math.log(max(steps / TUNED_STEPS, 1))

    def prior(name: str, size: float = 0.0, period: float = 0.0) -> LogNormal:
        scale = prior_scales(axis, scales, size, period)[name]
        return PRIORS[name].about(scale, steps, 0 if name == "season.shape" else wider)

    terms: dict[str, Kernel] = {TREND: linear(x, amplitude=prior("trend.amplitude"))}
    if _is_long(axis):
        terms[BEND] = matern52(
            x,
            lengthscale=BEND_LENGTH.about(axis.span, steps, wider),
            amplitude=BEND_AMPLITUDE.about(scales.spread, steps, wider),
        )
    for name, radial in ((SLOW, matern32), (SHORT, matern12)):
        terms[name] = radial(
            x, lengthscale=prior(f"{name}.lengthscale"), amplitude=prior(f"{name}.amplitude")
        )
    for (name, period), size in zip(seasons.items(), scales.seasons, strict=True):
        terms[name] = periodic(
            x,
            period=axis.period(period),
            lengthscale=prior("season.shape"),
            amplitude=prior("season.amplitude", size=size),
        ) * matern12(x, lengthscale=prior("season.drift", period=period))
    return terms, prior("noise")
