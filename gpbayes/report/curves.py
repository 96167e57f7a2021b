"""Charts of a function along one input."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpbayes.records.charts import (
    TONES,
    Band,
    Chart,
    Coordinates,
    Layer,
    Line,
    Points,
    Rule,
    Spans,
)
from gpbayes.records.engine_names import engine_name
from gpbayes.records.formatting import percent
from gpbayes.records.plot_data import Curve, Transect
from gpbayes.report import names
from gpbayes.tables.arrays import Vector
from gpbayes.tables.problem import Problem

MATERIAL = (-0.25, 0.25)  # A chart of differences spans at least this range, in posterior sds.
LABEL_WIDTH = 0.35  # A label's mark extends this far on either side of its tick.
ROUNDING = 1e-9  # A stored date may come back this share of the range beyond itself.
MAX_EDGE_VERTICES = 200  # A second engine's band gets edges only up to this many vertices.


def curve_chart(
    problem: Problem,
    view: Transect,
    level: float,
    *,
    data: str = "data",
    part: bool = False,
    counts: bool = False,
    **rest: object,
) -> Chart:
    """Each engine's curve and band, with the data. A `part` is one additive component.

    With `counts`, a rate of counts is multiplied by its exposure.
    """
    y_label = names.function_name(problem)
    if counts and problem.likelihood.spec.support.counts and problem.encoding.exposure:
        view, y_label = _as_counts(view), problem.response.name
    x, spread = _positions(problem, view)
    subject = "part" if part else "underlying value"
    fit = "fit (median)" if problem.skewed and not part else "fit"
    layers: list[Layer] = []
    if view.gaps is not None and len(view.gaps):
        starts, ends = (names.decoded(problem, view.along, edge) for edge in view.gaps.T)
        layers.append(Spans(starts, ends, "no data", "second" if len(view.curves) < 2 else "third"))
    for (engine, curve), tone in zip(view.curves.items(), TONES, strict=False):
        name = fit if tone == "first" else f"fit by {engine_name(engine)}"
        centre, lower, upper = (spread(v) for v in (curve.centre, curve.lower, curve.upper))
        if tone == "first":
            if band := _observation_band(problem, curve):
                label = f"{percent(level)} for a new observation"
                layers.append(Band(x, spread(band[0]), spread(band[1]), label, "reference"))
            layers.append(Band(x, lower, upper, f"{percent(level)} for the {subject}"))
            layers.append(Line(x, centre, name))
        else:
            layers.append(Line(x, centre, name, tone, dashed=True))
            edges = (lower, upper) if len(x) <= MAX_EDGE_VERTICES else ()
            layers += [Line(x, edge, tone=tone, dashed=True, thin=True) for edge in edges]
    if view.data:
        at = names.decoded(problem, view.along, view.data.x)
        if view.along not in problem.encoding.continuous:
            at = (view.data.x[:, None] == view.x).argmax(axis=1)
        label = data if view.data.error is None else f"{data} ± known error"
        layers.append(Points(at, view.data.y, label, error=view.data.error))
    if view.along in problem.encoding.continuous:
        last = problem.rows.x[:, view.along].max(keepdims=True)
        if view.x[-1] > last[0] + ROUNDING * np.ptp(view.x):
            layers.append(
                Rule(names.decoded(problem, view.along, last)[0], label="end of the data")
            )
    rest = {"y_label": y_label, **rest}
    return names.chart_along(problem, view.along, view.x, *layers, **rest)


def steady_exposure(problem: Problem, view: Transect) -> bool:
    """Whether a series of counts has one exposure, so that its rate is a count in other units."""
    seen, drawn = view.data.exposure if view.data else None, view.rows.exposure
    if seen is None or drawn is None or not problem.likelihood.spec.support.counts:
        return False
    return bool(len(seen)) and not np.ptp(np.concatenate([seen, drawn]))


def _as_counts(view: Transect) -> Transect:
    def scaled(curve: Curve) -> Curve:
        figures = ("centre", "lower", "upper", "obs_lower", "obs_upper")
        known = {name: values for name in figures if (values := getattr(curve, name)) is not None}
        return replace(curve, **{name: v * view.rows.exposure for name, v in known.items()})

    data = view.data
    if data and data.exposure is not None:
        data = replace(data, y=np.round(data.y * data.exposure))
    return replace(view, curves={k: scaled(curve) for k, curve in view.curves.items()}, data=data)


def difference_chart(problem: Problem, view: Transect) -> Chart | None:
    """How far each other engine's curve is from the closed form's."""
    x, spread = _positions(problem, view)
    lines = [
        Line(x, spread(curve.difference), tone=tone)
        for curve, tone in zip(view.curves.values(), TONES, strict=False)
        if curve.difference is not None
    ]
    if not lines:
        return None
    other = " and ".join(map(engine_name, list(view.curves)[1:]))
    return names.chart_along(
        problem,
        view.along,
        view.x,
        Rule(y=0),
        *lines,
        y_label="posterior sds",
        title=f"Difference of the curves: {other} − closed form",
        height=0.5,
        y_covers=MATERIAL,
    )


def _observation_band(problem: Problem, curve: Curve) -> tuple[Vector, Vector] | None:
    if problem.labels:  # A label's interval would nearly always cover both 0 and 1.
        return None
    if curve.obs_lower is None or curve.obs_upper is None or np.isnan(curve.obs_lower).all():
        return None
    return curve.obs_lower, curve.obs_upper


def _positions(problem: Problem, view: Transect) -> tuple[Coordinates, Callable[[Vector], Vector]]:
    """Where to draw a transect, and how to lay its values out: a label gets a short step."""
    if view.along in problem.encoding.continuous:
        return names.decoded(problem, view.along, view.x), np.asarray
    x = np.add.outer(np.arange(len(view.x)), [-LABEL_WIDTH, LABEL_WIDTH, LABEL_WIDTH]).ravel()
    return x, lambda values: np.multiply.outer(values, [1, 1, np.nan]).ravel()
