"""The prior covariances of new rows, and of sums of them, under the approximation.

The exact kernel must not be mixed with the approximation's inverse: the posterior variance is a
small difference of the two, and would be lost.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from gpbayes.closed_form.functionals import LinearFunctionals
from gpbayes.closed_form.kernels import Named
from gpbayes.closed_form.solvers.features import is_finite
from gpbayes.closed_form.solvers.protocol import TargetPoints, joint_matrix
from gpbayes.closed_form.solvers.structured import between
from gpbayes.closed_form.solvers.vecchia.field import Field
from gpbayes.closed_form.solvers.vecchia.layout import PREDICTING
from gpbayes.closed_form.solvers.vecchia.regressions import Nuggeted
from gpbayes.tables.arrays import CompactIndices, Matrix, Vector
from gpbayes.tables.problem import Term

MAX_SHARED = 3000  # Neighbours on which many rows are conditioned together.


class ChainFunctionals(LinearFunctionals):
    """The rows of one sum share their neighbours, so a difference of close rows is smooth."""

    def __init__(self, field: Field, terms: tuple[Term, ...], x: Matrix, weights: Matrix) -> None:
        self.field, self.weights, self.x = field, weights, x.reshape(*weights.shape, -1)
        self.terms = tuple(term for term in terms if not is_finite(term))
        finite = tuple(filter(is_finite, terms))
        self.finite = LinearFunctionals(finite, x, weights, field.structure.x) if finite else None
        self._last: tuple[Named, Matrix, Vector] | None = None

    def cross(self, named: Named) -> Matrix:
        return self._of_field(named)[0] + (self.finite.cross(named) if self.finite else 0)

    def prior_variance(self, named: Named) -> Vector:
        return self._of_field(named)[1] + (self.finite.prior_variance(named) if self.finite else 0)

    @cached_property
    def _neighbours(self) -> list[CompactIndices]:
        count = PREDICTING * self.field.accuracy.neighbours
        return [_shared(self.field.layout.ordering.around(rows, count)) for rows in self.x]

    def _of_field(self, named: Named) -> tuple[Matrix, Vector]:
        if (last := self._last) and last[0] is named:
            return last[1:]
        field, order = self.field, self.field.layout.ordering.order
        cross, variance = np.zeros((len(self.x), len(order))), np.zeros(len(self.x))
        chain = field.chain(named) if self.terms else None
        for i, (rows, weights) in enumerate(zip(self.x, self.weights, strict=True)):
            if chain:
                near, spread = self._neighbours[i], np.zeros(len(order))
                slopes, residual = _regression(field, chain.kernel, self.terms, rows, near)
                spread[near] = weights @ slopes
                cross[i, order] = covariances = chain.times_covariance(spread)
                variance[i] = spread @ covariances + weights @ residual @ weights
        self._last = named, cross, variance
        return cross, variance


def residual_covariance(
    field: Field, kernel: Nuggeted, targets: TargetPoints, variances: Vector
) -> Matrix:
    """Of the targets given the field at the data. Their correlations use the nearest rows only."""
    near = _shared(field.layout.around(targets).neighbours)
    residual = _regression(field, kernel, targets.terms, targets.x, near)[1]
    known = residual.diagonal() > 0
    scales = np.sqrt(
        np.where(known, variances.clip(min=0) / np.where(known, residual.diagonal(), 1), 0)
    )
    return np.asarray(residual * np.outer(scales, scales))


def _shared(neighbours: CompactIndices) -> CompactIndices:
    """The union of some rows' neighbours, the nearest first."""
    points, first = np.unique(neighbours.T, return_index=True)
    return np.asarray(points[np.argsort(first)[:MAX_SHARED]])


def _regression(
    field: Field, kernel: Nuggeted, terms: Sequence[Term], x: Matrix, near: CompactIndices
) -> tuple[Matrix, Matrix]:
    """The coefficients of some rows on some of the data, and their residual covariance."""
    data, named = field.layout.ordering.x[near], kernel.named
    among, cross = between(field.structure.terms, named, data, data), between(terms, named, data, x)
    np.fill_diagonal(among, (1 + kernel.jitter) * among.diagonal() + kernel.nuggets[near])
    slopes = cho_solve(cho_factor(among, check_finite=False), cross, check_finite=False).T
    residual = joint_matrix(tuple(terms), x).full(named) - slopes @ cross
    return slopes, (residual + residual.T) / 2
