"""Later observations that the forecast ruled out."""

import numpy as np

from gpbayes.assess.diagnostics import FALSE_ALARM, Diagnostics
from gpbayes.assess.scoring import summary
from gpbayes.records.assessment import Finding
from gpbayes.records.formatting import percent


def forecast_miss(diagnostics: Diagnostics) -> Finding | None:
    """Test for one extreme error, or for large errors at half of the rows.

    A forecast's errors move together, and both tests hold whatever the dependence: by Bonferroni's
    inequality for the least p-value, and by Rüger's (1978) for the median.
    """
    fitted, later = diagnostics.fitted, diagnostics.later
    if not later:
        return None
    misses = later.scores.z.abs().to_numpy()
    coverage = summary(later.scores)["coverage"] or 0.0
    p_values = 2 * later.tails
    if min(len(misses) * p_values.min(), 2 * np.median(p_values)) > FALSE_ALARM:
        return None
    if coverage >= fitted.level:
        return None
    worst = int(misses.argmax())
    said = f"At the worst, {later.describe(fitted, worst)}."
    if backtest := diagnostics.backtest:
        end = later.nearest(backtest.axis, backtest.axis.values[-1] + backtest.horizon)
        if end != worst:
            said = f"Nearest the horizon asked for, {later.describe(fitted, end)}. {said}"
    return Finding(
        "forecast_miss",
        f"The forecast missed: its {percent(fitted.level)} intervals hold {percent(coverage)} of "
        f"the later observations. {said}",
        "Change the kernel so that it can go where the later data went, most often with a trend "
        "term, and rank the candidates with gpbayes compare.",
        later.figure(fitted),
    )
