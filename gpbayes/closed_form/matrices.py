"""Kernel matrices, built a block at a time so that the work stays in the processor's cache."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpbayes.closed_form import kernels
from gpbayes.closed_form.kernels import Batch, Gradient, Named
from gpbayes.closed_form.pairs import Pairs
from gpbayes.tables.arrays import Array, Indices, Matrix
from gpbayes.tables.problem import Term

BLOCK_ENTRIES = 2**15  # 256 kB, so that an operation's arguments fit in a level-2 cache.
MAX_CACHED_DISTANCES = 2**26  # Distances kept between evaluations: 512 MB.


@dataclass(frozen=True)
class _Part:
    """Some terms on one block of the matrix.

    With an `index`, `pairs` holds each distinct lag once, and the index gives each entry's lag.
    """

    terms: Sequence[Term]
    pairs: Pairs
    index: Indices | None

    def covariance(self, named: Named | Batch) -> Array:
        values = kernels.covariance(self.terms, named, self.pairs)
        return values if self.index is None else values.take(self.index, axis=-1, mode="clip")

    def gradient(self, named: Named, weights: Matrix) -> Gradient:
        flat = weights.ravel()
        if self.index is not None:
            flat = np.bincount(self.index, flat).astype(float, copy=False)
        return kernels.gradient(self.terms, named, self.pairs, flat)


type _Block = tuple[slice, slice, list[_Part]]


class KernelMatrix:
    """K(left, right) for fixed rows, to be evaluated at many hyperparameters.

    Without `right` it is the symmetric K(left, left), of which only the upper triangle is kept.
    """

    def __init__(self, terms: Sequence[Term], left: Matrix, right: Matrix | None = None) -> None:
        self.terms, self.left, self.symmetric = terms, left, right is None
        self.right = left if right is None else right
        self.shape = len(self.left), len(self.right)

    def __call__(self, named: Named | Batch, out: Array | None = None) -> Array:
        """The matrix, or a stack of them for a batch. If symmetric, only the upper half is set."""
        draws = np.shape(named[self.terms[0].amplitude])[:-1]
        matrix = np.empty((*draws, *self.shape)) if out is None else out
        for rows, columns, parts in self._blocks():
            block = matrix[..., rows, columns]
            first, *others = (part.covariance(named) for part in parts)
            block[...] = sum(others, first).reshape(block.shape)
        return matrix

    def full(self, named: Named) -> Matrix:
        """The symmetric matrix with both of its triangles."""
        upper = np.triu(self(named))
        return upper + np.triu(upper, 1).T

    def gradient(self, named: Named, weights: Callable[[slice, slice], Matrix]) -> Gradient:
        """The derivatives of the sum of W ⊙ K, given a function that returns a block of W."""
        gradients = []
        for rows, columns, parts in self._blocks():
            block = weights(rows, columns)
            gradients += [part.gradient(named, block) for part in parts]
        return kernels.added(gradients)

    def half_trace_gradient(self, named: Named, matrix: Matrix) -> Gradient:
        """The derivatives of ½ tr(M K), where both are symmetric."""
        upper_half = np.triu(matrix) - np.diag(matrix.diagonal()) / 2
        return self.gradient(named, lambda *block: upper_half[block])

    def _blocks(self) -> Iterable[_Block]:
        entries = self.shape[0] * self.shape[1] // (2 if self.symmetric else 1)
        width = max(len(self.terms), len(kernels.columns_of(self.terms)))
        return self._kept if entries * width <= MAX_CACHED_DISTANCES else self._cut(tabulate=False)

    @cached_property
    def _kept(self) -> list[_Block]:
        return list(self._cut(tabulate=True))

    def _cut(self, tabulate: bool) -> Iterator[_Block]:
        """Cut the matrix into strips of rows. Stationary terms on the same columns share lags."""
        families: dict[tuple[int, ...] | None, list[Term]] = {}
        for term in self.terms:
            shares = tabulate and kernels.stationary(term)
            families.setdefault(kernels.columns_of([term]) if shares else None, []).append(term)
        start = 0
        while start < self.shape[0]:
            columns = slice(start if self.symmetric else 0, None)
            right = self.right[columns]
            rows = slice(start, start + max(1, BLOCK_ENTRIES // len(right)))
            pairs = Pairs(self.left[rows, None], right[None])
            parts = [
                _Part(terms, *((pairs, None) if key is None else pairs.distinct(key)))
                for key, terms in families.items()
            ]
            yield rows, columns, parts
            start = rows.stop
