"""Slopes and contrasts at every row of a long series, in time that is linear in the rows.

A series' covariance is u(t)'v(s) for t ≥ s. A weighted sum of the function at one time is therefore
one more row of that matrix, whose u and v are the same sums, and one pass of the smoother gives
the variances of them all. A central difference counts as being at one time: an observation between
its two rows is taken to lie beside them, which errs by the square of the step.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpbayes.closed_form.functionals import LinearFunctionals
from gpbayes.closed_form.kernels.resolution import finest_step
from gpbayes.closed_form.solvers.choice import memory_limit
from gpbayes.closed_form.solvers.downdate import Downdated
from gpbayes.closed_form.solvers.features import is_finite, rank
from gpbayes.closed_form.solvers.low_rank import squares
from gpbayes.closed_form.solvers.protocol import (
    CROSS_ENTRIES,
    Declined,
    Factor,
    Solver,
    TargetPoints,
)
from gpbayes.closed_form.solvers.series import Series
from gpbayes.closed_form.solvers.series_factor import Generators, Root, SeriesFactor
from gpbayes.closed_form.solvers.structured import StructuredFactor, StructuredSolver, slices
from gpbayes.closed_form.solvers.woodbury import Woodbury
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.problem import Term

MIN_ROWS = 3000  # With fewer, a solve for each sum takes less time than compiling the smoother.
MAX_STEP = 30.0  # In `finest_step`s. Past it, the waves of a term that is left out could overflow.


@dataclass(frozen=True)
class LongSeries:
    """The `series` solver for a table that another exact solver may have fitted."""

    series: Series
    woodbury: Woodbury | None  # The same with the terms of finite rank, if there are any.

    @classmethod
    def behind(cls, fitted: Solver) -> Self | None:
        structure = fitted.structure
        if len(structure.x) < MIN_ROWS or not (
            fitted.exact and isinstance(fitted, StructuredSolver)
        ):
            return None
        varying = tuple(term for term in structure.terms if not is_finite(term))
        with suppress(Declined):
            series = Series(replace(structure, terms=varying))
            solver = series if varying == structure.terms else Woodbury(structure, series)
            if solver.memory < memory_limit():
                return cls(series, solver if isinstance(solver, Woodbury) else None)
        return None

    def takes(self, terms: tuple[Term, ...], first: Matrix, second: Matrix) -> bool:
        """Whether pairs of rows are at one time, on which a term depends, with known labels."""
        data, time = self.series.structure.x, self.series.column
        every, finite = np.vstack([data, first, second]), list(filter(is_finite, terms))
        return (
            len(finite) < len(terms)
            and np.array_equal(first[:, time], second[:, time])
            and all(rank(term, every) == rank(term, data) for term in finite)
        )


class SeriesFunctionals(LinearFunctionals):
    """Sums at one time. Where the series solver would lose digits, they get a solve each."""

    def __init__(self, long: LongSeries, terms: tuple[Term, ...], x: Matrix, weights: Matrix):
        self.series, self.woodbury, data = long.series, long.woodbury, long.series.structure.x
        self.targets = TargetPoints(terms, x, data)
        self.varying = tuple(term for term in terms if not is_finite(term))
        super().__init__(self.varying, x, weights, data)
        self.line = self.series.line_of(np.vstack([data, x[:: weights.shape[1]]]), data)
        places = self.line.unsorted(np.arange(len(self.line.times)))
        self.at_data, self.at_sums = np.split(places, [len(data)])
        times = x[:, self.series.column].reshape(weights.shape)
        self.lags, self.features = times - times[:, :1], self.series.features_of(x, data)

    def moments(self, factor: Factor, weights: Vector) -> tuple[Vector, Vector]:
        positive = factor.base if isinstance(factor, Downdated) else factor
        assert isinstance(positive, StructuredFactor)
        finest = finest_step(self.series.structure.terms, factor.named, self.series.column)
        close = abs(self.lags).max() < MAX_STEP * finest
        with suppress(np.linalg.LinAlgError):
            base = self.series.factorise(factor.named, positive.variance)
            if close and isinstance(base, SeriesFactor) and not base.kernel.chains.lost:
                return self._smoothed(base, weights, factor)
        return self._one_by_one(factor, weights)

    def _smoothed(
        self, base: SeriesFactor, weights: Vector, fitted: Factor
    ) -> tuple[Vector, Vector]:
        kernel = Generators(self.series.chains(base.named, self.line.span), self.line)
        offsets = kernel.rows[0][self.at_sums, None] + self.lags
        u, v = kernel.at(offsets.ravel(), self.features)
        kernel.u[self.at_sums], kernel.v[self.at_sums] = self._summed(u), self._summed(v)
        noise = np.full(len(self.line.times), np.inf)
        noise[self.at_data] = base.variance
        explained = Root(kernel, noise).explained(self.varying)[self.at_sums]
        variance = self.prior_variance(base.named) - explained
        whole: StructuredFactor = base
        if self.woodbury:
            whole = extended = self.woodbury.extend(base)
            variance += squares(self._summed(extended.unsure(self.targets)))
        if isinstance(fitted, Downdated):
            variance += squares(self._summed(whole.means(fitted.z, self.targets)))
        mean = self._summed(whole.means(weights[:, None], self.targets))[:, 0]
        return mean, np.maximum(variance, 0)

    def _one_by_one(self, factor: Factor, weights: Vector) -> tuple[Vector, Vector]:
        terms, data = self.targets.terms, self.targets.data
        x = self.targets.x.reshape(*self.weights.shape, -1)
        parts = [
            LinearFunctionals(terms, np.vstack(list(x[some])), self.weights[some], data).moments(
                factor, weights
            )
            for some in slices(len(x), x.shape[1] * len(data), CROSS_ENTRIES)
        ]
        mean, variance = np.hstack(parts)
        return mean, variance
