"""The order of the points, and the neighbours that each is conditioned on (Guinness 2018)."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from gpbayes.closed_form.kernels import Named, columns_of
from gpbayes.closed_form.kernels.formulas import RadialKernel, formula
from gpbayes.closed_form.solvers import compiled
from gpbayes.closed_form.solvers.structured import slices
from gpbayes.closed_form.workers import Workers
from gpbayes.tables.arrays import CompactIndices, Mask, Matrix
from gpbayes.tables.problem import Term

LEAF = 16  # Points in a leaf of a k-d tree.
GROWTH = 1.25  # The points up to the end of a level, over those before it.
APART = 1e3  # The distance between two labels of a group, in lengthscales.
FAINT = 1e-3  # The weight of a column that no radial kernel reads. It only breaks ties.
# A new point takes some neighbours from each of so many thinnings of the data, each this many
# times sparser than the last. They surround a point in a gap, whose nearest lie all on one side.
THINNINGS, SPARSER = 4, 4
EMPTY = 0.3  # The share of a ball of 20 random points that is empty for one centre in 1,000.


def radial_columns(terms: Sequence[Term]) -> set[int]:
    """The columns along which some kernel decays with distance."""
    factors = (factor for term in terms for factor in term.factors)
    return {c for factor in factors if factor.kind.spec.radial for c in factor.columns}


def metric(terms: Sequence[Term], x: Matrix, named: Named | None) -> Matrix:
    """The matrix by which rows are multiplied so that the nearest are the most correlated.

    The terms' metrics are added in proportion to their variances, as they are in the variogram.
    Without hyperparameters, each lengthscale is taken to be the spread of its columns.
    """
    spread = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
    total = np.zeros((x.shape[1], x.shape[1]))
    shares = np.array([named[term.amplitude] ** 2 if named else 1.0 for term in terms])
    for term, share in zip(terms, shares / shares.sum(), strict=True):
        for factor in term.factors:
            columns, kernel = list(factor.columns), formula(factor)
            if not isinstance(kernel, RadialKernel):
                labels = factor.kind.spec.inputs == "labels"
                whitening = np.diag(
                    np.full(len(columns), APART) if labels else FAINT / spread[columns]
                )
            elif named:
                whitening = kernel.whitening(named)
            else:
                names = np.array(factor.lengthscales)
                whitening = np.diag([1 / spread[columns][names == n].max() for n in names])
            total[np.ix_(columns, columns)] += share * whitening.T @ whitening
    used = list(columns_of(terms))
    scales = np.sqrt(total.diagonal()[used])
    values, vectors = np.linalg.eigh(total[np.ix_(used, used)] / np.outer(scales, scales))
    root = np.zeros((x.shape[1], len(used)))
    root[used] = scales[:, None] * (vectors * np.sqrt(values.clip(min=0)) @ vectors.T)
    return root


def nearby_first(points: Matrix) -> CompactIndices:
    """An order in which consecutive points are close together."""
    return np.asarray(KDTree(points, LEAF).indices)


class Ordering:
    """Points from coarse to fine: each level fills the widest gaps that the earlier ones leave.

    Within a level they follow a k-d tree, so that neighbours are close in memory too. Rows that
    repeat a position come last. All indices but `order` count in this order.
    """

    def __init__(self, x: Matrix, root: Matrix) -> None:
        self.root, self.centre = root, x.mean(axis=0)
        points = self.whitened(x)
        by_place = nearby_first(points)
        places, gaps = compiled.chain.farthest_first(points[by_place], LEAF)
        self.distinct = int(np.count_nonzero(gaps))
        for start, stop in pairwise([*self._levels(), len(x)]):
            places[start:stop].sort()
        self.order: CompactIndices = by_place[places]
        self.by_place: CompactIndices = np.argsort(places)
        self.x, self.points = x[self.order], points[self.order]

    def whitened(self, x: Matrix) -> Matrix:
        """Rows as points, between which distance is Euclidean."""
        return (x - self.centre) @ self.root

    def earlier(self, count: int, workers: Workers) -> CompactIndices:
        """Each point's nearest among those before it, and -1 where there are too few."""
        neighbours = np.full((len(self.x), count), -1, np.int32)

        def search(level: tuple[int, int]) -> None:
            tree, rows = KDTree(self.points[: level[1]], LEAF), np.arange(*level)
            asked = math.ceil(GROWTH * count) + 2
            while len(rows):
                asked, short = min(asked, tree.n), []
                for some in (rows[cut] for cut in slices(len(rows), 4 * asked)):
                    found = tree.query(self.points[some], np.arange(1, asked + 1))[1]
                    neighbours[some] = _first(found, found < some[:, None], count)
                    short.append(
                        some[(neighbours[some] >= 0).sum(axis=1) < np.minimum(some, count)]
                    )
                rows, asked = np.concatenate(short), 2 * asked

        workers.map(search, list(pairwise(self._levels()))[::-1])
        if self.distinct < len(self.x):  # A repeat is known from its first copy alone.
            neighbours[self.distinct :, 0] = self._trees[0].query(self.points[self.distinct :])[1]
        return neighbours

    def around(self, x: Matrix, count: int) -> CompactIndices:
        """The neighbours of new rows: the nearest, and some from farther and farther away."""
        count, points, chosen = min(count, self.distinct), self.whitened(x), []
        ranks = np.arange(1, count + 1)
        for some in slices(len(x), 16 * count):
            nearest = self._trees[0].query(points[some], ranks)[1]
            far = [
                tree.query(points[some], ranks[: min(tree.n, -(-count // (THINNINGS + 2)))])[1]
                for tree in self._trees[1:]
            ]
            found = np.hstack([nearest[:, : count // 3], *far, nearest[:, count // 3 :]])
            order = np.argsort(found, axis=1, kind="stable")
            fresh = np.empty(found.shape, bool)
            is_new = np.diff(np.take_along_axis(found, order, axis=1), prepend=-1) > 0
            np.put_along_axis(fresh, order, is_new, axis=1)
            chosen.append(_first(found, fresh, count))
        return np.vstack(chosen)

    def in_gaps(self, x: Matrix, around: CompactIndices) -> Mask:
        """Which new rows have an empty ball about them, beside the one that holds their nearest."""
        points, ends = self.whitened(x), around[:, [0, around.shape[1] // 3 - 1]].T
        empty, whole = np.linalg.norm(self.points[ends] - points, axis=2)
        return np.asarray(empty > EMPTY ** (1 / points.shape[1]) * whole)

    @cached_property
    def _trees(self) -> list[KDTree]:
        sizes = (self.distinct // SPARSER**level for level in range(THINNINGS + 1))
        return [KDTree(self.points[:size], LEAF) for size in sizes if size]

    def _levels(self) -> Iterator[int]:
        start = 0
        while start < self.distinct:
            yield start
            start = int(GROWTH * start) + 1
        yield self.distinct


def _first(found: CompactIndices, allowed: np.ndarray, count: int) -> CompactIndices:
    """The first `count` entries of each row that are allowed, padded with -1."""
    kept = allowed & (allowed.cumsum(axis=1) <= count)
    chosen = np.full((len(found), count), -1, np.int32)
    chosen[np.arange(count) < kept.sum(axis=1)[:, None]] = found[kept]
    return chosen
