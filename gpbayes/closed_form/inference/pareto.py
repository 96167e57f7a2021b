"""Pareto-smoothed importance weights (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

ArviZ has this too, and the tests hold the two equal; but importing it takes longer than a fit.
"""

import math

import numpy as np
from scipy.special import exprel, softmax

from gpbayes.tables.arrays import Vector

RELIABLE_K_HAT = 0.7  # The paper's limit; above it no practical number of draws is enough.
FEWEST_IN_TAIL = 5


def smoothed(log_ratios: Vector) -> tuple[Vector, float]:
    """Replace the largest ratios by quantiles of a generalised Pareto fitted to them.

    Returns the new log ratios and the Pareto's shape, k-hat, which is inf when it has no fit.
    """
    count = int(min(len(log_ratios) / 5, 3 * math.sqrt(len(log_ratios))))
    if count < FEWEST_IN_TAIL:
        return log_ratios, math.inf
    order = np.argsort(log_ratios)
    top, tail = log_ratios[order[-1]], order[-count:]
    threshold = math.exp(log_ratios[order[-count - 1]] - top)
    excess = np.exp(log_ratios[tail] - top) - threshold
    quartile = excess[int(count / 4 + 0.5) - 1]
    if quartile <= np.finfo(float).eps:
        return log_ratios, math.inf
    shape, scale = _generalised_pareto(excess, quartile)
    exponential = -np.log1p(-(np.arange(count) + 0.5) / count)
    quantiles = threshold + scale * exponential * exprel(shape * exponential)
    result = log_ratios.copy()
    result[tail] = top + np.log(np.minimum(quantiles, 1))
    return result, shape


def _generalised_pareto(excess: Vector, quartile: float) -> tuple[float, float]:
    """Zhang and Stephens's (2009) estimate, its shape drawn towards 0.5 by ten pseudo-draws."""
    count, points = len(excess), 30 + math.isqrt(len(excess))
    grid = 1 / excess[-1] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, None] * excess).mean(axis=1)
    theta = softmax(count * (np.log(-grid / shapes) - shapes - 1)) @ grid
    shape = np.log1p(-theta * excess).mean()
    return float((count * shape + 10 * 0.5) / (count + 10)), float(-shape / theta)
