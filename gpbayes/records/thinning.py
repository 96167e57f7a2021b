"""Choose a few draws that stand for many.

Each draw behind a prediction costs a factorisation, and a few random ones would move the ends of an
interval by a good part of an sd. So they are chosen to balance the posterior's moments and tails.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from gpbayes.records.engine import Draws
from gpbayes.tables.arrays import Indices, Matrix

POOL = 4_000  # The most draws to choose from.
EXCHANGES = 200  # A few hundredths of a second.
# The share of each parameter's draws below these quantiles is balanced. Each cut is blurred by so
# many sds, so that it also matters how far beyond it a draw lies.
PROBABILITIES = np.array([0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.99])
BLUR = 0.25
# What such a share, a correlation and a third cross moment count for, beside a mean or a variance.
SHARE, CORRELATION, FUNNEL = 0.5, 0.25, 0.125


def representative(draws: Draws, count: int) -> Draws:
    """At most `count` equally weighted draws whose distribution matches that of them all."""
    pool = draws.spaced(min(POOL, len(draws.flat)))
    return draws.take(pool[np.sort(_balanced(draws.flat[pool], count))])


def shuffled(draws: Draws, count: int, rng: np.random.Generator) -> Draws:
    """Equally weighted draws in random order, such that `thin(count)` is representative."""
    order = rng.permutation(len(draws.flat))
    if count < len(order):
        chosen = _balanced(draws.flat[order], count)
        slots = np.zeros(len(order), dtype=bool)
        slots[draws.spaced(count)] = True
        order[slots], order[~slots] = order[chosen], np.delete(order, chosen)
    return draws.take(order)


def _balanced(values: Matrix, count: int) -> Indices:
    """Distinct rows whose features have nearly the mean of all, by Fedorov's exchange algorithm."""
    if count >= len(values):
        return np.arange(len(values))
    chosen = ((np.arange(count) + 0.5) * len(values) / count).astype(np.intp)
    if not values.shape[1]:
        return chosen
    features = _features(values)
    features = (features - features.mean(axis=0)).astype(np.float32)
    norms, imbalance = np.vecdot(features, features) / 2, features[chosen].sum(axis=0)
    for slot in np.arange(min(EXCHANGES, 4 * count)) % count:
        imbalance -= features[chosen[slot]]
        loss = features @ imbalance + norms
        loss[np.delete(chosen, slot)] = np.inf
        chosen[slot] = loss.argmin()
        imbalance += features[chosen[slot]]
    return chosen


def _features(values: Matrix) -> Matrix:
    """Each parameter's moments, on the log scale if it is positive, and those of their ranks."""
    scales = (values > 0).all(axis=0)
    z = _standardised(np.where(scales, np.log(np.where(scales, values, 1)), values))
    ranks = [np.sort(column).searchsorted(column) for column in values.T]
    scores = _standardised(ndtri((np.transpose(ranks) + 0.5) / len(values)))
    i, j = np.triu_indices(values.shape[1], 1)
    parts = [
        z,
        _standardised(z**2),
        SHARE * _standardised(ndtr((ndtri(PROBABILITIES) - scores[..., None]) / BLUR)),
        CORRELATION * scores[:, i] * scores[:, j],
        FUNNEL * scores[:, :, None] ** 2 * scores[:, None, :],
    ]
    return np.hstack([part.reshape(len(values), -1) for part in parts])


def _standardised(values: Matrix) -> Matrix:
    spread = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)
    return np.asarray((values - values.mean(axis=0)) / spread)
