"""What a prior believes: functions drawn from it, and correlation against distance."""

import numpy as np

from gpbayes.records.charts import TONES, Band, Chart, Figure, Layer, Line, Points, Tone
from gpbayes.records.formatting import percent
from gpbayes.records.plot_data import Correlation, MedianBand, PriorView
from gpbayes.records.units import shared_unit
from gpbayes.report import names
from gpbayes.spec.durations import SECONDS
from gpbayes.spec.wording import Wording
from gpbayes.tables.arrays import Vector
from gpbayes.tables.inputs import LabelInput, TimeInput, longest_unit
from gpbayes.tables.problem import Problem


def prior_figure(
    problem: Problem, view: PriorView, level: float, wording: Wording | None = None
) -> Figure:
    """Functions drawn from the prior, and each component's correlation against distance."""
    labelled = view.along not in problem.encoding.continuous
    x = np.arange(len(view.x)) if labelled else names.decoded(problem, view.along, view.x)
    functions = [
        Points(x, function, tone=tone) if labelled else Line(x, function, tone=tone, thin=True)
        for function, tone in zip(view.functions, TONES, strict=False)
    ]
    title, y_label = "Functions from the prior", names.latent_name(problem)
    charts = [
        names.chart_along(problem, view.along, view.x, *functions, y_label=y_label, title=title)
    ]
    charts += [
        _correlation(problem, each, level, wording or Wording()) for each in view.correlations
    ]
    caption = "The first chart has functions that the model finds likely before it sees any data."
    if any(name in problem.names for term in problem.terms for name in term.parameters):
        caption += " Each has its own hyperparameters, spread over their priors."
    if len(problem.encoding.inputs) > 1:
        caption += " Other inputs are held still."
    if any(term.factors[0].kind.spec.diffuse_line for term in problem.terms):
        caption += " A spline is shown without its diffuse line."
    if view.correlations:
        fitted = any(each.fitted for each in view.correlations)
        when = "before and after the fit" if fitted else "under the prior"
        caption += f" Correlation is how alike the function is at two rows some way apart, {when}."
        terms = problem.terms_of(tuple(each.component for each in view.correlations))
        shown = (f for term in terms for f in term.factors if f.kind.spec.inputs != "labels")
        if any(not f.kind.spec.stationary for f in shown):
            caption += " Distances are from the lowest input."
    return Figure(tuple(charts), caption, columns=2 if len(charts) in (1, 2, 4) else 3)


def _correlation(problem: Problem, view: Correlation, level: float, wording: Wording) -> Chart:
    distance, unit = _distance(problem, view)
    title = f"Correlation of {view.component}" if len(problem.components) > 1 else "Correlation"
    if unit is None:
        both, name = Points(distance, view.prior.median), names.columns_name(problem, view.columns)
        ends = Line(np.array([-0.5, 1.5]), np.zeros(2), tone="reference", thin=True)
        return Chart((ends, both), name, "correlation", title, x_names=("the same", "another"))
    layers: list[Layer] = []
    spreads: dict[Tone, MedianBand | None] = {"reference": view.prior, "first": view.fitted}
    for (tone, spread), label in zip(spreads.items(), ("prior", "posterior"), strict=True):
        if spread and not np.allclose(spread.upper, spread.lower):
            band = f"{percent(level)} of the {label}"
            layers.append(Band(distance, spread.lower, spread.upper, band, tone))
    fitted = view.fitted is not None
    label = "prior" if fitted else "median" if layers else ""
    layers.append(
        Line(distance, view.prior.median, label, "reference" if fitted else "data", fitted)
    )
    if view.fitted:
        layers.append(Line(distance, view.fitted.median, "fitted"))
    inputs = names.relabelled(names.columns_name(problem, view.columns), wording)
    given = shared_unit(view.columns, problem, wording)
    # One input among several needs its name, unless its unit repeats it.
    named = len(view.columns) == 1 and given and not given.startswith(inputs)
    measure = unit or (f"{inputs} ({given})" if named else given or inputs)
    return Chart(tuple(layers), f"distance in {measure}", "correlation", title, y_covers=(0, 1))


def _distance(problem: Problem, view: Correlation) -> tuple[Vector, str | None]:
    """The distances and their unit, which labels lack. Time goes in a unit that suits it."""
    if view.columns[0] >= len(problem.encoding.inputs):
        return view.distance, "km"
    along = problem.encoding.inputs[view.columns[0]]
    if not isinstance(along, TimeInput):
        return view.distance, None if isinstance(along, LabelInput) else ""
    seconds = view.distance * SECONDS[along.unit]
    unit = longest_unit(seconds[-1] / 2)
    return seconds / SECONDS[unit], f"{unit}s"
