"""The regression of the function at each point on its values at some neighbours.

Nearby points share most of their neighbours, so the kernel is evaluated once for each distinct
pair of a block of points, by the same formulas as everywhere else.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpbayes.closed_form import kernels
from gpbayes.closed_form.kernels import Gradient, Named
from gpbayes.closed_form.pairs import Pairs
from gpbayes.closed_form.solvers import compiled
from gpbayes.closed_form.solvers.structured import slices
from gpbayes.closed_form.workers import Workers, stop_if_abandoned
from gpbayes.tables.arrays import CompactIndices, Matrix, Vector
from gpbayes.tables.problem import Term

BLOCK_ENTRIES = 2**18  # Of the matrices of one block, whose distinct pairs then stay in the cache.
MAX_BLOCK_ROWS = 512  # The table that finds the distinct pairs grows as the square of this.
# The uses that repay a block's memory, with up to so many neighbours and with more. The predictions
# and figures of one estimate take fewer than the latter.
NARROW, NARROW_USES, WIDE_USES = 20, 2, 6
KEPT_BYTES = 2**29  # Of blocks kept between evaluations. The others are made anew each time.


def kept_bytes(neighbours: int, dimensions: int) -> int:
    """Roughly what a kept block holds for one point: its slots, and its pairs' distances."""
    return 2 * (neighbours + 1) * (neighbours + 2) + 4 * neighbours * (8 + 8 * dimensions)


class _Among(Pairs):
    """Pairs among a few rows, by their positions."""

    def __init__(self, x: Matrix, ends: CompactIndices) -> None:
        self.x, self.ends, self.shape, self._memory = x, ends, ends.shape[1:], {}

    @property
    def left(self) -> Matrix:  # type: ignore[override]
        return np.asarray(self.x.take(self.ends[0], axis=0))

    @property
    def right(self) -> Matrix:  # type: ignore[override]
        return np.asarray(self.x.take(self.ends[1], axis=0))

    def lag(self, column: int) -> Vector:
        left, right = self.x[:, column].take(self.ends)
        return np.asarray(abs(left - right))


class _Block:
    """The distinct pairs of some neighbourhoods, and where each stands in their matrices."""

    def __init__(self, x: Matrix, members: CompactIndices) -> None:
        self.points, local = np.unique(np.append(-1, members), return_inverse=True)
        self.points, local = self.points[1:], local[1:].reshape(members.shape) - 1
        self.slots, ends = compiled.neighbourhoods.distinct_pairs(local, len(self.points))
        self.pairs, same = _Among(x[self.points], ends), np.flatnonzero(ends[0] == ends[1])
        self.diagonal = same[np.argsort(ends[0, same])]  # Each point's pair with itself.


@dataclass(frozen=True, eq=False)
class Nuggeted:
    """A kernel with more on its diagonal: the share `jitter`, and a nugget for the first rows."""

    terms: tuple[Term, ...]
    named: Named
    jitter: float
    nuggets: Vector

    def on(self, block: _Block) -> Vector:
        """The value of each slot."""
        values = np.concatenate(
            [[0.0, 1.0], kernels.covariance(self.terms, self.named, block.pairs)]
        )
        values[2:][block.diagonal] *= 1 + self.jitter
        known = np.searchsorted(block.points, len(self.nuggets))
        values[2:][block.diagonal[:known]] += self.nuggets[block.points[:known]]
        return values


class Regressions:
    """Each of the last rows of `x` on its `neighbours`, which are rows of `x`, or -1 for none.

    `by_place` lists those rows so that consecutive ones are close.
    """

    def __init__(
        self, x: Matrix, neighbours: CompactIndices, by_place: CompactIndices, workers: Workers
    ) -> None:
        self.x, self.workers = x, workers
        self.shape, self.first = neighbours.shape, len(x) - len(neighbours)
        self.counts = np.count_nonzero(neighbours >= 0, axis=1).astype(np.uint32)
        own = np.arange(self.first, len(x), dtype=np.int32)[:, None]
        self.neighbours = np.where(neighbours < 0, own, neighbours).astype(np.uint32)
        entries = max((self.shape[1] + 2) ** 2 // 2, BLOCK_ENTRIES // MAX_BLOCK_ROWS)
        lanes = compiled.lanes.LANES
        step = lanes * max(2, BLOCK_ENTRIES // entries // lanes)
        self.rows = [by_place[some] for some in slices(len(by_place), 1, step)]
        self._kept: dict[int, _Block] = {}
        self._passes = 0

    def __call__(
        self, kernel: Nuggeted, wanted: Sequence[Term] | None = None
    ) -> tuple[Matrix, Vector]:
        """The coefficients and residual variances; at new rows, of the `wanted` terms alone."""
        slopes, variances = np.empty(self.shape), np.empty(self.shape[0])
        self._passes += 1

        def fill(number: int) -> None:
            block = self._block(number)
            values = kernel.on(block)
            if wanted and wanted != kernel.terms:  # A new row's pairs have it as their first end.
                new = block.points[block.pairs.ends[0]] >= self.first
                np.copyto(
                    values[2:], kernels.covariance(wanted, kernel.named, block.pairs), where=new
                )
            rows = self.rows[number]
            compiled.neighbourhoods.regress(block.slots, values, rows, slopes, variances)

        self.workers.map(fill, range(len(self.rows)))
        return slopes, variances

    def gradient(self, kernel: Nuggeted, by_slopes: Matrix, by_variances: Vector) -> Gradient:
        """The chain rule, given the derivatives by the coefficients and residual variances."""

        def part(number: int) -> Gradient:
            block = self._block(number)
            given = block.slots, kernel.on(block), self.rows[number]
            weights = compiled.neighbourhoods.pull_back(*given, by_slopes, by_variances)[2:]
            weights[block.diagonal] *= 1 + kernel.jitter
            return kernels.gradient(kernel.terms, kernel.named, block.pairs, weights)

        return kernels.added(self.workers.map(part, range(len(self.rows))))

    @cached_property
    def links(self) -> tuple[CompactIndices, CompactIndices]:
        """The pattern of an incomplete factor."""
        return compiled.chain.links_among(self.neighbours, self.counts)

    def _block(self, number: int) -> _Block:
        stop_if_abandoned()
        if not (block := self._kept.get(number)):
            rows = self.rows[number]
            own, neighbours = self.first + rows[:, None], self.neighbours[rows]
            members = np.hstack([np.where(neighbours == own, -1, neighbours.astype(np.intp)), own])
            block = _Block(self.x, members)
            needed = NARROW_USES if self.shape[1] <= NARROW else WIDE_USES
            if self._passes >= needed and number < self._room:
                self._kept[number] = block
        return block

    @cached_property
    def _room(self) -> float:
        each = kept_bytes(self.shape[1], min(self.x.shape[1], 4))
        return KEPT_BYTES / (each * len(self.rows[0]))
