"""Choose rows at which to show a fitted function."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from gpbayes.records.plot_data import Marks, Transect
from gpbayes.tables.arrays import Mask, Matrix, Vector
from gpbayes.tables.inputs import LabelInput
from gpbayes.tables.problem import Problem, Term

type Named = Mapping[str, float]

MIN_CURVE_POINTS = 160  # Straight segments between them look like a curve.
MAX_CURVE_POINTS = 900  # One for each pixel of a wide chart.
MAX_AXIS_LABELS = 30  # An axis has room for this many labels.
LABEL_DIGITS = 20  # No number in a label is longer.
GAP = 1.5  # A gap is a step this many times the typical one. Months differ by less.


def longest_period(terms: Sequence[Term], named: Named, column: int) -> float:
    """The longest cycle along a column, or 0 if there is none."""
    factors = (f for term in terms for f in term.factors if f.columns == (column,))
    return max((named[f.period] for f in factors if f.period), default=0.0)


def spaced(start: float, end: float, step: float, fewest: int = MIN_CURVE_POINTS) -> Vector:
    """Evenly spaced values, about `step` apart if a chart can show so many."""
    return np.linspace(start, end, int(np.clip((end - start) / step, fewest, MAX_CURVE_POINTS)))


def commonest(codes: Vector, count: int) -> Vector:
    """The most frequent of some label codes, in their own order."""
    return np.sort(np.argsort(-np.bincount(codes.astype(np.intp)), kind="stable")[:count]).astype(
        float
    )


def typical(problem: Problem) -> Vector:
    """The median of each input, or its commonest label."""
    return np.array(
        [
            commonest(column, 1)[0] if isinstance(each, LabelInput) else np.median(column)
            for each, column in zip(problem.encoding.inputs, problem.rows.x.T, strict=False)
        ]
    )


def across(problem: Problem, along: int, step: float, fewest: int = MIN_CURVE_POINTS) -> Vector:
    """Values that cover the range of one input, or its commonest labels in a reader's order."""
    column, each = problem.rows.x[:, along], problem.encoding.variables[along]
    if not isinstance(each, LabelInput):
        return spaced(column.min(), column.max(), step, fewest)
    codes = commonest(column, min(MAX_AXIS_LABELS, len(np.unique(column))))
    # Runs of digits are compared as numbers, so that herd 2 comes before herd 10.
    keys = [re.sub(r"\d+", lambda run: run[0].zfill(LABEL_DIGITS), t) for t in each.decode(codes)]
    return codes[np.argsort(keys, kind="stable")]


def varied(held: Vector, along: int, values: Vector) -> Matrix:
    """Copies of one row, with other values in one column."""
    rows = np.tile(held, (len(values), 1))
    rows[:, along] = values
    return rows


def transect(problem: Problem, held: Vector, along: int, values: Vector) -> Transect:
    """Rows along one input, with the others as in `held`."""
    return Transect(rows=problem.encoding.rows(varied(held, along, values)), along=along)


def observed(problem: Problem) -> Vector:
    """y on the table's scale, per unit of exposure."""
    exposure = problem.rows.exposure
    return problem.response.inverse(problem.y) / (1 if exposure is None else exposure)


def with_covariates(view: Transect, problem: Problem, known: Matrix) -> Transect:
    """Give each point of a transect the covariates of the nearest of some rows."""
    if not problem.encoding.covariates:
        return view
    x = known[KDTree(known[:, [view.along]]).query(view.x[:, None])[1]]
    x[:, view.along] = view.x
    return replace(view, rows=problem.encoding.rows(x))


def with_data(view: Transect, problem: Problem, chosen: Mask | None = None) -> Transect:
    """Add the observations that lie along a transect, and take on their exposure."""
    x = problem.rows.x[:, view.along]
    inside = (x >= view.x[0]) & (x <= view.x[-1])
    rows = np.flatnonzero(inside if chosen is None else inside & chosen)
    exposure, own = problem.rows.exposure, problem.rows.take(rows)
    marks = Marks(x[rows], observed(problem)[rows], own.error, own.exposure)
    if exposure is not None and len(rows):
        rows = rows[np.argsort(x[rows])]
        between = np.interp(view.x, x[rows], exposure[rows])
        view = replace(view, rows=replace(view.rows, exposure=between))
    return replace(view, data=marks)


def gaps(seen: Vector, times: Vector) -> Matrix:
    """The stretches of `times` that one site's own times skip: a row of start and end for each."""
    step = np.median(np.diff(times))
    edges = np.concatenate([[times[0] - step], np.unique(seen), [times[-1] + step]])
    before = np.flatnonzero(np.diff(edges) > GAP * step)
    ends = np.column_stack([edges[before] + step / 2, edges[before + 1] - step / 2])
    return ends.clip(times[0], times[-1])
