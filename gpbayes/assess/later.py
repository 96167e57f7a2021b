"""Score the forecast on observations that came after the table."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from gpbayes.assess.classification import classification_exhibits, classification_scores
from gpbayes.assess.fitted_model import FittedModel
from gpbayes.assess.scoring import BLANK_SCORE, model_scores, summary, within_reach
from gpbayes.auto.axis import Axis
from gpbayes.records.charts import Band, Chart, Figure, Line, Points, Section, TextTable
from gpbayes.records.formatting import interval, number, percent
from gpbayes.records.run import draws_to_predict_over
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Vector
from gpbayes.tables.bind import read_response
from gpbayes.tables.encoding import Rows
from gpbayes.tables.reading import Table
from gpbayes.tables.subsets import scattered

MAX_SCORED_ROWS = 1_000  # They measure coverage to within a point or two.


@dataclass(frozen=True, eq=False)
class Later:
    """Later observations, beside what the model predicted for them."""

    table: Table  # The rows that were scored.
    rows: Rows
    scores: pd.DataFrame
    tails: Vector  # The chance of a miss as large, on that side, under the mixture over draws.
    offered: int  # The complete rows of the table, of which these may be a sample.

    @classmethod
    def scored(cls, fitted: FittedModel, table: Table) -> Self:
        """Predict the complete rows of the table, or a scattering of a large one's."""
        problem, response = fitted.problem, fitted.problem.response
        rows, y = problem.encoding.encode(table), table.numbers(response.name)
        if not (fitted.model.chosen_for and response.transform):
            read_response(fitted.model, table)
        if rows.error is not None and np.isnan(rows.error).all():
            raise InputError(
                f'{table.name} needs the errors of its observations, in "{problem.encoding.error}".'
            )
        parts = np.column_stack([y, *rows.parts.values()])
        complete = np.flatnonzero(~np.isnan(parts).any(axis=1))
        if not len(complete):
            raise InputError(f"{table.name} has no complete row to score the forecast on.")
        kept = complete[scattered(len(complete), MAX_SCORED_ROWS)]
        rows, observed, y = rows.take(kept), y[kept], within_reach(response, y[kept])
        # These are the draws behind the run's predictions, so the intervals scored are theirs.
        draws = fitted.draws.thin(draws_to_predict_over(len(problem)))
        scores = model_scores(fitted, fitted.engine, draws, rows, y).assign(observed=observed)
        judged = fitted.engine.score(fitted.few_draws, rows, y)
        tails = np.minimum(judged.at_most, 1 - judged.below)
        return cls(table.take(kept), rows, scores, tails, len(complete))

    def nearest(self, axis: Axis, time: float) -> int:
        """The row closest to a place on the axis."""
        return int(abs(axis.of(self.rows) - time).argmin())

    def describe(self, fitted: FittedModel, row: int) -> str:
        """One row's place, forecast and outcome, as a clause."""
        score, axis = self.scores.iloc[row], fitted.axis
        middle, lower, upper = interval(score.predicted, score.lower, score.upper)
        outcome = number(score.observed, 6)
        place = axis.place(axis.of(self.rows)[row]) if axis else self.table.where(row)
        return (
            f"{place}, the forecast was {fitted.amount(middle)} ({lower} to {upper}) and the "
            f"outcome {outcome}, {abs(score.z):.1f} sd away"
        )

    def figure(self, fitted: FittedModel) -> Figure:
        """The forecast and the outcomes along one input, or else one against the other."""
        name, axis, scores = fitted.problem.response.name, fitted.axis, self.scores
        series = axis if self.rows.x.shape[1] == 1 else None
        x: Vector = series.of(self.rows) if series else scores.predicted.to_numpy()
        order = np.argsort(x)
        x, ordered = series.shown(x[order]) if series else x[order], scores.iloc[order]
        layers = (
            Band(
                x,
                ordered.lower.to_numpy(),
                ordered.upper.to_numpy(),
                f"{percent(fitted.level)} interval",
            ),
            Line(x, ordered.predicted.to_numpy(), "forecast"),
            Points(x, ordered.observed.to_numpy(), "observed later"),
        )
        chart = Chart(layers, series.name if series else "forecast", name)
        caption = "The forecast beside the later observations, which it was not fitted to."
        return Figure((chart,), caption + self.sampled, interactive=True)

    @property
    def sampled(self) -> str:
        """A sentence to end a caption with, if only some of the rows were scored."""
        said = (
            f" It uses {len(self.rows):,} of the {self.offered:,} rows, spread through the table."
        )
        return said * (len(self.rows) < self.offered)


def later_section(fitted: FittedModel, later: Later) -> tuple[Section, dict[str, Any]]:
    """The scores and their chart."""
    scores = summary(later.scores)
    if fitted.problem.labels:
        probability, y = later.scores.predicted.to_numpy(), later.scores.observed.to_numpy()
        scores |= classification_scores(probability, y)
        lead = f"How well the labels of the later observations are predicted.{later.sampled}"
        exhibits = lead, *classification_exhibits(probability, y, scores)
        return Section("Later observations", exhibits), {"rows": len(later.rows), **scores}
    grid = TextTable(
        (
            "Rows scored",
            *map(fitted.heading, ("RMSE", "CRPS")),
            f"Coverage of {percent(fitted.level)} intervals",
        ),
        (
            (
                len(later.rows),
                *(number(scores[key], 3) for key in ("rmse", "crps")),
                percent(scores["coverage"]),
            ),
        ),
        BLANK_SCORE * (scores["crps"] is None),
    )
    section = Section("Later observations", (later.figure(fitted), grid))
    return section, {"rows": len(later.rows), **scores}
