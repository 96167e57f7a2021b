"""The two engines' fits side by side, and how far apart they lie."""

from dataclasses import replace

import numpy as np

from gpbayes.records.answers.phrases import Phrases
from gpbayes.records.charts import Chart, Exhibit, Figure, Points, Rule, Section
from gpbayes.records.engine_names import engine_name, opening
from gpbayes.records.formatting import counted
from gpbayes.records.plot_data import PlotData, RowSample, Scene
from gpbayes.records.run import Run
from gpbayes.report import names
from gpbayes.report.curves import MATERIAL, difference_chart
from gpbayes.report.fit import figures
from gpbayes.report.maps import engine_maps


def engines_section(run: Run, views: PlotData) -> Section | None:
    """Where the engines' fits differ, if a second one was drawn."""
    exhibits: list[Exhibit] = [*_differences(run, views.scene)]
    for aside in views.asides:
        terms = "at the same hyperparameters" if aside.one_point else "each with its own posterior"
        if run.comparison and run.comparison.rows_checked < len(run.problem):
            terms = f"fitted to the {counted(run.comparison.rows_checked, 'row')} checked, {terms}"
        if not aside.scene.errors:
            both = [] if aside.scene.sheet else figures(run, aside.scene)[:1]
            exhibits += [f"The two engines, {terms}:", *both, *_differences(run, aside.scene)]
    averaged = [views.scene, *(aside.scene for aside in views.asides if not aside.one_point)]
    if run.problem.free and views.same_draws:
        exhibits.append(
            "Both engines' curves on this page average the same few draws of the hyperparameters. "
            "The checks compare each engine's predictions from its own draws."
        )
    elif run.problem.free and any(map(_compared, averaged)):
        exhibits.append(
            "Each engine's curves on this page average a small sample of its hyperparameter "
            "draws, so their difference holds some Monte Carlo error. The checks measure it."
        )
    for scene in (views.scene, *(aside.scene for aside in views.asides)):
        exhibits += [
            f"{opening(engine_name(engine))} is not drawn: it raised {error}"
            for engine, error in scene.errors.items()
        ]
    return Section("The two engines", tuple(exhibits)) if exhibits else None


def _compared(scene: Scene) -> bool:
    views = (scene.series, scene.detail, scene.forecast, scene.sample)
    return any(len(view.curves) > 1 for view in views if view)


def _differences(run: Run, scene: Scene) -> list[Figure]:
    shown = []
    views = (scene.series, scene.detail, scene.forecast)
    if view := next((each for each in views if each and len(each.curves) > 1), None):
        shown.append(Figure(tuple(filter(None, [difference_chart(run.problem, view)])), ""))
    if scene.sheet and len(scene.sheet.curves) > 1:
        shown.append(engine_maps(run, scene.sheet))
    if scene.sample and len(scene.sample.curves) > 1:
        shown.append(_at_rows(run, scene.sample))
    return shown


def _at_rows(run: Run, sample: RowSample) -> Figure:
    problem = run.problem
    (_, own), *others = sample.curves.items()
    blank, x, charts = Chart((), f"fitted {Phrases(run).heading}"), own.centre, []
    rows = counted(len(sample.rows), "row")
    caption = f"At {rows} of the table."
    if sample.observed is None:
        caption = f"At the {rows} that were predicted."
        if problem.encoding.continuous == (0,):
            blank = Chart((), names.input_name(problem, 0))
            x = names.decoded(problem, 0, sample.rows.x[:, 0])
    for engine, curve in others:
        assert curve.difference is not None
        name = engine_name(engine)
        apart = Rule(y=0), Points(x, curve.difference, tone="second")
        title = f"Difference of the fits: {name} − closed form"
        charts.append(
            replace(blank, layers=apart, y_label="posterior sds", title=title, y_covers=MATERIAL)
        )
        if sample.observed is None and np.isfinite(curve.sd).any():
            ratio = (
                Rule(y=1),
                Points(x, curve.sd / np.where(own.sd > 0, own.sd, np.nan), tone="second"),
            )
            title = f"Ratio of the sds: {name} / closed form"
            charts.append(
                replace(blank, layers=ratio, y_label="ratio", title=title, y_covers=(0.9, 1.1))
            )
    return Figure(tuple(charts), caption, columns=2)
