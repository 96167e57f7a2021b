"""Choose a few draws that stand for many."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from gpbayes.records.engine import Draws

POOL = 1_000  # Their matrix of similarities takes a few hundredths of a second.


def representative(draws: Draws, count: int) -> Draws:
    """At most `count` equally weighted draws whose spread matches that of them all.

    Kernel herding takes, each time, the draw whose neighbourhood the choice so far lacks most.
    Two engines' curves from a few random draws would differ visibly by chance alone.
    """
    pool = draws.thin(POOL)
    values = pool.flat
    if len(values) <= count or not values.shape[1]:
        return pool.thin(count)
    scales = (values > 0).all(axis=0)
    logs = np.where(scales, np.log(np.where(scales, values, 1)), values)
    standard = logs / np.where(np.ptp(logs, axis=0) > 0, logs.std(axis=0), 1)
    similarity = np.exp(-cdist(standard, standard, "sqeuclidean") / (2 * values.shape[1]))
    wanted, covered, times = similarity.mean(axis=0), np.zeros(len(values)), np.zeros(len(values))
    for taken in range(1, count + 1):
        choice = (wanted - covered / taken).argmax()
        covered += similarity[choice]
        times[choice] += 1
    with np.errstate(divide="ignore"):
        return replace(pool, log_weights=np.log(times)).thin(count)
