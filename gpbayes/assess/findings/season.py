"""A cycle that the kernel lacks."""

from gpbayes.assess.axis import WordedAxis
from gpbayes.assess.diagnostics import Diagnostics
from gpbayes.records.assessment import Finding
from gpbayes.records.charts import Chart, Figure, Line, Rule


def missing_season(diagnostics: Diagnostics) -> Finding | None:
    """Name the period, and give the kernel that has it."""
    if not (season := diagnostics.season):
        return None
    axis = WordedAxis.worded(season.periodogram.axis, diagnostics.fitted.wording)
    frequencies, power = season.periodogram.scan
    layers = Line(1 / frequencies, power), Rule(x=season.period, label="the season", tone="alert")
    remedy = f"Add a seasonal term, which {season.trial.describe_gain(season.better)}."
    paste, rebuilt = season.better.paste, diagnostics.rebuilt
    if rebuilt and rebuilt.choice.periods:
        remedy, paste = rebuilt.advice("a season")
    return Finding(
        "missing_season",
        f"The data repeat along {axis.label} with a period of {axis.distance(season.period)}. The "
        "kernel has no such season, so its forecasts will not carry the cycle on.",
        remedy,
        Figure(
            (Chart(layers, f"period ({axis.unit})", "evidence for a cycle (χ²)", log_x=True),),
            "The periodogram of what the model leaves unexplained. It averages 2 where there is "
            "no cycle. A season also shows at a half and a third of its period."
            + diagnostics.fitted.on_subset(len(season.trial.rows)),
        ),
        paste,
    )
