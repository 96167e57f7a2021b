"""Later observations that the forecast ruled out."""

from gpbayes.assess.evidence import FALSE_ALARM, Evidence
from gpbayes.assess.scoring import percent, summary
from gpbayes.records.assessment import Finding


def forecast_miss(evidence: Evidence) -> Finding | None:
    """The worst miss against a Bonferroni limit, since a forecast's errors move together."""
    subject, later = evidence.subject, evidence.later
    if not later:
        return None
    misses = later.scores.z.abs().to_numpy()
    coverage = summary(later.scores)["coverage"] or 0.0
    if later.tails.min() > FALSE_ALARM / 2 / len(misses) or coverage >= subject.level:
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
