"""All that was measured about one fitted model: what the findings are drawn from."""

from dataclasses import dataclass

from gpbayes.assess.backtest import Backtest
from gpbayes.assess.later import Later
from gpbayes.assess.leave_one_out import LeftOut
from gpbayes.assess.residuals import Residuals
from gpbayes.assess.seasons import Season
from gpbayes.assess.sensitivity import Sensitivity
from gpbayes.assess.subject import Subject

# The chance that one test raises a finding about a model that is right. With some half a dozen
# tests, it keeps a false finding of any kind to about one run in twenty.
FALSE_ALARM = 0.01


@dataclass(frozen=True, eq=False)
class Evidence:
    """A part is None where it does not apply."""

    subject: Subject
    left_out: LeftOut
    residuals: Residuals | None
    sensitivities: list[Sensitivity]
    season: Season | None
    backtest: Backtest | None
    later: Later | None
