"""A suite's index page, and the same facts as plain data."""

from collections import Counter
from itertools import starmap

from gpbayes.records.charts import Callout, Cell, Code, Exhibit, Mood, Page, Section, TextTable
from gpbayes.records.folder import REPORT
from gpbayes.records.formatting import counted
from gpbayes.suites.outcomes import Ending, Outcome, Result, Suite

MOODS: dict[Ending, Mood] = {
    Ending.PASS: "good",
    Ending.FINDINGS: "doubtful",
    Ending.INCONCLUSIVE: "doubtful",
    Ending.TIME_LIMIT: "doubtful",
    Ending.BAD_INPUT: "bad",
    Ending.FAIL: "bad",
    Ending.ERROR: "bad",
}
COLUMNS = ("Model", "What was found", "Computation", "Fit of the model")
DETAILS = ("Model", "Worst check", "Seconds")


def index_page(suite: Suite) -> Page:
    """The page: the worst members first, then why they did not pass, then what moved."""
    ranked = sorted(suite.outcomes, key=lambda outcome: list(Ending).index(outcome.ending))
    caption = "A model's title opens its report."
    titles = Counter(outcome.result["title"] for outcome in ranked if outcome.result)
    named = [(outcome, _title(outcome, titles)) for outcome in ranked]
    table = TextTable(COLUMNS, tuple(starmap(_row, named)), caption, stacked=True)
    sections = [Section("Models", (table,))]
    if troubles := tuple(_trouble(o, title) for o, title in named if o.ending is not Ending.PASS):
        sections.append(Section("What did not pass", troubles))
    if suite.against:
        sections.append(Section(f"Against {suite.against}", _moves(suite)))
    caption = "In a pass, the worst check is the one nearest its limit."
    details = TextTable(DETAILS, tuple(starmap(_details, named)), caption)
    sections.append(Section("Worst checks and times", (details,), folded=True))
    headline, mood = suite.headline, MOODS[suite.ending]
    if flawed := sum(bool(outcome.findings) for outcome in suite.outcomes):
        headline += f" {flawed:,} {'has' if flawed == 1 else 'have'} findings about the model."
        mood = "doubtful" if mood == "good" else mood
    meaning = (
        "A pass means that two independent programs computed the same fit. It does not mean that "
        "the model suits the data: findings say where it does not."
    )
    return Page("Suite of models", headline, mood, (meaning, *suite.notes), tuple(sections))


def summary(suite: Suite, command: str) -> Result:
    """The suite's own ``result.json``."""
    members = [
        {
            "name": outcome.name,
            "label": outcome.label,
            "verdict": outcome.ending,
            "message": outcome.message,
            "worst_check": outcome.worst_check,
            "findings": [finding["name"] for finding in outcome.findings],
            "seconds": outcome.seconds,
            "moved": outcome.moved,
        }
        for outcome in suite.outcomes
    ]
    return {
        "verdict": suite.ending,
        "headline": suite.headline,
        "notes": suite.notes,
        "models": members,
        "provenance": {"command": command},
    }


def _title(outcome: Outcome, titles: Counter[str]) -> str:
    """The model's title, and its label too if another model has that title."""
    if not outcome.result:
        return outcome.label
    title: str = outcome.result["title"]
    return title + f" ({outcome.label})" * (titles[title] > 1)


def _row(outcome: Outcome, title: str) -> tuple[Cell | str, ...]:
    verdict = Cell(outcome.ending.value, MOODS[outcome.ending])
    if not (result := outcome.result):
        return Cell(title), "", verdict, ""
    mood = "neutral" if outcome.findings and verdict.mood == "good" else verdict.mood
    verdict = Cell(verdict.text + " (on a subset)" * (result["scope"] != "full"), mood)
    found, model = result["answers"]["found"], result["answers"]["model"]
    others = len(outcome.findings) - 1
    fits = model["lead"] + f" ({counted(others, 'more finding')})" * (others > 0)
    warning = [] if found["mood"] == "neutral" else found["details"][:1]
    lead = " ".join([found["lead"], *warning])
    return Cell(title, link=f"{outcome.name}/{REPORT}"), lead, verdict, Cell(fits, model["mood"])


def _details(outcome: Outcome, title: str) -> tuple[str | float | None, ...]:
    check = outcome.worst_check
    worst = f"{check['level']}: {check['name']}" if check else ""
    if check and check["value"] is not None and check["limit"] is not None:
        worst += f", {check['value']:.3g} against {check['limit']:.3g}"
    return title, worst, outcome.seconds and round(outcome.seconds, 1)


def _trouble(outcome: Outcome, title: str) -> Callout:
    reasons = outcome.result["reasons"] if outcome.result else []
    why: list[Exhibit] = [outcome.message, *reasons[:1]]  # The model's report has the others.
    if outcome.ending is Ending.FINDINGS:
        why += [finding["message"] for finding in outcome.findings]
    if outcome.detail:
        why.append(Code(outcome.detail))
    return Callout(f"{title}: {outcome.ending}", tuple(why), MOODS[outcome.ending])


def _moves(suite: Suite) -> tuple[Exhibit, ...]:
    moved = [Callout(outcome.label, outcome.moved) for outcome in suite.outcomes if outcome.moved]
    compared = any(outcome.moved is not None for outcome in suite.outcomes)
    nothing = "Nothing moved by more than Monte Carlo error." if compared else "Nothing to compare."
    return tuple(moved) or (nothing,)
