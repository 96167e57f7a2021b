"""Make several models' scores comparable: the same rows left out, and the same horizon.

A model leaves out together the rows that repeat its inputs. One more input, however useless, tells
those rows apart, and each is then predicted from its repeats: a far easier task.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gpbayes.assess.backtest import Backtest, horizon_of
from gpbayes.assess.fitted_model import FittedModel, engine_for
from gpbayes.assess.leave_one_out import LeftOut
from gpbayes.records.assessment import MODEL
from gpbayes.records.formatting import percent
from gpbayes.records.run import Run
from gpbayes.tables.arrays import Vector
from gpbayes.tables.groups import Groups

# Without a forecast, backtests reach this share of the span, so six windows fit.
USUAL_HORIZON = 0.1

type Overall = dict[str, float | None]


def rescored(fitted_models: Mapping[str, FittedModel]) -> dict[str, Vector]:
    """Each row's elpd when only rows that repeat the inputs of every model are left out together.

    The models that already leave out just those are not in the result.
    """
    common = Groups.of(np.hstack([fitted.problem.rows.x for fitted in fitted_models.values()]))
    return {
        name: _left_out(fitted, common).elpd
        for name, fitted in fitted_models.items()
        if len(Groups.of(fitted.problem.rows.x)) < len(common)
    }


def _left_out(fitted: FittedModel, together: Groups) -> LeftOut:
    if fitted.gaussian:
        return LeftOut.of(fitted, together)
    # Counts have no conjugate update. No kernel reads this column, so the model is the same.
    rows = fitted.problem.rows
    apart = replace(rows, x=np.column_stack([rows.x, together.index]))
    return LeftOut.of(replace(fitted, engine=engine_for(replace(fitted.problem, rows=apart))))


def common_backtests(
    fitted_models: Mapping[str, FittedModel], runs: Mapping[str, Run]
) -> tuple[dict[str, Overall], str]:
    """Each model's scores over the longest horizon that any asks for, and a sentence on how."""
    first = next(iter(fitted_models.values()))
    axes = {name: fitted.axis for name, fitted in fitted_models.items() if fitted.axis}
    if not (axis := first.axis) or [a.name for a in axes.values()] != [axis.name] * len(
        fitted_models
    ):
        return {}, "There are no backtests, because the models do not share an input like time."
    # As shares of the span, since models may count time in different units.
    asked = [
        horizon / own.span
        for name, own in axes.items()
        if (horizon := horizon_of(own, runs[name].asked))
    ]
    if not asked and not axis.like_time:
        return {}, "There are no backtests, because no forecast was asked for."
    share = max(asked, default=max(USUAL_HORIZON, axis.step / axis.span))
    scores = {
        name: _backtest(fitted_models[name], runs[name], share * own.span)
        for name, own in axes.items()
    }
    count, *others = {origins for origins, _ in scores.values()}
    if others or not count:
        return {}, "The series is too short to backtest every model on the same windows."
    return {name: overall for name, (_, overall) in scores.items()}, (
        f"The backtests measure extrapolation. They refit at {count} origins and forecast up to "
        f"{axis.distance(share * axis.span)} ahead along {axis.label}; lower CRPS and RMSE are "
        f"better, and coverage is of {percent(first.level)} intervals."
    )


def _backtest(fitted: FittedModel, run: Run, horizon: float) -> tuple[int, Overall]:
    """The number of origins and the model's scores, from its own assessment if that serves."""
    assert run.assessment
    done = run.assessment.scores.get("backtest")
    if done and math.isclose(done["horizon"], horizon):
        return done["origins"], done["overall"][MODEL]
    backtest = Backtest.run(fitted, horizon, period=None)
    return len(backtest.origins), backtest.overall[MODEL] if backtest.ran else {}
