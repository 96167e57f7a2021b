"""How well the hyperparameters were sampled."""

from collections.abc import Sequence

import numpy as np

from gpbayes.records.charts import TONES, Chart, Exhibit, Figure, Line, Rule, Section, TextTable
from gpbayes.records.engine import Draws
from gpbayes.records.engine_names import engine_name, opening
from gpbayes.records.formatting import counted, log_density, number
from gpbayes.records.plot_data import PlotData, Ranks
from gpbayes.records.run import Run
from gpbayes.records.summary import independent


def sampling_section(run: Run, views: PlotData) -> Section | None:
    """Each sampler's diagnostics, if there was any sampling."""
    exhibits: list[Exhibit] = []
    table = {"Parameter": list(run.problem.names)}
    caption = "Tail ESS is for the ends of an interval."
    for column in views.columns:
        if not (column.posterior and (draws := column.fit.draws)):
            continue
        name = engine_name(column.engine) + (" (rows checked)" if column.subset else "")
        exhibits.append(f"{opening(name)}: {_sampler(draws)}. {draws.note}".strip())
        of, summaries = f", {name}" * (len(views.columns) > 1), column.posterior.values()
        if not independent(draws):
            table[f"R-hat{of}"] = [f"{summary.r_hat:.3f}" for summary in summaries]
        table[f"ESS{of}"] = [number(summary.ess, 1) for summary in summaries]
        table[f"Tail ESS{of}"] = [_tail_ess(each.ess_tail, draws) for each in summaries]
    if not exhibits:
        return None
    if any(heading.startswith("R-hat") for heading in table):
        caption += " For chains, R-hat and the bulk and tail ESS are ArviZ's."
    exhibits.append(TextTable(tuple(table), tuple(zip(*table.values(), strict=True)), caption))
    if views.ranks:
        exhibits.append(_rank_plots(views.ranks))
    return Section("Sampling", tuple(exhibits))


def _tail_ess(ess: float, draws: Draws) -> str:
    """Draws that crowd into the tails can beat independent ones, by a margin too rough to quote."""
    return f"> {len(draws.flat):,}" if ess > len(draws.flat) else number(ess, 1)


def _sampler(draws: Draws) -> str:
    chains, length, _ = draws.values.shape
    if independent(draws):
        parts = ["importance sampling", counted(chains * length, "weighted draw")]
    else:
        parts = ["NUTS"] if draws.method == "nuts" else []
        parts.append(f"{counted(chains, 'chain')} of {counted(length, 'draw')}")
    if "diverging" in draws.stats:
        parts.append(counted(int(np.count_nonzero(draws.stats["diverging"])), "divergence"))
    if draws.k_hat is not None:
        parts.append(f"Pareto k-hat {number(draws.k_hat, 2)} (reliable up to 0.7)")
    if draws.log_evidence is not None:
        error = f" ± {number(draws.log_evidence_error, 1)}" if draws.log_evidence_error else ""
        parts.append(f"log evidence {log_density(draws.log_evidence)}{error}")
    return ", ".join(parts)


def _rank_plots(parameters: Sequence[Ranks]) -> Figure:
    charts = []
    for ranks in parameters:
        tones = TONES * len(ranks.departures)
        chains = (
            Line(ranks.quantiles, chain, f"chain {i + 1}", tones[i], thin=True)
            for i, chain in enumerate(ranks.departures)
        )
        labels = "rank among all chains", "excess share below", ranks.name
        charts.append(Chart((Rule(y=0), *chains), *labels, y_covers=(-0.1, 0.1)))
    caption = (
        "Rank plots of the parameters with the highest R-hat: the share of each chain's draws "
        "below a rank, less that of all chains. Chains that mix stay near zero."
    )
    return Figure(tuple(charts), caption, columns=3)
