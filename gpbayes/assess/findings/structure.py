"""Residuals that resemble their neighbours."""

import numpy as np
from scipy.spatial import KDTree

from gpbayes.assess.alternatives import Trial
from gpbayes.assess.diagnostics import FALSE_ALARM, Diagnostics
from gpbayes.assess.fitted_model import FittedModel
from gpbayes.assess.residuals import p_value, z_scores
from gpbayes.auto.trials import MAX_TRIAL_ROWS
from gpbayes.records.assessment import Finding
from gpbayes.records.charts import Band, Chart, Figure, Line
from gpbayes.tables.arrays import Indices, Matrix
from gpbayes.tables.subsets import patches, standardised

MIN_TESTED_ROWS = 20
LAGS = 6  # Each lag is the next two nearest neighbours, as it is in an even series.
MIN_CORRELATION_GAP = 0.1  # A smaller one explains under 1% of the residuals' variance.
MIN_GAIN = 2.0  # By AIC, two more parameters must add this much log likelihood.


def residual_structure(diagnostics: Diagnostics) -> Finding | None:
    """Test the correlation between each residual and its neighbours', in either direction."""
    fitted, residuals = diagnostics.fitted, diagnostics.residuals
    if not residuals or not fitted.noisy or len(residuals.problem) < MIN_TESTED_ROWS:
        return None
    problem, tables = residuals.problem, residuals.tables
    # A missing season would explain any pattern, and has a finding of its own.
    if not problem.encoding.continuous or diagnostics.season:
        return None
    neighbours = _neighbours(problem.inputs)
    products = np.column_stack([np.vecdot(tables, tables[:, rank]) for rank in neighbours.T])
    by_lag = products.reshape(len(tables), LAGS, 2).mean(axis=2)
    correlation = by_lag / np.vecdot(tables, tables)[:, None]
    departures = abs(z_scores(correlation))
    lag = int(departures[0].argmax())
    seen, expected = correlation[0, lag], correlation[1:, lag].mean()
    if p_value(departures.max(axis=1)) > FALSE_ALARM or abs(seen - expected) < MIN_CORRELATION_GAP:
        return None

    steps = np.arange(1.0, LAGS + 1)
    lower, upper = np.quantile(correlation[1:], [0.025, 0.975], axis=0)
    layers = (
        Band(steps, lower, upper, "95% of simulated tables", "reference"),
        Line(steps, correlation[0], "this table", "alert"),
    )
    which = "nearest neighbours" if lag == 0 else f"neighbours about {lag + 1} rows away"
    rebuilt = diagnostics.rebuilt
    remedy, paste = rebuilt.advice("other terms") if rebuilt else _remedy(fitted)
    return Finding(
        "residual_structure",
        f"The residuals hold a pattern that the kernel misses: their correlation with {which} is "
        f"{seen:z.2f}, where the model expects {expected:z.2f}.".replace("-", "−"),
        remedy,
        Figure(
            (Chart(layers, "nearness of the neighbours (1 is nearest)", "correlation"),),
            "The correlation of leave-one-out residuals. It is not zero even for the right model."
            + fitted.on_subset(len(problem)),
        ),
        paste,
    )


def _neighbours(x: Matrix) -> Indices:
    """The nearest other rows to each row, nearest first."""
    scaled = standardised(x)
    _, nearest = KDTree(scaled).query(scaled, 2 * LAGS + 1)
    # Among repeats of an input, a row need not be listed first, or at all.
    own_last = np.argsort(nearest == np.arange(len(x))[:, None], axis=1, kind="stable")
    return np.asarray(np.take_along_axis(nearest, own_last, axis=1)[:, :-1])


def _remedy(fitted: FittedModel) -> tuple[str, str]:
    """A rough term along the series, if a fit bears it out."""
    if (axis := fitted.axis) and not fitted.model.chosen_for:
        trial = Trial(fitted, patches(fitted.problem.inputs, MAX_TRIAL_ROWS // 2))
        better = trial.with_rough_term(axis)
        if better and better.gain > MIN_GAIN:
            remedy = f"Add a rough, short-range term, which {trial.describe_gain(better)}."
            return remedy, better.paste
    return (
        "Try a kernel of another smoothness, a second term, or an input that the model lacks.",
        "",
    )
