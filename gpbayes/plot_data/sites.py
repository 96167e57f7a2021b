"""Show a table that follows sites or groups over time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpbayes.plot_data import grids
from gpbayes.plot_data.curves import answer
from gpbayes.plot_data.maps import unwrapped
from gpbayes.plot_data.stored import stored_series
from gpbayes.records.engine import Draws, Engine
from gpbayes.records.plot_data import SiteHeatMap, Transect, View
from gpbayes.records.run import Run
from gpbayes.tables.arrays import Indices, Matrix, Vector
from gpbayes.tables.inputs import TimeInput
from gpbayes.tables.panel import Panel
from gpbayes.tables.problem import Problem
from gpbayes.tables.subsets import evenly

MIN_TIMES_PER_SITE = 5  # With fewer on average, the table is not shown as a set of series.
MAX_PANELS = 24  # With more sites, half this number are shown, evenly spread.
FILLING_DRAWS = 4  # A heat map's colours could not show the precision of more draws.
MAX_HEAT_MAP_SITES = 250  # One for each row of pixels.
# A reader can choose among so many sites, with so many predictions in all: about 600 kB of page.
MAX_CHOICES, MAX_CHOICE_ROWS = 1_000, 40_000


def find_panel(problem: Problem) -> Panel | None:
    """The sites and their time, if the table is best seen as a set of series."""
    inputs, continuous = problem.encoding.inputs, problem.encoding.continuous
    dated = [i for i in continuous if isinstance(inputs[i], TimeInput)]
    if len(inputs) < 2 or (len(inputs) == len(continuous) == 2 and not dated):
        return None
    if panel := Panel.find(problem):
        return panel
    if len(dated or continuous) != 1:
        return None
    panel = Panel.along(problem, (dated or continuous)[0])
    repeats = len(problem) >= MIN_TIMES_PER_SITE * len(panel.first_rows)
    return panel if repeats and len(panel.times) > 1 else None


def panels(panel: Panel, values: Vector) -> tuple[Transect, ...]:
    """Some sites, spread from the lowest mean to the highest, each with its data and gaps."""
    problem, times, first = panel.problem, panel.times, panel.first_rows
    level = np.bincount(panel.site, grids.observed(problem)) / np.bincount(panel.site)
    # Where sites keep their own times, nearly every site would seem to skip nearly every time.
    shared = len(problem) > len(times) * len(level) / 2
    count = MAX_PANELS if len(level) <= MAX_PANELS else MAX_PANELS // 2
    views = []
    for site in np.argsort(-level, kind="stable")[evenly(len(level), count)]:
        own = panel.site == site
        view = grids.transect(problem, problem.rows.x[first[site]], panel.time, values)
        view = grids.with_covariates(view, problem, problem.rows.x[own])
        gaps = grids.gaps(problem.rows.x[own, panel.time], times) if shared else None
        views.append(replace(grids.with_data(view, problem, own), gaps=gaps))
    return tuple(views)


def each_site(run: Run, panel: Panel, x: Matrix, figures: Matrix) -> tuple[Transect, ...]:
    """The stored predictions of as many sites as a page can hold, from the highest mean down."""
    observed = grids.observed(panel.problem)
    level = np.bincount(panel.site, observed) / np.bincount(panel.site)
    count = int(np.clip(MAX_CHOICE_ROWS * len(level) // len(x), 1, MAX_CHOICES))
    predicted, fitted = (pd.Series(s).groupby(s).indices for s in (_site_of(panel, x), panel.site))
    return tuple(
        stored_series(run, x[own], figures[own], panel.time, fitted[site], observed)
        for site in np.argsort(-level, kind="stable")[evenly(len(level), count)]
        for own in [predicted[site]]
    )


def _site_of(panel: Panel, x: Matrix) -> Indices:
    """The number of each row's site, or -1 for a site that was not fitted."""
    others = [i for i in range(len(panel.problem.encoding.inputs)) if i != panel.time]
    known = pd.MultiIndex.from_arrays(panel.problem.rows.x[panel.first_rows][:, others].T)
    return np.asarray(known.get_indexer(pd.MultiIndex.from_arrays(x[:, others].T)))


def all_sites(panel: Panel, x: Matrix, mean: Vector, engine: Engine, draws: Draws) -> SiteHeatMap:
    """Arrange predictions at the rows `x` by site and time, and predict cells that they lack."""
    encoding, first = panel.problem.encoding, panel.problem.rows.x[panel.first_rows]
    site = _site_of(panel, x)
    site, time, mean = site[site >= 0], x[site >= 0, panel.time], mean[site >= 0]
    levels = np.bincount(site, mean) / np.bincount(site)
    shown = np.argsort(levels, kind="stable")[evenly(len(levels), MAX_HEAT_MAP_SITES)]
    times = np.unique(time)
    times = times[evenly(len(times), 2 * grids.MAX_CURVE_POINTS)]
    row, column = pd.Index(shown).get_indexer(site), pd.Index(times).get_indexer(time)
    kept = (row >= 0) & (column >= 0)
    fitted = np.full((len(shown), len(times)), np.nan)
    fitted[row[kept], column[kept]] = mean[kept]
    row, column = np.nonzero(np.isnan(fitted))
    # If over half the cells are empty, the sites do not share their times.
    if 0 < len(row) < fitted.size / 2:
        cells = first[shown[row]]
        cells[:, panel.time] = times[column]
        view, few = View(rows=encoding.rows(cells)), draws.thin(FILLING_DRAWS)
        answer([view], {"closed_form": (engine, few)}, panel.problem, 0.5)
        fitted[row, column] = view.curves["closed_form"].centre
    coordinates = tuple(i for i in encoding.continuous if i != panel.time)
    coordinates = next((s for s in encoding.spheres if set(s) == set(coordinates)), coordinates)
    places = first[:, list(coordinates)]
    if coordinates in encoding.spheres:
        places[:, 0] = unwrapped(places[:, 0])
    return SiteHeatMap(
        len(first), panel.time, times, first[shown], fitted, coordinates, places, levels, first
    )
