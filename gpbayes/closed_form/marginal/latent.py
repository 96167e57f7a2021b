"""What the likelihoods share under which the function cannot be integrated out exactly."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from gpbayes.closed_form.kernels import Batch, Gradient, Named, added
from gpbayes.closed_form.marginal.base import Conditioned, Marginal
from gpbayes.closed_form.noise import jitter
from gpbayes.closed_form.solvers.dense import Dense
from gpbayes.closed_form.solvers.protocol import Structure, each_draw
from gpbayes.tables.arrays import Matrix, Vector

DIFFERENCE = 1e-4  # The relative step for the gradient of a correction.


class Latent(Marginal):
    """The marginal likelihood is a quick approximation, plus any correction towards EP's."""

    correction: Callable[[Matrix], Vector] | None = None  # Of each row of hyperparameters.
    bound = False  # The quick approximation is a lower bound, which is not fit to be reported.

    @abstractmethod
    def needs_ep(self, named: Named) -> bool:
        """Whether the quick approximation may be biased at hyperparameters like these."""

    @abstractmethod
    def bias(self, named: Named) -> float:
        """EP's log marginal likelihood less the quick one; NaN if either cannot be computed."""

    @property
    def rough_bias(self) -> Callable[[Named], float] | None:
        """A cheap estimate of `bias` that has its kinks, if it has any that a spline would miss."""
        return None

    def with_rough_bias(self) -> Self:
        """The same model, whose `log_likelihoods` include `rough_bias`. Its gradient does not."""
        return self

    @abstractmethod
    def _log_likelihood(self, named: Named) -> float:
        """The quick approximation."""

    @abstractmethod
    def _differentiate(self, named: Named) -> tuple[float, Gradient, Conditioned]:
        """The same, as `differentiate` gives it."""

    @abstractmethod
    def _log_densities(self, named: Named, latent: Vector) -> Vector:
        """log p(y | f) of each row."""

    def plus(self, correction: Callable[[Matrix], Vector]) -> Self:
        """The same model, with a smooth function added to its log marginal likelihood."""
        corrected = copy(self)
        corrected.correction = correction
        return corrected

    def log_likelihoods(self, batch: Batch) -> Vector:
        log_likelihoods = np.full(len(batch["intercept"]), -np.inf)
        for draw, named in enumerate(each_draw(batch)):
            with suppress(np.linalg.LinAlgError):
                log_likelihoods[draw] = self._log_likelihood(named)
        if self.correction:
            log_likelihoods += self.correction(np.hstack([batch[n] for n in self.problem.names]))
        return log_likelihoods

    def differentiate(self, named: Named) -> tuple[float, Gradient, Conditioned]:
        log_likelihood, gradient, posterior = self._differentiate(named)
        if self.correction:
            values = self.problem.vector(named)
            steps = DIFFERENCE * np.where([p.positive for p in self.problem.free], values, 1)
            up, down = (self.correction(values + k * np.diag(steps)) for k in (1, -1))
            by_name = dict(zip(self.problem.names, (up - down) / (2 * steps), strict=True))
            log_likelihood += float(self.correction(values[None])[0])
            gradient = added([gradient, by_name])
        return log_likelihood, gradient, posterior

    def given_latent(self, named: Named, latent: Vector) -> Conditioned:
        """The function given its value at every row: a regression with no noise but the jitter.

        The fits that hold such values were sampled under a jitter with no ceiling.
        """
        signal = sum(named[term.amplitude] ** 2 for term in self.problem.terms)
        mean, variance = self.mean(named), self.problem.jitter * signal / self.inputs.counts
        residual = self.inputs.sums(latent) / self.inputs.counts - mean
        return Conditioned.given(self._dense.factorise(named, variance), mean, residual, variance)

    def joint_log_density(self, named: Named, latent: Vector) -> float:
        """log p(y | f) + log p(f), exactly, for a value of f at every row."""
        variance = np.full(len(latent), jitter(self.problem, named))
        solver, mean = (
            Dense(Structure(self.problem.terms, self.problem.rows.x, True)),
            self.mean(named),
        )
        prior = Conditioned.given(solver.factorise(named, variance), mean, latent - mean, variance)
        return float(self._log_densities(named, latent).sum()) + prior.log_marginal_likelihood()

    def smallest_variance(self, conditioned: Conditioned) -> float:
        return float(conditioned.variance.min())

    def mean(self, named: Named) -> float:
        return named["intercept"]

    @cached_property
    def _dense(self) -> Dense:
        return Dense(self.solver.structure)
