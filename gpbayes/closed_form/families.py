"""Likelihoods of counts and labels, as functions of η: the latent function plus log exposure."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from gpbayes.closed_form.kernels import Batch, Named
from gpbayes.spec.errors import InputError
from gpbayes.spec.model import Likelihood
from gpbayes.tables.arrays import Array

LARGEST_MEAN = 1e15  # Whole numbers are exact in double precision only up to 9e15.


class Family(ABC):
    """p(y | η). Each is log-concave in η, so the latent function's posterior has one mode."""

    @abstractmethod
    def log_constant(self, y: Array) -> Array | float:
        """The part of log p(y | η) that does not depend on η."""

    @abstractmethod
    def log_kernel(self, y: Array, eta: Array) -> Array:
        """The rest of it."""

    @abstractmethod
    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """The first derivative by η, minus the second, and the third."""

    @abstractmethod
    def cdf(self, y: Array, eta: Array) -> Array:
        """P(Y ≤ y | η), for y ≥ 0."""

    @abstractmethod
    def draw(self, eta: Array, rng: np.random.Generator) -> Array:
        """One y for each η."""


class Poisson(Family):
    """Counts of mean exp(η)."""

    def log_constant(self, y: Array) -> Array:
        constant: Array = -special.gammaln(y + 1)
        return constant

    def log_kernel(self, y: Array, eta: Array) -> Array:
        return y * eta - np.exp(eta)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        mean = np.exp(eta)
        return y - mean, mean, -mean

    def cdf(self, y: Array, eta: Array) -> Array:
        below: Array = special.pdtr(y, np.exp(eta))
        return below

    def draw(self, eta: Array, rng: np.random.Generator) -> Array:
        return _poisson(np.exp(eta), rng)


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """Counts of mean μ = exp(η) and variance μ + μ² / dispersion."""

    dispersion: Array | float

    def log_constant(self, y: Array) -> Array:
        constant: Array = -special.betaln(y + 1, self.dispersion) - np.log(y + self.dispersion)
        return constant

    def log_kernel(self, y: Array, eta: Array) -> Array:
        return _logistic_kernel(y, y + self.dispersion, self._odds(eta))

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        return _logistic_derivatives(y, y + self.dispersion, self._odds(eta))

    def by_dispersion(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        """The derivatives by the dispersion of: log p, its slope, and minus its curvature."""
        size, odds = self.dispersion, self._odds(eta)
        slope, curvature, third = self.derivatives(y, eta)
        of_constant = special.digamma(y + size) - special.digamma(size)
        return (
            of_constant + special.log_expit(-odds) - slope / size,
            curvature / size - special.expit(odds),
            curvature / (y + size) + third / size,
        )

    def cdf(self, y: Array, eta: Array) -> Array:
        below: Array = special.betainc(self.dispersion, y + 1, special.expit(-self._odds(eta)))
        return below

    def draw(self, eta: Array, rng: np.random.Generator) -> Array:
        return _poisson(rng.gamma(self.dispersion, np.exp(self._odds(eta))), rng)

    def _odds(self, eta: Array) -> Array:
        return eta - np.log(self.dispersion)


class Bernoulli(Family):
    """Labels that are 1 with probability 1 / (1 + exp(-η))."""

    def log_constant(self, y: Array) -> float:
        return 0.0

    def log_kernel(self, y: Array, eta: Array) -> Array:
        return _logistic_kernel(y, 1.0, eta)

    def derivatives(self, y: Array, eta: Array) -> tuple[Array, Array, Array]:
        return _logistic_derivatives(y, 1.0, eta)

    def cdf(self, y: Array, eta: Array) -> Array:
        return np.where(y >= 1, 1.0, special.expit(-eta))

    def draw(self, eta: Array, rng: np.random.Generator) -> Array:
        return (rng.logistic(size=eta.shape) < eta).astype(float)


def family_of(likelihood: Likelihood, named: Named | Batch) -> Family:
    """The family at some hyperparameters."""
    if likelihood is Likelihood.NEGATIVE_BINOMIAL:
        return NegativeBinomial(named["dispersion"])
    return Poisson() if likelihood is Likelihood.POISSON else Bernoulli()


def _logistic_kernel(y: Array, trials: Array | float, odds: Array) -> Array:
    """log of pʸ (1 - p)^(trials - y), given the log odds of p."""
    kernel: Array = y * odds - trials * (np.maximum(odds, 0) + np.log1p(np.exp(-abs(odds))))
    return kernel


def _logistic_derivatives(
    y: Array, trials: Array | float, odds: Array
) -> tuple[Array, Array, Array]:
    p, q = special.expit(odds), special.expit(-odds)
    curvature = trials * p * q
    return y * q - (trials - y) * p, curvature, curvature * (p - q)


def _poisson(mean: Array, rng: np.random.Generator) -> Array:
    if not (mean < LARGEST_MEAN).all():
        raise InputError(
            f"The model draws counts above {LARGEST_MEAN:.0e}. Give the amplitude a narrower prior."
        )
    return np.asarray(rng.poisson(mean), dtype=float)
