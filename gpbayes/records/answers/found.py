"""What a run found: its effects, its forecast, or the highs and lows of its fit."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gpbayes.records.answers.phrases import Phrases
from gpbayes.records.charts import Answer, Mood
from gpbayes.records.comparison import Status
from gpbayes.records.effects import ratio_name, ratio_texts
from gpbayes.records.formatting import counted, number, percent, to_error
from gpbayes.records.run import Run
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.encoding import Coefficient
from gpbayes.tables.inputs import LabelInput, TimeInput

QUESTION = "What was found?"
MAX_EFFECTS = 3  # The table of coefficients has them all.
MAX_RANKED_INPUTS = 3
# These findings leave the fit sound, and cast doubt on a forecast that no later data have tested.
FORECAST_DOUBTS = ("missing_trend", "poor_backtest_coverage", "unverified_horizon")
RISE = 0.1  # The effect of a covariate's log is given for a rise of this share.


def found(run: Run) -> Answer:
    """The numbers that the run was most likely made for, with a warning if they are unsafe."""
    words = Phrases(run)
    effects = [*_effects(words)]
    asked = [*_asked(words)]
    lead, *details = [*asked, *effects] or [*_ranking(words), *_fitted(words)]
    mood, warning = _warning(run)
    return Answer(QUESTION, lead, (*filter(None, [warning]), *details), mood)


def asked_rows(run: Run) -> pd.DataFrame:
    """The predictions at `run.asked`, row for row."""
    predicted = run.predictions[run.predictions["lower"].notna()]
    return predicted.tail(len(run.asked) if run.asked else 0)


def forecast_input(run: Run) -> int | None:
    """The position of the input along which the rows asked for continue a series."""
    encoding, x = run.problem.encoding, run.problem.rows.x
    if not run.asked:
        return None
    for i in encoding.continuous:
        beyond = run.asked.x[:, i] > x[:, i].max()
        # On a map, rows past the edge are no forecast: their other coordinate is new too.
        others = (np.isin(run.asked.x[:, j], x[:, j]).all() for j in encoding.continuous if j != i)
        if beyond.any() and (isinstance(encoding.inputs[i], TimeInput) or all(others)):
            return i
    return None


def outlook(run: Run, rows: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """The centre and interval of some predictions, and whether they are of new observations.

    They are of the function where a row lacks its exposure or error, and for probabilities.
    """
    problem = run.problem
    observed = rows["obs_lower"].notna().all() and not problem.likelihood.spec.support.bounded
    prefix = "obs_" if observed else ""
    columns = ("median" if problem.skewed else "mean", "lower", "upper")
    return rows[[prefix + name for name in columns]], bool(observed)


def _warning(run: Run) -> tuple[Mood, str]:
    verdict = run.comparison.verdict if run.comparison else None
    findings = run.assessment.findings if run.assessment else ()
    if verdict is Status.FAIL:
        return "bad", "Do not rely on this yet: the computation failed its check."
    if serious := [each.title for each in findings if each.serious]:
        return "bad", f"Do not rely on this yet: {serious[0]}."
    if verdict is Status.INCONCLUSIVE:
        return "doubtful", "Treat this as provisional: the computation could not be confirmed."
    doubts = [each.title for each in findings if each.name in FORECAST_DOUBTS]
    tested = run.assessment and "later" in run.assessment.scores
    if doubts and not tested and forecast_input(run) is not None:
        return "doubtful", f"Treat this with caution: {doubts[0]}."
    return "neutral", ""


def _asked(words: Phrases) -> Iterator[str]:
    run = words.run
    if not run.asked or not len(rows := asked_rows(run)):
        return
    figures, observed = outlook(run, rows)
    name, values = words.response if observed else words.function, figures.to_numpy(float)
    along, level = forecast_input(run), percent(run.level)
    if along is None:
        among = f" among the {counted(len(rows), 'row')} asked for" * (len(rows) > 1)
        yield from _extremes(words, f"predicted {name}{among}", rows, values)
    else:
        times, column = run.asked.x[:, along], run.problem.encoding.inputs[along].column
        last = np.flatnonzero(times == times.max())
        when = words.position(column, words.cell(rows.iloc[last[0]], column))
        if len(last) > 1:
            what = f"of the {len(last):,} forecasts of {name} for {when}"
            yield from _extremes(words, what, rows.iloc[last], values[last], without=column)
        else:
            of = "" if run.problem.likelihood.spec.support.bounded else "of "
            yield f"The forecast {of}{name} for {when} is {_amount(words, values[last[0]])}."
    what = "a new observation" if observed else "the underlying value"
    yield f"By the model, {what} has a {level} chance of lying in its interval."


def _fitted(words: Phrases) -> Iterator[str]:
    run, problem = words.run, words.run.problem
    columns = ["median" if problem.skewed else "mean", "lower", "upper"]
    rows = run.predictions.iloc[problem.positions]
    values, name = rows[columns].to_numpy(float), words.function
    exposure = problem.rows.exposure
    if problem.likelihood.spec.support.counts and exposure is not None and run.bin_width is None:
        values, name = values * exposure[:, None], words.response
    yield from _extremes(words, f"fitted {name}", rows, values)
    inputs = problem.encoding.inputs
    if len(inputs) == 1 and isinstance(inputs[0], TimeInput):
        last = problem.rows.x[:, 0].argmax()
        if last not in (values[:, 0].argmax(), values[:, 0].argmin()):
            yield f"Latest: {_amount(words, values[last])}{words.place(rows.iloc[last])}."
    yield "Intervals are for the underlying value, about which single observations scatter."


def _extremes(
    words: Phrases, what: str, rows: pd.DataFrame, values: Matrix, without: str = ""
) -> Iterator[str]:
    def said(row: np.intp) -> str:
        return f"{_amount(words, values[row])}{words.place(rows.iloc[row], without)}."

    high, low = values[:, 0].argmax(), values[:, 0].argmin()
    if values[high, 0] == values[low, 0]:
        yield f"The {what}: {said(high)}"
    else:
        yield f"Highest {what}: {said(high)}"
        yield f"Lowest: {said(low)}"


def _amount(words: Phrases, values: Vector) -> str:
    bounded = words.run.problem.likelihood.spec.support.bounded
    return (words.probability if bounded else words.amount)(*values)


def _ranking(words: Phrases) -> Iterator[str]:
    """Two inputs are better seen on their map, and so are places on the globe."""
    shares = words.run.effects.importance.head(MAX_RANKED_INPUTS)
    if len(shares) > 2 and not words.run.problem.encoding.spheres:
        (name, top), *others = ((words.run.wording.label(str(n)), r) for n, r in shares.iterrows())
        yield (
            f"The input that matters most for {words.response} is {name}, with {top['share']:.0%} "
            f"of the fit's variation ({percent(words.run.level)} interval {top['lower']:.0%} to "
            f"{top['upper']:.0%})."
        )
        following = (f"{name} ({row['share']:.0%})" for name, row in others)
        yield f"The next most important are {' and '.join(following)}."


def _effects(words: Phrases) -> Iterator[str]:
    run = words.run
    coefficients = run.problem.encoding.coefficients
    if not len(run.effects.coefficients):
        return
    # An effect that depends on another covariate has no one size to state.
    crossed = {i for each in coefficients if len(each.factors) > 1 for i, _ in each.factors}
    plain = [each for each in coefficients if each.factors[0][0] not in crossed]
    yield from (_effect(words, each) for each in plain[:MAX_EFFECTS])
    if plain:
        rest = len(coefficients) - len(plain[:MAX_EFFECTS])
        more = f" The table of coefficients has {rest:,} more." if rest else ""
        yield f"All else in the model is held fixed. An association need not be a cause.{more}"


def _effect(words: Phrases, coefficient: Coefficient) -> str:
    run, problem = words.run, words.run.problem
    ((position, code),) = coefficient.factors
    variable, row = (
        problem.encoding.variables[position],
        run.effects.coefficients.loc[coefficient.name],
    )
    name, step = run.wording.label(variable.column), 1.0
    if isinstance(variable, LabelInput):
        reference = problem.encoding.references[variable.name]
        change = f"Where {name} is {variable.labels[code or 0]} rather than {reference}"
    elif variable.column != variable.name:
        change, step = f"For each {percent(RISE)} rise in {name}", math.log1p(RISE)
    elif np.isin(problem.rows.x[:, position], (0, 1)).all():
        change = f"Where {name} is 1 rather than 0"
    else:
        unit = variable.unit if isinstance(variable, TimeInput) else run.wording.unit(variable.name)
        # In a column of very large or very small numbers, a rise of 1 says nothing.
        power = math.floor(math.log10(problem.rows.x[:, position].std() or 1))
        step = 10.0**power if abs(power) > 1 else 1.0
        change = f"For each rise of {f'{number(step)} {unit}'.strip()} in {name}"
    if ratio_name(problem):
        middle, lower, upper = ratio_texts(row, step)
        latent = problem.likelihood.spec.link.latent.removeprefix("log ")
        subject = (
            f"the {latent} of" if latent else "1 +" * bool(problem.response.shift) or "typical"
        )
        verb = "are" if problem.likelihood.spec.support.bounded else "is"
        effect = f"{subject} {words.response} {verb} multiplied by {middle}"
    else:
        middle, lower, upper = (
            to_error(step * row[key], step * row["sd"]) for key in ("mean", "lower", "upper")
        )
        effect = f"the change in {words.response} is {words.with_unit(middle)}"
    unclear = ", which may be no change" * bool(row["lower"] < 0 < row["upper"])
    return f"{change}, {effect} ({percent(run.level)} interval {lower} to {upper}){unclear}."
