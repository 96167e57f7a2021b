"""Leave out the marks that would be drawn over one another, and keep every extreme."""

import numpy as np

from gpbayes.tables.arrays import Indices, Vector

COLUMNS = 700  # About the width of a chart in pixels.
ROWS = 200  # About its height in radii of a marker.
MOST_VERTICES = 4 * COLUMNS


def distinct_points(x: Vector, y: Vector) -> Indices:
    """One finite point from each cell of a grid that is as fine as the chart."""
    finite = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(finite) <= MOST_VERTICES:
        return finite
    last = np.full(COLUMNS * ROWS, -1)
    last[_cell(x[finite], COLUMNS) * ROWS + _cell(y[finite], ROWS)] = finite
    return last[last >= 0]


def turning_points(*curves: Vector) -> Indices:
    """The ends of some curves, and the lowest and highest point of each in every short run."""
    count = len(curves[0])
    if count <= MOST_VERTICES:
        return np.arange(count)
    length = -(-count // COLUMNS)
    runs = np.minimum(np.arange(0, count, length)[:, None] + np.arange(length), count - 1)
    kept = [
        np.take_along_axis(runs, extreme(curve[runs], axis=1, keepdims=True), axis=1).ravel()
        for curve in curves
        for extreme in (np.argmin, np.argmax)
    ]
    return np.unique(np.concatenate([[0, count - 1], *kept]))


def _cell(values: Vector, cells: int) -> Indices:
    return ((values - values.min()) / (np.ptp(values) or 1.0) * (cells - 1)).astype(np.intp)
