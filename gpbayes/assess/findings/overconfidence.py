"""Past forecasts that missed their intervals too often."""

import numpy as np
from scipy.special import chdtrc

from gpbayes.assess.diagnostics import FALSE_ALARM, Diagnostics
from gpbayes.assess.scoring import summary
from gpbayes.records.assessment import MODEL, Finding
from gpbayes.records.charts import Figure
from gpbayes.records.formatting import percent

MIN_SHORTFALL = 0.15  # A right model, refitted to fewer rows, may lose 0.1 of its coverage.
MIN_WINDOWS = 3
POOR_SHORTFALL = 0.2  # Coverage this far short over all horizons is reported, proven or not.
# The mean square miss when the model is right. It is over 1 because each origin takes its optimum
# and its sample mean as known: simulated series are covered about 88% of the time, not 95%.
NULL_MEAN_SQUARE = 1.5
MAX_Z = 3.0  # Errors are capped, so that one wild origin cannot decide the test.


def overconfident_forecast(diagnostics: Diagnostics) -> Finding | None:
    """Test the mean square miss in each band of horizons.

    The test allows one degree of freedom for each independent window, as though all the misses
    within a window were one. A binomial test of the rows covered would raise false alarms.
    """
    backtest, level = diagnostics.backtest, diagnostics.fitted.level
    if not backtest or not backtest.ran:
        return None
    bands = backtest.forecasts[backtest.forecasts.method == MODEL].groupby("band")
    for band, rows in bands:
        windows, coverage = backtest.windows(band), summary(rows)["coverage"] or 0.0
        squares = windows * np.mean(np.minimum(abs(rows.z), MAX_Z) ** 2) / NULL_MEAN_SQUARE
        if (
            windows >= MIN_WINDOWS
            and coverage < level - MIN_SHORTFALL
            and chdtrc(windows, squares) < FALSE_ALARM / len(bands)
        ):
            return Finding(
                "overconfident_forecast",
                f"In backtests, {percent(level)} intervals covered {percent(coverage)} of outcomes "
                f"at horizons up to {backtest.axis.distance(band)} ({windows} independent "
                f"windows). {backtest.outcome(level)}",
                "Treat the forecast's interval as too narrow, and try a trend term or a rougher "
                "kernel, such as matern32() in place of rbf().",
                Figure((backtest.coverage_chart(level),), "Coverage in backtests, by horizon."),
            )
    return None


def poor_backtest_coverage(diagnostics: Diagnostics) -> Finding | None:
    """Coverage that is far too low, on too few independent windows to rule out bad luck."""
    backtest, level = diagnostics.backtest, diagnostics.fitted.level
    if not backtest or not backtest.ran or overconfident_forecast(diagnostics):
        return None
    if (backtest.overall[MODEL]["coverage"] or 0.0) >= level - POOR_SHORTFALL:
        return None
    remedy = "Until later observations say otherwise, treat the forecast's interval as too narrow."
    if later := diagnostics.later:
        held = percent(summary(later.scores)["coverage"])
        remedy = f"Weigh this against the later observations, of which the intervals held {held}."
    return Finding(
        "poor_backtest_coverage",
        f"Backtests fell short. {backtest.outcome(level)} The backtests overlap too much to prove "
        "the model at fault.",
        remedy,
        Figure((backtest.coverage_chart(level),), "Coverage in backtests, by horizon."),
    )
