"""Any stationary kernel on a regular grid with one noise level: O(n²) time and O(n) memory.

Schur's algorithm gives the determinant, and the filter a that is the first column of T⁻¹ up to
a scale σ². Then T⁻¹ = (L(a) L(a)' - L(b) L(b)') / σ², where L(a) is the lower triangular Toeplitz
matrix with first column a, and b is a reversed and shifted (Gohberg and Semencul 1972). All the
rest is convolutions. Each gap in the grid costs one more vector.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft
from scipy.linalg import cho_solve

from gpbayes.closed_form import kernels
from gpbayes.closed_form.kernels import Batch, Gradient, Named
from gpbayes.closed_form.pairs import Pairs
from gpbayes.closed_form.solvers import compiled, lapack
from gpbayes.closed_form.solvers.grid import Lattice, RegularGrid, irregularity
from gpbayes.closed_form.solvers.iterative import conjugate_gradients
from gpbayes.closed_form.solvers.low_rank import integrate_out, on_cells
from gpbayes.closed_form.solvers.protocol import Declined, Structure, TargetPoints
from gpbayes.closed_form.solvers.structured import (
    NUMBA_COST,
    PerTargets,
    StructuredFactor,
    StructuredSolver,
    crosses,
    each_gram,
    indicators,
    slices,
)
from gpbayes.tables.arrays import Array, Indices, Matrix, Vector

EPSILON = float(np.finfo(float).eps)
WELL_CONDITIONED = 1e8  # A condition number up to which Schur's filters need no refinement.
MAX_REFINEMENTS = 40  # Two or three suffice unless the matrix is singular to working precision.
# Seconds on one core of an AMD EPYC: for a call, a cell, an entry of T, an entry's share in one
# substitution, a cell's share in one solve by transforms, and a product within a Gram matrix.
CALL_COST, CELL_COST, ENTRY_COST = 2e-5, 1e-7, 1.5e-10
SUBSTITUTION_COST, TRANSFORM_COST, PRODUCT_COST = 6e-11, 1.2e-7, 1e-10
FACTOR_COST = 8e-4  # Of the calls that a whole factor and its solves make.
COPIES = 3  # Arrays with a column for each gap that are alive at once.
ROOT_COLUMNS = 64  # At a time. Fewer would leave a product of many draws waiting for memory.
VECTORS = 400  # Of the grid's length, most of them to predict between cells.


class Toeplitz(StructuredSolver):
    """A solver for rows that lie in the cells of a regular grid."""

    name = "toeplitz"
    approximation = None

    def __init__(self, structure: Structure) -> None:
        super().__init__(structure)
        columns = kernels.columns_of(structure.terms)
        if len(columns) != 1 or not all(map(kernels.stationary, structure.terms)):
            raise Declined("a stationary kernel on one input")
        if not (grid := RegularGrid.through(structure.x, columns[0])):
            why = irregularity(structure.x[:, columns[0]])
            raise Declined(f"evenly spaced inputs, with at most some gaps, and {why}")
        if not structure.equal_variances:
            raise Declined("Gaussian data with the same noise, and as many rows, at every input")
        self.grid, self.cells = grid, grid.locate(structure.x)[0].astype(np.intp)
        self.missing = grid.size - len(self.cells)
        self.lattice = PerTargets(lambda targets: Lattice(grid, targets.x))

    @property
    def operations(self) -> float:
        return 10 * self.grid.size**2 + self.missing**3

    def cost_with(self, columns: int) -> float:
        size, gaps = self.grid.size, self.missing
        shared = NUMBA_COST + CALL_COST + size * (CELL_COST + ENTRY_COST * size)
        of_gaps = PRODUCT_COST * gaps**3 / 6
        return shared + of_gaps + min(self._by_substitution(columns), self._by_inverse(columns))

    @property
    def memory(self) -> int:
        return 8 * self.grid.size * (VECTORS + COPIES * self.missing)

    @cached_property
    def lags(self) -> Pairs:
        return self.grid.pairs(np.arange(float(self.grid.size)))

    def factorise(self, named: Named, variance: Vector) -> StructuredFactor:
        return on_cells(self, _ToeplitzFactor(self, named, variance[0]), self.cells)

    def grams(
        self, batch: Batch, variance: Matrix, residual: Matrix, features: Matrix
    ) -> tuple[Vector, Array]:
        if self._by_inverse(features.shape[1]) < self._by_substitution(features.shape[1]):
            return each_gram(
                lambda draw, named: self._gram_by_inverse(
                    named, variance[draw, 0], np.column_stack([features, residual[draw]])
                ),
                batch,
                features.shape[1] + 1,
            )
        size, columns = self.grid.size, self.missing + features.shape[1]
        cells, gaps = self._late_gaps
        fixed = np.zeros((columns + 1, size))
        fixed[: self.missing], fixed[self.missing : -1, cells] = gaps.T, features.T
        firsts = kernels.covariance(self.structure.terms, batch, self.lags)
        firsts[:, 0] += variance[:, 0]
        log_dets, grams = np.empty(len(firsts)), np.empty((len(firsts), columns + 1, columns + 1))
        for draw, first in enumerate(firsts):
            rows = fixed.copy()
            rows[-1, cells] = residual[draw]
            log_dets[draw] = compiled.schur.whiten(np.array([first, first]), rows, np.empty(size))
            grams[draw] = rows @ rows.T if log_dets[draw] < np.inf else np.eye(len(rows))
        return integrate_out(log_dets, grams, np.zeros((1, self.missing)))

    def draws_quickly(self, x: Matrix) -> bool:
        lattice = Lattice(self.grid, np.vstack([self.structure.x, x]))
        return bool(lattice.near and not lattice.fractions.any())

    def prior_draws(
        self, named: Named, targets: TargetPoints, count: int, rng: np.random.Generator
    ) -> Matrix:
        if not self.draws_quickly(targets.x):
            return super().prior_draws(named, targets, count, rng)
        cells = self.grid.locate(targets.x)[0].astype(np.intp)
        size = np.ptp(cells) + 1
        first = kernels.covariance(targets.terms, named, self.grid.pairs(np.arange(float(size))))
        normals, rounding = rng.standard_normal((count, size)), size * EPSILON
        # K alone may be singular, so add the least multiple of its rounding that makes it definite.
        while rounding < 1:
            generators = np.array([first, first])
            generators[:, 0] *= 1 + rounding
            if (draws := _coloured(generators, normals)) is not None:
                return draws[:, cells - cells.min()]
            rounding *= 10
        raise np.linalg.LinAlgError("The covariance is not positive definite.")

    def _by_substitution(self, columns: int) -> float:
        size, vectors = self.grid.size, columns + self.missing / 2 + 1
        return size * vectors * (SUBSTITUTION_COST * size + PRODUCT_COST * vectors)

    def _by_inverse(self, columns: int) -> float:
        size = self.grid.size
        return FACTOR_COST + size * (ENTRY_COST * size + 2 * TRANSFORM_COST * (columns + 1))

    def _gram_by_inverse(
        self, named: Named, variance: float, given: Matrix
    ) -> tuple[float, Matrix]:
        """One draw's `grams` from the entries of T⁻¹ at the gaps: quicker if they are many."""
        whole, size = _ToeplitzFactor(self, named, variance), self.grid.size
        columns, gaps = np.zeros((size, given.shape[1])), np.delete(np.arange(size), self.cells)
        columns[self.cells] = given
        solved = whole.solve(columns)
        if not self.missing:
            return whole.log_det, columns.T @ solved
        root = _inverse_entries(whole.rough_filters, gaps, gaps, upper=True)
        lapack.cholesky(root)
        # The result does not depend on what fills the gaps. Their predictions avoid cancellation.
        columns[gaps] = -cho_solve((root.T, True), solved[gaps], check_finite=False)
        solved = whole.solve(columns)
        shared = solved[gaps].T.copy()
        lapack.divide(shared, root)
        log_det = whole.log_det + 2 * float(np.log(root.diagonal()).sum())
        return log_det, columns.T @ solved - shared @ shared.T

    @cached_property
    def _late_gaps(self) -> tuple[Indices, Matrix]:
        """The cells and the gaps' indicators, with time reversed if that puts the gaps later."""
        last = self.grid.size - 1
        cells = last - self.cells if self.cells.mean() > last / 2 else self.cells
        return cells, indicators(np.delete(np.arange(last + 1), cells), last + 1).toarray()


