"""The fitted model under assessment."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpbayes.assess.axis import WordedAxis
from gpbayes.auto.axis import Axis
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.charts import Chart, Coordinates, Layer, Points, Rule
from gpbayes.records.comparison import EngineFit
from gpbayes.records.engine import Draws, Values
from gpbayes.records.overplotting import distinct_points
from gpbayes.records.units import measured
from gpbayes.spec.model import Model
from gpbayes.spec.wording import Wording
from gpbayes.tables.arrays import Indices, Vector
from gpbayes.tables.bind import bind
from gpbayes.tables.inputs import LabelInput, input_name
from gpbayes.tables.problem import Problem
from gpbayes.tables.reading import Table

CHART_COLUMNS = 700  # The pixels across the widest chart.
# A pass over the posterior gets this many draws times rows, about a third of a second.
ENTRIES = 25_000
# ArviZ needs 25 draws to fit the tail of importance weights.
MIN_DIAGNOSTIC_DRAWS, MAX_DIAGNOSTIC_DRAWS = 32, 200
MAX_INTEGRATED_ROWS = 10_000  # With more, no one row moves the posterior: the optimum serves.


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model, the table that it was bound to, and its fit."""

    model: Model
    table: Table
    engine: ClosedFormEngine
    fit: EngineFit
    draws: Draws  # Equally weighted.
    level: float
    seed: int
    wording: Wording = field(default_factory=Wording)

    @property
    def problem(self) -> Problem:
        """The model bound to the table."""
        return self.engine.problem

    @cached_property
    def values(self) -> Values:
        """The one set of hyperparameters that stands for the fit: the optimum."""
        if self.fit.map and len(self.draws.flat) > 1:
            return self.fit.map.values
        return np.asarray(np.median(self.draws.flat, axis=0))

    @cached_property
    def few_draws(self) -> Draws:
        """As many draws as it is worth conditioning on the data for."""
        size = len(self.problem)
        if size > MAX_INTEGRATED_ROWS or not self.engine.effort.allows_averaged_diagnostics:
            return Draws.point(self.values)
        count = (
            np.clip(ENTRIES // size, MIN_DIAGNOSTIC_DRAWS, MAX_DIAGNOSTIC_DRAWS)
            if self.gaussian
            else MIN_DIAGNOSTIC_DRAWS
        )
        return self.draws.thin(int(count))

    @cached_property
    def axis(self) -> WordedAxis | None:
        """The input along which the table is a series, if there is one."""
        axis = Axis.of_series(self.problem)
        return WordedAxis.worded(axis, self.wording) if axis else None

    @property
    def response(self) -> str:
        """What y is called in a sentence."""
        return self.wording.label(self.problem.response.name)

    def amount(self, text: str) -> str:
        """A value of y, followed by any unit."""
        return measured(text, self.wording.unit(self.problem.response.name))

    def heading(self, score: str) -> str:
        """The name of a score that is in the unit of y, such as "RMSE (ppm)"."""
        unit = self.wording.unit(self.problem.response.name)
        return f"{score} ({unit})" if unit else score

    @property
    def gaussian(self) -> bool:
        """Whether the noise is Gaussian, so that the function's posterior is exact."""
        return self.model.likelihood.spec.conjugate

    @property
    def discrete(self) -> bool:
        """Whether y is counted or a label, rather than measured."""
        return self.model.likelihood.spec.support.discrete

    @property
    def counted(self) -> bool:
        """Whether y is a count."""
        return self.model.likelihood.spec.support.counts

    @property
    def noisy(self) -> bool:
        """Whether y scatters about the function by more than jitter."""
        return not (self.gaussian and self.problem.jitter)

    def columns_for(self, axis: Axis) -> tuple[str, ...]:
        """The columns that a new kernel along the axis must name: none if it is the only x."""
        only_x = [input_name(self.table, name) for name in self.model.x] == [axis.name]
        return () if only_x else (axis.name,)

    def rebound(self, model: Model, table: Table) -> Problem:
        """Bind a model afresh, keeping any jitter that the fit turned out to need."""
        encoding = self.problem.encoding if model.covariates else None
        return replace(bind(model, table, encoding), jitter=self.problem.jitter)

    def on_subset(self, rows: int, which: str = "") -> str:
        """A sentence to end a caption with, if it covers only so many of the rows."""
        size = len(self.problem)
        return f" It uses {which}{rows:,} of the {size:,} rows." if rows < size else ""

    def where(self, row: int) -> str:
        """A row as its file shows it, with its labels and its place in the series."""
        problem, axis = self.problem, self.axis
        facts = [
            f"{self.wording.label(each.name)} {label}" if label.isdecimal() else label
            for column, each in enumerate(problem.encoding.inputs)
            if isinstance(each, LabelInput)
            for label in [each.labels[int(problem.rows.x[row, column])]]
        ]
        facts += [axis.place(axis.of(problem.rows)[row])] if axis else []
        return self.table.where(int(problem.positions[row])) + (
            f" ({', '.join(facts)})" if facts else ""
        )

    def abscissa(self, rows: Indices) -> Coordinates:
        """Where some rows go on a chart: along the series, or by row number."""
        if axis := self.axis:
            return axis.shown(axis.of(self.problem.rows)[rows])
        return self.problem.positions[rows] + 1

    def row_chart(self, values: Vector, label: str, flagged: Indices | None = None) -> Chart:
        """A value for each row, with some marked. Only markers that others hide are left out."""
        problem, axis = self.problem, self.axis

        def at(rows: Indices) -> tuple[Coordinates, Vector]:
            x = axis.of(problem.rows) if axis else problem.positions.astype(float)
            rows = rows[distinct_points(x[rows], values[rows], CHART_COLUMNS)]
            return self.abscissa(rows), values[rows]

        layers: list[Layer] = [Rule(y=0), Points(*at(np.arange(len(problem))))]
        if flagged is not None:
            layers.append(Points(*at(flagged), tone="alert"))
        return Chart(tuple(layers), axis.name if axis else "row", label)


def engine_for(problem: Problem) -> ClosedFormEngine:
    """An engine for a side calculation, which keeps to one core."""
    return ClosedFormEngine(problem, jobs=1)
