"""A trend that the kernel lacks."""

import numpy as np
from numpy.polynomial import Polynomial

from gpbayes.assess.alternatives import Alternative, Trial
from gpbayes.assess.diagnostics import Diagnostics
from gpbayes.assess.fitted_model import engine_for
from gpbayes.auto.choice import STRONG_GAIN
from gpbayes.auto.series import TREND
from gpbayes.records.assessment import Finding
from gpbayes.records.charts import Band, Chart, Figure, Layer, Line, Points, Tone
from gpbayes.records.engine import Draws, Query, Values
from gpbayes.spec.kernels import linear, polynomial
from gpbayes.tables.problem import Problem

MIN_DISTINCT_TIMES = 12
# The share of the variance that a parabola must explain for a fit to be tried.
MIN_R_SQUARED = 0.3
CURVED = 0.8  # A parabola is tried if it leaves less than this share of a line's residual variance.
ROUNDING = 1e-12  # A parabola can improve on an exact line by this share of the variance.
LENGTHSCALE_FACTORS = (1.0, 0.03)  # A lengthscale that was following the trend can now shrink.
SHOWN_AHEAD = 0.3  # The figure runs this share of the span past the data.
CURVE_POINTS = 300


def missing_trend(diagnostics: Diagnostics) -> Finding | None:
    """Fit the kernel with a line or a parabola added, and see whether that is far better.

    Residuals cannot show this: a long lengthscale follows any trend, until the data end.
    """
    # With a season to add as well, the trend goes on top, so that one kernel has both.
    fitted = diagnostics.season.better.fitted if diagnostics.season else diagnostics.fitted
    axis = fitted.axis
    if not axis or not fitted.gaussian or len(axis.values) < MIN_DISTINCT_TIMES:
        return None
    if fitted.model.chosen_for:  # It has a line if one helps, and its slow swings can bend it.
        return None
    factors = [term.factors[0] for term in fitted.problem.terms if len(term.factors) == 1]
    trends = [f for f in factors if not f.kind.spec.stationary and axis.column in f.columns]
    if any(factor.kind.spec.diffuse_line for factor in trends):
        return None
    trial = Trial.everywhere(fitted)
    times, y = axis.of(trial.problem.rows), trial.problem.y
    if len(np.unique(times)) < MIN_DISTINCT_TIMES:
        return None
    straight, curved = (np.var(y - Polynomial.fit(times, y, degree)(times)) for degree in (1, 2))
    degree = 2 if curved < CURVED * straight - ROUNDING * y.var() else 1
    if curved >= (1 - MIN_R_SQUARED) * y.var() or any(f.degree >= degree for f in trends):
        return None
    columns = fitted.columns_for(axis)
    trend = polynomial(*columns, degree=2) if degree == 2 else linear(*columns)
    better = trial.with_term(trend, "trend", LENGTHSCALE_FACTORS)
    if not better or better.gain < STRONG_GAIN:
        return None
    also = " along with the season" if diagnostics.season else ""
    shape = "quadratic" if degree == 2 else "linear"
    remedy = f"If you expect the trend to go on, add it{also}, which {trial.describe_gain(better)}."
    paste, rebuilt = better.paste, diagnostics.rebuilt
    if rebuilt and TREND in rebuilt.choice.best.problem.components:
        remedy, paste = rebuilt.advice("a trend")
    return Finding(
        "missing_trend",
        f"The data follow a {shape} trend along {axis.label}, and no term of the kernel can carry "
        "it on, so forecasts drift off it and back towards the mean.",
        remedy,
        _figure(trial, better),
        paste,
    )


def _figure(trial: Trial, better: Alternative) -> Figure:
    fitted, axis, response = trial.fitted, trial.fitted.axis, trial.problem.response
    assert axis
    layers: list[Layer] = [
        Points(axis.shown(axis.of(trial.problem.rows)), response.inverse(trial.problem.y))
    ]
    times = axis.values[-1] + axis.span * np.linspace(0, SHOWN_AHEAD, CURVE_POINTS)
    inputs = np.tile(trial.problem.rows.x[-1], (len(times), 1))
    inputs[:, axis.column] = times
    fits: list[tuple[str, Tone, Problem, Values]] = [
        ("without the trend", "first", trial.problem, trial.optimum.values),
        ("with it", "second", better.fitted.problem.take(trial.rows), better.fitted.values),
    ]
    for label, tone, problem, values in fits:
        query = Query(problem.encoding.rows(inputs), level=fitted.level)
        curve = engine_for(problem).predict(Draws.point(values), query).function
        assert curve.lower is not None
        assert curve.upper is not None
        lower, mean, upper = map(response.inverse, (curve.lower, curve.mean, curve.upper))
        layers += [
            Band(axis.shown(times), lower, upper, tone=tone),
            Line(axis.shown(times), mean, label, tone),
        ]
    others = " Other inputs are those of the last row." if inputs.shape[1] > 1 else ""
    return Figure(
        (Chart(tuple(layers), axis.name, response.name),),
        f"Where the two kernels go after the data.{others}{fitted.on_subset(len(trial.rows))}",
    )
