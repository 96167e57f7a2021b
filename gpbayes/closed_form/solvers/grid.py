"""Regular grids on one input, and a stationary kernel's values along them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from gpbayes.closed_form import kernels
from gpbayes.closed_form.kernels import Named
from gpbayes.closed_form.pairs import FINEST_SHARE, ROUNDING_ULPS, Pairs
from gpbayes.tables.arrays import Array, Indices, Matrix, Vector
from gpbayes.tables.problem import Term

MAX_CELLS_PER_ROW = 4  # With more, a grid is mostly gaps and nothing is saved.
NODE_COUNTS = (12, 16, 24, 32, 48, 64)  # The last resolves a lengthscale of a tenth of a step.
# The largest Chebyshev coefficient that may be left out, relative to the variance. It follows the
# rounding error of a periodic kernel, which grows with the cells, between these bounds.
RESOLVED_PER_CELL, RESOLVED = 1e-14, (1e-13, 1e-11)


@dataclass(frozen=True)
class RegularGrid:
    """`size` cells at start + i step, along one `column` of the inputs."""

    column: int
    start: float
    step: float
    size: int

    @classmethod
    def through(cls, x: Matrix, column: int) -> Self | None:
        """The grid that holds each row in a cell of its own, to rounding error, if there is one."""
        times = np.sort(x[:, column])
        gaps, span = np.diff(times), float(times[-1] - times[0])
        if not gaps.size or span >= MAX_CELLS_PER_ROW * len(times) * gaps.min():
            return None
        steps = int(np.round(gaps / gaps.min()).sum())
        grid = cls(column, float(times[0]), span / steps, steps + 1)
        return None if grid.locate(x)[1].any() else grid

    def locate(self, x: Matrix) -> tuple[Vector, Vector]:
        """The cell at or before each row, and the fraction of a step that the row lies past it."""
        span = self.step * (self.size - 1)
        largest = max(abs(self.start), abs(self.start + span), span)
        rounding = min(ROUNDING_ULPS * np.spacing(largest), FINEST_SHARE * span) / self.step
        position = (x[:, self.column] - self.start) / self.step
        cells = np.floor(position + rounding)
        return cells, np.where(position - cells > rounding, position - cells, 0.0)

    def pairs(self, steps: Array) -> Pairs:
        """Pairs of rows that are so many steps apart."""
        lags = np.zeros((steps.size, self.column + 1))
        lags[:, self.column] = steps.ravel() * self.step
        return Pairs.at_lags(lags)


def irregularity(times: Vector) -> str:
    """Which rows keep some times off a grid, for a message."""
    gaps = np.diff(np.sort(times))
    if not gaps.size:
        return "there is only one"
    if tied := np.count_nonzero(gaps == 0):
        return f"{tied:,} of the rows repeat a time"
    usual = np.sort(gaps)[len(gaps) // 2]
    odd = np.flatnonzero(~np.isclose(gaps / usual, np.round(gaps / usual).clip(1), rtol=1e-9))
    if not len(odd):
        return "too many of the grid's times have no row"
    return (
        f"{len(odd):,} of the steps are no multiple of the usual one; the first leads to "
        f"row {odd[0] + 2:,} in order of time"
    )


class Lattice:
    """Rows to predict at, among the cells of a grid, or not far beyond it.

    For targets that all lie the same fraction of a step past a cell, a product with the kernel is
    a convolution. Within a step every kernel is analytic, so the products at a few fractions (the
    Chebyshev nodes) give those at every other by interpolation.
    """

    def __init__(self, grid: RegularGrid, x: Matrix) -> None:
        cells, self.fractions = grid.locate(x)
        first, last = cells.min(), cells.max()
        self.grid, self.near = grid, last - first < MAX_CELLS_PER_ROW * max(grid.size, len(x))
        self.cells: Indices = (cells - first if self.near else 0 * cells).astype(np.intp)
        # Of the targets' cells, the one nearest to the middle of the data.
        self.innermost = int(np.clip(grid.size // 2 - first, 0, self.cells.max()))
        lags = np.arange(1 - grid.size, self.cells.max() + 1) + first
        within = 2 * self.fractions - 1
        self._pairs = cache(lambda count: grid.pairs(_nodes(count)[:, None] + lags))
        self._blend = cache(
            lambda count: chebyshev.chebvander(within, count - 1) @ _coefficients(count)
        )

    def table(self, terms: Sequence[Term], named: Named) -> Matrix | None:
        """The kernel as (node, lag); None if it is too sharp to interpolate."""
        if not self.near:
            return None
        if not self.fractions.any():
            return kernels.covariance(terms, named, self._pairs(1))[None]
        tolerance = float(np.clip(RESOLVED_PER_CELL * self.grid.size, *RESOLVED))
        resolved = partial(_resolved, terms, named, tolerance)
        for count in NODE_COUNTS:
            # A kernel is usually sharpest next to lag 0, which is quick to try first.
            if resolved(self.grid.pairs(_nodes(count)), count) is not None:
                table = resolved(self._pairs(count), count)
                if table is not None:
                    return table
        return None

    def interpolate(self, values: Matrix) -> Vector:
        """Values at the targets, given them at each node past each cell."""
        if len(values) == 1:
            return values.take(self.cells)
        blended: Vector = np.vecdot(self._blend(len(values)), values.T[self.cells])
        return blended


def _nodes(count: int) -> Vector:
    """Chebyshev's points from 0 to 1; one alone is at 0."""
    nodes: Vector = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    return nodes


def _resolved(
    terms: Sequence[Term], named: Named, tolerance: float, pairs: Pairs, count: int
) -> Matrix | None:
    """The kernel, if the nodes resolve its square: a posterior variance is quadratic in it."""
    table = kernels.covariance(terms, named, pairs).reshape(count, -1)
    variance = sum(named[term.amplitude] ** 2 for term in terms)
    highest = _coefficients(count)[-2:] @ (table / variance) ** 2
    return table if np.abs(highest).max() < tolerance else None


@cache
def _coefficients(count: int) -> Matrix:
    """From values at the nodes to the coefficients of their Chebyshev series."""
    return np.linalg.inv(chebyshev.chebvander(2 * _nodes(count) - 1, count - 1)).astype(float)
