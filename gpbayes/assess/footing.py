"""Put several models' scores on one footing: the same rows left out, and the same horizon.

A model leaves out together the rows that repeat its inputs. One more input, however useless, tells
those rows apart, and each is then predicted from its repeats: a far easier task.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gpbayes.assess.backtest import MODEL, Backtest, horizon_of
from gpbayes.assess.leave_one_out import LeftOut
from gpbayes.assess.subject import Subject, engine_for
from gpbayes.closed_form.repeats import Groups
from gpbayes.records.run import Run
from gpbayes.records.words import percent
from gpbayes.tables.arrays import Vector

USUAL_HORIZON = 0.1  # Of a series' span, when no model asks for a forecast: six windows fit.

type Overall = dict[str, float | None]


def rescored(subjects: Mapping[str, Subject]) -> dict[str, Vector]:
    """Each row's elpd when only rows that repeat the inputs of every model are left out together.

    The models that already leave out just those are not in the result.
    """
    common = Groups.of(np.hstack([subject.problem.rows.x for subject in subjects.values()]))
    return {
        name: _left_out(subject, common).elpd
        for name, subject in subjects.items()
        if len(Groups.of(subject.problem.rows.x)) < len(common)
    }


def _left_out(subject: Subject, together: Groups) -> LeftOut:
    if subject.gaussian:
        return LeftOut.of(subject, together)
    # Counts have no conjugate update. No kernel reads this column, so the model is the same.
    rows = subject.problem.rows
    apart = replace(rows, x=np.column_stack([rows.x, together.index]))
    return LeftOut.of(replace(subject, engine=engine_for(replace(subject.problem, rows=apart))))


def common_backtests(
    subjects: Mapping[str, Subject], runs: Mapping[str, Run]
) -> tuple[dict[str, Overall], str]:
    """Each model's scores over the longest horizon that any asks for, and a sentence on how."""
    first = next(iter(subjects.values()))
    axes = {name: subject.axis for name, subject in subjects.items() if subject.axis}
    if not (axis := first.axis) or [a.name for a in axes.values()] != [axis.name] * len(subjects):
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
        name: _backtest(subjects[name], runs[name], share * own.span) for name, own in axes.items()
    }
    count, *others = {origins for origins, _ in scores.values()}
    if others or not count:
        return {}, "The series is too short to backtest every model on the same windows."
    return {name: overall for name, (_, overall) in scores.items()}, (
        f"The backtests measure extrapolation. They refit at {count} origins and forecast up to "
        f"{axis.distance(share * axis.span)} ahead along {axis.name}; lower CRPS and RMSE are "
        f"better, and coverage is of {percent(first.level)} intervals."
    )


def _backtest(subject: Subject, run: Run, horizon: float) -> tuple[int, Overall]:
    """The number of origins and the model's scores, from its own assessment if that serves."""
    assert run.assessment
    done = run.assessment.scores.get("backtest")
    if done and math.isclose(done["horizon"], horizon):
        return done["origins"], done["overall"][MODEL]
    backtest = Backtest.run(subject, horizon, period=None)
    return len(backtest.origins), backtest.overall[MODEL] if backtest.ran else {}
