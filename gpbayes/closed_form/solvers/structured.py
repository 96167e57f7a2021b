"""What the solvers that never build K have in common.

Their factors split the gradient in two and the moments in two, and take many weight vectors at
once. That is all that a low-rank correction needs, whether for a gap or for a finite-rank term.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from gpbayes.closed_form.kernels import Batch, Gradient, Named, added, covariance
from gpbayes.closed_form.matrices import BLOCK_ENTRIES
from gpbayes.closed_form.pairs import Pairs
from gpbayes.closed_form.solvers.protocol import (
    CROSS_ENTRIES,
    LOG_2PI,
    Factor,
    Solver,
    TargetPoints,
    each_draw,
)
from gpbayes.tables.arrays import Array, Indices, Mask, Matrix, Vector
from gpbayes.tables.problem import Term

# Loading Numba and its cache takes about a second, shared among the likelihoods of one fit.
NUMBA_COST = 1 / 5000
WORKING_ENTRIES = 2**21  # Of the arrays that a stack of vectors passes through: 16 MB each.
# A pilot of a long series has at least this many rows and this share of them, in so many runs.
PILOT_ROWS, PILOT_SHARE, PILOT_RUNS = 2000, 0.04, 20
WORTH_A_PILOT = 3  # Times the pilot's rows.


class StructuredSolver(Solver):
    """A solver whose work goes by products and solves."""

    @abstractmethod
    def factorise(self, named: Named, variance: Vector) -> "StructuredFactor":
        """Factor K + diag(variance), or raise `LinAlgError`."""

    def factoring(self, named: Named) -> Callable[[Vector], "StructuredFactor"]:
        return partial(self.factorise, named)

    @abstractmethod
    def cost_with(self, columns: int) -> float:
        """The seconds that `grams` takes for one draw, with that many features."""

    @property
    def cost(self) -> float:
        return self.cost_with(0)

    @property
    def targets_at_once(self) -> int:
        """Many, since a call costs much the same for one target as for one at every row."""
        return max(super().targets_at_once, 2 * len(self.structure.x))

    @property
    def for_pilot(self) -> "StructuredSolver":
        return self

    def draws_quickly(self, x: Matrix) -> bool:
        return True

    def grams(
        self, batch: Batch, variance: Matrix, residual: Matrix, features: Matrix
    ) -> tuple[Vector, Array]:
        """log det A and B'A⁻¹B for each draw, where B is the features and then the residual.

        The determinant is infinite where A cannot be factored.
        """

        def one(draw: int, named: Named) -> tuple[float, Matrix]:
            factor = self.factorise(named, variance[draw])
            columns = np.column_stack([features, residual[draw]])
            return factor.log_det, columns.T @ factor.solve(columns)

        return each_gram(one, batch, features.shape[1] + 1)

    def log_likelihoods(self, batch: Batch, variance: Matrix, residual: Matrix) -> Vector:
        size = residual.shape[1]
        log_densities = np.empty(len(residual))
        for draws in slices(len(residual), size, WORKING_ENTRIES // 64):
            some = {name: column[draws] for name, column in batch.items()}
            log_dets, grams = self.grams(
                some, variance[draws], residual[draws], np.empty((size, 0))
            )
            log_densities[draws] = -0.5 * (log_dets + grams[:, 0, 0] + size * LOG_2PI)
        return log_densities


class StructuredFactor(Factor):
    """A factor whose gradient and moments each come in two halves, which subclasses write."""

    def __init__(self, solver: StructuredSolver, named: Named, variance: Vector) -> None:
        self.solver, self.named, self.variance = solver, named, variance

    @abstractmethod
    def trace_gradient(self) -> Gradient:
        """-½ tr(A⁻¹ ∂K/∂θ)."""

    @abstractmethod
    def quadratic_gradient(self, weights: Matrix) -> Gradient:
        """½ w' ∂K/∂θ w, summed over the columns w."""

    @abstractmethod
    def means(self, weights: Matrix, targets: TargetPoints) -> Matrix:
        """K(targets, data) times each column."""

    @abstractmethod
    def variances(self, targets: TargetPoints) -> Vector:
        """The posterior variance at each target."""

    def inverse_columns(self, cells: Indices) -> Matrix:
        """Some ascending columns of A⁻¹."""
        return self.solve(indicators(cells, len(self.variance)).toarray())

    def gradient(self, weights: Vector) -> Gradient:
        return added([self._trace_gradient, self.quadratic_gradient(weights[:, None])])

    def moments(self, weights: Vector, targets: TargetPoints) -> tuple[Vector, Vector]:
        return self.means(weights[:, None], targets)[:, 0], self.variances(targets)

    def joint(self, weights: Vector, targets: TargetPoints) -> tuple[Vector, Matrix]:
        matrix = targets.own.full(self.named)
        for some, cross in crosses(self.named, targets):
            matrix[:, some] -= self.means(self.solve(cross.T), targets)
        return self.means(weights[:, None], targets)[:, 0], (matrix + matrix.T) / 2

    def draws(
        self, weights: Vector, targets: TargetPoints, count: int, rng: np.random.Generator
    ) -> Matrix:
        """Draw a function and its data from the prior, then correct for the real data.

        This is Matheron's rule (Wilson, Borovitskiy, Terenin, Mostowsky and Deisenroth 2020).
        """
        if not self.solver.draws_quickly(targets.x):
            return super().draws(weights, targets, count, rng)
        size = len(targets.data)
        everywhere = replace(targets, x=np.vstack([targets.data, targets.x]))
        others = tuple(t for t in self.solver.structure.terms if t not in targets.terms)
        draws = np.empty((count, len(targets.x)))
        for some in slices(count, len(everywhere.x), CROSS_ENTRIES):
            prior = self.solver.prior_draws(self.named, everywhere, len(draws[some]), rng)
            data = prior[:, :size] + rng.normal(0, np.sqrt(self.variance), (len(prior), size))
            if others:
                rest = TargetPoints(others, targets.data, targets.data)
                data += self.solver.prior_draws(self.named, rest, len(prior), rng)
            correction = self.means(weights[:, None] - self.solve(data.T), targets)
            draws[some] = prior[:, size:] + correction.T
        return draws

    @cached_property
    def _trace_gradient(self) -> Gradient:
        return self.trace_gradient()


