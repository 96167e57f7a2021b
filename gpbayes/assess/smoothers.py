"""The classical smoothers of one input. Each predicts at `at`, with a row for each width."""

import numpy as np
from scipy.linalg import solveh_banded

from gpbayes.tables.arrays import Matrix, Vector


def loess(x: Vector, y: Vector, at: Vector, widths: Vector) -> Matrix:
    """Local lines through the nearest share `width` of the rows, under tricube weights.

    It is statsmodels' ``lowess`` with no robustness passes. Where all the rows with any weight
    share one input, there is no line and the result is NaN.
    """
    offsets = x - at[:, None]
    nearest = abs(offsets).argsort(axis=1)
    offsets, values = np.take_along_axis(offsets, nearest, axis=1), y[nearest]
    fitted = []
    for count in (widths * len(x) + 1e-10).astype(int).clip(2, len(x)):
        near, seen = offsets[:, :count], values[:, :count]
        reach = abs(near / near[:, -1:])
        weights = 1 - reach * reach * reach
        weights *= weights * weights
        weights /= weights.sum(axis=1, keepdims=True)
        centre = np.vecdot(weights, near)
        lever = weights * (near - centre[:, None])
        slope = np.vecdot(lever, seen) / np.vecdot(lever, near)
        spread = np.vecdot(lever, near) > (1e-8 * near[:, -1]) ** 2
        fitted.append(np.where(spread, np.vecdot(weights, seen) - slope * centre, np.nan))
    return np.array(fitted)


def smoothing_spline(x: Vector, y: Vector, at: Vector, widths: Vector) -> Matrix:
    """The cubic smoothing spline on [0, 1] that averages over about a share `width` of it.

    Its equivalent kernel has bandwidth (penalty / n)^¼ (Silverman, 1984), and is some eight
    bandwidths wide. This is Reinsch's algorithm; SciPy's spline builds its matrices in a Python
    loop for every penalty, which is most of the work of tuning it.
    """
    knots, index, counts = np.unique(x, return_inverse=True, return_counts=True)
    means, gaps, variance = np.bincount(index, y) / counts, np.diff(knots), 1 / counts
    # The three diagonals of Q, whose transpose takes differences of slopes. Then R and Q' W⁻¹ Q.
    a, c = 1 / gaps[:-1], 1 / gaps[1:]
    b = -a - c
    bending, misfit = np.zeros((2, 3, len(a)))
    bending[0], bending[1] = (gaps[:-1] + gaps[1:]) / 3, gaps[1:] / 6
    misfit[0] = a**2 * variance[:-2] + b**2 * variance[1:-1] + c**2 * variance[2:]
    misfit[1, :-1] = b[:-1] * a[1:] * variance[1:-2] + c[:-1] * b[1:] * variance[2:-1]
    misfit[2, :-2] = c[:-2] * a[2:] * variance[2:-2]

    inside = at.clip(knots[0], knots[-1])  # Beyond its knots, a natural spline goes on straight.
    left = np.searchsorted(knots[1:-1], inside, side="right")
    t, gap = inside - knots[left], gaps[left]
    fitted = []
    for penalty in len(x) * (widths / 8) ** 4:
        bends = np.diff(np.diff(means) / gaps)
        second = np.pad(solveh_banded(bending + penalty * misfit, bends, lower=True), 1)
        third = np.diff(second) / gaps
        value = means - penalty * variance * np.diff(third, prepend=0, append=0)
        first = np.diff(value)[left] / gap - gap * (2 * second[left] + second[left + 1]) / 6
        cubic = value[left] + t * (first + t * (second[left] / 2 + t * third[left] / 6))
        fitted.append(cubic + (first + t * (second[left] + t * third[left] / 2)) * (at - inside))
    return np.array(fitted)
