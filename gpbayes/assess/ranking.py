"""Rank models of the same rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gpbayes.assess.axis import Axis
from gpbayes.assess.scoring import percent, rounded, total
from gpbayes.records.exhibits import (
    Chart,
    Code,
    Exhibit,
    Figure,
    Grid,
    Layer,
    Line,
    Page,
    Rule,
    Section,
    Tone,
)
from gpbayes.records.run import Run
from gpbayes.spec.errors import InputError
from gpbayes.spec.model import Likelihood
from gpbayes.tables.arrays import Vector
from gpbayes.tables.problem import Problem

# A lead in elpd is clear past two standard errors, and past the 4 below which the standard error
# itself cannot be trusted (Sivula and others, as ArviZ's compare applies them).
CLEAR_SES, CLEAR_LEAD = 2.0, 4.0
CLEAR_EVIDENCE = 1.0  # In logs. Less is "not worth more than a bare mention" (Kass and Raftery).
ROUNDING = 1e-9  # Relative, of a value that has been through a transform and back.
TONES: tuple[Tone, ...] = ("first", "second", "third", "fourth")
CURVE_POINTS = 500


@dataclass(frozen=True)
class Standing:
    """One model's place. Densities are of y on the table's own scale; None is not measured."""

    name: str
    elpd: float
    elpd_se: float
    elpd_difference: float  # From the best.
    difference_se: float
    log_evidence: float | None
    log_evidence_error: float | None
    backtest_crps: float | None
    backtest_rmse: float | None
    backtest_coverage: float | None
    findings: tuple[str, ...]

    @property
    def clearly_behind(self) -> bool:
        """Whether chance cannot explain the best model's lead over this one."""
        return -self.elpd_difference > max(CLEAR_LEAD, CLEAR_SES * self.difference_se)


def refuse_different_rows(problems: Mapping[str, Problem]) -> None:
    """Scores compare only if they are of the same observations, in the same order."""
    (first_name, first), *others = problems.items()
    for name, other in others:
        if fault := _difference(first, other):
            raise InputError(
                f"{first_name} and {name} are fitted to different rows, so their scores cannot be "
                f"compared: {fault}. Give them one table, without the rows that either leaves out."
            )


def _difference(first: Problem, other: Problem) -> str:
    if len(first) != len(other):
        return f"one uses {len(first):,} rows and the other {len(other):,}"
    a, b = (problem.response.inverse(problem.y) for problem in (first, other))
    if (differs := ~np.isclose(a, b, rtol=ROUNDING, atol=ROUNDING * np.ptp(a))).any():
        row = differs.argmax()
        return (
            f"row {row + 1:,} has {first.response.name} = {a[row]:g} in one and "
            f"{other.response.name} = {b[row]:g} in the other"
        )
    theirs = {(each.name, each.kind): column for column, each in enumerate(other.encoding.inputs)}
    for column, each in enumerate(first.encoding.inputs):
        if (match := theirs.get((each.name, each.kind))) is not None:
            same = other.encoding.inputs[match].decode(other.rows.x[:, match])
            if not np.array_equal(each.decode(first.rows.x[:, column]), same):
                return f'their values of "{each.name}" differ'
    return ""


def pointwise_elpd(run: Run) -> Vector:
    """Each row's leave-one-out log density."""
    assert run.assessment
    return run.assessment.pointwise["leave_one_out"]["elpd"]


def rank(
    runs: Mapping[str, Run],
    elpds: Mapping[str, Vector],
    backtests: Mapping[str, Mapping[str, float | None]],
) -> tuple[Standing, ...]:
    """The models by their pointwise `elpds`, best first, with any scores from backtests."""
    order = sorted(runs, key=lambda name: -elpds[name].sum())
    standings = []
    for name in order:
        run, backtest = runs[name], backtests.get(name, {})
        draws, elpd = run.fits["closed_form"].draws, elpds[name]
        assert draws
        assert run.assessment
        jacobian = float(run.problem.response.log_jacobian(run.problem.y).sum())
        standings.append(
            Standing(
                name,
                *total(elpd),
                *total(elpd - elpds[order[0]]),
                None if draws.log_evidence is None else draws.log_evidence + jacobian,
                draws.log_evidence_error,
                backtest.get("crps"),
                backtest.get("rmse"),
                backtest.get("coverage"),
                tuple(finding.name for finding in run.assessment.findings),
            )
        )
    return tuple(standings)


