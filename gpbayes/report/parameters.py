"""The hyperparameters side by side, their densities, and how well they were sampled."""

from collections.abc import Sequence

import numpy as np

from gpbayes.records.engine import Draws, Optimum
from gpbayes.records.exhibits import (
    Band,
    Chart,
    Exhibit,
    Figure,
    Grid,
    Layer,
    Line,
    Rule,
    Section,
)
from gpbayes.records.run import Run
from gpbayes.records.summary import Summary, independent
from gpbayes.records.views import Column, Pull, Views
from gpbayes.report import names
from gpbayes.report.words import counted, number, percent, to_error

ON_BOUNDARY = "†"


def parameters_section(run: Run, views: Views) -> Section:
    """Every estimate of each hyperparameter, and what the priors did to them."""
    problem, title = run.problem, "Hyperparameters"
    if not problem.free:
        optima = (optimum for fit in run.fits.values() for optimum in (fit.ml, fit.map) if optimum)
        heights = (f"The log marginal likelihood is {_height(o.log_likelihood)}." for o in optima)
        return Section(title, (f"Every parameter is fixed. {next(heights, '')}",))
    exhibits: list[Exhibit] = [_side_by_side(run, views.columns)]
    if views.pull:
        exhibits.append(_pull(run, views.pull))
    if views.marginals:
        exhibits.append(_densities(run, views))
    return Section(title, tuple(exhibits))


def _name(column: Column, columns: Sequence[Column]) -> str:
    if len(columns) == 1:
        return ""
    return f", {names.engine_name(column.engine)}{' (subset)' if column.subset else ''}"


def _height(value: float) -> str:
    return f"{value:,.2f}".replace("-", "−")


def _side_by_side(run: Run, columns: Sequence[Column]) -> Grid:
    problem = run.problem
    optima: dict[str, Optimum] = {}
    if ml := columns[0].fit.ml:
        optima["Maximum likelihood"] = ml
    optima |= {f"MAP{_name(c, columns)}": c.fit.map for c in columns if c.fit.map}
    posteriors = {f"Posterior{_name(c, columns)}": c.posterior for c in columns if c.posterior}
    first = next(iter(posteriors.values()), None)
    interval = (
        [f"{percent(run.level)} interval{_name(columns[0], columns)}"]
        if columns[0].posterior
        else []
    )
    rows = [
        (
            names.with_unit(parameter),
            *(
                number(o.values[i]) + (ON_BOUNDARY if parameter.name in o.on_boundary else "")
                for o in optima.values()
            ),
            *(_mean_and_sd(posterior[parameter.name]) for posterior in posteriors.values()),
            *(_interval(first[parameter.name]) for _ in interval if first),
        )
        for i, parameter in enumerate(problem.free)
    ]
    heights = [_height(o.log_likelihood) for o in optima.values()]
    if np.isfinite([o.log_likelihood for o in optima.values()]).any():
        rows.append(
            ("log marginal likelihood", *heights, *[""] * (len(posteriors) + len(interval)))
        )
    caption = "Posteriors are mean ± sd. " if posteriors else ""
    if any(optimum.on_boundary for optimum in optima.values()):
        caption += f"{ON_BOUNDARY} ran to a limit of the search: the data do not bound it that way."
    header = ("Parameter", *optima, *posteriors, *interval)
    return Grid(header, tuple(rows), caption)


def _mean_and_sd(summary: Summary) -> str:
    return f"{to_error(summary.mean, summary.sd)} ± {to_error(summary.sd, summary.sd)}"


def _interval(summary: Summary) -> str:
    finest = min(summary.sd, abs(summary.lower) or summary.sd)
    return f"{to_error(summary.lower, finest)} to {to_error(summary.upper, summary.sd)}"


def _pull(run: Run, pull: Pull) -> str:
    fit, position = run.fits["closed_form"], run.problem.names.index(pull.parameter)
    assert fit.ml
    assert fit.map
    text = (
        "Maximum likelihood ignores the priors and MAP does not, so the gap between them is the "
        f"priors' pull, not a disagreement. Of the scales it most moves {pull.parameter}, from "
        f"{number(fit.ml.values[position])} to {number(fit.map.values[position])}, and costs "
        f"{number(fit.ml.log_likelihood - fit.map.log_likelihood, 2)} in log likelihood. At the "
        f"table's rows the two curves differ by up to {number(pull.largest, 2)} in "
        f"{names.function_name(run.problem)}, and up to {number(pull.in_sds, 2)} posterior sds."
    )
    if fit.draws:
        text += " A posterior mean can lie well above both, because scales have long upper tails."
    return text


