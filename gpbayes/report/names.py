"""What to call engines, inputs and the function in a report."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpbayes.records.answers.phrases import Phrases
from gpbayes.records.charts import Callout, Chart, Exhibit, Figure, Layer, Places, Surface
from gpbayes.records.formatting import number
from gpbayes.records.plot_data import Transect
from gpbayes.records.run import Run
from gpbayes.records.units import parameter_unit
from gpbayes.spec.wording import Wording
from gpbayes.tables.arrays import Array, Vector
from gpbayes.tables.inputs import LabelInput, TimeInput, table_values
from gpbayes.tables.problem import Parameter, Problem

WIDE_RANGE = 10  # The ratio of the largest value to the smallest.


def function_name(problem: Problem) -> str:
    """The function, on the table's scale."""
    name, exposure = problem.response.name, problem.encoding.exposure
    if problem.labels:
        return f"{problem.likelihood.spec.link.function} of {name}"
    return f"{name} / {exposure}" if exposure else name


def latent_name(problem: Problem) -> str:
    """The function, on the scale where it is a Gaussian process."""
    return problem.likelihood.spec.link.latent or problem.response.label


def relabelled(text: str, wording: Wording) -> str:
    """A name such as "log(price)" or "lon and lat", with each column's label in its place."""
    if not wording.labels:
        return text
    columns = "|".join(map(re.escape, sorted(wording.labels, key=len, reverse=True)))
    # A level stands in square brackets, and is no column.
    pattern = rf"(?<!\w)(?:{columns})(?!\w)|\[[^\]]*\]"
    return re.sub(pattern, lambda found: wording.label(found[0]), text)


def latent_words(run: Run) -> str:
    """`latent_name` for a sentence."""
    problem = run.problem
    return problem.likelihood.spec.link.latent or relabelled(problem.response.label, run.wording)


def worded[Shown: Exhibit](exhibit: Shown, run: Run) -> Shown:
    """Give the user's labels and units to every axis of an exhibit that bears a column's name."""
    if isinstance(exhibit, Callout) and exhibit.figure:
        return replace(exhibit, figure=worded(exhibit.figure, run))
    if not isinstance(exhibit, Figure):
        return exhibit
    wording = run.wording
    headings = {name: wording.heading(name) for name in (*wording.labels, *wording.units)}
    headings |= {f"{name} (UTC)": f"{label} (UTC)" for name, label in wording.labels.items()}
    headings[latent_name(run.problem)] = latent_words(run)
    headings[run.problem.response.name] = wording.heading(run.problem.response.name)
    headings[function_name(run.problem)] = Phrases(run).heading

    def layer(each: Layer) -> Layer:
        coloured = isinstance(each, Surface | Places) and each.label in headings
        return replace(each, label=headings[each.label]) if coloured else each

    def chart(each: Chart) -> Chart:
        x, y = (headings.get(label, label) for label in (each.x_label, each.y_label))
        return replace(each, layers=tuple(map(layer, each.layers)), x_label=x, y_label=y)

    charts, choices = (tuple(map(chart, some)) for some in (exhibit.charts, exhibit.choices))
    return replace(exhibit, charts=charts, choices=choices)


def scale_note(run: Run) -> str:
    """A sentence for a caption, if the model fits a transform of what is drawn."""
    if not run.problem.response.transform:
        return ""
    return f" The model fits {latent_words(run)}; this is the original scale."


def labels_note(problem: Problem, view: Transect) -> str:
    """A sentence for a caption, if an axis has room for only some of its labels."""
    each = problem.encoding.inputs[view.along]
    if not isinstance(each, LabelInput) or len(view.x) >= len(each.labels):
        return ""
    return f" It shows the {len(view.x)} commonest of {len(each.labels):,} labels of {each.name}."


def spans_decades(problem: Problem, values: Array) -> bool:
    """Whether values of a function that is modelled by its log are best coloured by their log."""
    return bool(problem.skewed and np.nanmax(values) > WIDE_RANGE * np.nanmin(values) > 0)


def input_name(problem: Problem, position: int) -> str:
    """The label of an input's axis."""
    each = problem.encoding.inputs[position]
    return f"{each.name} (UTC)" if isinstance(each, TimeInput) and each.zone else each.name


def decoded(problem: Problem, position: int, x: Vector) -> NDArray[Any]:
    """Encoded values as they are drawn: dates as dates, and all else as numbers."""
    each = problem.encoding.inputs[position]
    return each.decode(x) if isinstance(each, TimeInput) else x


def labels(problem: Problem, position: int, x: Vector) -> tuple[str, ...]:
    """The text of some encoded labels; nothing if the input holds numbers or dates."""
    each = problem.encoding.inputs[position]
    return tuple(map(str, each.decode(x))) if isinstance(each, LabelInput) else ()


def chart_along(problem: Problem, position: int, x: Vector, *layers: Layer, **rest: Any) -> Chart:
    """A chart whose horizontal axis is one input."""
    chart = Chart(layers, input_name(problem, position), x_names=labels(problem, position, x))
    return replace(chart, **rest)


def held_at(run: Run, row: Vector, positions: Iterable[int]) -> str:
    """The values that some variables have in a row, such as "diet 1, age 40 years"."""
    words, variables = Phrases(run), run.problem.encoding.variables
    said = []
    for i in positions:
        value = table_values(variables[i], row[[i]])[0]
        if isinstance(value, np.datetime64):
            value = pd.Timestamp(value).round("s")
        said.append(words.position(variables[i].column, value))
    return ", ".join(dict.fromkeys(said))


def site_name(run: Run, row: Vector, time: int) -> str:
    """A site by its labels or, if it has none, by its coordinates."""
    problem, label_of = run.problem, run.wording.label
    inputs = {i: label_of(name) for i, name in enumerate(problem.encoding.names) if i != time}
    named = [
        f"{name} {label}" if label.isdecimal() else label
        for i, name in inputs.items()
        for label in labels(problem, i, row[[i]])
    ]
    return ", ".join(named or (f"{name} {number(row[i])}" for i, name in inputs.items()))


def columns_name(problem: Problem, columns: tuple[int, ...]) -> str:
    """The inputs that a kernel reads."""
    return ", ".join(problem.encoding.variables[i].name for i in problem.encoding.behind(columns))


def with_unit(parameter: Parameter, run: Run) -> str:
    """A parameter's name, and its unit if that is known."""
    unit = parameter_unit(parameter, run.problem, run.wording)
    return f"{parameter.name} ({unit})" if unit else parameter.name
