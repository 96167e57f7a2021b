"""Effective sample size and R-hat of Markov chains, after Vehtari and others (2021).

Each function takes (chain, draw, quantity) and gives a figure for each quantity. They are tested
against ArviZ's, whose import alone would take an eighth of a small check.
"""

import numpy as np
from scipy.special import ndtri

from gpbayes.tables.arrays import Array, Vector

TAILS = (0.05, 0.95)  # The quantiles behind tail ESS.
SHORTEST_CHAIN = 8  # Each half needs four draws. Shorter chains give NaN.


def mean_ess(chains: Array) -> Vector:
    """How many independent draws would estimate each mean as well."""
    if chains.shape[1] < SHORTEST_CHAIN:
        return np.full(chains.shape[2], np.nan)
    return _ess(_halves(chains))


def bulk_ess(chains: Array) -> Vector:
    """The same for the draws' ranks, which exists however heavy the tails are."""
    if chains.shape[1] < SHORTEST_CHAIN:
        return np.full(chains.shape[2], np.nan)
    return _ess(_normal_scores(_halves(chains)))


def tail_ess(chains: Array) -> Vector:
    """The same for the worse of the two `TAILS`."""
    lower, upper = np.quantile(chains, TAILS, axis=(0, 1))
    return np.minimum(mean_ess(1.0 * (chains <= lower)), mean_ess(1.0 * (chains <= upper)))


def r_hat(chains: Array) -> Vector:
    """The worse of rank-normalised split R-hat for location and for spread."""
    if chains.shape[1] < SHORTEST_CHAIN:
        return np.full(chains.shape[2], np.nan)
    # A lone chain's two halves stand in for two chains, and are then split in their turn.
    halves = _halves(chains if len(chains) > 1 else _halves(chains))
    folded = abs(halves - np.median(halves, axis=(0, 1)))
    with np.errstate(divide="ignore", invalid="ignore"):  # Chains that never move give NaN.
        ratios = [np.divide(*_variances(_normal_scores(each))) for each in (halves, folded)]
    return np.asarray(np.sqrt(np.fmax(*ratios)))


def _halves(chains: Array) -> Array:
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def _normal_scores(chains: Array) -> Array:
    """Blom's scores of the ranks among all chains; equal values share their mean rank."""
    count = chains.shape[0] * chains.shape[1]
    ranks = np.empty((count, chains.shape[2]))
    for rank, values in zip(ranks.T, chains.reshape(ranks.shape).T, strict=True):
        _, which, ties = np.unique(values, return_inverse=True, return_counts=True)
        rank[:] = np.where(np.isnan(values), np.nan, (ties.cumsum() - (ties - 1) / 2)[which])
    return np.asarray(ndtri((ranks - 3 / 8) / (count + 1 / 4))).reshape(chains.shape)


def _variances(chains: Array) -> tuple[Vector, Vector]:
    """The variance of the posterior by all chains together, and within a chain."""
    pooled = chains.var(axis=1).mean(axis=0) + chains.mean(axis=1).var(axis=0, ddof=1)
    return pooled, chains.var(axis=1, ddof=1).mean(axis=0)


def _ess(chains: Array) -> Vector:
    count, length, quantities = chains.shape
    moves = ~(np.ptp(chains, axis=(0, 1)) == 0)
    pooled, within = _variances(chains)
    spectrum = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length, axis=1)
    autocovariance = np.fft.irfft((abs(spectrum) ** 2).mean(axis=0), axis=0)[:length] / length
    correlation = 1 - (within - autocovariance) / np.where(moves, pooled, 1)
    correlation[0] = 1
    # Geyer's rule: sums of neighbouring lags are positive and falling, so the rest is noise.
    lags = 2 * ((length - 1) // 2)
    even, pairs = correlation[:lags:2], correlation[:lags:2] + correlation[1:lags:2]
    kept = np.logical_and.accumulate(pairs[:-1] > 0, axis=0)
    end = kept.sum(axis=0), np.arange(quantities)
    following = np.where(pairs[end] < 0, even[end].clip(0), even[end])
    falling = np.minimum.accumulate(pairs[:-1], axis=0)
    time = 2 * (falling * kept).sum(axis=0) + following - 1
    time = np.where(np.isnan(pooled), np.nan, np.maximum(time, 1 / np.log10(count * length)))
    return np.asarray(count * length / np.where(moves, time, 1))
