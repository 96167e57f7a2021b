"""The hyperparameters side by side, the priors' pull on them, and their densities."""

from collections.abc import Sequence
from itertools import zip_longest

from gpbayes.records.answers.phrases import Phrases
from gpbayes.records.charts import (
    TONES,
    Band,
    Chart,
    Exhibit,
    Figure,
    Layer,
    Line,
    Rule,
    Section,
    TextTable,
)
from gpbayes.records.engine import Optimum
from gpbayes.records.engine_names import engine_name
from gpbayes.records.formatting import interval, log_density, number, percent
from gpbayes.records.plot_data import Column, MarginalDensity, PlotData, Pull
from gpbayes.records.run import Run
from gpbayes.records.summary import Summary
from gpbayes.records.units import measured
from gpbayes.report import names
from gpbayes.tables.problem import Problem

ON_BOUNDARY = "†"
SKEWED = 1.15  # The report remarks on a posterior median this many times the mode.


def parameters_section(run: Run, views: PlotData) -> Section:
    """Every estimate of each hyperparameter, and what the priors did to them."""
    title, fit = "Hyperparameters", run.fits["closed_form"]
    if not run.problem.free:
        optimum = fit.ml or fit.map
        height = (
            optimum and f" The log marginal likelihood is {log_density(optimum.log_likelihood)}."
        )
        return Section(title, (f"Every parameter is fixed.{height or ''}",))
    exhibits: list[Exhibit] = [_side_by_side(run, [c for c in views.columns if not c.subset])]
    if views.pull and fit.ml and fit.map:
        exhibits.append(_pull(run, views.pull, fit.ml, fit.map, views.columns[0]))
    if checked := [column for column in views.columns if column.subset]:
        exhibits += ["On the rows that were checked:", _side_by_side(run, checked)]
    if views.marginals:
        exhibits.append(_densities(run, views.marginals, None if checked else fit.ml))
    return Section(title, tuple(exhibits))


def _side_by_side(run: Run, columns: Sequence[Column]) -> TextTable:
    problem, own = run.problem, columns[0]
    of = {c.engine: f", {engine_name(c.engine)}" * (len(columns) > 1) for c in columns}
    optima = {f"MAP{of[c.engine]}": c.fit.map for c in columns} | {"Maximum likelihood": own.fit.ml}
    called = (names.with_unit(parameter, run) for parameter in problem.free)
    table = {"Parameter": [*called, "log marginal likelihood"]}
    sampled = [column for column in columns if column.posterior]
    for column in sampled:
        table[f"Posterior{of[column.engine]}"] = [
            _estimate(each) for each in column.posterior.values()
        ]
    table |= {name: _point(problem, optimum) for name, optimum in optima.items() if optimum}
    caption = f"Posteriors are the median and the {percent(run.level)} interval. " * bool(sampled)
    if any(optimum.on_boundary for optimum in optima.values() if optimum):
        caption += f"{ON_BOUNDARY} ran to a limit of the search: the data do not bound it that way."
    return TextTable(tuple(table), tuple(zip_longest(*table.values())), caption)


def _point(problem: Problem, optimum: Optimum) -> list[str]:
    marks = (ON_BOUNDARY if name in optimum.on_boundary else "" for name in problem.names)
    values = (number(value) + mark for value, mark in zip(optimum.values, marks, strict=True))
    return [*values, log_density(optimum.log_likelihood)]


def _estimate(summary: Summary) -> str:
    return "{} ({} to {})".format(*interval(summary.median, summary.lower, summary.upper))


def _pull(run: Run, pull: Pull, ml: Optimum, mode: Optimum, own: Column) -> str:
    problem, words = run.problem, Phrases(run)
    before, after = (number(problem.named(each.values)[pull.parameter]) for each in (ml, mode))
    apart = measured(number(pull.largest, 2), words.unit or f"in {words.function}")
    text = (
        "Maximum likelihood ignores the priors and MAP does not, so the gap between them is the "
        "priors' pull, not a disagreement. The pull costs "
        f"{number(ml.log_likelihood - mode.log_likelihood, 2)} in log likelihood, and moves "
        f"{pull.parameter} by the largest factor, from {before} to {after}. At the table's rows "
        f"the two fits differ by up to {apart}, and by up to {number(pull.in_sds, 2)} posterior "
        "sds."
    )
    modes = problem.named(mode.values)
    if any(
        problem.parameter(name).positive and summary.median > SKEWED * modes[name]
        for name, summary in own.posterior.items()
    ):
        text += " A posterior median lies above the MAP because a scale has a long upper tail."
    return text


def _densities(run: Run, marginals: Sequence[MarginalDensity], ml: Optimum | None) -> Figure:
    problem, charts = run.problem, []
    for position, marginal in enumerate(marginals):
        x, parameter = marginal.x, problem.parameter(marginal.name)
        layers: list[Layer] = [Band(x, 0 * x, marginal.prior, "prior", "reference")]
        for (engine, density), tone in zip(marginal.posteriors.items(), TONES, strict=False):
            label = f"posterior, {engine_name(engine)}"
            layers.append(Line(x, density, label, tone, dashed=tone != "first"))
        if ml and x[0] < ml.values[position] < x[-1]:
            layers.append(Rule(ml.values[position], label="maximum likelihood", tone="data"))
        title = names.with_unit(parameter, run)
        charts.append(
            Chart(tuple(layers), title=title, log_x=parameter.positive, bare_y=True, height=0.75)
        )
    caption = (
        "Prior and posterior densities; scales are on log axes. Where the prior is low and flat "
        "beside the posterior, the data decided."
    )
    if len(charts) < len(problem.free):
        caption += f" These are the first {len(charts)} parameters."
    return Figure(tuple(charts), caption, columns=3 if len(charts) in (1, 2, 3, 5, 6, 9) else 4)
