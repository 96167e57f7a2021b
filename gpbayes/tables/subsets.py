"""Choose some of a table's rows, for work that cannot afford them all. Rows keep their order."""

import math

import numpy as np

from gpbayes.tables.arrays import Indices, Matrix, Vector
from gpbayes.tables.panel import Panel
from gpbayes.tables.problem import Problem

# A stretch with less of y's variance has too little of the signal in it.
MIN_SHARE_OF_VARIANCE = 0.5
ON_GRID = 1e-6  # A gap this near to whole steps is on the grid. A solver tests more strictly.
# Where a subset would have too few rows of each group, it takes some groups, with enough rows of
# each to show its level or its curve.
TOO_FEW_IN_GROUP, ROWS_IN_GROUP = 4, 10
PATCHES = 10  # Enough to span the inputs, while each patch still has an interior.


def standardised(x: Matrix) -> Matrix:
    """Every column with mean 0 and, unless it is constant, sd 1."""
    spread = x.std(axis=0)
    scaled: Matrix = (x - x.mean(axis=0)) / np.where(spread > 0, spread, 1)
    return scaled


def scattered(count: int, limit: int) -> Indices:
    """Rows from all over. They are irregular, since every k-th row would alias a season."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def latest(times: Vector, limit: int) -> Indices:
    """The last stretch of a series."""
    return np.sort(np.argsort(times, kind="stable")[-limit:])


def patches(x: Matrix, limit: int) -> Indices:
    """Clumps of neighbouring rows, spread over the inputs, so that local structure survives."""
    if len(x) <= limit or not x.shape[1]:
        return scattered(len(x), limit)
    scaled, size = standardised(x), limit // PATCHES
    along = np.argsort(scaled[:, 0], kind="stable")
    centres = along[((np.arange(PATCHES) + 0.5) * len(x) / PATCHES).astype(int)]
    taken = np.zeros(len(x), dtype=bool)
    for centre in centres:
        distance = np.where(taken, np.inf, ((scaled - scaled[centre]) ** 2).sum(axis=1))
        taken[np.argpartition(distance, size)[:size]] = True
    return np.flatnonzero(taken)


def evenly(count: int, limit: int) -> Indices:
    """Evenly spaced rows, the first and the last included."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(np.intp)


def subset(problem: Problem, most: int) -> Problem:
    """At most `most` rows. A grid stays a grid, so the same solver is put to the test."""
    if len(problem) <= most:
        return problem
    continuous = problem.encoding.continuous
    if panel := Panel.find(problem):
        chosen = _block(panel, most)
    elif (grouped := _whole_groups(problem, most)) is not None:
        chosen = grouped
    elif len(continuous) == 1:
        order = np.argsort(problem.rows.x[:, continuous[0]], kind="stable")
        chosen = order[_stretch(problem.rows.x[order, continuous[0]], problem.y[order], most)]
    else:
        chosen = _near_and_far(problem.rows.x[:, list(continuous)], most)
    return problem.take(np.sort(chosen))


def _whole_groups(problem: Problem, most: int) -> Indices | None:
    """Some of many groups, each with several rows. One row of each would not tell it from noise."""
    encoding = problem.encoding
    labels = [i for i in range(len(encoding.inputs)) if i not in encoding.continuous]
    groupings = [np.unique(problem.rows.x[:, i], return_inverse=True)[1] for i in labels]
    group = max(groupings, key=np.max, default=None)
    if group is None or group.max() * TOO_FEW_IN_GROUP < most:
        return None
    rng = np.random.default_rng(0)
    turn = rng.permutation(group.max() + 1)[group]
    order = np.lexsort([rng.random(len(group)), turn])
    within = np.arange(len(order)) - turn[order].searchsorted(turn[order])
    return order[np.argsort(within >= ROWS_IN_GROUP, kind="stable")][:most]


def _near_and_far(x: Matrix, most: int) -> Indices:
    """Half in patches, which show the short range and the noise, and half from all over."""
    near = patches(x, most // 2) if most >= 2 * PATCHES else np.arange(0)
    others = np.setdiff1d(np.arange(len(x)), near)
    return np.append(near, others[scattered(len(others), most - len(near))])


def _stretch(x: Vector, y: Vector, count: int) -> Indices:
    """Every k-th step of the middle of a series, for the smallest k at which y varies enough."""
    steps, stride = _steps(x), 1
    while True:
        spaced = np.flatnonzero(steps % stride == 0)
        chosen = spaced[(len(spaced) - count) // 2 :][:count]
        stride *= 2
        if (
            y[chosen].var() >= MIN_SHARE_OF_VARIANCE * y.var()
            or np.sum(steps % stride == 0) < count
        ):
            return chosen


def _steps(x: Vector) -> Vector:
    """Each row's position on the grid, if the sorted inputs lie on one, or else its rank."""
    gaps = np.diff(x)
    if gaps.min() > 0 and np.allclose(cells := gaps / gaps.min(), cells.round(), 0, ON_GRID):
        return np.append(0.0, cells.round().cumsum())
    return np.arange(float(len(x)))


def _block(panel: Panel, most: int) -> Indices:
    """Some sites over a run of times, with several times as many times as sites.

    An approximation is at its worst among zeros, so the sites run from the lowest mean to the
    highest. The times are the first in which they vary.
    """
    sites, y = len(panel.first_rows), panel.problem.y
    kept = min(sites, max(math.isqrt(most) // 3, most // len(panel.times), 2))
    ranked = np.argsort(np.bincount(panel.site, y) / np.bincount(panel.site), kind="stable")
    rows = np.flatnonzero(np.isin(panel.site, ranked[np.linspace(0, sites - 1, kept, dtype=int)]))
    rows = rows[np.argsort(panel.problem.rows.x[rows, panel.time], kind="stable")]
    starts = range(0, max(len(rows) - most, 0) + 1, most)
    runs: list[Indices] = [rows[start : start + most] for start in starts]
    return next(
        (run for run in runs if y[run].var() >= MIN_SHARE_OF_VARIANCE * y[rows].var()), runs[0]
    )
