"""The data and the fit: as a curve, maps, slices or a panel for each site."""

from dataclasses import replace

import numpy as np

from gpbayes.records.exhibits import (
    Chart,
    Exhibit,
    Figure,
    Line,
    Places,
    Points,
    Rule,
    Section,
    Surface,
)
from gpbayes.records.run import Run
from gpbayes.records.views import Sample, Scene, Sheet, Transect, Views
from gpbayes.report import names
from gpbayes.report.curves import curve_chart, difference_chart
from gpbayes.report.sites import panels_figure, sites_figures
from gpbayes.report.words import counted, number
from gpbayes.spec.model import Likelihood
from gpbayes.tables.arrays import Vector
from gpbayes.tables.problem import Problem

CALIBRATION_BINS = 8


def fit_figure(run: Run, views: Views) -> Figure:
    """The figure that best shows the data and the fit."""
    return _figures(run, views.scene)[0]


def fit_section(run: Run, views: Views) -> Section:
    """Every figure of the fit, and what its bands mean."""
    exhibits: list[Exhibit] = [*_figures(run, views.scene)]
    if run.method != "bayes" and run.problem.free:
        estimate = "MAP" if run.method == "map" else "maximum-likelihood"
        exhibits.append(
            f"The bands take the {estimate} hyperparameters as known, so they are narrower than "
            "those of a fit that averages over them (--method bayes)."
        )
    if views.subset and run.comparison:
        checked = counted(run.comparison.rows_checked, "row")
        exhibits += [f"The cross-check used {checked}. Both engines, fitted to those alone:"]
        exhibits.append(_figures(run, views.subset)[0])
    if views.draws > 1 and (views.subset or _compared(views.scene)):
        exhibits.append(
            "Each engine's curves here average a small sample of its hyperparameter draws, so "
            "their difference holds some Monte Carlo error. The checks measure that error."
        )
    return Section("Data and fit", tuple(exhibits))


def _compared(scene: Scene) -> bool:
    views = (scene.series, scene.detail, scene.forecast, scene.sample)
    return any(len(view.curves) > 1 for view in views if view)


def _figures(run: Run, scene: Scene) -> list[Figure]:
    problem, level, figures = run.problem, run.level, []
    rows = len(scene.series.data.x) if scene.series and scene.series.data else len(problem)
    for view, caption in (
        (scene.series, f"The fit to {counted(rows, 'row')}."),
        (scene.detail, "The end of the series, close up."),
        (scene.forecast, "The forecast, close up."),
    ):
        if view:
            whole = view is scene.series
            differs = whole or (scene.series is not None and len(scene.series.curves) == 1)
            charts = curve_chart(problem, view, level), differs and difference_chart(problem, view)
            caption += _scale_note(problem) if whole else ""
            figures.append(Figure(tuple(chart for chart in charts if chart), caption))
    if scene.sheet:
        figures.append(_maps(problem, scene.sheet))
    if scene.slices:
        figures.append(_slices(problem, scene.slices, level))
    if scene.panels:
        figures.append(panels_figure(problem, scene, level))
    if scene.sites:
        figures += sites_figures(problem, scene.sites)
    if scene.sample:
        figures.append(_against_data(problem, scene.sample))
    return figures


def _scale_note(problem: Problem) -> str:
    if not problem.response.transform:
        return ""
    return f" The model fits {problem.response.label}; this is the original scale."


def _maps(problem: Problem, sheet: Sheet) -> Figure:
    first, second = sheet.inputs
    x, y = names.decoded(problem, first, sheet.x), names.decoded(problem, second, sheet.y)
    at = [names.decoded(problem, i, v) for i, v in zip(sheet.inputs, sheet.places.T, strict=True)]
    sites = Points(at[0], at[1], "observations", "data")
    lengths = (f.lengthscales for term in problem.terms for f in term.factors)
    isotropic = any(len(each) > 1 and len(set(each)) == 1 for each in lengths)
    blank = Chart(
        (),
        names.input_name(problem, first),
        names.input_name(problem, second),
        equal=isotropic and x.dtype == y.dtype == float and 1 / 3 < np.ptp(x) / np.ptp(y) < 3,
        height=1.55,
    )

    def chart(title: str, values: Vector, *over: Points | Places, diverging: bool = False) -> Chart:
        surface = Surface(x, y, values.reshape(len(y), len(x)), diverging=diverging)
        return replace(blank, layers=(surface, *over), title=title)

    (_, own), *others = sheet.curves.items()
    what = f"{'Median' if problem.response.transform else 'Mean'} {names.function_name(problem)}"
    spread = problem.response.label if problem.response.transform else names.function_name(problem)
    observed = Places(at[0], at[1], sheet.observed)
    charts = [chart(what, own.centre, observed), chart(f"Sd of {spread}", own.sd, sites)]
    for engine, curve in others:
        assert curve.difference is not None
        name = names.engine_name(engine)
        charts.append(chart(f"{what}, from {name}", curve.centre, observed))
        title = f"{names.opening(name)} − closed form, in posterior sds"
        charts.append(chart(title, curve.difference, diverging=True))
    caption = "Markers on a map of the function show the observations, on the same colour scale."
    if len(problem.encoding.inputs) > 2:
        caption += " Each group is held at its commonest label."
    return Figure(tuple(charts), caption + _scale_note(problem), columns=2)


