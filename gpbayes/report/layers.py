"""Put the layers of a chart on a pair of axes."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colorizer import Colorizer
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from matplotlib.dates import date2num
from scipy.ndimage import zoom

from gpbayes.records.charts import Band, Chart, Layer, Line, Places, Points, Rule, Spans, Surface
from gpbayes.records.overplotting import distinct_points, envelope, turning_points
from gpbayes.report.theme import COLOURS, DIVERGING, INK, SEQUENTIAL
from gpbayes.tables.arrays import Vector

INTRICATE = 400  # A line with more vertices than this is drawn thin.
# With more markers than these, a bitmap is smaller than vector shapes.
MAX_VECTOR_DOTS, MAX_VECTOR_PLACES = 8_000, 100
MAX_NAMED_PLACES = 30  # More names would run into one another. Pointing at a place still names it.
MAX_NAME_LENGTH = 20
EDGE = 0.1  # Within this share of a map's side, a name is written inwards.
SHADES = 21  # Steps of colour read as contours, and compress far better than a gradient.


def is_dates(values: Any) -> bool:
    """Whether coordinates are dates."""
    return bool(np.asarray(values).dtype.kind == "M")


def positions(values: Any) -> Vector:
    """Coordinates as numbers; dates are days, as matplotlib counts them."""
    numbers: Any = date2num(values) if is_dates(values) else values  # type: ignore[no-untyped-call]
    return np.asarray(numbers, dtype=float)


def one_line(text: str, length: int) -> str:
    """Text that fits on a chart: no control characters, and shortened in its middle."""
    text = "".join(character if character.isprintable() else " " for character in text)
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[len(text) - (length - 1) // 2 :]}"


def coloured(chart: Chart) -> list[Surface | Places]:
    """The layers that show values as colours."""
    return [layer for layer in chart.layers if isinstance(layer, Surface | Places)]


def colour_scale(chart: Chart) -> tuple[Colorizer, str] | None:
    """The scale that a chart's coloured layers share, and its label."""
    if not (shaded := coloured(chart)):
        return None
    first = shaded[0]
    diverging = isinstance(first, Surface) and first.diverging
    norm = CenteredNorm() if diverging else LogNorm() if first.log else Normalize()
    scale = Colorizer(colormaps[DIVERGING if diverging else SEQUENTIAL].resampled(SHADES), norm)
    covers = first.covers if isinstance(first, Surface) else ()
    drawn = (layer.cells if isinstance(layer, Surface) else layer.values for layer in shaded)
    values = np.concatenate([covers, *(each.ravel() for each in drawn)])
    scale.autoscale(np.ma.masked_where(~np.isfinite(values) | (first.log & (values <= 0)), values))
    return scale, first.label


def add(axes: Axes, layer: Layer, chart: Chart, scale: Colorizer | None, columns: int) -> Artist:
    """Draw one layer on axes so many pixels wide, and return what stands for it in a legend."""
    match layer:
        case Line():
            x, y = positions(layer.x), positions(layer.y)
            kept = turning_points(y, columns)
            return axes.plot(
                x[kept],
                y[kept],
                color=COLOURS[layer.tone],
                linewidth=0.9 if layer.thin or len(kept) > INTRICATE else 1.6,
                linestyle=(0, (3.5, 2.5)) if layer.dashed else "-",
                zorder=4 if len(kept) == len(layer.y) else 2,  # A solid mass would hide the data.
            )[0]
        case Band():
            x, lower, upper = envelope(positions(layer.x), layer.lower, layer.upper, columns)
            return axes.fill_between(
                x, lower, upper, color=COLOURS[layer.tone], alpha=0.22, linewidth=0
            )
        case Points():
            return _points(axes, layer, chart, columns)
        case Rule():
            style: dict[str, Any] = {"color": COLOURS[layer.tone], "linewidth": 1, "linestyle": ":"}
            if layer.y is not None:
                return axes.axhline(layer.y, **style)
            return axes.axvline(float(positions(layer.x)), **style)
        case Spans():
            ends = zip(positions(layer.starts), positions(layer.ends), strict=True)
            boxes = PolyCollection(
                [[(start, 0), (start, 1), (end, 1), (end, 0)] for start, end in ends],
                transform=axes.get_xaxis_transform(),
                facecolor=COLOURS[layer.tone],
                alpha=0.2,
                zorder=0.8,
            )
            return axes.add_collection(boxes, autolim=False)
        case Surface():
            return _surface(axes, layer, scale)
        case Places():
            x, y = positions(layer.x), positions(layer.y)
            kept = distinct_points(x, y, columns)
            if 0 < len(layer.names) <= MAX_NAMED_PLACES:
                _name_places(axes, x, y, layer.names)
            return axes.scatter(
                x[kept],
                y[kept],
                c=layer.values[kept],
                s=_marker_size(len(kept)) ** 2 * 2.2,
                colorizer=scale,
                edgecolors="white",
                linewidths=0.4,
                rasterized=len(kept) > MAX_VECTOR_PLACES,
            )