class _ToeplitzFactor(StructuredFactor):
    """T⁻¹ on the complete grid."""

    solver: Toeplitz

    def __init__(self, solver: Toeplitz, named: Named, variance: float) -> None:
        self.size = size = solver.grid.size
        super().__init__(solver, named, np.full(size, variance))
        first = kernels.covariance(solver.structure.terms, named, solver.lags)
        first[0] += variance
        generators, reflections = np.array([first, first]), np.empty(size)
        self.log_det = compiled.schur.whiten(generators, np.empty((0, size)), reflections)
        if not math.isfinite(self.log_det):
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        self.rough_filters = filters = np.zeros((2, size + 1))  # a and b, over σ.
        compiled.schur.step_up(reflections, filters[0, :-1], filters[1, 1:])
        filters /= math.sqrt(generators[0, 0])
        self.padded = fft.next_fast_len(2 * size, real=True)
        self.spectra = self._transform(filters[:, :-1])
        self.spectrum = 2 * self._transform(first).real - first[0]

    @cached_property
    def filters(self) -> Matrix:
        """a and b from a refined solve. Without noise, the rough ones lose a gradient's digits."""
        if self.spectrum.max() < WELL_CONDITIONED * self.variance[0]:
            return self.rough_filters
        a = self.solve(np.eye(1, self.size)[0])
        if not a[0] > 0:
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        filters: Matrix = np.array([np.r_[a, 0], np.r_[0, a[::-1]]]) / math.sqrt(a[0])
        return filters

    def solve(self, b: Array) -> Array:
        """The formula for T⁻¹ cancels, so refine until the residual is as small as Cholesky's."""
        rows = np.array(b.T, dtype=float, order="C", ndmin=2)
        rounding = 4 * EPSILON * np.abs(self.spectrum).max()
        for some in slices(len(rows), 16 * self.padded):
            rows[some] = conjugate_gradients(
                lambda x: self._restore(self.spectrum * self._transform(x)),
                self._by_formula,
                rows[some],
                lambda solution: rounding * np.linalg.norm(solution, axis=1),
                MAX_REFINEMENTS,
            )[0]
        return rows.T.reshape(b.shape)

    def inverse_columns(self, cells: Indices) -> Matrix:
        return _inverse_entries(self.filters, cells, np.arange(self.size), upper=False).T

    def inverse_diagonal(self) -> Vector:
        return _running(self.filters[:, :-1])

    def trace_gradient(self) -> Gradient:
        tapered = self._transform(self.filters[:, :-1] * np.arange(self.size, 0, -1))
        of_a, of_b = tapered * self._transform(self.filters[:, :-1]).conj()
        return self._by_lag(-self._restore(of_a - of_b))

    def quadratic_gradient(self, weights: Matrix) -> Gradient:
        power = np.zeros(len(self.spectrum))
        for some in slices(weights.shape[1], self.padded):
            power += (np.abs(self._transform(weights[:, some].T)) ** 2).sum(axis=0)
        return self._by_lag(self._restore(power))

    def means(self, weights: Matrix, targets: TargetPoints) -> Matrix:
        lattice, table = self.solver.lattice(targets), self._table(targets)
        if table is None:
            blocks = crosses(self.named, self._on_grid(targets))
            return np.vstack([cross @ weights for _, cross in blocks])
        return np.column_stack([lattice.interpolate(each) for each in _convolve(table, weights.T)])

    def variances(self, targets: TargetPoints) -> Vector:
        lattice, table = self.solver.lattice(targets), self._table(targets)
        prior = kernels.prior_variance(targets.terms, self.named, targets.x)
        if table is None:
            blocks = crosses(self.named, self._on_grid(targets))
            explained: Vector = np.concatenate([self.explained(cross) for _, cross in blocks])
            return prior - explained
        # From one cell to the next, k'T⁻¹k changes by (a * k)² - (b * k)². Start among the data,
        # so that the rounding of large variances beyond them does not reach the small ones.
        changes = _running(np.array(list(_convolve(table, self.filters))))
        changes, start = np.pad(changes, ((0, 0), (1, 0))), lattice.innermost
        level = self.explained(table[:, start : start + self.size][:, ::-1]) - changes[:, start]
        explained = lattice.interpolate(changes + level[:, None])
        return prior - explained

    @cached_property
    def _table(self) -> PerTargets[Matrix | None]:
        named, lattice = self.named, self.solver.lattice
        return PerTargets(lambda targets: lattice(targets).table(targets.terms, named))

    def _on_grid(self, targets: TargetPoints) -> TargetPoints:
        """The same targets, against every cell."""
        grid, cells = self.solver.grid, np.zeros((self.size, targets.x.shape[1]))
        cells[:, grid.column] = grid.start + grid.step * np.arange(self.size)
        return TargetPoints(targets.terms, targets.x, cells)

    def _by_formula(self, rows: Matrix) -> Matrix:
        spectra = self.spectra[:, None]
        halves = self._restore(spectra.conj() * self._transform(rows))
        of_a, of_b = spectra * self._transform(halves)
        return self._restore(of_a - of_b)

    def _by_lag(self, diagonals: Vector) -> Gradient:
        """The gradient of ½ tr(M K), given the sum along each diagonal of M on one side."""
        diagonals[0] /= 2
        return kernels.gradient(
            self.solver.structure.terms, self.named, self.solver.lags, diagonals
        )

    def _transform(self, rows: Array) -> Any:
        return fft.rfft(rows, self.padded)

    def _restore(self, spectra: Any) -> Array:
        rows: Array = fft.irfft(spectra, self.padded)[..., : self.size]
        return rows


