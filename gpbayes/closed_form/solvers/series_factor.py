"""The factor of the `series` solver: semiseparable Cholesky of rows in order of time."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpbayes.closed_form.kernels import Gradient, prior_variance
from gpbayes.closed_form.solvers import compiled
from gpbayes.closed_form.solvers.chains import Chains
from gpbayes.closed_form.solvers.protocol import TargetPoints
from gpbayes.closed_form.solvers.structured import PerTargets, StructuredFactor
from gpbayes.tables.arrays import Array, Complex, Indices, Matrix, Vector
from gpbayes.tables.problem import Term

if TYPE_CHECKING:
    from gpbayes.closed_form.solvers.series import Series

# A block's own triangle is slow for its size, and a long block repays it only with many states.
SHORT_BLOCK, LONG_BLOCK, LONG_FROM_STATES = 16, 32, 100


class Line(NamedTuple):
    """Some rows in order of time, and the fixed features that multiply each term there."""

    order: Indices
    times: Vector
    features: Matrix

    @property
    def span(self) -> float:
        return float(self.times[-1] - self.times[0])

    def unsorted[T: np.ndarray](self, by_time: T) -> T:
        by_row = by_time.copy()
        by_row[self.order] = by_time
        return by_row


class Merged(NamedTuple):
    """The rows and some targets on one line, and the place of each."""

    line: Line
    rows: Indices
    targets: Indices


class Generators:
    """K on a line, as its blocks and the matrices U and V."""

    def __init__(self, chains: Chains, line: Line) -> None:
        self.chains, self.line, self.layout = chains, line, chains.layout
        rows = len(line.times)
        self.block_rows = LONG_BLOCK if chains.size > LONG_FROM_STATES else SHORT_BLOCK
        bounds, origins = np.empty(rows + 1, np.intp), np.empty(rows)
        count = compiled.semiseparable.cut(
            line.times, chains.reach, self.block_rows, bounds, origins
        )
        self.blocks = bounds[: count + 1], np.diff(origins[:count], prepend=origins[0])
        offsets = line.times - origins[:count].repeat(np.diff(self.blocks[0]))
        self.rows = offsets, line.features
        self.u, self.v = self.at(*self.rows)

    def at(self, offsets: Vector, features: Matrix) -> tuple[Matrix, Matrix]:
        """The rows of U and V at these offsets from their blocks' origins."""
        u, v = (np.empty((len(offsets), self.chains.size)) for _ in range(2))
        compiled.semiseparable.left(self.layout, offsets, features, u)
        compiled.semiseparable.right(self.layout, offsets, features, v)
        return u, v

    def times(self, x: Matrix, terms: Sequence[Term]) -> Matrix:
        """K x, for some of the terms."""
        chosen = self.chains.states_of(terms)
        u, v = self.u, self.v if chosen.all() else self.v * chosen
        product: Matrix = np.vecdot(u, v)[:, None] * x
        compiled.semiseparable.multiply(self.layout, *self.blocks, u, v, True, x, product)
        compiled.semiseparable.multiply(self.layout, *self.blocks, v, u, False, x, product)
        return product