def _name_places(axes: Axes, x: Vector, y: Vector, names: tuple[str, ...]) -> None:
    """Write each name on the side of its marker that faces away from the nearest other."""
    axes.margins(0.2, 0.1)
    scaled = np.column_stack([v / (np.ptp(v) or 1) for v in (x, y)])
    for at, place, name in zip(zip(x, y, strict=True), scaled, names, strict=True):
        distances = np.linalg.norm(scaled - place, axis=1)
        away = place - scaled[np.where(distances > 0, distances, np.inf).argmin()]
        right, above = away >= 0
        share = place[0] - scaled[:, 0].min()
        right = share < EDGE or (right and share < 1 - EDGE)
        axes.annotate(
            one_line(name, MAX_NAME_LENGTH),
            at,
            (5 if right else -5, 2 if above else -2),
            textcoords="offset points",
            ha="left" if right else "right",
            va="center",
            color=INK,
            fontsize="small",
        )


def _surface(axes: Axes, surface: Surface, scale: Colorizer | None) -> Artist:
    x, y = positions(surface.x), positions(surface.y)
    axes.grid(False)
    axes.margins(0)
    if not surface.smooth:
        return axes.pcolormesh(x, y, surface.values, colorizer=scale, rasterized=True)
    (left, right), (bottom, top) = (
        (1.5 * v[0] - v[1] / 2, 1.5 * v[-1] - v[-2] / 2) for v in (x, y)
    )
    values = surface.values
    if surface.shown is not None:
        factors = np.divide(surface.shown.shape, values.shape)
        finer = zoom(values, factors, order=1, mode="nearest", grid_mode=True)
        values = np.where(surface.shown, finer, np.nan)
    return axes.imshow(
        values,
        colorizer=scale,
        extent=(left, right, bottom, top),
        origin="lower",
        aspect="auto",
        interpolation="bilinear",
        interpolation_stage="data",
    )


def _points(axes: Axes, points: Points, chart: Chart, columns: int) -> Artist:
    x, y = positions(points.x), positions(points.y)
    with np.errstate(divide="ignore", invalid="ignore"):
        kept = distinct_points(np.log(x) if chart.log_x else x, y, columns)
    x, y, colour, dense = x[kept], y[kept], COLOURS[points.tone], len(kept) > MAX_VECTOR_DOTS
    if dense and points.tone == "data":  # A bitmap keeps its colour on a dark page.
        colour = COLOURS["reference"]
    if points.error is not None:
        error = points.error[kept]
        # One broken line draws far faster than a line for each bar.
        ends = np.column_stack([y - error, y + error, np.full(len(y), np.nan)]).ravel()
        axes.plot(x.repeat(3), ends, color=colour, linewidth=0.7, alpha=0.5, rasterized=dense)
    return axes.plot(
        x,
        y,
        "o",
        color=colour,
        markersize=_marker_size(len(points.y)),
        markeredgewidth=0,
        alpha=0.75,
        rasterized=dense,
        zorder=3 if points.tone == "data" else 5,
    )[0]


def _marker_size(count: int) -> float:
    return float(np.clip(9 / max(count, 1) ** 0.2, 1.2, 4.5))
