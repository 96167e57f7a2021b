"""A forecast that goes further than the backtests can vouch for."""

import numpy as np

from gpbayes.assess.diagnostics import Diagnostics
from gpbayes.records.assessment import Finding
from gpbayes.records.charts import Chart, Figure, Line, Rule

MIN_WINDOWS = 3  # With fewer, even intervals that hold half the time pass one run in four.
CURVE_POINTS = 100


def unverified_horizon(diagnostics: Diagnostics) -> Finding | None:
    """Count the independent windows as long as the forecast."""
    backtest = diagnostics.backtest
    if not backtest or (count := backtest.windows(backtest.horizon)) >= MIN_WINDOWS:
        return None
    axis = backtest.axis
    lengths = np.geomspace(min(axis.step, backtest.horizon / 2), backtest.horizon, CURVE_POINTS)
    windows = np.array([backtest.windows(length) for length in lengths])
    verified = lengths[windows >= MIN_WINDOWS]
    reach = (
        f"tests can vouch for about {axis.distance(verified.max(), 2)} ahead"
        if len(verified)
        else "the series is too short to verify any"
    )
    layers = Line(lengths, windows), Rule(y=MIN_WINDOWS, label="the fewest that say anything")
    return Finding(
        "unverified_horizon",
        f"The forecast reaches {axis.place(axis.values[-1] + backtest.horizon)}, which is "
        f"{axis.distance(backtest.horizon)} beyond the last row. The data hold room for "
        f"{count or 'no'} separate test forecast{'' if count == 1 else 's'} that long, too few to "
        f"tell whether its intervals hold; {reach}.",
        "Ask for a shorter horizon, or read the far end as the kernel's assumption and not as "
        "something that the data have shown.",
        Figure(
            (Chart(layers, f"horizon ({axis.unit})", "independent windows"),),
            "How many backtests of each length fit in the data without overlapping.",
        ),
    )
