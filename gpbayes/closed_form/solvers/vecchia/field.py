"""The field as a chain of regressions, and its posterior.

The approximation is made to K, and not to K plus the noise, which would hide the distant rows less
well. So it is a Gaussian process in its own right, whose solves are exact by conjugate gradients.
Its determinant and variances come from an incomplete Cholesky factor of the posterior precision
(Schäfer, Katzfuss and Owhadi 2021).
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import cast

import numpy as np

from gpbayes.closed_form.kernels import Gradient, Named, added, columns_of
from gpbayes.closed_form.solvers import compiled
from gpbayes.closed_form.solvers.protocol import Solver, Structure, TargetPoints
from gpbayes.closed_form.solvers.structured import (
    PerTargets,
    StructuredFactor,
    StructuredSolver,
    slices,
)
from gpbayes.closed_form.solvers.vecchia.layout import Chain, Layout
from gpbayes.closed_form.solvers.vecchia.ordering import Ordering, metric
from gpbayes.closed_form.solvers.vecchia.regressions import (
    KEPT_BYTES,
    Nuggeted,
    kept_bytes,
)
from gpbayes.records.engine import Approximation
from gpbayes.tables.arrays import Array, CompactIndices, Matrix, Vector
from gpbayes.tables.groups import Groups

MAX_ITERATIONS = 300  # A rough field takes about five, and a very smooth one thirty.
ROUGH = 0.01  # The precision of a solve for one of Newton's steps.
SWAMPED = 100.0  # A row whose noise is this many times the largest d has next to no information.
# A pivot of the posterior precision is at least the prior's. One this far below shows a breakdown,
# and the factoring is tried again with so many times the nuggets.
MIN_PIVOT, RETRIES = 0.8, (1, 10, 100, 1000)
EXACT_DRAWS = 1500  # Up to so many rows are drawn from their covariance matrix.
PIECE_ROWS = 8192  # Whose variances are handed to a thread at a time.
# Seconds on one core of an AMD EPYC: for a row's m² entries, and for each neighbour in a solve.
ENTRY_COST, SOLVE_COST = 4e-9, 1e-8
PENDING = "the field's parameters"  # The key of a gradient that is not yet worked out.
MATRICES = 8  # Arrays with an entry for each neighbour that are alive at once.


class _Unstable(np.linalg.LinAlgError):
    """The incomplete factor broke down."""


class Field(StructuredSolver):
    """The terms of infinite rank. If `for_gradients`, the variances at the data are quick ones."""

    name = "vecchia"
    approximation = Approximation("Vecchia", "each point is conditioned on its neighbours")

    def __init__(self, structure: Structure, layout: Layout, for_gradients: bool) -> None:
        super().__init__(structure)
        self.layout, self.accuracy, self.quick = layout, layout.accuracy, for_gradients
        self._drawn: dict[tuple[object, ...], tuple[Layout, CompactIndices]] = {}

    @property
    def operations(self) -> float:
        """Most of the work moves memory, and is counted as the arithmetic that takes as long."""
        return 300 * len(self.structure.x) * self.accuracy.neighbours**2

    def cost_with(self, columns: int) -> float:
        count = min(self.accuracy.neighbours, len(self.structure.x))
        return len(self.structure.x) * count * (ENTRY_COST * count + SOLVE_COST * (1 + columns))

    @property
    def memory(self) -> int:
        size, count = len(self.structure.x), self.accuracy.neighbours
        kept = size * kept_bytes(count, len(columns_of(self.structure.terms)))
        return min(kept, KEPT_BYTES) + 8 * MATRICES * size * count

    def chain(self, named: Named, times: float = 1) -> Chain:
        """The prior, with its usual nuggets or a multiple of them."""
        return self.layout.chain(self.layout.nuggeted(self.structure.terms, named, times))

    def factorise(self, named: Named, variance: Vector) -> "FieldFactor":
        return self.factoring(named)(variance)

    def factoring(self, named: Named) -> Callable[[Vector], "FieldFactor"]:
        chain = cache(partial(self.chain, named))

        def factor(variance: Vector) -> "FieldFactor":
            for times in RETRIES[:-1]:
                with suppress(_Unstable):
                    return FieldFactor(self, chain(times), variance)
            return FieldFactor(self, chain(RETRIES[-1]), variance)

        return factor

    def prior_draws(
        self, named: Named, targets: TargetPoints, count: int, rng: np.random.Generator
    ) -> Matrix:
        """Many rows are drawn from a chain of their own."""
        if len(targets.x) <= EXACT_DRAWS:
            return Solver.prior_draws(self, named, targets, count, rng)
        layout, index = self._layout_of(targets, named)
        chain = layout.chain(Nuggeted(targets.terms, named, self.accuracy.jitter, np.empty(0)))
        errors = rng.standard_normal((count, len(chain.d))) * np.sqrt(chain.d)
        return np.array(layout.workers.map(lambda each: chain.colour(each)[index], errors))

    def _layout_of(self, targets: TargetPoints, named: Named) -> tuple[Layout, CompactIndices]:
        """One serves every draw of the hyperparameters, so the last few are kept."""
        key = targets.terms, targets.x.tobytes()
        if not (known := self._drawn.get(key)):
            columns = list(columns_of(targets.terms))
            alike, whole = Groups.of(targets.x[:, columns]), self.layout.ordering.root
            x = targets.x[alike.first]
            root = (
                whole if targets.terms == self.structure.terms else metric(targets.terms, x, None)
            )
            layout = Layout(partial(Ordering, x, root), self.accuracy, self.layout.workers)
            known = layout, np.argsort(layout.ordering.order)[alike.index]
            self._drawn = {**dict(list(self._drawn.items())[-1:]), key: known}
        return known


@dataclass(frozen=True, eq=False)
class _Pending:
    """The halves of a gradient that are wanted. They add up as the derivatives would."""

    traces: int
    weights: tuple[Vector, ...]

    def __add__(self, other: "_Pending | int") -> "_Pending":
        if isinstance(other, int):  # The 0 from which a sum starts.
            return self
        return _Pending(self.traces + other.traces, self.weights + other.weights)

    __radd__ = __add__


class FieldFactor(StructuredFactor):
    """Each half of a gradient would take a pass of its own, so they wait for `by_parameters`."""

    solver: Field

    def __init__(self, solver: Field, prior: Chain, variance: Vector) -> None:
        if not (variance > 0).all():
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        super().__init__(solver, prior.kernel.named, variance)
        self.layout, self.prior, self.order = solver.layout, prior, solver.layout.ordering.order
        noise = variance[self.order]
        self.precision = 1 / np.maximum(noise - prior.kernel.nuggets, noise / 2)
        self._pattern = prior.neighbours, *self.layout.regressions.links, prior.slopes, prior.d
        self._information = beside, own = compiled.chain.eliminate(*self._pattern, self.precision)
        pivots = 1 + prior.d * own
        if not (pivots.min() > MIN_PIVOT and np.isfinite(pivots.sum())):
            raise _Unstable("The incomplete factor of the posterior precision broke down.")
        slopes = beside * -prior.d[:, None]
        slopes += prior.slopes
        slopes /= pivots[:, None]
        self.posterior = replace(prior, slopes=slopes, d=prior.d / pivots)
        self.log_det = float(np.log(pivots / self.precision).sum())
        layout = self.layout  # A reference to `self` would keep the factor from being freed.
        self.kriged = PerTargets(
            lambda targets: layout.around(targets)(prior.kernel, targets.terms)
        )

    def by_parameters(self, gradient: Gradient) -> Gradient:
        """Finish a gradient that holds this factor's, in one pass over the neighbourhoods.

        For ½ w'Kw, with z = L⁻ᵀw and f = Kw, the derivatives are z f' by the coefficients and
        ½ z² by d.
        """
        rest, prior = dict(gradient), self.prior
        pending = cast("_Pending", rest.pop(PENDING))
        by_slopes, by_d = (pending.traces * each for each in self._derivatives[:2])
        for weights in pending.weights:
            z = prior.of_errors(weights[self.order])
            compiled.chain.add_outer(prior.neighbours, z, prior.colour(prior.d * z), by_slopes)
            by_d += z**2 / 2
        return added([rest, self.layout.regressions.gradient(prior.kernel, by_slopes, by_d)])

    def solve(self, b: Array) -> Array:
        precision = self.solver.accuracy.precision
        columns = b.reshape(len(b), -1).T
        solved = self.layout.workers.map(lambda each: self._solve(each, precision)[0], columns)
        return np.array(solved).T.reshape(b.shape)

    def roughly(self, b: Vector) -> tuple[Vector, Vector]:
        weights, f = self._solve(b, ROUGH, polished=False)
        return weights, f + weights / self._unordered(self.precision)

    def inverse_diagonal(self) -> Vector:
        variances = self._derivatives[2] if self.solver.quick else self._at_data
        return self._unordered(self.precision * (1 - self.precision * variances))

    def trace_gradient(self) -> Gradient:
        return cast("Gradient", {PENDING: _Pending(1, ())})

    def quadratic_gradient(self, weights: Matrix) -> Gradient:
        return cast("Gradient", {PENDING: _Pending(0, tuple(weights.T))})

    def means(self, weights: Matrix, targets: TargetPoints) -> Matrix:
        neighbours, slopes = self.layout.around(targets).neighbours, self.kriged(targets)[0]
        functions = (self.prior.times_covariance(each[self.order]) for each in weights.T)
        return np.column_stack([np.vecdot(slopes, f[neighbours]) for f in functions])

    def variances(self, targets: TargetPoints) -> Vector:
        regressions, (slopes, own) = self.layout.around(targets), self.kriged(targets)
        by_place = np.concatenate(regressions.rows)
        return np.asarray(
            own.clip(min=0) + self._variances(regressions.neighbours, slopes, by_place)
        )

    def _solve(self, b: Vector, precision: float, polished: bool = True) -> tuple[Vector, Vector]:
        """A⁻¹b, and K times it. That is the posterior mean f, found by conjugate gradients."""
        b = b[self.order]
        f, weights, direction = np.zeros((3, len(b)))
        residual, before = self.precision * b, np.inf
        for iteration in range(MAX_ITERATIONS):
            guess = self.posterior.times_covariance(residual)
            left = float(residual @ guess)  # By so much the misfit is above its least, b'A⁻¹b.
            misfit = float(f @ weights + self.precision @ (b - f) ** 2)
            if not left or (iteration and left <= precision**2 * misfit):
                if polished:  # Here K⁻¹f, times the vast variance, would spoil b - variance × w.
                    swamped = SWAMPED * self.precision * self.prior.d.max() < 1
                    weights[swamped] += residual[swamped]
                return self._unordered(weights), self._unordered(f)
            direction, before = guess + left / before * direction, left
            of_prior = self.prior.times_precision(direction)
            image = of_prior + self.precision * direction
            if not (curvature := float(direction @ image)) > 0:
                break
            f += left / curvature * direction
            weights += left / curvature * of_prior
            residual -= left / curvature * image
        raise np.linalg.LinAlgError("The covariance is too close to singular to solve with.")

    @cached_property
    def _derivatives(self) -> tuple[Matrix, Vector, Vector]:
        return compiled.chain.differentiate(*self._pattern, *self._information)

    @cached_property
    def _at_data(self) -> Vector:
        points = np.arange(len(self.order), dtype=np.uint32)[:, None]
        return self._variances(points, np.ones(points.shape), self.layout.ordering.by_place)

    def _variances(
        self, points: CompactIndices, weights: Matrix, by_place: CompactIndices
    ) -> Vector:
        chain, variances = self.posterior, np.empty(len(points))
        given, negligible = (
            (chain.neighbours, chain.slopes, chain.d),
            self.solver.accuracy.negligible,
        )

        def fill(some: slice) -> None:
            rows = by_place[some]
            variances[rows] = compiled.chain.variances_of_sums(
                *given, points[rows], weights[rows], negligible
            )

        self.layout.workers.map(fill, slices(len(points), 1, PIECE_ROWS))
        return variances

    def _unordered(self, values: Vector) -> Vector:
        result = np.empty(len(values))
        result[self.order] = values
        return result
