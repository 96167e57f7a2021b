"""Figures for a table that follows sites or groups over time."""

from dataclasses import replace

import numpy as np

from gpbayes.records.answers.phrases import Phrases
from gpbayes.records.charts import Chart, Figure, Places, Surface
from gpbayes.records.plot_data import Scene, SiteHeatMap, Transect
from gpbayes.records.run import Run
from gpbayes.report import names
from gpbayes.report.curves import curve_chart, steady_exposure
from gpbayes.report.maps import MAX_HEIGHT, fits_to_scale, map_height

MIN_HEAT_MAP_SITES = 4  # Fewer sites are better seen as curves than as a heat map.
SMALL_RATE = 0.1  # A smaller rate is given per 100 or more of its exposure, as in a health report.


def chooser_figure(run: Run, scene: Scene) -> Figure | None:
    """One series of the run's own predictions, and the others to choose from."""
    if not scene.by_site:
        return None
    problem = run.problem
    charts = tuple(_site(run, view, _one_each(view)) for view in scene.by_site)
    caption = "The data and the predictions, row by row."
    if problem.encoding.exposure and problem.likelihood.spec.support.counts:
        exposure = run.wording.label(problem.encoding.exposure)
        caption += f" Each count is the fitted rate times that row's {exposure}."
    if scene.sites and scene.sites.count > len(charts):
        caption += (
            f" The page has room for {len(charts):,} of the {scene.sites.count:,} series, evenly "
            "spread from the highest to the lowest."
        )
    return Figure(charts[:1], caption, choices=charts if len(charts) > 1 else ())


def panels_figure(run: Run, scene: Scene) -> Figure:
    """A small chart for each site that is shown."""
    problem = run.problem
    counts = all(steady_exposure(problem, view) for view in (*scene.panels, *scene.by_site))
    charts = tuple(_site(run, view, counts) for view in scene.panels)
    caption = "Each series on its own vertical scale, from the highest to the lowest on average"
    caption += (
        f", for their {run.wording.label(problem.encoding.exposure or '')}." if counts else "."
    )
    if scene.sites and scene.sites.count > len(charts):
        caption += f" These {len(charts)} are evenly spread among all {scene.sites.count:,}."
    return Figure(
        charts, caption, columns=len(charts) if len(charts) < 3 else 2 + (len(charts) != 4)
    )


def _site(run: Run, view: Transect, counts: bool) -> Chart:
    title = names.site_name(run, view.rows.x[0], view.along)
    return curve_chart(run.problem, view, run.level, counts=counts, title=title)


def _one_each(view: Transect) -> bool:
    """Whether each time has one row, and so one exposure by which a rate becomes a count."""
    return view.data is not None and len(np.unique(view.data.x)) == len(view.data.x)


def sites_figures(run: Run, sites: SiteHeatMap) -> list[Figure]:
    """A heat map of sites by time, and a map of the sites if they have two coordinates."""
    problem, figures = run.problem, []
    label, what = names.function_name(problem), Phrases(run).function
    exposure, counts = problem.encoding.exposure, problem.likelihood.spec.support.counts
    if exposure and counts and 0 < (usual := np.median(sites.levels)) < SMALL_RATE:
        per = 10 ** int(np.ceil(-np.log10(usual)))
        sites = replace(sites, fitted=per * sites.fitted, levels=per * sites.levels)
        label = what = f"{Phrases(run).response} per {per:,} {run.wording.heading(exposure)}"
    if sites.count >= MIN_HEAT_MAP_SITES and np.isfinite(sites.fitted).mean() > 0.5:
        times, rows = names.decoded(problem, sites.time, sites.times), np.arange(len(sites.shown))
        log = names.spans_decades(problem, sites.fitted)
        chart = Chart(
            (Surface(times, rows, sites.fitted, label, log=log),),
            names.input_name(problem, sites.time),
            y_names=tuple(names.site_name(run, row, sites.time) for row in sites.shown),
            height=float(np.clip(0.4 + len(rows) / 14, 0.7, 1.6)),
        )
        caption = f"The fitted {what} in every series, gaps filled, in order of their means."
        if len(rows) < sites.count:
            caption += f" The rows are {len(rows)} of the {sites.count:,}, evenly spread."
        if len(times) < len(np.unique(problem.rows.x[:, sites.time])):
            caption += f" The columns are {len(times):,} of the times, evenly spread."
        figures.append(Figure((chart,), caption))
    if len(sites.coordinates) == 2:
        (first, second), (x, y) = sites.coordinates, sites.places.T
        called: tuple[str, ...] = ()
        labelled = len(problem.encoding.continuous) < len(problem.encoding.inputs)
        if labelled and sites.inputs is not None:
            called = tuple(names.site_name(run, row, sites.time) for row in sites.inputs)
        log = names.spans_decades(problem, sites.levels)
        chart = Chart(
            (Places(x, y, sites.levels, label, log, called),),
            names.input_name(problem, first),
            names.input_name(problem, second),
            equal=fits_to_scale(x, y),
            height=map_height(x, y) if fits_to_scale(x, y) else MAX_HEIGHT,
            geographic=sites.coordinates in problem.encoding.spheres,
        )
        caption = (
            f"The {sites.count:,} sites, each coloured by its fitted {what} averaged over time."
        )
        figures.append(Figure((chart,), caption, columns=2))
    return figures
