"""Past forecasts that missed their intervals too often."""

import numpy as np
from scipy.special import chdtrc

from gpbayes.assess.backtest import MODEL
from gpbayes.assess.evidence import FALSE_ALARM, Evidence
from gpbayes.assess.scoring import summary
from gpbayes.records.assessment import Finding
from gpbayes.records.exhibits import Figure
from gpbayes.records.words import percent

SMALLEST_SHORTFALL = 0.15  # Of coverage. A point estimate from fewer rows may lose 0.1 or so.
FEWEST_WINDOWS = 3
# The mean square miss when the model is right. It is over 1 because each origin takes its optimum
# and its sample mean as known: simulated series are covered about 88% of the time, not 95%.
ALLOWANCE = 1.5
CAP = 3.0  # In sds. One wild origin, usually the first, should not decide the matter.


def overconfident_forecast(evidence: Evidence) -> Finding | None:
    """Test the mean square miss in each band of horizons.

    The test allows one degree of freedom for each independent window, as though all the misses
    within a window were one. A binomial test of the rows covered would cry wolf.
    """
    backtest, level = evidence.backtest, evidence.subject.level
    if not backtest or not backtest.ran:
        return None
    bands = backtest.forecasts[backtest.forecasts.method == MODEL].groupby("band")
    for band, rows in bands:
        windows, coverage = backtest.windows(band), summary(rows)["coverage"] or 0.0
        squares = windows * np.mean(np.minimum(abs(rows.z), CAP) ** 2) / ALLOWANCE
        if (
            windows >= FEWEST_WINDOWS
            and coverage < level - SMALLEST_SHORTFALL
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
