"""Draw figures with matplotlib, without pyplot and its global state."""

import io
import math
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.figure
import numpy as np
from matplotlib import dates, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG

from gpbayes.records.charts import Chart, Figure, Places, Surface
from gpbayes.records.formatting import number
from gpbayes.report import layers
from gpbayes.report.compact import compact
from gpbayes.report.layers import one_line
from gpbayes.report.theme import themed

PAGE_WIDTH = 9.0  # Inches, at the browser's 96 pixels to each.
PHONE_WIDTH = 3.7
CHARACTERS_PER_INCH = 14
COLUMNS_PER_INCH = 78  # Pixels, less the margins.
LINE_HEIGHT = 0.16
RASTER_DPI = 160
MAX_SLANTED_NAMES = 30  # More labels than this are thinned, and stay level.
MAX_TICK_DIGITS = 6  # Matplotlib takes a power of ten out of longer numbers.
SLANT = 40  # Degrees.
MAX_LATITUDE = 70  # Nearer a pole, a map drawn to scale would be a sliver.


# The axes' left, bottom, width and height as shares of a picture, and then the limits of x and y.
type Frame = tuple[float, ...]


class Picture(NamedTuple):
    """A chart as SVG, and where its values lie in it."""

    svg: bytes
    frame: Frame


class Drawing(matplotlib.figure.Figure):
    """A matplotlib figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def draw(figure: Figure) -> matplotlib.figure.Figure:
    """Draw a figure's charts side by side, with one legend under them.

    Returns
    -------
    matplotlib.figure.Figure
        A figure of your own to change, show or save; pyplot does not know of it.
    """
    columns = min(figure.columns, len(figure.charts))
    width = PAGE_WIDTH / columns
    heights = [_height(chart, width) + 0.2 for chart in figure.charts[::columns]]
    with themed():
        drawing = Drawing(figsize=(PAGE_WIDTH, sum(heights) + 0.3), layout="constrained")
        cells = drawing.add_gridspec(len(heights), columns, height_ratios=heights)
        keys: dict[str, Artist] = {}
        for position, chart in enumerate(figure.charts):
            axes = drawing.add_subplot(cells[position])
            keys = keys | fill(axes, chart, width)
            axes.set_title(one_line(chart.title, int(width * CHARACTERS_PER_INCH)))
        if keys:
            labels = [one_line(label, 60) for label in keys]
            drawing.legend(list(keys.values()), labels, loc="outside lower center", ncols=3)
    return drawing


@contextmanager
def easel() -> Iterator[Callable[[Chart, float], Picture]]:
    """Give a function that draws a chart as SVG, so many inches wide.

    Making axes and their ticks is half the work of a chart, so plain ones are used again.
    """
    spare: dict[tuple[bool, bool], Axes] = {}

    def svg(chart: Chart, width: float) -> Picture:
        kind, plain = (
            (chart.log_x, chart.bare_y),
            not (chart.equal or chart.x_names or layers.coloured(chart)),
        )
        axes = spare.get(kind) if plain else None
        axes = axes or matplotlib.figure.Figure(dpi=RASTER_DPI, frameon=False).add_axes(
            (0, 0, 1, 1)
        )
        picture = _svg(axes, chart, width)
        if plain:
            for artist in (*axes.lines, *axes.collections):
                artist.remove()
            axes.relim()
            spare[kind] = axes
        return picture

    with themed():
        yield svg


def _svg(axes: Axes, chart: Chart, width: float) -> Picture:
    """One chart, without its title and legend, which a page sets as text.

    The margins are fixed: that aligns charts, and takes a third of the time of fitting them.
    """
    height, drawing = _height(chart, width), axes.get_figure(root=True)
    assert drawing
    fill(axes, chart, width)
    digits = len(f"{max(map(abs, axes.get_ylim())):.0f}")
    longest_name = min(max(map(len, chart.y_names), default=0), _name_length(width))
    longest_name = longest_name or (digits + 1) * (digits <= MAX_TICK_DIGITS)
    label = LINE_HEIGHT * len(_y_label(chart, height).splitlines())
    left = max(0.55, 0.15 + longest_name / CHARACTERS_PER_INCH) + label
    left = 0.2 if chart.bare_y else left
    right = 1.05 if layers.coloured(chart) else 0.2
    drop = _slanted_drop(chart, width)
    bottom, top = (0.48 if chart.x_label else 0.3) + drop, 0.18
    inner = width - left - right, height - bottom - top
    drawing.set_size_inches(width, height)
    axes.set_position((left / width, bottom / height, inner[0] / width, inner[1] / height))
    if not chart.equal:  # Equal scales shrink the axes, and the labels have to follow.
        axes.xaxis.set_label_coords(0.5, -(0.3 + drop) / inner[1])
        axes.yaxis.set_label_coords((label - left) / inner[0], 0.5)
    axes.set_title("", y=1)  # Given no position, matplotlib measures every tick to find one.
    picture, nothing = io.BytesIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    FigureCanvasSVG(drawing).print_svg(picture, metadata=nothing)  # type: ignore[no-untyped-call]
    drawing.dpi = RASTER_DPI  # Saving a figure leaves its dpi at 72.
    frame = (*axes.get_position().bounds, *axes.get_xlim(), *axes.get_ylim())
    return Picture(compact(picture.getvalue()), tuple(map(float, frame)))


def _height(chart: Chart, width: float) -> float:
    return chart.height * (1.45 + 0.21 * width) + _slanted_drop(chart, width)


def _x_length(chart: Chart, width: float) -> int:
    return min(max(map(len, chart.x_names), default=1), _name_length(width))


def _level_names(chart: Chart, width: float) -> int:
    """How many of the names along x fit side by side."""
    return (int(width * CHARACTERS_PER_INCH) - 8) // (_x_length(chart, width) + 3)


def _slanted_drop(chart: Chart, width: float) -> float:
    """The inches that names along x need below the axis, if only a slant makes room for all."""
    room = min(MAX_SLANTED_NAMES, (width - 1) / (1.3 * LINE_HEIGHT))
    if not _level_names(chart, width) < len(chart.x_names) <= room:
        return 0.0
    return math.sin(math.radians(SLANT)) * _x_length(chart, width) / CHARACTERS_PER_INCH


def _y_label(chart: Chart, height: float) -> str:
    length = int((height - 0.3) * CHARACTERS_PER_INCH)
    return textwrap.fill(one_line(chart.y_label, 2 * length), length, max_lines=2, placeholder="…")


def _name_length(width: float) -> int:
    return int(0.3 * width * CHARACTERS_PER_INCH)


def fill(axes: Axes, chart: Chart, width: float) -> dict[str, Artist]:
    """Fill a pair of axes, and return the entries of its legend."""
    if chart.log_x:
        axes.set_xscale("log")
    scale, scale_label = layers.colour_scale(chart) or (None, "")
    keys = {}
    for layer in chart.layers:
        artist = layers.add(axes, layer, chart, scale, int(width * COLUMNS_PER_INCH))
        if layer.label and not isinstance(layer, Surface | Places):
            keys[layer.label] = artist
    height = _height(chart, width)
    across, up = int(width * CHARACTERS_PER_INCH) - 8, int(height * CHARACTERS_PER_INCH)
    if scale:
        bar = axes.inset_axes((1 + 0.1 / width, 0, 0.15 / width, 1))
        axes.figure.colorbar(
            matplotlib.colorizer.ColorizingArtist(scale), cax=bar, label=one_line(scale_label, up)
        ).outline.set_visible(False)
        _ticks(bar.yaxis, False, [], 5, 0)
    axes.update_datalim([(0, y) for y in chart.y_covers], updatex=False)
    axes.autoscale()
    if chart.bare_y:
        axes.set_ylim(bottom=0)
        axes.yaxis.set_visible(False)
        axes.spines["left"].set_visible(False)
    if chart.equal:
        latitude = np.clip(np.mean(axes.get_ylim()), -MAX_LATITUDE, MAX_LATITUDE) * chart.geographic
        axes.set_aspect(1 / np.cos(np.radians(latitude)))
    axes.set_xlabel(one_line(chart.x_label, across))
    axes.set_ylabel(_y_label(chart, height))
    x_count = int(1.7 + 0.85 * width)
    x_names = [one_line(name, _x_length(chart, width)) for name in chart.x_names]
    y_names = [one_line(name, _name_length(width)) for name in chart.y_names]
    slanted = _slanted_drop(chart, width) > 0
    most_names = len(x_names) if slanted else _level_names(chart, width)
    _ticks(axes.xaxis, _dated(chart, "x", "edges"), x_names, x_count, most_names)
    for name in axes.get_xticklabels() if slanted else ():
        name.set(rotation=SLANT, horizontalalignment="right", rotation_mode="anchor")
    _ticks(axes.yaxis, _dated(chart, "y"), y_names, int(1.5 + 1.3 * height), int(5 * height))
    if chart.geographic and axes.get_xlim()[1] > 180:
        axes.xaxis.set_major_formatter(lambda x, _: number(x - 360 * (x > 180), 8))
    return keys


def _dated(chart: Chart, *fields: str) -> bool:
    coordinates = (getattr(layer, name, None) for layer in chart.layers for name in fields)
    return any(map(layers.is_dates, coordinates))


def _ticks(axis: Axis, dated: bool, names: list[str], count: int, most_names: int) -> None:
    """About `count` ticks, with labels that need no mathematical typesetting."""
    axis.set_minor_locator(ticker.NullLocator())
    if names:
        step = -(-len(names) // most_names)
        axis.set_ticks(range(0, len(names), step), names[::step])
    elif dated:
        locator: Any = dates.AutoDateLocator(minticks=2, maxticks=count + 2)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif axis.get_scale() == "log":
        decades = np.ptp(np.log10(axis.get_view_interval()))
        multiples = (1, 2, 5) if decades < count / 3 else (1, 3) if decades < count / 2 else (1,)
        axis.set_major_locator(
            ticker.LogLocator(subs=multiples, numticks=count + 2)
            if decades > 0.9
            else ticker.MaxNLocator(count - 1, steps=[1, 2, 5, 10])
        )
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    else:
        axis.set_major_locator(ticker.MaxNLocator(count, steps=[1, 2, 5, 10], min_n_ticks=3))
        axis.set_major_formatter(ticker.ScalarFormatter())