def conclusions(standings: tuple[Standing, ...]) -> tuple[str, ...]:
    """What each of the three measures says, leave-one-out first."""
    best, second = standings[:2]
    lead = f"{-second.elpd_difference:.1f} ± {second.difference_se:.1f}"
    said = [
        f"{best.name} predicts left-out rows best, ahead of {second.name} by {lead} in elpd."
        if second.clearly_behind
        else f"Leave-one-out cannot separate {best.name} from {second.name}: the lead in elpd is "
        f"{lead}."
    ]
    evidence = sorted((s.log_evidence, s.name) for s in standings if s.log_evidence is not None)
    if len(evidence) > 1:
        (lower, behind), (higher, ahead) = evidence[-2:]
        said.append(
            f"The evidence favours {ahead} over {behind}, by {higher - lower:.1f} in logs."
            if higher - lower > CLEAR_EVIDENCE
            else f"The evidence cannot separate {ahead} from {behind}."
        )
    crps = sorted((s.backtest_crps, s.name) for s in standings if s.backtest_crps is not None)
    if len(crps) > 1:
        (least, ahead), (more, behind) = crps[:2]
        said.append(
            f"{ahead} forecast best in backtests, with a CRPS of {rounded(least, 3)} against "
            f"{rounded(more, 3)} for {behind}."
        )
    return tuple(said)


def ranking_grid(standings: tuple[Standing, ...]) -> Grid:
    """The ranking as text, without the columns that no model has."""

    def within(value: float | None, error: float | None) -> str:
        return (
            ""
            if value is None
            else f"{value:,.1f} ± {error or 0:.{1 if (error or 0) > 0.5 else 2}f}"
        )

    def figure(value: float | None) -> str:
        return "" if value is None else rounded(value)

    columns = {
        "Model": [s.name for s in standings],
        "elpd": [within(s.elpd, s.elpd_se) for s in standings],
        "Difference": ["", *(within(s.elpd_difference, s.difference_se) for s in standings[1:])],
        "Log evidence": [within(s.log_evidence, s.log_evidence_error) for s in standings],
        "Backtest CRPS": [figure(s.backtest_crps) for s in standings],
        "RMSE": [figure(s.backtest_rmse) for s in standings],
        "Coverage": [percent(s.backtest_coverage) for s in standings],
        "Findings": [str(len(s.findings)) for s in standings],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    return Grid(tuple(columns), tuple(zip(*columns.values(), strict=True)))


def ranking_page(
    standings: tuple[Standing, ...],
    runs: Mapping[str, Run],
    elpds: Mapping[str, Vector],
    backtested: str,
) -> Page:
    """The report. `backtested` says how the backtests were run, if they were."""
    problem = runs[standings[0].name].problem
    method = [
        f"All models were fitted to the same {len(problem):,} rows, in closed form and with no "
        "cross-check. elpd is the total log density of each row given the others, so it measures "
        "interpolation; rows that repeat the inputs of every model are left out together. "
        "The evidence is the density of all rows under the priors, and a vaguer prior lowers it. "
        f"Higher is better for both, and both are on the scale of {problem.response.name}. "
        + backtested
    ]
    if len({run.problem.likelihood is Likelihood.GAUSSIAN for run in runs.values()}) > 1:
        method.append(
            "A Gaussian model's density stands in for its probability of a whole number, which "
            "flatters it where its sd is under 1 or so, as at small counts under a log transform."
        )
    leads = _leads(standings, problem, elpds)
    sections = [Section("Ranking", (ranking_grid(standings), *method, leads))]
    for standing in standings:
        run = runs[standing.name]
        assert run.assessment
        exhibits: list[Exhibit] = [run.title, Code(run.formula)]
        for finding in run.assessment.findings:
            exhibits += [f"{finding.message} {finding.remedy}", finding.figure]
            exhibits += [Code(finding.paste)] if finding.paste else []
        sections.append(Section(standing.name, tuple(exhibits)))
    headline, *reasons = conclusions(standings)
    title = f"{len(standings)} models of {problem.response.name}"
    return Page(title, headline, "neutral", tuple(reasons), tuple(sections))


def _leads(
    standings: tuple[Standing, ...], problem: Problem, elpds: Mapping[str, Vector]
) -> Figure:
    """Where the best model wins: the running total of each rival's shortfall."""
    axis = Axis.of_series(problem)
    along = axis.of(problem.rows) if axis else problem.positions + 1.0
    order = np.argsort(along, kind="stable")
    shown = np.unique(np.linspace(0, len(order) - 1, CURVE_POINTS).astype(int))
    x = axis.shown(along[order][shown]) if axis else along[shown]
    lines = []
    for standing, tone in zip(standings[1:], TONES, strict=False):
        behind = elpds[standing.name] - elpds[standings[0].name]
        lines.append(Line(x, np.cumsum(behind[order])[shown], standing.name, tone))
    layers: tuple[Layer, ...] = Rule(y=0, label=standings[0].name), *lines
    return Figure(
        (Chart(layers, axis.name if axis else "row", "elpd difference so far"),),
        "Where the difference comes from. A steady slope is a difference throughout; a single "
        "drop is the work of a few rows.",
    )
