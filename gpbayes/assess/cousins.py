"""The classical smoothers of one input, beside the Gaussian process."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.interpolate import make_smoothing_spline
from statsmodels.nonparametric.smoothers_lowess import lowess

from gpbayes.assess.axis import Axis
from gpbayes.assess.residuals import Dense
from gpbayes.assess.subject import Subject, engine_for
from gpbayes.assess.subsets import scattered
from gpbayes.records.engine import Draws, Query
from gpbayes.records.exhibits import TONES, Chart, Figure, Grid, Line, Points, Section
from gpbayes.tables.arrays import Indices, Vector

MOST_ROWS = 600  # SciPy's spline loops over the rows in Python, for each fold and penalty.
FEWEST_INPUTS = 8  # SciPy's spline needs five distinct inputs in every training set.
FOLDS = 5
WIDTHS = 7  # Tried on a log scale, before two more on either side of the best.
NARROWEST_LOESS = 4.5  # In distinct inputs: the outermost has no weight, and a line needs two.
CURVE_POINTS = 400
RESOLUTION = 1e-5  # Of the range. Closer inputs share a knot, which keeps the spline well posed.

type Smoother = Callable[[Vector, Vector, Vector, float], Vector]


@dataclass(frozen=True)
class Smooth:
    """One smoother's curve and its held-out predictions, on the fitted scale."""

    curve: Vector
    held_out: Vector
    setting: str


def loess(x: Vector, y: Vector, at: Vector, width: float) -> Vector:
    """Local lines through the nearest share `width` of the rows, with no robustness passes."""
    fitted: Vector = lowess(y, x, frac=min(width, 1), it=0, xvals=at)
    return fitted


def smoothing_spline(x: Vector, y: Vector, at: Vector, width: float) -> Vector:
    """The cubic smoothing spline on [0, 1] that averages over about a share `width` of it.

    Its equivalent kernel has bandwidth (penalty / n)^¼ (Silverman, 1984), and is some eight
    bandwidths wide.
    """
    knots, index, counts = np.unique(x, return_inverse=True, return_counts=True)
    penalty = len(x) * (width / 8) ** 4
    spline = make_smoothing_spline(knots, np.bincount(index, y) / counts, counts, penalty)
    inside = at.clip(knots[0], knots[-1])  # A natural spline goes on straight; SciPy's does not.
    fitted: Vector = spline(inside) + spline(inside, nu=1) * (at - inside)
    return fitted


def cousins(subject: Subject) -> tuple[Section, dict[str, Any]] | None:
    """Cross-validate loess, the smoothing spline and the GP on the same folds."""
    if not subject.gaussian or subject.problem.rows.x.shape[1] != 1 or not subject.axis:
        return None
    problem = subject.problem.take(scattered(len(subject.problem), MOST_ROWS))
    axis = Axis.at(problem, 0)
    if len(axis.values) < FEWEST_INPUTS:
        return None
    x = np.round((axis.of(problem.rows) - axis.values[0]) / axis.span / RESOLUTION) * RESOLUTION
    distinct, index = np.unique(x, return_inverse=True)
    if len(distinct) < FEWEST_INPUTS or not (dense := Dense.of(problem, subject.values)):
        return None
    folds = [np.flatnonzero(index % FOLDS == fold) for fold in range(FOLDS)]
    grid = np.linspace(0, 1, CURVE_POINTS)
    along = axis.values[0] + axis.span * grid
    query = Query(problem.encoding.rows(along[:, None]))
    curve = engine_for(problem).predict(Draws.point(subject.values), query).function.mean
    tuned = partial(_tuned, x=x, y=problem.y, folds=folds, grid=grid)
    smooths = {
        "Gaussian process": Smooth(curve, problem.y - dense.misses(folds), "at the optimum"),
        "loess": tuned(loess, NARROWEST_LOESS / len(distinct), 1),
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
    table = Grid(
        ("Smoother", "Cross-validated RMSE", "Tuning"),
        tuple((name, error, smooths[name].setting) for name, error in errors.items()),
        f"{FOLDS} interleaved folds, with repeats of an input in one fold. Each smoother was tuned "
        "on all of these rows, so each error is a little optimistic.",
    )
    caption = "The Gaussian process beside loess and the cubic smoothing spline."
    figure = Figure((chart,), caption + subject.on_subset(len(problem)))
    return Section("Classical smoothers", (figure, table)), {"rows": len(problem), "rmse": errors}


def _tuned(
    smoother: Smoother,
    narrowest: float,
    widest: float,
    x: Vector,
    y: Vector,
    folds: list[Indices],
    grid: Vector,
) -> Smooth:
    """The smoother at the width with the least cross-validated error."""

    def held_out(width: float) -> Vector:
        predicted = np.empty_like(y)
        for fold in folds:
            predicted[fold] = smoother(np.delete(x, fold), np.delete(y, fold), x[fold], width)
        return predicted

    def error(width: float) -> float:
        return float(np.nan_to_num(np.sum((y - tried[width]) ** 2), nan=np.inf))

    widths = np.geomspace(narrowest, widest, WIDTHS)
    with np.errstate(invalid="ignore", divide="ignore"):  # Loess over ties alone is NaN, and loses.
        tried: dict[float, Vector] = {width: held_out(width) for width in widths.tolist()}
        between = min(tried, key=error) * (widths[1] / widths[0]) ** np.array([-0.4, 0.4])
        tried |= {
            width: held_out(width) for width in between.tolist() if narrowest < width < widest
        }
        best = min(tried, key=error)
        curve = smoother(x, y, grid, best)
    return Smooth(curve, tried[best], f"a window of about {min(best, 1):.1%} of the series")