class PerTargets[T]:
    """A cache of something computed from a set of targets, which lives as long as they do."""

    def __init__(self, build: Callable[[TargetPoints], T]) -> None:
        self._build = build
        self._known: WeakKeyDictionary[TargetPoints, T] = WeakKeyDictionary()

    def __call__(self, targets: TargetPoints) -> T:
        if targets not in self._known:
            self._known[targets] = self._build(targets)
        return self._known[targets]


def each_gram(
    one: Callable[[int, Named], tuple[float, Matrix]], batch: Batch, columns: int
) -> tuple[Vector, Array]:
    """`StructuredSolver.grams`, from a function that does one draw or raises `LinAlgError`."""
    draws = list(each_draw(batch))
    log_dets, grams = np.full(len(draws), np.inf), np.tile(np.eye(columns), (len(draws), 1, 1))
    for draw, named in enumerate(draws):
        with suppress(np.linalg.LinAlgError):
            log_dets[draw], grams[draw] = one(draw, named)
    return log_dets, grams


def runs_of_time(times: Vector) -> Mask | None:
    """A pilot for a long series: runs of rows for the fine detail, spread out for the trend.

    The runs start at irregular places, since regular ones would alias a season.
    """
    if len(times) < WORTH_A_PILOT * PILOT_ROWS:
        return None
    rows = max(PILOT_ROWS, int(PILOT_SHARE * len(times)))
    stride, length = len(times) // PILOT_RUNS, rows // PILOT_RUNS
    shifts = np.random.default_rng(0).integers(0, stride - length, PILOT_RUNS)
    places = (stride * np.arange(PILOT_RUNS) + shifts)[:, None] + np.arange(length)
    chosen = np.zeros(len(times), dtype=bool)
    chosen[np.argsort(times, kind="stable")[places]] = True
    return chosen


def indicators(cells: Indices, size: int) -> sparse.csc_array:
    """For each of some cells, a column that is 1 there and 0 elsewhere."""
    return sparse.csc_array((np.ones(len(cells)), (cells, range(len(cells)))), (size, len(cells)))


def slices(count: int, entries_each: int, entries: int = WORKING_ENTRIES) -> Iterator[slice]:
    """Cut `count` items into runs that each hold about `entries` numbers."""
    step = max(1, entries // max(1, entries_each))
    return (slice(start, start + step) for start in range(0, count, step))


def crosses(named: Named, targets: TargetPoints) -> Iterator[tuple[slice, Matrix]]:
    """K(targets, data), a few targets at a time."""
    for some in slices(len(targets.x), len(targets.data)):
        yield some, between(targets.terms, named, targets.x[some], targets.data)


def between(terms: Sequence[Term], named: Named, left: Matrix, right: Matrix) -> Matrix:
    """K(left, right), for rows that will not be asked about again."""
    matrix = np.empty((len(left), len(right)))
    for some in slices(len(left), len(right), BLOCK_ENTRIES):
        pairs = Pairs(left[some, None], right[None])
        matrix[some] = covariance(terms, named, pairs).reshape(pairs.shape)
    return matrix
