"""Maps of a function of two inputs, over the ground that was sampled."""

from typing import Any

import numpy as np

from gpbayes.records.answers.phrases import Phrases
from gpbayes.records.charts import Chart, Figure, Layer, Places, Points, Surface
from gpbayes.records.engine_names import engine_name, opening
from gpbayes.records.formatting import percent
from gpbayes.records.plot_data import Sheet
from gpbayes.records.run import Run
from gpbayes.report import names
from gpbayes.report.curves import MATERIAL
from gpbayes.tables.arrays import Vector

MAX_MARKERS = 1_500  # More would hide the surface under them.
MAX_ELONGATION = 3  # A longer map is stretched, or it would be a sliver.
MIN_HEIGHT, MAX_HEIGHT = 0.9, 1.55  # Of a map, as a multiple of a chart's usual height.


def maps_figure(run: Run, sheet: Sheet) -> Figure:
    """The fit, and the width of its interval in the same unit."""
    problem, own, words = run.problem, next(iter(sheet.curves.values())), Phrases(run)
    at = [names.decoded(problem, i, v) for i, v in zip(sheet.inputs, sheet.places.T, strict=True)]
    marked = len(sheet.places) <= MAX_MARKERS
    observed = [Places(at[0], at[1], sheet.observed, "observed")] * marked
    dots = [Points(at[0], at[1], tone="alert")] * marked
    ends = tuple(end.reshape(len(sheet.y), -1) for end in (own.lower, own.upper))
    width, log = own.upper - own.lower, names.spans_decades(problem, own.centre)
    uncertainty = f"Uncertainty: width of the {percent(run.level)} interval"
    charts = (
        _map(run, sheet, f"Fitted {words.function}", own.centre, *observed, log=log, interval=ends),
        _map(run, sheet, uncertainty, width, *dots, log=log and bool((width > 0).all())),
    )
    caption = "Markers are the observations; on the map of the fit they share its colours."
    if not marked:
        caption = f"The {len(sheet.places):,} observations are too many to mark."
    if sheet.sampled is not None and not sheet.sampled.all():
        caption += " Blank areas lie far from every observation."
    if len(problem.encoding.inputs) > 2:
        caption += " Each group is held at its commonest label."
    return Figure(charts, caption + names.scale_note(run), columns=2)


def engine_maps(run: Run, sheet: Sheet) -> Figure:
    """Each other engine's map, and its difference from the closed form's."""
    (_, own), *others = sheet.curves.items()
    charts, log = [], names.spans_decades(run.problem, own.centre)
    for engine, curve in others:
        assert curve.difference is not None
        name = engine_name(engine)
        fitted, apart = (
            f"Fitted {Phrases(run).function}, from {name}",
            f"{opening(name)} − closed form",
        )
        charts += [
            _map(run, sheet, fitted, curve.centre, log=log),
            _map(
                run,
                sheet,
                apart,
                curve.difference,
                label="posterior sds",
                diverging=True,
                covers=MATERIAL,
            ),
        ]
    return Figure(tuple(charts), "", columns=2)


def _map(run: Run, sheet: Sheet, title: str, values: Vector, *over: Layer, **style: Any) -> Chart:
    problem, (first, second) = run.problem, sheet.inputs
    x, y = names.decoded(problem, first, sheet.x), names.decoded(problem, second, sheet.y)
    style = {"label": names.function_name(problem), "shown": sheet.sampled, **style}
    equal = sheet.to_scale and x.dtype == y.dtype == float and fits_to_scale(x, y)
    return Chart(
        (Surface(x, y, values.reshape(len(y), len(x)), smooth=True, **style), *over),
        names.input_name(problem, first),
        names.input_name(problem, second),
        title,
        equal=equal,
        height=map_height(x, y) if equal else MAX_HEIGHT,
        geographic=sheet.inputs in problem.encoding.spheres,
    )


def map_height(x: Vector, y: Vector) -> float:
    """The height of a chart that a map to scale nearly fills: a square one takes the most."""
    return float(np.clip(MAX_HEIGHT * np.ptp(y) / np.ptp(x), MIN_HEIGHT, MAX_HEIGHT))


def fits_to_scale(x: Vector, y: Vector) -> bool:
    """Whether a map of these coordinates is squat enough to be drawn to scale."""
    return bool(np.ptp(y) / MAX_ELONGATION < np.ptp(x) < MAX_ELONGATION * np.ptp(y))