def _slices(problem: Problem, slices: tuple[Transect, ...], level: float) -> Figure:
    bounds = [(c.lower, c.upper) for view in slices for c in view.curves.values()]
    values = np.concatenate(
        [*np.concatenate(bounds, axis=1), *(v.data.y for v in slices if v.data)]
    )
    covers = float(values.min()), float(values.max())
    charts = tuple(
        curve_chart(problem, _function_only(view), level, data="partial residuals", y_covers=covers)
        for view in slices
    )
    caption = "The fit along each input"
    if len(slices) < len(problem.encoding.inputs):
        caption = f"The fit along the {len(slices)} inputs that it changes fastest with"
    if len(problem.encoding.inputs) > 1:
        caption += ", with the others held at their median or commonest value"
    if slices[0].data:
        caption += ". A partial residual is one row's residual, added to the curve at its input"
    return Figure(charts, f"{caption}.{_scale_note(problem)}", min(len(charts), 3))


def _function_only(view: Transect) -> Transect:
    curves = {k: replace(c, obs_lower=None, obs_upper=None) for k, c in view.curves.items()}
    return replace(view, curves=curves)


def _against_data(problem: Problem, sample: Sample) -> Figure:
    """Observed against fitted, and the engines' difference, at some of the table's rows."""
    (_, own), *others = sample.curves.items()
    what, rows = names.function_name(problem), len(sample.observed)
    points = Points(own.centre, sample.observed)
    if problem.likelihood is Likelihood.BERNOULLI:
        bins = np.array_split(np.argsort(own.centre), min(rows, CALIBRATION_BINS))
        fitted, share = (np.array([v[b].mean() for b in bins]) for v in (points.x, points.y))
        error = np.sqrt(fitted * (1 - fitted) / [len(each) for each in bins])
        points = Points(fitted, share, "share in equal bins, ± 1 standard error", error=error)
    ends = np.array([points.x.min(), points.x.max()])
    equal = Line(ends, ends, "observed = fitted", "reference", dashed=True)
    charts = [Chart((equal, points), f"fitted {what}", "observed", "Observed against fitted")]
    caption = f"At {counted(rows, 'row')} of the table. The fit has seen them, so this flatters it."
    for engine, curve in others:
        assert curve.difference is not None
        apart = Points(own.centre, curve.difference, tone="second")
        title = f"Difference of the means: {names.engine_name(engine)} − closed form"
        charts.append(
            Chart(
                (Rule(y=0), apart), f"fitted {what}", "posterior sds", title, y_covers=(-0.25, 0.25)
            )
        )
    return Figure(tuple(charts), caption, columns=2)


def components_section(run: Run, views: Views) -> Section | None:
    """Each additive part with its band, and the fitted size of any season."""
    if not views.components:
        return None
    problem, charts, sizes = run.problem, [], []
    for part in views.components:
        chart = curve_chart(problem, part.transect, run.level, y_label=names.latent_name(problem))
        shown = f", last {part.cycles} cycles" if part.cycles else ""
        charts.append(replace(chart, title=part.name + shown))
        if part.size is not None:
            sizes.append(
                f'The fitted "{part.name}" spans {number(part.size, 3)} in '
                f"{names.latent_name(problem)} from trough to peak, over the cycles shown."
            )
    if sizes:
        sizes.append(
            "That is the size of the season; the kernel's amplitude is only its prior scale."
        )
    caption = (
        "The parts add up to the function, less its mean. The data cannot tell which part holds "
        "a constant offset, so a part's band can be far wider than that of their sum."
    )
    if len(problem.encoding.inputs) > 1:
        caption += " Other inputs are held at their median or commonest value."
    figure = Figure(tuple(charts), caption, columns=3 if len(charts) in (3, 5, 6, 9) else 2)
    return Section("Components", (figure, " ".join(sizes)) if sizes else (figure,))
