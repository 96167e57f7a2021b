"""Predict from a sampler's draws of the latent values, where Laplace's approximation will not do.

Given its values at the data, the function elsewhere is a regression with no noise but the jitter.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from gpbayes.closed_form import counts
from gpbayes.closed_form.engine import ClosedFormEngine, JointDraws
from gpbayes.closed_form.families import family_of
from gpbayes.closed_form.kernels import Batch, Named
from gpbayes.closed_form.laplace import Laplace
from gpbayes.closed_form.marginal import Conditioned
from gpbayes.closed_form.mixture import Mixture, tails
from gpbayes.closed_form.noise import jitter
from gpbayes.records.engine import Draws, Prediction, Query
from gpbayes.records.latent import LATENT
from gpbayes.spec.priors import Uniform
from gpbayes.tables.arrays import Indices, Mask, Matrix, Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.problem import Parameter, Problem, Role

NUMBER = "number of the draw"  # It travels as one more hyperparameter, and finds the latent values.


def predicting(engine: ClosedFormEngine, draws: Draws) -> ClosedFormEngine:
    """The engine that predicts from these draws: the one given, unless they hold latent values."""
    return Sampled(engine.problem) if LATENT in draws.stats else engine


class Sampled(ClosedFormEngine):
    """The closed form's predictions, for draws that hold latent values."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, "dense", jobs=1)

    def predict(self, draws: Draws, query: Query) -> Prediction:
        return super().predict(self._numbered(draws), query)

    def covariance(self, draws: Draws, query: Query) -> Matrix:
        return super().covariance(self._numbered(draws), query)

    def joint_draws(self, draws: Draws, query: Query, count: int, seed: int) -> JointDraws:
        return super().joint_draws(self._numbered(draws), query, count, seed)

    def _numbered(self, draws: Draws) -> Draws:
        self._marginal = _Given(self.problem, draws.stats[LATENT].reshape(-1, len(self.problem)))
        values = np.column_stack([np.arange(len(draws.flat)), draws.flat])
        return replace(draws, values=values[None])


class _Given(Laplace):
    """The link and the likelihood, with known latent values in place of the approximation."""

    def __init__(self, problem: Problem, latent: Matrix) -> None:
        number = Parameter(NUMBER, Role.INTERCEPT, Uniform(0, len(latent)))
        super().__init__(replace(problem, parameters=(number, *problem.parameters)), "dense")
        self._latent = self.inputs.sums(latent) / self.inputs.counts

    def near(self, named: Named) -> Self:
        return self

    def condition(self, named: Named) -> Conditioned:
        mean, variance = self.mean(named), jitter(self.problem, named) / self.inputs.counts
        residual = self._latent[int(named[NUMBER])] - mean
        return Conditioned.given(self.solver.factorise(named, variance), mean, residual, variance)

    def predictive(
        self, latent: Mixture, batch: Batch, rows: Rows, level: float | None
    ) -> Prediction:
        """A count's interval comes from every draw: pooling them would lose the log rate's skew."""
        prediction = super().predictive(latent, batch, rows, level)
        if self.labels or level is None or (pooled := prediction.observation) is None:
            return prediction
        # The draws come in random order, so each can take its own quantile of the Normal.
        scores = ndtri((np.arange(len(latent.weights)) + 0.5) / len(latent.weights))
        eta = latent.means + scores[:, None] * np.sqrt(latent.variances)
        with np.errstate(divide="ignore"):
            eta += 0 if rows.exposure is None else np.log(rows.exposure)
        family = family_of(self.problem.likelihood, batch)

        def quantile(probability: float, guess: Vector | None) -> Vector:
            def reaches(y: Vector, at: Indices) -> Mask:
                return np.asarray(latent.weights @ family.cdf(y, eta[:, at]) >= probability)

            assert guess is not None
            return counts.first_whole_number(reaches, guess)

        lower, upper = map(quantile, tails(level), (pooled.lower, pooled.upper))
        return replace(prediction, observation=replace(pooled, lower=lower, upper=upper))
