"""Render a page as one HTML file that needs nothing else."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.resources import files
from urllib.parse import quote

import jinja2

from gpbayes.records.charts import (
    Callout,
    Cell,
    Chart,
    Figure,
    Layer,
    Page,
    Places,
    Surface,
    TextTable,
)
from gpbayes.records.formatting import number
from gpbayes.report.drawing import PAGE_WIDTH, PHONE_WIDTH, Picture, easel
from gpbayes.report.glossary import explained
from gpbayes.report.readings import packed, zoomable
from gpbayes.report.theme import COLOURS, DARK, INK, PAPER

SMALL_CHARTS = 4  # A row of at least this many charts is shown two abreast on a phone.
_NUMERIC = re.compile(r"(?:[-−+\d.,%±∞†e()> ]|to |of |fixed at .*)*")
# These two find where escaped text must not wrap, and where it may.
_DATE = re.compile(r"\b\d{4}-\d\d-\d\d(?!\d)")
_DOTTED = re.compile(r"(?<=[a-z\d]\.)(?=[a-z]{3})")  # As in season.periodic.lengthscale.


def render(page: Page) -> str:
    """The page as self-contained HTML. It is whole without its script, and deterministic."""
    script = _script(page)
    with easel() as svg:
        return _TEMPLATE.render(
            page=explained(page),
            draw=partial(_drawn, svg),
            script=script,
            script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gpbayes.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        kind=lambda exhibit: type(exhibit).__name__.lower(),
        number=number,
        whole_dates=partial(_DATE.sub, r"<time>\g<0></time>"),
        break_at_dots=partial(_DOTTED.sub, "<wbr>"),
        base64=_base64,
        halved=lambda figure: replace(figure, columns=2),
        description=_description,
        legend=_legend,
        numeric_columns=_numeric_columns,
    )
    colours = {"ink": INK, "paper": PAPER} | {str(tone): each for tone, each in COLOURS.items()}
    environment.globals.update(colours=colours, dark=DARK, small_charts=SMALL_CHARTS, asset=_asset)
    return environment.get_template("page.html")


def _asset(name: str) -> str:
    return files("gpbayes.report").joinpath("templates", name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _script(page: Page) -> str:
    """Only what the page's figures need. It holds no text of the user's."""
    figures = [figure for figure in _figures(page) if figure.interactive]
    library = f"/* {_asset('uplot/LICENSE')} */{_asset('uplot/uPlot.iife.min.js')}"
    return library * any(map(zoomable, figures)) + _asset("page.js") * bool(figures)


def _figures(page: Page) -> Iterator[Figure]:
    for exhibit in (each for section in page.sections for each in section.exhibits):
        figure = exhibit.figure if isinstance(exhibit, Callout) else exhibit
        if isinstance(figure, Figure):
            yield figure


def _drawn(svg: Callable[[Chart, float], Picture], figure: Figure) -> tuple[list[list[str]], str]:
    """Each chart as data URLs, at its width on the page and on a phone; and their readings."""
    widths = [PAGE_WIDTH, PHONE_WIDTH] if figure.columns == 1 else [PAGE_WIDTH / figure.columns]
    pictures = [[svg(chart, width) for width in widths] for chart in figure.charts]
    urls = [[_data_url(picture.svg) for picture in each] for each in pictures]
    frames = [[picture.frame for picture in each] for each in pictures]
    return urls, packed(figure, frames) if figure.interactive else ""


def _data_url(svg: bytes) -> str:
    """A fifth shorter than Base64. With no apostrophe or ampersand, it can stand in quotes."""
    return "data:image/svg+xml," + quote(svg, safe='<>="/:;,(){}@+')


def _description(chart: Chart) -> str:
    """What a chart shows, for a reader who cannot see it."""
    axes = " against ".join(label for label in (chart.y_label, chart.x_label) if label)
    shown = ", ".join(dict.fromkeys(layer.label for layer in chart.layers if layer.label))
    return ". ".join(part for part in (chart.title, axes, shown) if part) or "Chart"


def _legend(figure: Figure) -> list[Layer]:
    layers = (layer for chart in figure.charts for layer in chart.layers if layer.label)
    keyed = {layer.label: layer for layer in layers if not isinstance(layer, Surface | Places)}
    return list(keyed.values())


def _numeric_columns(grid: TextTable) -> set[int]:
    """The columns that are set to the right: those that hold numbers, as such or as text."""

    def numeric(cell: object) -> bool:
        return (
            bool(_NUMERIC.fullmatch(cell)) if isinstance(cell, str) else not isinstance(cell, Cell)
        )

    rows = [row for row in grid.rows if len(row) == len(grid.header) > 1]
    columns = enumerate(zip(*rows, strict=True))
    return {i for i, cells in columns if all(map(numeric, cells)) and set(cells) - {"", None}}


# A check imports this module while it waits for PyMC, so compiling here costs it no time.
_TEMPLATE = _template()
