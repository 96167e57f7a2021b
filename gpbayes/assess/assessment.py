"""Measure a fitted model, and draw the findings from the measurements."""

from gpbayes.assess.backtest import backtest_section
from gpbayes.assess.block_cross_validation import held_out_runs
from gpbayes.assess.diagnostics import Diagnostics
from gpbayes.assess.findings.forecast_miss import forecast_miss
from gpbayes.assess.findings.horizon import unverified_horizon
from gpbayes.assess.findings.miscalibration import miscalibrated_intervals
from gpbayes.assess.findings.missed_reports import missed_reports
from gpbayes.assess.findings.outliers import outliers
from gpbayes.assess.findings.overconfidence import overconfident_forecast, poor_backtest_coverage
from gpbayes.assess.findings.priors import prior_sensitivity, uninformed_parameters
from gpbayes.assess.findings.season import missing_season
from gpbayes.assess.findings.short_lengthscale import short_lengthscale
from gpbayes.assess.findings.structure import residual_structure
from gpbayes.assess.findings.trend import missing_trend
from gpbayes.assess.findings.varying_noise import varying_noise
from gpbayes.assess.fitted_model import FittedModel
from gpbayes.assess.later import later_section
from gpbayes.assess.leave_one_out import leave_one_out_section
from gpbayes.assess.sensitivity import sensitivity_section
from gpbayes.assess.smoother_comparison import compare_smoothers
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.assessment import Assessment
from gpbayes.records.comparison import EngineFit
from gpbayes.records.engine import Draws
from gpbayes.spec.model import Model
from gpbayes.spec.wording import Wording
from gpbayes.tables.encoding import Rows
from gpbayes.tables.reading import Table

# In the order reported: what has already gone wrong, what to change, then what to bear in mind.
FINDINGS = (
    forecast_miss,
    missing_season,
    missing_trend,
    varying_noise,
    missed_reports,
    outliers,
    miscalibrated_intervals,
    residual_structure,
    overconfident_forecast,
    poor_backtest_coverage,
    unverified_horizon,
    short_lengthscale,
    prior_sensitivity,
    uninformed_parameters,
)


def assess(
    model: Model,
    table: Table,
    engine: ClosedFormEngine,
    fit: EngineFit,
    draws: Draws,
    *,
    asked: Rows | None,
    later: Table | None,
    level: float,
    seed: int,
    wording: Wording | None = None,
) -> Assessment:
    """Judge a fitted model against its own data.

    Parameters
    ----------
    model, table
        What the engine's problem was bound from.
    engine, fit
        The closed form, and what it computed.
    draws
        Equally weighted hyperparameters; one draw for a point estimate.
    asked
        Rows to predict. If they run past the end of a series, the forecast is backtested.
    later
        Observations to score the forecast on.
    level
        Of the intervals whose coverage is measured.
    seed
        For the simulated tables and the starts of refits.
    wording
        The user's labels and units, for the sentences and tables.
    """
    fitted = FittedModel(model, table, engine, fit, draws, level, seed, wording or Wording())
    diagnostics = Diagnostics.gather(fitted, asked, later)
    backtest = diagnostics.backtest
    parts = {
        "later": later_section(fitted, diagnostics.later) if diagnostics.later else None,
        "leave_one_out": leave_one_out_section(fitted, diagnostics.left_out),
        "held_out_runs": held_out_runs(fitted),
        "backtest": backtest_section(fitted, backtest) if backtest and backtest.ran else None,
        "smoothers": compare_smoothers(fitted),
        "sensitivity": sensitivity_section(diagnostics.sensitivities),
    }
    return Assessment(
        findings=tuple(finding for look in FINDINGS if (finding := look(diagnostics))),
        sections=tuple(part[0] for part in parts.values() if part),
        scores={name: part[1] for name, part in parts.items() if part},
        pointwise=diagnostics.left_out.pointwise,
    )
