"""Sums of terms, contrasts between rows and slopes, each with its joint uncertainty."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gpbayes.api.predictions import answered, prediction_table
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.effects.slopes import central_difference, differentiable
from gpbayes.records.engine import Draws
from gpbayes.records.functionals import Stencil, weighted_sum
from gpbayes.spec.errors import InputError
from gpbayes.spec.study import Forecast
from gpbayes.tables.arrays import Mask
from gpbayes.tables.inputs import LabelInput
from gpbayes.tables.problem import Problem
from gpbayes.tables.reading import Table
from gpbayes.tables.targets import Targets


@dataclass(frozen=True)
class Derived:
    """Some terms at some rows, less the same at others, or the slope of that."""

    problem: Problem
    asked: Forecast
    targets: Targets
    other: Targets | None

    @classmethod
    def of(cls, problem: Problem, asked: Forecast, targets: Targets, minus: Table | None) -> Self:
        """Check a request, so that a fault in it need not wait for the fit."""
        problem.terms_of(asked.terms)
        if asked.slope is not None:
            differentiable(problem, asked)
        if minus is None:
            return cls(problem, asked, targets, None)
        if len(minus) not in (1, len(targets)):
            raise InputError(
                f"minus subtracts row from row, and {minus.name} has {len(minus):,} rows. Give "
                f"it one, or as many as there are to predict: {len(targets):,}."
            )
        other = Targets.asked(problem, minus, asked.terms)
        each = np.arange(len(targets)) % len(other)
        other = Targets(other.rows.take(each), other.inputs.iloc[each].reset_index(drop=True))
        return cls(problem, asked, targets, _with_new_labels_of(problem, targets, other))

    def solves(self, engine: ClosedFormEngine) -> int:
        """How many of its rows need a solve of their own, under each draw."""
        plain = self.other is None and self.asked.slope is None
        return 0 if plain or self._simultaneous(engine) else len(self.targets)

    def table(self, engine: ClosedFormEngine, draws: Draws) -> pd.DataFrame:
        """The usual columns, on the scale that is fitted. A new observation's are blank."""
        problem, asked, targets, other = self.problem, self.asked, self.targets, self.other
        if other is None and asked.slope is None:
            return prediction_table(
                problem, engine, draws, targets, asked.level, asked.terms, asked.exceeds
            )
        complete = self._complete
        stencil: Stencil = [(1.0, targets.rows.x[complete])]
        if other:
            stencil = [*stencil, (-1.0, other.rows.x[complete])]
        if asked.slope is not None:
            named = problem.named(np.median(draws.flat, axis=0))
            stencil = [
                (sign * weight, moved)
                for sign, x in stencil
                for weight, moved in central_difference(problem, asked, named, x)
            ]
        query = weighted_sum(stencil, asked.terms)
        query = replace(query, level=asked.level, threshold=asked.exceeds)
        query = replace(query, simultaneous=self._simultaneous(engine))
        table = answered(problem, engine, draws, query, targets, complete)
        if other:
            table["extrapolated"] |= other.extrapolated(problem)
        return table

    @property
    def _complete(self) -> Mask:
        return self.targets.complete & (self.other or self.targets).complete

    def _simultaneous(self, engine: ClosedFormEngine) -> bool:
        pair = (each.rows.x[self._complete] for each in (self.targets, self.other or self.targets))
        return engine.are_simultaneous(self.asked.terms, *pair)


def _with_new_labels_of(problem: Problem, first: Targets, second: Targets) -> Targets:
    """Number the labels that were not fitted alike in both tables, so that equal means the same."""
    x = second.rows.x.copy()
    for i, each in enumerate(problem.encoding.inputs):
        if isinstance(each, LabelInput) and (new := x[:, i] >= len(each.labels)).any():
            labels = [each.labels, first.inputs[each.name], second.inputs[each.name]]
            codes, _ = pd.factorize(np.concatenate([np.array(part, object) for part in labels]))
            x[new, i] = codes[-len(x) :][new]
    return replace(second, rows=replace(second.rows, x=x))
