"""Each additive part of the fitted function."""

from dataclasses import replace

import numpy as np

from gpbayes.records.charts import Chart, Figure, Section
from gpbayes.records.formatting import counted, number
from gpbayes.records.plot_data import Component, PlotData
from gpbayes.records.run import Run
from gpbayes.records.units import latent_unit, measured
from gpbayes.report import names
from gpbayes.report.curves import curve_chart

MAX_NAMED_INPUTS = 3  # A title has room for the values of so many inputs.


def components_section(run: Run, views: PlotData) -> Section | None:
    """Each additive part with its band, and the fitted size of any season."""
    if not (parts := views.components):
        return None
    problem, charts = run.problem, [_chart(run, part, parts) for part in parts]
    sizes = [_season_size(run, part, part.size) for part in parts if part.size is not None]
    caption = (
        "The parts add up to the function, less its mean. The data cannot tell which part holds "
        "a constant offset, so a part's band can be far wider than that of their sum."
    )
    if any(len(_held(run, part)) > MAX_NAMED_INPUTS for part in parts):
        caption += " Other inputs are held at their median or commonest value."
    caption += "".join(dict.fromkeys(names.labels_note(problem, part.transect) for part in parts))
    shown, every = {part.name for part in parts}, {term.component for term in problem.kernel_terms}
    if len(shown) < len(every):
        caption += f" These are {len(shown)} of the {len(every)} parts."
    columns = 3 if len(charts) in (3, 5, 6, 9) else 2
    figure = Figure(tuple(charts), caption, columns, interactive=True)
    return Section("Components", (figure, " ".join(sizes)) if sizes else (figure,))


def _chart(run: Run, part: Component, parts: tuple[Component, ...]) -> Chart:
    """The charts of one part's groups share a vertical scale."""
    problem = run.problem
    curves = [c for p in parts if p.name == part.name for c in p.transect.curves.values()]
    covers = min(c.lower.min() for c in curves), max(c.upper.max() for c in curves)
    chart = curve_chart(problem, part.transect, run.level, part=True, y_covers=covers)
    cycles = f", last {counted(part.cycles, 'cycle')}" if part.cycles else ""
    title = part.name + _where(run, part) + cycles
    return replace(chart, title=title, y_label=names.latent_name(problem))


def _held(run: Run, part: Component) -> list[int]:
    """The inputs that a part reads beside the one that it is drawn along."""
    factors = (factor for term in run.problem.terms_of(part.name) for factor in term.factors)
    read = run.problem.encoding.behind([column for each in factors for column in each.columns])
    return [i for i in read if i != part.transect.along]


def _where(run: Run, part: Component) -> str:
    if not 0 < len(held := _held(run, part)) <= MAX_NAMED_INPUTS:
        return ""
    return f", at {names.held_at(run, part.transect.rows.x[0], held)}"


def _season_size(run: Run, part: Component, size: float) -> str:
    problem, unit = run.problem, latent_unit(run.problem, run.wording)
    span = measured(number(size, 3), unit or f"in {names.latent_words(run)}")
    logged = problem.response.transform and not problem.response.shift
    if problem.likelihood.spec.link.latent or logged:
        span += f", a factor of {number(float(np.exp(size)), 3)},"
    return f'The fitted "{part.name}"{_where(run, part)} spans {span} from trough to peak.'
