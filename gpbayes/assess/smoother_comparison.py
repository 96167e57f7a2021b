"""The classical smoothers of one input, beside the Gaussian process."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpbayes.assess.fitted_model import FittedModel, engine_for
from gpbayes.assess.smoothers import loess, smoothing_spline
from gpbayes.auto.axis import Axis
from gpbayes.auto.trials import conditioned
from gpbayes.closed_form.marginal.base import Conditioned
from gpbayes.records.charts import TONES, Chart, Figure, Line, Points, Section, TextTable
from gpbayes.records.engine import Draws, Query
from gpbayes.records.formatting import number, percent
from gpbayes.tables.arrays import Indices, Matrix, Vector
from gpbayes.tables.subsets import latest, scattered

MAX_COMPARED_ROWS = 600  # The Gaussian process is cross-validated through a dense inverse.
MIN_DISTINCT_INPUTS = 8  # Every training set then keeps six, and a spline needs five.
FOLDS = 5
WIDTHS = 16  # So many bandwidths are tried, evenly spaced in their logs.
MIN_LOESS_WINDOW = 4.5  # A line needs two distinct inputs, and the outermost has no weight.
CURVE_POINTS = 400
RESOLUTION = 1e-5  # Inputs within this share of the range share a knot, for stability.

type Smoother = Callable[[Vector, Vector, Vector, Vector], Matrix]


@dataclass(frozen=True)
class SmootherFit:
    """One smoother's curve and its held-out predictions, on the fitted scale."""

    curve: Vector
    held_out: Vector
    setting: str


def compare_smoothers(fitted: FittedModel) -> tuple[Section, dict[str, Any]] | None:
    """Cross-validate loess, the smoothing spline and the GP on the same folds."""
    if not fitted.gaussian or fitted.problem.rows.x.shape[1] != 1 or not fitted.axis:
        return None
    # Rows scattered over a long series would hide the detail that each smoother is there to follow.
    times = fitted.axis.of(fitted.problem.rows)
    series = fitted.axis.like_time and len(fitted.axis.values) > MAX_COMPARED_ROWS
    problem = fitted.problem.take(
        latest(times, MAX_COMPARED_ROWS) if series else scattered(len(times), MAX_COMPARED_ROWS)
    )
    axis = Axis.at(problem, 0)
    if len(axis.values) < MIN_DISTINCT_INPUTS:
        return None
    x = np.round((axis.of(problem.rows) - axis.values[0]) / axis.span / RESOLUTION) * RESOLUTION
    distinct, index = np.unique(x, return_inverse=True)
    if len(distinct) < MIN_DISTINCT_INPUTS or not (found := conditioned(problem, fitted.values)):
        return None
    folds = [np.flatnonzero(index % FOLDS == fold) for fold in range(FOLDS)]
    grid = np.linspace(0, 1, CURVE_POINTS)
    along = axis.values[0] + axis.span * grid
    query = Query(problem.encoding.rows(along[:, None]))
    curve = engine_for(problem).predict(Draws.point(fitted.values), query).function.mean
    tuned = partial(_tuned, x=x, y=problem.y, folds=folds, grid=grid)
    smooths = {
        "Gaussian process": SmootherFit(
            curve, problem.y - _errors(found[1], folds), "at the optimum"
        ),
        "loess": tuned(loess, MIN_LOESS_WINDOW / len(distinct), 1),
        "smoothing spline": tuned(smoothing_spline, 1 / len(distinct), 4),
    }
    back, observed = problem.response.inverse, problem.response.inverse(problem.y)
    errors = {
        name: float(np.sqrt(np.mean((observed - back(smooth.held_out)) ** 2)))
        for name, smooth in smooths.items()
        if np.isfinite(smooth.held_out).all()
    }
    lines = [
        Line(axis.shown(along), back(smooths[name].curve), name, tone, dashed=tone != "first")
        for name, tone in zip(smooths, TONES, strict=False)
        if name in errors
    ]
    data = Points(axis.shown(axis.of(problem.rows)), observed)
    chart = Chart((data, *lines), axis.name, problem.response.name)
    table = TextTable(
        ("Smoother", fitted.heading("Cross-validated RMSE"), "Tuning"),
        tuple((name, number(error, 3), smooths[name].setting) for name, error in errors.items()),
        f"One in {FOLDS} of the input's values is hidden in turn, and predicted from the rest. "
        "Each smoother was tuned on all of these rows, so each error is a little optimistic. "
        "A window is a share of the rows.",
    )
    caption = "The Gaussian process beside loess and the cubic smoothing spline."
    figure = Figure((chart,), caption + fitted.on_subset(len(problem), "the last " * series))
    return Section("Classical smoothers", (figure, table)), {"rows": len(problem), "rmse": errors}


def _errors(gp: Conditioned, folds: list[Indices]) -> Vector:
    """y minus its prediction from the other folds: (A⁻¹)_ff⁻¹ (A⁻¹ (y - mean))_f.

    This is equation 5.12 of Rasmussen and Williams, with a block f in place of one row.
    """
    errors, precision = np.empty(len(gp.weights)), gp.factor.solve(np.eye(len(gp.weights)))
    for fold in folds:
        errors[fold] = np.linalg.solve(precision[np.ix_(fold, fold)], gp.weights[fold])
    return errors


def _tuned(
    smoother: Smoother,
    narrowest: float,
    widest: float,
    x: Vector,
    y: Vector,
    folds: list[Indices],
    grid: Vector,
) -> SmootherFit:
    """The smoother at the width with the least cross-validated error."""
    widths, held_out = np.geomspace(narrowest, widest, WIDTHS), np.empty((WIDTHS, len(y)))
    with np.errstate(invalid="ignore", divide="ignore"):  # A window that holds only ties gives NaN.
        for fold in folds:
            held_out[:, fold] = smoother(np.delete(x, fold), np.delete(y, fold), x[fold], widths)
        best = np.nan_to_num(((y - held_out) ** 2).sum(axis=1), nan=np.inf).argmin()
        curve = smoother(x, y, grid, widths[[best]])[0]
    return SmootherFit(curve, held_out[best], f"window of {percent(min(widths[best], 1))}")
