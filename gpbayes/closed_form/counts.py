"""The distribution of a new count or label, whose η is a mixture of Normals."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logsumexp, ndtr, ndtri, softmax

from gpbayes.closed_form.families import Bernoulli, Family, NegativeBinomial
from gpbayes.closed_form.mixture import Mixture, tails
from gpbayes.closed_form.solvers.protocol import LOG_2PI
from gpbayes.records.engine import Predictive
from gpbayes.tables.arrays import Indices, Mask, Vector

# The trapezoid rule in u for z = 3 sinh(u / 3). It reaches 11 sds with 21 nodes, which suits the
# exponential tails of a log-gamma as well as a Normal's; the tests hold it to adaptive quadrature.
_U = np.linspace(-6, 6, 21)
NODES, WIDTHS = 3 * np.sinh(_U / 3), np.cosh(_U / 3) * (_U[1] - _U[0])
NORMAL_WEIGHTS = softmax(np.log(WIDTHS) - NODES**2 / 2)
FINE_NODES = np.linspace(-6, 6, 61)  # For a probability, whose logit may have an sd of 10.
FINE_WEIGHTS = softmax(-(FINE_NODES**2) / 2)

# Where the sd of η is under this share of the count's own, three Gauss-Hermite nodes are good to
# 1e-4 in probability.
NARROW = 0.4
FEW_NODES, FEW_WEIGHTS = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6

# For the ends of a count's interval, draws are pooled into at most so many Normals; or into one if
# the log dispersion has a smaller sd than this, which moves a tail's probability by under 2e-4.
STRATA, ALIKE = 6, 0.06
MODE_STEPS = 30
SMALLEST_VARIANCE = 1e-12
LARGEST_LOG = 300.0  # Its square stays finite.
LARGEST_COUNT = 2.0**52  # Beyond it the next whole number cannot be represented.


def rate(latent: Mixture) -> Mixture:
    """The mean and variance of exp(latent) under each draw."""
    mean = np.exp(np.minimum(latent.means + latent.variances / 2, LARGEST_LOG / 2))
    spread = np.expm1(np.minimum(latent.variances, LARGEST_LOG))
    return Mixture(latent.weights, mean, mean**2 * spread)


def probability(latent: Mixture) -> Mixture:
    """The mean and variance of 1 / (1 + exp(-latent)) under each draw."""
    p = expit(latent.means[..., None] + np.sqrt(latent.variances)[..., None] * FINE_NODES)
    mean = p @ FINE_WEIGHTS
    return Mixture(latent.weights, mean, (p - mean[..., None]) ** 2 @ FINE_WEIGHTS)


def label(p: Vector, level: float | None) -> Predictive:
    """A label that is 1 with probability p."""
    return Predictive(p, p * (1 - p), *((1 - p < tail).astype(float) for tail in tails(level)))


def count(eta: Mixture, family: Family, level: float | None) -> Predictive:
    """Exact moments, by the law of total variance, and whole numbers for the interval."""
    mean, excess = rate(eta), np.zeros(1)
    if isinstance(family, NegativeBinomial):
        excess = (mean.variances + mean.means**2) / family.dispersion
    moments = Mixture(eta.weights, mean.means, mean.variances + mean.means + excess).moments()
    return Predictive(*moments, *(_quantile(*_pooled(eta, family), p) for p in tails(level)))


def at_most(y: Vector, eta: Mixture, family: Family) -> Vector:
    """P(Y ≤ y).

    A count is at most y just when η is below a threshold T, whose density is in proportion to
    p(y + 1 | η = T). So this is P(η < T), and the integral runs over the narrower of the two.
    """
    if isinstance(family, Bernoulli):
        return np.where(y == 0, 1 - eta.weights @ probability(eta).means, (y > 0).astype(float))
    counts = np.broadcast_to(np.maximum(y, 0), eta.means.shape)
    centre, sd = np.log1p(counts), np.sqrt(np.maximum(eta.variances, SMALLEST_VARIANCE))
    width = family.derivatives(counts + 1, centre)[1] ** -0.5
    below, wide, narrow = np.empty(sd.shape), sd > width, sd < NARROW * width

    for at, scores, weights in (
        (narrow, FEW_NODES, FEW_WEIGHTS),
        (~narrow & ~wide, NODES, NORMAL_WEIGHTS),
    ):
        nodes = eta.means[at] + sd[at] * scores[:, None]
        below[at] = weights @ _where(family, at).cdf(counts[at], nodes)

    nodes = centre[wide] + width[wide] * NODES[:, None]
    heights = _where(family, wide).log_kernel(counts[wide] + 1, nodes)
    weights = softmax(heights + np.log(WIDTHS)[:, None], axis=0)
    below[wide] = (weights * ndtr((nodes - eta.means[wide]) / sd[wide])).sum(axis=0)
    return np.where(y < 0, 0.0, eta.weights @ below)


def log_probability(y: Vector, eta: Mixture, family: Family) -> Vector:
    """log P(Y = y), by quadrature about the mode of each integrand."""
    precision = 1 / np.maximum(eta.variances, SMALLEST_VARIANCE)
    mode = eta.means.copy()
    for _ in range(MODE_STEPS):
        slope, curvature, _ = family.derivatives(y, mode)
        step = (slope - precision * (mode - eta.means)) / (curvature + precision)
        mode += step.clip(-1, 1)
        if not (abs(step) * np.sqrt(curvature + precision) > 0.01).any():
            break
    width = (curvature + precision) ** -0.5
    nodes = mode + width * NODES[:, None, None]
    heights = family.log_kernel(y, nodes) - precision * (nodes - eta.means) ** 2 / 2
    each = logsumexp(heights, axis=0, b=WIDTHS[:, None, None]) + family.log_constant(y)
    each += np.log(width**2 * precision) / 2 - LOG_2PI / 2
    total: Vector = logsumexp(each, axis=0, b=eta.weights[:, None])
    return total


def _where(family: Family, chosen: Mask) -> Family:
    """The family at some entries of a (draw, row) matrix."""
    if isinstance(family, NegativeBinomial):
        return NegativeBinomial(np.broadcast_to(family.dispersion, chosen.shape)[chosen])
    return family


def _pooled(eta: Mixture, family: Family) -> tuple[Mixture, Family]:
    """Draws of like dispersion, merged into Normals of the same mean and variance."""
    if len(eta.weights) <= STRATA:
        return eta, family
    clumping, count = np.zeros(len(eta.weights)), STRATA
    if isinstance(family, NegativeBinomial):
        clumping = 1 / np.ravel(family.dispersion)
        count = 1 if np.log(clumping).std() < ALIKE else STRATA
    strata = np.array_split(np.argsort(clumping, kind="stable"), count)
    shares = np.array([eta.weights[draws].sum() for draws in strata])
    parts = [
        Mixture(eta.weights[draws] / share, eta.means[draws], eta.variances[draws])
        for draws, share in zip(strata, shares, strict=True)
    ]
    means, variances = np.swapaxes([part.moments() for part in parts], 0, 1)
    pooled = np.array([[p.weights @ clumping[d]] for p, d in zip(parts, strata, strict=True)])
    family = NegativeBinomial(1 / pooled) if pooled.any() else family
    return Mixture(shares, means, variances), family


def _quantile(eta: Mixture, family: Family, probability: float) -> Vector:
    """The smallest count whose distribution function reaches the probability."""
    mean, variance = eta.moments()
    median, score = np.exp(np.minimum(mean, np.log(LARGEST_COUNT))), ndtri(probability)
    typical = np.broadcast_to(median + 1, eta.means.shape)
    scatter = eta.weights @ (1 / family.derivatives(typical, np.log(typical))[1])
    # The logs of the count and of its threshold are roughly Normal, the second skewed to the left.
    guess = (
        mean
        + score * np.sqrt(variance + scatter)
        - score**2 * scatter**2 / (variance + scatter) / 6
    )
    guess = np.floor(np.exp(np.minimum(guess, np.log(LARGEST_COUNT))))

    def reaches(y: Vector, rows: Indices) -> Mask:
        part = Mixture(eta.weights, eta.means[:, rows], eta.variances[:, rows])
        return at_most(y, part, family) >= probability

    return first_whole_number(reaches, guess)


def first_whole_number(reaches: Callable[[Vector, Indices], Mask], guess: Vector) -> Vector:
    """Gallop from each guess until the answer is bracketed, then bisect."""
    short, enough = np.full(len(guess), -1.0), np.full(len(guess), LARGEST_COUNT)
    rows, trial = np.arange(len(guess)), guess.clip(0, LARGEST_COUNT - 1)
    stride = np.ceil(0.01 * trial + 0.5)
    while len(rows):
        reached = reaches(trial, rows)
        enough[rows[reached]], short[rows[~reached]] = trial[reached], trial[~reached]
        middle = np.floor((short[rows] + enough[rows]) / 2)
        trial = np.where(
            reached, np.maximum(trial - stride, middle), np.minimum(trial + stride, middle)
        )
        left = enough[rows] - short[rows] > 1
        rows, trial, stride = rows[left], trial[left], 2 * stride[left]
    return enough