def _densities(run: Run, views: Views) -> Figure:
    sampled = [column for column in views.columns if column.posterior]
    ml, charts = views.columns[0].fit.ml, []
    for position, marginal in enumerate(views.marginals):
        x, parameter = marginal.x, run.problem.parameter(marginal.name)
        layers: list[Layer] = [Band(x, 0 * x, marginal.prior, "prior", "reference")]
        for column, density, tone in zip(sampled, marginal.posteriors, names.TONES, strict=False):
            label = f"posterior{_name(column, views.columns)}"
            layers.append(Line(x, density, label, tone, dashed=tone != "first"))
        if ml and x[0] < ml.values[position] < x[-1]:
            layers.append(Rule(ml.values[position], label="maximum likelihood", tone="data"))
        title = names.with_unit(parameter)
        charts.append(
            Chart(tuple(layers), title=title, log_x=parameter.positive, bare_y=True, height=0.75)
        )
    caption = (
        "Prior and posterior densities; scales are on log axes. Where the prior is low and flat "
        "beside the posterior, the data decided."
    )
    if len(charts) < len(run.problem.free):
        caption += f" These are the first {len(charts)} parameters."
    return Figure(tuple(charts), caption, columns=3 if len(charts) in (1, 2, 3, 5, 6, 9) else 4)


def sampling_section(run: Run, views: Views) -> Section | None:
    """The samplers' diagnostics."""
    sampled = [(column, column.fit.draws) for column in views.columns if column.posterior]
    if not sampled:
        return None
    exhibits: list[Exhibit] = []
    header: list[str] = ["Parameter"]
    rows: list[list[str]] = [[name] for name in run.problem.names]
    for column, draws in sampled:
        assert draws is not None
        name = _name(column, views.columns)
        exhibits.append(
            _sampler(names.opening(name[2:] or names.engine_name(column.engine)), draws)
        )
        chains = not independent(draws)
        header += [
            f"{what}{name}"
            for what in ("R-hat", "Bulk ESS" if chains else "ESS", "Tail ESS")[not chains :]
        ]
        for row, summary in zip(rows, column.posterior.values(), strict=True):
            row += [f"{summary.r_hat:.3f}"] if chains else []
            row += [f"{summary.ess:,.0f}", f"{summary.ess_tail:,.0f}"]
    caption = "ESS is the number of independent draws that would be as precise."
    if any(draws and not independent(draws) for _, draws in sampled):
        caption += " For chains, R-hat and ESS are ArviZ's rank-normalised ones."
    exhibits.append(Grid(tuple(header), tuple(map(tuple, rows)), caption))
    if views.ranks:
        exhibits.append(_ranks(views))
    return Section("Sampling", tuple(exhibits))


def _sampler(name: str, draws: Draws) -> str:
    chains, length, _ = draws.values.shape
    if independent(draws):
        parts = [f"{name}: importance sampling, {counted(chains * length, 'weighted draw')}"]
    else:
        method = "NUTS, " if draws.method == "nuts" else ""
        parts = [f"{name}: {method}{counted(chains, 'chain')} of {counted(length, 'draw')}"]
    if "diverging" in draws.stats:
        parts.append(counted(int(np.count_nonzero(draws.stats["diverging"])), "divergence"))
    if draws.k_hat is not None:
        parts.append(f"Pareto k-hat {number(draws.k_hat, 2)} (reliable up to 0.7)")
    if draws.log_evidence is not None:
        error = f" ± {number(draws.log_evidence_error, 1)}" if draws.log_evidence_error else ""
        parts.append(f"log evidence {_height(draws.log_evidence)}{error}")
    return f"{', '.join(parts)}. {draws.note}".strip()


def _ranks(views: Views) -> Figure:
    charts = tuple(
        Chart(
            (
                Rule(y=0),
                *(
                    Line(ranks.quantiles, chain, f"chain {i + 1}", tone, thin=True)
                    for i, (chain, tone) in enumerate(
                        zip(ranks.departures, names.TONES, strict=False)
                    )
                ),
            ),
            "rank among all chains",
            "excess share below",
            ranks.name,
            y_covers=(-0.1, 0.1),
        )
        for ranks in views.ranks
    )
    caption = (
        "Rank plots of the parameters with the highest R-hat: the share of each chain's draws "
        "below a rank, less that of all chains. Chains that mix stay near zero."
    )
    return Figure(charts, caption, columns=3)
