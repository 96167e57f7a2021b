"""Past forecasts that missed their intervals too often."""

import numpy as np
from scipy.special import chdtrc

from gpbayes.assess.backtest import MODEL
from gpbayes.assess.evidence import FALSE_ALARM, Evidence
from gpbayes.assess.scoring import percent, summary
from gpbayes.records.assessment import Finding
from gpbayes.records.exhibits import Figure

SMALLEST_SHORTFALL = 0.15  # Of coverage. A point estimate from fewer rows may lose 0.1 or so.
FEWEST_WINDOWS = 3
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
        squares = windows * np.mean(np.minimum(abs(rows.z), CAP) ** 2)
        if (
            windows >= FEWEST_WINDOWS
            and coverage < level - SMALLEST_SHORTFALL
            and chdtrc(windows, squares) < FALSE_ALARM / len(bands)
        ):
            overall = backtest.overall()
            best = min(overall, key=lambda name: overall[name]["crps"] or np.inf)
            beaten = "" if best == MODEL else f" The {best} baseline forecast better."
            return Finding(
                "overconfident_forecast",
                f"In backtests, {percent(level)} intervals covered {percent(coverage)} of outcomes "
                f"at horizons up to {backtest.axis.distance(band)} ({windows} independent "
                f"windows), and {percent(overall[MODEL]['coverage'])} at all horizons.{beaten}",
                "Treat the forecast's interval as too narrow, and try a trend term or a rougher "
                "kernel, such as matern32() in place of rbf().",
                Figure((backtest.coverage_chart(level),), "Coverage in backtests, by horizon."),
            )
    return None
