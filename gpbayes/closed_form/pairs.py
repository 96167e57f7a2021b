"""Pairs of rows, and what a kernel needs to know of them.

None of it depends on a hyperparameter, so each quantity is worked out once and remembered.
"""

import math
from collections.abc import Callable, Hashable
from functools import reduce
from typing import Self

import numpy as np

from gpbayes.tables.arrays import Array, Indices, Matrix, Vector

ROUNDING_ULPS = 8  # Two lags that should be equal differ by the rounding of four inputs.
FINEST_SHARE = 2.0**-40  # Of the longest lag: the most that a lag may move, whatever the offset.
WORTH_TABULATING = 0.6  # Just over the half that symmetry alone saves.
HASH_FACTOR = 1_099_511_628_211  # The 64-bit FNV prime; products wrap around.


class Pairs:
    """The pairs (left[i], right[i]), as one flat list.

    Parameters
    ----------
    left, right
        Rows of encoded inputs, with the columns last. The other axes broadcast.
    """

    def __init__(self, left: Array, right: Array) -> None:
        self.left, self.right = left, right
        self.shape = np.broadcast_shapes(left.shape[:-1], right.shape[:-1])
        self._memory: dict[Hashable, Array] = {}

    def __len__(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def at_lags(cls, lags: Matrix) -> Self:
        """Pairs that differ by each row of `lags`; only for stationary kernels."""
        return cls(lags, np.zeros(lags.shape[1]))

    def remember(self, key: Hashable, compute: Callable[[], Array]) -> Array:
        """Compute something of these pairs, the first time that it is asked for."""
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def lag(self, column: int) -> Vector:
        """|x - x'| in one column."""
        return np.abs(self.left[..., column] - self.right[..., column]).ravel()

    def squared_distances(self, groups: tuple[tuple[int, ...], ...]) -> Matrix:
        """A row for each group of columns: the squared Euclidean distance within it."""
        return self.remember(
            groups, lambda: np.array([sum(self.lag(c) ** 2 for c in group) for group in groups])
        )

    def distinct(self, columns: tuple[int, ...]) -> tuple["Pairs", Indices | None]:
        """One pair for each distinct lag, and which of them stands for each of these pairs.

        Where few lags repeat, the answer is these same pairs and None.
        """
        keys = [self._lag_keys(column) for column in columns]
        # Sorting one hash of all the keys counts the lags far quicker than grouping them does.
        hashed = reduce(
            lambda so_far, key: so_far * HASH_FACTOR + key, keys, np.zeros(len(self), int)
        )
        if np.count_nonzero(np.diff(np.sort(hashed))) > WORTH_TABULATING * len(self):
            return self, None
        index = np.zeros(len(self), dtype=np.intp)
        for key in keys:
            ranks = np.unique(key, return_inverse=True)[1]
            index = (
                np.unique(index * len(self) + ranks, return_inverse=True)[1]
                if index.any()
                else ranks
            )
        chosen = np.empty(index.max() + 1, dtype=np.intp)
        chosen[index] = np.arange(len(self))
        where = np.unravel_index(chosen, self.shape)
        left, right = np.broadcast_arrays(self.left, self.right)
        return Pairs(left[where], right[where]), index

    def _lag_keys(self, column: int) -> Indices:
        """Whole numbers that are equal only for lags that are equal to rounding error."""
        lag = self.lag(column)
        largest = max(np.abs(side[..., column]).max() for side in (self.left, self.right))
        quantum = min(ROUNDING_ULPS * np.spacing(largest), FINEST_SHARE * lag.max()) or 1.0
        keys: Indices = np.ceil(lag / quantum).astype(np.intp)  # Only a lag of 0 has the key 0.
        return keys
