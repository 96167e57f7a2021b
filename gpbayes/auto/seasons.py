"""Which periods a series has: those of its calendar, and any that its residuals show."""

import math

from gpbayes.auto.axis import Axis
from gpbayes.auto.periodogram import MIN_CYCLES, SAME_PERIOD, Cycle, Periodogram, usual_periods
from gpbayes.auto.series import SEASON
from gpbayes.closed_form.marginal.base import Conditioned
from gpbayes.tables.arrays import Matrix

MIN_DISTINCT_TIMES = 12
# A fit is tried if the periodogram's -log p reaches this. It is lenient, since a short lengthscale
# can absorb most of a season, and it is the fit that decides.
MIN_SIGNIFICANCE = 2.5
# The priors of a series absorb less. In M1 and in simulations, no period off the calendar was borne
# out below this.
MIN_SERIES_SIGNIFICANCE = 4.0
# Twice this gain in log likelihood is the 98th percentile of χ² for the term's three parameters.
MIN_SEASON_GAIN = 5.0
MIN_DRIFT_CYCLES = 1.5  # At this lengthscale, one cycle still correlates 0.5 to 0.8 with the next.
CALENDAR_NAMES = ("yearly", "weekly", "daily")  # In the order of `usual_periods`.
STEPS_IN_YEAR = (4, 12, 52, 365)  # Numbers with such steps are taken for years.


def calendar_seasons(axis: Axis) -> dict[str, float]:
    """The cycles that dates or decimal years imply, and that the rows can show, by name."""
    if axis.dated:
        cycles = dict(zip(CALENDAR_NAMES, usual_periods(axis), strict=True))
    elif any(math.isclose(axis.step * n, 1, rel_tol=SAME_PERIOD) for n in STEPS_IN_YEAR):
        cycles = {SEASON: 1.0}
    else:
        return {}
    shortest, longest = 2 * axis.step * (1 - SAME_PERIOD), axis.span / MIN_CYCLES
    return {name: period for name, period in cycles.items() if shortest <= period <= longest}


def suggested(
    axis: Axis, found: tuple[Matrix, Conditioned] | None, known: list[float]
) -> tuple[Cycle, Periodogram] | None:
    """The cycle that a fit's residuals suggest most strongly, if it is worth a fit of its own."""
    if not found or len(set(times := found[0][:, axis.column])) < MIN_DISTINCT_TIMES:
        return None
    periodogram = Periodogram(axis, times, found[1])
    cycle = periodogram.most_significant(known)
    return (cycle, periodogram) if cycle and cycle.significance >= MIN_SIGNIFICANCE else None


def is_borne_out(cycle: Cycle, gain: float, drift: float) -> bool:
    """Whether a fit with the cycle gains enough, and keeps its shape rather than just wiggling."""
    return gain > MIN_SEASON_GAIN + cycle.log_tests and drift > MIN_DRIFT_CYCLES * cycle.period
