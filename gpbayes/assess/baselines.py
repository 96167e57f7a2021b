"""Simple forecasts that a Gaussian process ought to beat. Each gives a mean and an sd."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.polynomial.polynomial import polyvander

from gpbayes.tables.arrays import Indices, Vector

type Baseline = Callable[[Vector, Vector, Vector], tuple[Vector, Vector]]


def baselines(period: float | None) -> dict[str, Baseline]:
    """Linear, quadratic and seasonal naive; plain naive for a series without a season."""
    return {
        "linear": partial(least_squares, degree=1),
        "quadratic": partial(least_squares, degree=2),
        "seasonal naive" if period else "naive": partial(naive, period=period),
    }


def least_squares(times: Vector, y: Vector, ahead: Vector, degree: int) -> tuple[Vector, Vector]:
    """A polynomial in time, with the usual prediction variance s² (1 + x'(X'X)⁻¹x)."""
    design, new = (polyvander((t - times.mean()) / times.std(), degree) for t in (times, ahead))
    inverse = np.linalg.pinv(design.T @ design)
    coefficients = inverse @ (y @ design)
    variance = np.sum((y - design @ coefficients) ** 2) / (len(y) - degree - 1)
    return new @ coefficients, np.sqrt(variance * (1 + np.vecdot(new @ inverse, new)))


def naive(times: Vector, y: Vector, ahead: Vector, period: float | None) -> tuple[Vector, Vector]:
    """The last value seen at the same point of the cycle, as a random walk from cycle to cycle.

    Without a period, or before one has passed, it is the last value of all.
    """
    distinct, index = np.unique(times, return_inverse=True)
    means = np.bincount(index, y) / np.bincount(index)
    step = float(np.median(np.diff(distinct)))
    lag = period if period and period <= np.ptp(distinct) - step else step
    cycles = np.maximum(1, np.ceil((ahead - distinct[-1] - step / 2) / lag))
    repeated = times - lag > distinct[0] - step / 2
    changes = y[repeated] - means[_nearest(distinct, times[repeated] - lag)]
    mean = means[_nearest(distinct, ahead - cycles * lag)]
    return mean, np.sqrt(cycles * np.mean(changes**2))


def _nearest(ordered: Vector, wanted: Vector) -> Indices:
    return np.searchsorted((ordered[1:] + ordered[:-1]) / 2, wanted)