def _coloured(generators: Matrix, normals: Matrix) -> Matrix | None:
    """Each row times a root of T, which is made a block at a time. None if T is not definite."""
    draws, size = np.zeros_like(normals), normals.shape[1]
    for first in range(0, size, ROOT_COLUMNS):
        some = normals[:, first : first + ROOT_COLUMNS]
        root = np.empty((some.shape[1], size - first))
        if not compiled.schur.root_columns(generators, first, root):
            return None
        draws[:, first:] += some @ root
    return draws


def _inverse_entries(filters: Matrix, rows: Indices, columns: Indices, upper: bool) -> Matrix:
    entries, running = np.empty((len(rows), len(columns))), np.zeros(2 * filters.shape[1])
    compiled.schur.inverse_entries(filters, rows, columns, upper, running, entries)
    return entries


def _running(pair: Array) -> Array:
    """The running sum of a² - b², along the last axis."""
    a, b = pair[0], pair[1]
    sums: Array = np.cumsum((a - b) * (a + b), axis=-1)
    return sums


def _convolve(table: Matrix, rows: Matrix) -> Iterator[Matrix]:
    """The table convolved with each row, wherever they overlap completely."""
    padded = fft.next_fast_len(table.shape[1] + 1, real=True)
    spectra = fft.rfft(table, padded)
    for row in rows:
        yield fft.irfft(spectra * fft.rfft(row, padded), padded)[:, len(row) - 1 : table.shape[1]]
