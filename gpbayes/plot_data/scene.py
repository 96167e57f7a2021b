"""Choose how to show a fit, from the number and the kinds of its inputs."""

from dataclasses import replace

import numpy as np

from gpbayes.closed_form.kernels.resolution import STEPS_PER_LENGTHSCALE, finest_step
from gpbayes.plot_data import grids
from gpbayes.plot_data.curves import Fitted, answer
from gpbayes.plot_data.grids import Named
from gpbayes.plot_data.maps import sheet
from gpbayes.plot_data.sites import all_sites, each_site, find_panel, panels
from gpbayes.plot_data.stored import stored, stored_series
from gpbayes.records.plot_data import Marks, RowSample, Scene, Transect, View
from gpbayes.records.run import Run
from gpbayes.tables.arrays import Indices, Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.groups import Groups
from gpbayes.tables.problem import Problem
from gpbayes.tables.subsets import evenly

SAMPLE_ROWS = 400
SLICE_POINTS = 40
MAX_SLICES = 12
PANEL_POINTS = 100
DETAIL_STEPS = 400
HISTORY = 1.0  # A forecast's chart also shows this many times its length of the past.
MIN_HISTORY = 0.1  # It shows at least this share of the series,
MAX_HISTORY = 20  # but no more than this many times its length, or it would be lost at the edge.


def at_rows(run: Run, rows: Rows, fitted: Fitted) -> Scene:
    """Show some engines at the only rows that one of them knows."""
    sample = RowSample(rows=rows)
    return Scene(sample=sample, errors=answer([sample], fitted, run.problem, run.level))


def scene(run: Run, problem: Problem, fitted: Fitted, named: Named, aside: bool = False) -> Scene:
    """Show the fit of `problem`. An aside leaves out the run's own predictions and forecast."""
    whole, inputs = not aside, problem.encoding.inputs
    continuous = problem.encoding.continuous
    chosen = evenly(len(problem), SAMPLE_ROWS)
    sample = RowSample(rows=problem.rows.take(chosen), observed=grids.observed(problem)[chosen])
    panel = find_panel(problem)
    # Where covariates differ at one time and site, no one curve passes through the data.
    in_line = len(Groups.of(problem.inputs)) == len(Groups.of(problem.rows.x))
    if len(inputs) == len(continuous) == 1 and in_line:
        shown = _series(run, problem, named, whole)
    elif panel and in_line:
        step = finest_step(problem.terms, named, panel.time)
        times = grids.spaced(*_reach(run, problem, panel.time, whole), step, PANEL_POINTS)
        shown = Scene(panels=panels(panel, times))
        if whole:
            x, figures = stored(run)
            sites = all_sites(panel, x, figures[:, 0], *fitted["closed_form"])
            shown = replace(shown, sites=sites, by_site=each_site(run, panel, x, figures))
    elif len(continuous) == 2 and np.ptp(problem.rows.x[:, list(continuous)], axis=0).all():
        shown = Scene(sheet=sheet(problem))
    else:
        shown = Scene(slices=_slices(problem, named))
    if not shown.series:
        shown = replace(shown, sample=sample)
    views = [shown.series, shown.detail, shown.forecast, shown.sheet, shown.sample]
    asked: list[View] = [v for v in (*views, *shown.slices, *shown.panels) if v and not v.curves]
    shown = replace(shown, errors=answer(asked, fitted, problem, run.level))
    if not problem.likelihood.spec.conjugate:
        return shown
    slices = tuple(_with_residuals(view, sample, problem, chosen) for view in shown.slices)
    return replace(shown, slices=slices)


def _reach(run: Run, problem: Problem, along: int, whole: bool) -> tuple[float, float]:
    """The range of the data and of the rows asked for."""
    asked = [run.asked.x[:, along]] if whole and run.asked else []
    values = np.concatenate([problem.rows.x[:, along], *asked])
    return float(np.nanmin(values)), float(np.nanmax(values))


