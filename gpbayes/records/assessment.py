"""What assessing a model gives: findings, and the evidence for them."""

from dataclasses import dataclass, field
from typing import Any

from gpbayes.records.charts import Figure, Section
from gpbayes.tables.arrays import Array

MODEL = "this model"  # The key of its scores, beside those of the baselines.
# What each finding means to a reader who is no statistician, as a clause.
TITLES = {
    "forecast_miss": "the forecast missed the later data",
    "missing_season": "the data have a cycle that the model lacks",
    "missing_trend": "the data have a trend that the model cannot carry on",
    "varying_noise": "the data scatter more in some places than in others",
    "missed_reports": "some zeros look like missed reports",
    "outliers": "some rows lie far from the rest",
    "miscalibrated_intervals": "the intervals have the wrong width",
    "residual_structure": "the misses hold a pattern that the model lacks",
    "overconfident_forecast": "past forecasts fell outside their intervals too often",
    "poor_backtest_coverage": "past forecasts often missed their intervals",
    "unverified_horizon": "the forecast reaches further than it can be tested",
    "short_lengthscale": "the fit varies faster than the data can show",
    "prior_sensitivity": "the model's assumptions pull against the data",
    "uninformed_parameters": "the data say little about some of the model's settings",
    "missed_optimum": "the audited fit stopped short of the best settings",
    "jitter": "a small number that was added for stability changes the results",
}
# With one of these, the predictions or their intervals have been shown to be wrong as a whole.
SERIOUS = ("forecast_miss", "missing_season", "miscalibrated_intervals", "overconfident_forecast")


@dataclass(frozen=True)
class Finding:
    """Something wrong with the model itself, whichever engine fits it."""

    name: str  # Stable, in snake_case.
    message: str  # What was seen.
    remedy: str  # One sentence on what to try.
    figure: Figure | None = field(repr=False)  # None in a run that was stored in format 1.
    paste: str = ""  # A command-line option, quoted for a shell.

    @property
    def title(self) -> str:
        """The finding in plain words."""
        return TITLES.get(self.name, self.name.replace("_", " "))

    @property
    def serious(self) -> bool:
        """Whether the run's numbers should not be used until it is mended."""
        return self.name in SERIOUS


@dataclass(frozen=True)
class Assessment:
    """How good the model is."""

    findings: tuple[Finding, ...] = ()
    sections: tuple[Section, ...] = ()  # For the report, whether or not anything was found.
    scores: dict[str, Any] = field(default_factory=dict)  # Plain JSON, for ``result.json``.
    # By group of ``fit.nc`` and then by name. An array is (row,) over the problem's rows, or
    # (draw, row) over a few of the draws.
    pointwise: dict[str, dict[str, Array]] = field(default_factory=dict)
