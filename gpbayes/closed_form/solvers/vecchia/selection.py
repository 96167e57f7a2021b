"""Neighbours chosen one by one, each for what it adds to those before it (Huan and others 2023).

The nearest points often repeat each other, as along a track, or lie all on one side.
"""

import numpy as np

from gpbayes.closed_form.kernels import covariance, prior_variance
from gpbayes.closed_form.pairs import Pairs
from gpbayes.closed_form.solvers.structured import slices
from gpbayes.closed_form.solvers.vecchia.regressions import Nuggeted
from gpbayes.closed_form.workers import Workers
from gpbayes.tables.arrays import CompactIndices, Matrix

CACHED_CANDIDATES = 2**14  # Of the rows that are worked on together.


def most_informative(
    kernel: Nuggeted, x: Matrix, candidates: CompactIndices, count: int, workers: Workers
) -> CompactIndices:
    """So many of the candidates of each of the last rows of `x`. In both, -1 stands for none.

    Each step takes the candidate that most lowers the row's variance, given the earlier choices.
    That is a partial Cholesky factoring.
    """
    chosen = np.empty((len(candidates), count), np.int32)
    targets = x[len(x) - len(candidates) :]
    own = prior_variance(kernel.terms, kernel.named, x[: len(kernel.nuggets)])
    least = kernel.jitter * own + kernel.nuggets + np.finfo(float).tiny

    def choose(some: slice) -> None:
        options = candidates[some]
        near, rows = np.moveaxis(x.T.take(options, axis=1), 0, -1), np.arange(len(options))

        def covariances(points: Matrix) -> Matrix:
            pairs = Pairs(near, points[:, None])
            return covariance(kernel.terms, kernel.named, pairs).reshape(options.shape)

        cross, floor, free = covariances(targets[some]), least[options], options >= 0
        variance, root = own[options] + floor, np.empty((len(rows), count, options.shape[1]))
        for step in range(count):
            best = np.where(free, cross**2 / variance, -1).argmax(axis=1)
            chosen[some, step] = np.where(free[rows, best], options[rows, best], -1)
            column = covariances(near[rows, best])
            column -= (root[rows, :step, best][:, None] @ root[:, :step])[:, 0]
            scale = free[rows, best] / np.sqrt(variance[rows, best])
            free[rows, best] = False
            root[:, step] = column = column * scale[:, None] * free
            cross -= (cross[rows, best] * scale)[:, None] * column
            variance = np.maximum(variance - column**2, floor)

    workers.map(choose, slices(len(targets), candidates.shape[1], CACHED_CANDIDATES))
    return chosen