def _series(run: Run, problem: Problem, named: Named, whole: bool) -> Scene:
    def between(start: float, end: float) -> Transect:
        times = grids.spaced(start, end, step)
        if problem.encoding.covariates and len(known) <= grids.MAX_CURVE_POINTS:
            own = known[(start <= known[:, 0]) & (known[:, 0] <= end), 0]
            times = np.unique(own) if len(own) >= grids.MIN_CURVE_POINTS else np.union1d(times, own)
        view = grids.with_covariates(grids.transect(problem, np.zeros(1), 0, times), problem, known)
        return grids.with_data(view, problem)

    known = np.vstack([problem.rows.x, run.asked.x]) if whole and run.asked else problem.rows.x
    first, last = problem.rows.x[:, 0].min(), problem.rows.x[:, 0].max()
    start, end = _reach(run, problem, 0, whole)
    step = finest_step(problem.terms, named, 0)
    # Detail much finer than the data's spacing comes from the prior, so it is not resolved.
    step = max(step, (last - first) / len(problem) / STEPS_PER_LENGTHSCALE) or step
    if start == end:
        half = STEPS_PER_LENGTHSCALE**2 * step if np.isfinite(step) else 1.0
        start, end = start - half, end + half
    series, detail, forecast = between(start, end), None, None

    def own() -> Transect:
        every = np.arange(len(problem))
        return stored_series(run, *stored(run), 0, every, grids.observed(problem))

    if whole and end - start > 2 * grids.MAX_CURVE_POINTS * step:
        # A coarse grid would alias the curve, so the predictions at the table's rows are drawn.
        series = own()
        detail = between(max(first, last - DETAIL_STEPS * step), last)
    if whole and run.asked and end > last > first:
        shortest = min(
            MIN_HISTORY * (last - first), DETAIL_STEPS * step / 2, MAX_HISTORY * (end - last)
        )
        since = last - max(HISTORY * (end - last), shortest)
        if since > first:
            detail, forecast = None, between(since, end)
    exposures = [r.exposure for r in (problem.rows, run.asked) if r and r.exposure is not None]
    counted = exposures and problem.likelihood.spec.support.counts
    changes = counted and np.nanmax(every := np.concatenate(exposures)) > np.nanmin(every)
    by_site = (
        (own(),) if whole and changes and len(Groups.of(problem.inputs)) == len(problem) else ()
    )
    return Scene(series=series, detail=detail, forecast=forecast, by_site=by_site)


def _slices(problem: Problem, named: Named) -> tuple[Transect, ...]:
    """A slice along each input; of very many, those along which the function changes fastest."""
    steps = np.array(
        [finest_step(problem.terms, named, i) for i in range(len(problem.encoding.inputs))]
    )
    changes = np.ptp(problem.rows.x[:, : len(steps)], axis=0) / steps
    held = grids.typical(problem)
    views = []
    for i in sorted(np.argsort(-changes, kind="stable")[:MAX_SLICES].tolist()):
        values = np.unique(problem.rows.x[:, i])
        if len(values) != 2:  # Between the two codes of a yes or no, a curve means nothing.
            values = grids.across(problem, i, steps[i], SLICE_POINTS)
        views.append(grids.transect(problem, held, i, values))
    return tuple(views)


def _with_residuals(
    view: Transect, sample: RowSample, problem: Problem, chosen: Indices
) -> Transect:
    """Partial residuals: each row's residual, added to the slice at that row's input."""

    def fitted(view: View) -> Vector:
        return problem.response.forward(next(iter(view.curves.values())).centre)

    x, residual = sample.rows.x[:, view.along], problem.y[chosen] - fitted(sample)
    if view.along not in problem.encoding.continuous:
        x, residual = x[np.isin(x, view.x)], residual[np.isin(x, view.x)]
    order = np.argsort(view.x)  # Labels stand in a reader's order, not in that of their codes.
    on_slice = np.interp(x, view.x[order], fitted(view)[order])
    partial = problem.response.inverse(on_slice + residual)
    return replace(view, data=Marks(x, partial))
