"""The data and the fit: as a curve, maps, slices or a chart for each site."""

from dataclasses import replace

import numpy as np

from gpbayes.records.answers.phrases import Phrases
from gpbayes.records.charts import Chart, Exhibit, Figure, Line, Points, Section
from gpbayes.records.formatting import counted
from gpbayes.records.plot_data import PlotData, RowSample, Scene, Transect
from gpbayes.records.run import Run
from gpbayes.report import names
from gpbayes.report.curves import curve_chart, steady_exposure
from gpbayes.report.maps import maps_figure
from gpbayes.report.predictions import download, forecast_table
from gpbayes.report.sites import chooser_figure, panels_figure, sites_figures


def fit_figure(run: Run, views: PlotData) -> Figure:
    """The figure that best shows the data and the fit."""
    return names.worded(figures(run, views.scene)[0], run)


def fit_section(run: Run, views: PlotData) -> Section:
    """Every figure of the fit, and the predictions to take away."""
    scene = views.scene
    shown = [*filter(None, [chooser_figure(run, scene)]), *figures(run, scene)]
    first, *others = (replace(figure, interactive=True) for figure in shown)
    exhibits: list[Exhibit | None] = [first, download(run), *others, forecast_table(run)]
    if run.problem.encoding.covariates:
        exhibits.append(_covariates_note(run, scene))
    return Section("Data and fit", tuple(filter(None, exhibits)))


def _covariates_note(run: Run, scene: Scene) -> str:
    if scene.series or scene.panels:
        return "A curve through the data takes its covariates from the nearest row."
    if not (view := scene.sheet or next(iter(scene.slices), None)):
        return ""
    encoding = run.problem.encoding
    held = names.held_at(run, view.rows.x[0], range(len(encoding.inputs), len(encoding.variables)))
    return f"In curves and maps, each covariate has its median or commonest value: {held}."


def figures(run: Run, scene: Scene) -> list[Figure]:
    """The figures of a scene, the most telling first."""
    problem, shown = run.problem, []
    for view, caption in (
        (scene.series, scene.series and _series_caption(run, scene.series)),
        (scene.detail, "The end of the series, close up."),
        (scene.forecast, "The forecast, close up."),
    ):
        if view and caption:
            counts = steady_exposure(problem, view) and not (run.bin_width or scene.by_site)
            shown.append(Figure((curve_chart(problem, view, run.level, counts=counts),), caption))
    if scene.sheet:
        shown.append(maps_figure(run, scene.sheet))
    if scene.slices:
        shown.append(_slices(run, scene.slices))
    if scene.panels:
        shown.append(panels_figure(run, scene))
    if scene.sites:
        shown += sites_figures(run, scene.sites)
    # Labels are judged out of sample, where their calibration is shown.
    if scene.sample and not scene.panels and not problem.labels:
        shown += _against_data(run, scene.sample)
    return shown


def _series_caption(run: Run, view: Transect) -> str:
    rows = len(view.data.x) if view.data else len(run.problem)
    if run.bin_width is None:
        return f"The fit to {counted(rows, 'row')}.{names.scale_note(run)}"
    return (
        f"The fitted rate of {Phrases(run).function}. Each dot is one of {counted(rows, 'bin')} in "
        "which the events were counted. The bins are stretched a little, so that a whole number "
        "of them runs from the first event to the last."
    )


def _slices(run: Run, slices: tuple[Transect, ...]) -> Figure:
    problem, level = run.problem, run.level
    bounds = [(c.lower, c.upper) for view in slices for c in view.curves.values()]
    values = np.concatenate(
        [*np.concatenate(bounds, axis=1), *(v.data.y for v in slices if v.data)]
    )
    covers = float(values.min()), float(values.max())
    charts = tuple(
        curve_chart(problem, _function_only(view), level, data="partial residuals", y_covers=covers)
        for view in slices
    )
    along = run.wording.label(problem.encoding.names[0])
    caption = f"The fit along {'each input' if len(slices) > 1 else along}"
    if len(slices) < len(problem.encoding.inputs):
        caption = f"The fit along the {len(slices)} inputs that it changes fastest with"
    if len(problem.encoding.inputs) > 1:
        caption += ", with the others held at their median or commonest value"
    caption += "."
    if dots := max((len(view.data.x) for view in slices if view.data), default=0):
        caption += " Each dot is one row's miss, added to the curve at its input."
        caption += f" They are {dots:,} of the {len(problem):,} rows." * (dots < len(problem))
    caption += "".join(names.labels_note(problem, view) for view in slices)
    return Figure(charts, caption + names.scale_note(run), min(len(charts), 3))


def _function_only(view: Transect) -> Transect:
    curves = {k: replace(c, obs_lower=None, obs_upper=None) for k, c in view.curves.items()}
    return replace(view, curves=curves)


def _against_data(run: Run, sample: RowSample) -> list[Figure]:
    """Observed against fitted, at scattered rows of the table."""
    if sample.observed is None:
        return []
    problem, words = run.problem, Phrases(run)
    fitted, observed, name = (
        next(iter(sample.curves.values())).centre,
        sample.observed,
        words.heading,
    )
    if problem.likelihood.spec.support.counts and (exposure := sample.rows.exposure) is not None:
        fitted, observed, name = fitted * exposure, observed * exposure, words.response
    ends = np.array([fitted.min(), fitted.max()])
    layers = (
        Line(ends, ends, "observed = fitted", "reference", dashed=True),
        Points(fitted, observed),
    )
    count = len(sample.rows)
    which = "every row" if count == len(problem) else f"{count:,} of the {len(problem):,} rows"
    caption = f"At {which} of the table. The fit has seen them, so this flatters it."
    seen = "share" if problem.likelihood.spec.support.bounded else name
    chart = Chart(layers, f"fitted {name}", f"observed {seen}", "Observed against fitted")
    return [Figure((chart,), caption, columns=2)]