class Root:
    """The Cholesky factor L of K + diag(variance) on a line."""

    def __init__(self, kernel: Generators, variance: Vector) -> None:
        self.kernel, self.w = kernel, np.empty_like(kernel.u)
        self.roots = np.empty((len(kernel.blocks[1]), np.diff(kernel.blocks[0]).max() ** 2))
        self.log_det = compiled.semiseparable.factorise(
            kernel.layout, *kernel.blocks, kernel.u, kernel.v, variance, self.w, self.roots
        )
        if not math.isfinite(self.log_det):
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        self.parts = kernel.u, self.w, self.roots

    def substitute(self, x: Matrix, *, forward: bool) -> Matrix:
        """L⁻¹x going forward, or L'⁻¹x going back. It may overwrite x."""
        kernel, x = self.kernel, np.ascontiguousarray(x, dtype=float)
        compiled.semiseparable.substitute(kernel.layout, *kernel.blocks, *self.parts, forward, x)
        return x

    def times(self, x: Matrix) -> Matrix:
        """L x."""
        kernel, sizes = self.kernel, np.diff(self.kernel.blocks[0])
        block = np.arange(len(sizes)).repeat(sizes)
        within = np.arange(len(x)) - kernel.blocks[0][block]
        product: Matrix = x / self.roots[block, within * (sizes[block] + 1), None]
        compiled.semiseparable.multiply(
            kernel.layout, *kernel.blocks, kernel.u, self.w, True, x, product
        )
        return product

    def inverse(self, *, gradient: bool) -> tuple[Vector, Complex]:
        """The diagonal of A⁻¹ and, if asked for, its sums for `Chains.gradient`."""
        return self._smooth(np.empty((0, 0)), np.empty(0), gradient=gradient)

    def explained(self, terms: Sequence[Term]) -> Vector:
        """The variance of some terms that the data explain, at each row."""
        kernel = self.kernel
        chosen = kernel.chains.states_of(terms).astype(float)
        left, explained = kernel.v.copy(), np.empty(len(kernel.v))
        compiled.semiseparable.explain(
            kernel.layout, *kernel.blocks, *self.parts, chosen, left, explained
        )
        self._smooth(left, explained, gradient=False)
        return explained

    def _smooth(
        self, unexplained: Matrix, explained: Vector, *, gradient: bool
    ) -> tuple[Vector, Complex]:
        kernel, layout = self.kernel, self.kernel.layout
        longer, places = layout.lengthened() if gradient else (layout, np.arange(layout.size))
        diagonal, sums = np.empty(len(self.w)), np.zeros(longer.size // 2 * gradient, complex)
        given = layout, longer, places, *kernel.blocks, *kernel.rows, *self.parts
        compiled.semiseparable.smooth(*given, unexplained, diagonal, explained, sums)
        return diagonal, sums


class SeriesFactor(StructuredFactor):
    solver: "Series"

    def __init__(self, solver: "Series", kernel: Generators, variance: Vector) -> None:
        super().__init__(solver, kernel.chains.named, variance)
        self.kernel, self.line = kernel, kernel.line
        self.root = Root(kernel, variance[self.line.order])
        self.log_det, self._diagonal = self.root.log_det, np.empty(0)
        self._merged = PerTargets(partial(_with_targets, solver, kernel))

    def solve(self, b: Array) -> Array:
        whitened = self.root.substitute(b[self.line.order].reshape(len(b), -1), forward=True)
        return self.line.unsorted(self.root.substitute(whitened, forward=False)).reshape(b.shape)

    def inverse_diagonal(self) -> Vector:
        if not len(self._diagonal):
            self._diagonal = self.root.inverse(gradient=False)[0]
        return self.line.unsorted(self._diagonal)

    def trace_gradient(self) -> Gradient:
        """With little noise the pass loses digits, in proportion to each term's variance.

        The derivatives by the log amplitudes must add up to -tr(A⁻¹K), which is known from the
        diagonal. Sharing out the difference removes most of the error.
        """
        self._diagonal, sums = self.root.inverse(gradient=True)
        gradient, named = self.kernel.chains.gradient(-sums), self.named
        terms, x = self.solver.structure.terms, self.solver.structure.x
        exact = float((self.variance[self.line.order] * self._diagonal - 1).sum())
        error = exact - sum(
            named[name] * gradient[name] for name in {t.amplitude: 0 for t in terms}
        )
        variances = np.array([prior_variance([term], named, x).sum() for term in terms])
        for term, share in zip(terms, variances / variances.sum(), strict=True):
            gradient[term.amplitude] += share * error / named[term.amplitude]
        return gradient

    def quadratic_gradient(self, weights: Matrix) -> Gradient:
        kernel, longer = self.kernel, self.kernel.layout.lengthened()[0]
        sums, x = np.zeros(longer.size // 2, complex), weights[self.line.order]
        compiled.semiseparable.quadratic_sums(
            longer, *kernel.blocks, *kernel.rows, np.ascontiguousarray(x), sums
        )
        return kernel.chains.gradient(sums)

    def means(self, weights: Matrix, targets: TargetPoints) -> Matrix:
        merged = self.solver.merged(targets)
        spread = np.zeros((len(merged.line.times), weights.shape[1]))
        spread[merged.rows] = weights
        return self._merged(targets).times(spread, targets.terms)[merged.targets]

    def variances(self, targets: TargetPoints) -> Vector:
        merged, root = self.solver.merged(targets), self.root
        if merged.line is not self.line:
            variance = np.full(len(merged.line.times), np.inf)
            variance[merged.rows] = self.variance
            root = Root(self._merged(targets), variance)
        explained = root.explained(targets.terms)[merged.targets]
        return prior_variance(targets.terms, self.named, targets.x) - explained


def _with_targets(solver: "Series", kernel: Generators, targets: TargetPoints) -> Generators:
    """K on the line that holds the targets too."""
    line = solver.merged(targets).line
    if line is kernel.line:
        return kernel
    return Generators(solver.chains(kernel.chains.named, line.span), line)
