"""Whether a run's model suits its data."""

from typing import Any

from gpbayes.records.answers.phrases import Phrases
from gpbayes.records.assessment import MODEL
from gpbayes.records.charts import Answer, Mood
from gpbayes.records.comparison import Status
from gpbayes.records.formatting import counted, percent
from gpbayes.records.run import Run

QUESTION = "Does the model fit the data?"
# The scores that bear a finding out. Beside it, another test's might seem to contradict it.
EVIDENCE = {
    "miscalibrated_intervals": "leave_one_out",
    "overconfident_forecast": "backtest",
    "poor_backtest_coverage": "backtest",
}
NOTABLE_SHORTFALL = 0.1  # A right model, refitted to fewer rows, may lose this much coverage.
MIN_TESTED_ROWS = 20  # Most of the findings are not looked for in fewer rows.


def adequacy(run: Run) -> Answer:
    """The findings in a line, and how well the model predicts rows that it has not seen."""
    if not run.assessment:
        return Answer(QUESTION, "Not assessed.")
    findings = sorted(run.assessment.findings, key=lambda each: not each.serious)
    said = scores_in_words(run)
    tests = [EVIDENCE.get(each.name, "") for each in findings[:1]] + [*said][:1]
    details = tuple(said[test] for test in dict.fromkeys(tests) if test in said)
    if findings:
        first, *others = findings
        also = (f"Also: {'; '.join(each.title for each in others)}.",) if others else ()
        lead = f"{'No' if first.serious else 'With reservations'}: {first.title}."
        mood: Mood = "bad" if first.serious else "doubtful"
        return Answer(QUESTION, lead, (*also, *details), mood, counted(len(findings), "finding"))
    if len(run.problem) < MIN_TESTED_ROWS:
        lead = f"No fault was found, but few could show in {counted(len(run.problem), 'row')}."
        return Answer(QUESTION, lead, details)
    if run.comparison and run.comparison.verdict is not Status.PASS:
        lead = "No fault was found, but its tests rest on the same computation."
        return Answer(QUESTION, lead, details)
    backtest = run.assessment.scores.get("backtest")
    if backtest and (backtest["overall"][MODEL]["coverage"] or 0) < run.level - NOTABLE_SHORTFALL:
        lead = "No fault was proved, but past forecasts missed their intervals rather often."
        return Answer(QUESTION, lead, tuple(dict.fromkeys([said["backtest"], *details])))
    lead = "Yes, as far as its tests can tell: they found no fault."
    return Answer(QUESTION, lead, details, "good")


def scores_in_words(run: Run) -> dict[str, str]:
    """The scores out of sample, the sternest test first, from the record behind their tables."""
    scores, level = run.assessment.scores if run.assessment else {}, percent(run.level)
    said = {}
    if later := scores.get("later"):
        said["later"] = f"On {counted(later['rows'], 'later observation')}, {_scored(run, later)}."
    if backtest := scores.get("backtest"):
        held = percent(backtest["overall"][MODEL]["coverage"])
        said["backtest"] = (
            f"Forecasting its own past, its {level} intervals held {held} of the outcomes."
        )
    if left_out := scores.get("leave_one_out"):
        said["leave_one_out"] = f"Predicting each row from the others, {_scored(run, left_out)}."
    return said


def _scored(run: Run, scores: dict[str, Any]) -> str:
    if "accuracy" in scores:
        return (
            f"it called {percent(scores['accuracy'])} of the labels right, where always calling "
            f"the commoner one gives {percent(scores['baseline_accuracy'])}"
        )
    held = f"its {percent(run.level)} intervals held {percent(scores['coverage'])} of the values"
    if scores["rmse"] is None:
        return held
    return f"{held}, and it typically missed by {Phrases(run).miss(scores['rmse'])}"
