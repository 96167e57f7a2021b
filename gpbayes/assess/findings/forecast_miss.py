"""Later observations that the forecast ruled out."""

import numpy as np

from gpbayes.assess.evidence import FALSE_ALARM, Evidence
from gpbayes.assess.scoring import summary
from gpbayes.records.assessment import Finding
from gpbayes.records.words import percent


def forecast_miss(evidence: Evidence) -> Finding | None:
    """One extreme miss, or large ones at half the rows.

    A forecast's errors move together, and both tests hold whatever the dependence: by Bonferroni's
    inequality for the least p-value, and by Markov's for the median.
    """
    subject, later = evidence.subject, evidence.later
    if not later:
        return None
    misses = later.scores.z.abs().to_numpy()
    coverage = summary(later.scores)["coverage"] or 0.0
    p_values = 2 * later.tails
    if min(len(misses) * p_values.min(), 2 * np.median(p_values)) > FALSE_ALARM:
        return None
    if coverage >= subject.level:
        return None
    worst = int(misses.argmax())
    said = f"At the worst, {later.describe(subject.axis, worst)}."
    if backtest := evidence.backtest:
        end = later.nearest(backtest.axis, backtest.axis.values[-1] + backtest.horizon)
        if end != worst:
            said = f"Nearest the horizon asked for, {later.describe(subject.axis, end)}. {said}"
    return Finding(
        "forecast_miss",
        f"The forecast missed: its {percent(subject.level)} intervals hold {percent(coverage)} of "
        f"the later observations. {said}",
        "Change the kernel so that it can go where the later data went, most often with a trend "
        "term, and rank the candidates with gpbayes compare.",
        later.figure(subject),
    )
