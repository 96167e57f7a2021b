"""Counts and labels, by Laplace's approximation (Rasmussen and Williams, sections 3.4 and 5.5).

Near the mode, the rows at each input act like one Gaussian observation, the pseudo-datum
f + slope / curvature with variance 1 / curvature. So every step is a regression, by any solver.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy.special import expit

from gpbayes.closed_form import counts
from gpbayes.closed_form.families import Family, NegativeBinomial, family_of
from gpbayes.closed_form.kernels import Batch, Gradient, Named
from gpbayes.closed_form.marginal import Conditioned, Marginal, Scores
from gpbayes.closed_form.mixture import Mixture, tails
from gpbayes.closed_form.noise import jitter
from gpbayes.closed_form.solvers.dense import Dense
from gpbayes.closed_form.solvers.protocol import Factor, Structure, each_draw
from gpbayes.records.engine import Approximation, Prediction, Predictive
from gpbayes.spec.model import Likelihood
from gpbayes.tables.arrays import Array, Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.problem import Problem

LEAST_CURVATURE = 1e-10  # A row with less says nothing, and its variance would swamp the others'.
# The last step of the mode on the link scale: for gradients, for all else, and for the importance
# weights of a solver that is approximate itself.
FINE, COARSE, COARSEST = 1e-8, 1e-5, 2e-3
NEGLIGIBLE = 0.05  # In log likelihood: what an approximate solver may lose to save a factoring.
STALLED = 1e-3  # Newton steps smaller than this stop shrinking only through rounding error.
CONTRACTION = 0.25  # An old factor is used again while each step is this much of the last.
MOST_STEPS, MOST_HALVINGS = 100, 30
ROUNDING = 1e-10  # The share by which the objective may seem to fall in a good step.


@dataclass(frozen=True, eq=False)
class _Iterate:
    """A latent function less its mean, as K times its weights."""

    latent: Vector
    weights: Vector
    objective: float  # log p(y | f) - ½ f'K⁻¹f, up to a constant: equation 3.12.


@dataclass(frozen=True, eq=False)
class _Curvature:
    """The factor of A = K + diag(variance), for the pseudo-data at some latent function."""

    factoring: Callable[[Vector], Factor]  # For other variances at the same hyperparameters.
    factor: Factor
    variance: Vector


def _log_det(at: _Curvature | Conditioned) -> float:
    """Of B in equation 3.26, which is A scaled by the variances."""
    return at.factor.log_det - float(np.log(at.variance).sum())


class Laplace(Marginal):
    """y has a log or logit link to intercept + f(x) + log exposure."""

    approximation = Approximation("Laplace", "the latent mean is corrected to third order")
    factorings = 5

    def __init__(self, problem: Problem, solver: str) -> None:
        super().__init__(problem, solver)
        self.labels = problem.likelihood is Likelihood.BERNOULLI
        self.offset = _log_exposure(problem.rows)
        total, trials = self.inputs.sums(problem.y), self.inputs.sums(np.exp(self.offset))
        # Where Newton's method starts: the link of y, half a count off its limits.
        self.anchor = np.log((total + 0.5) / (trials - total + 0.5 if self.labels else trials))
        self.rough = self.anchor - self.anchor.mean()
        self._at_anchor: Callable[[], tuple[float, Vector]] | None = None
        self._tally = np.unique(problem.y, return_counts=True)

    def near(self, named: Named) -> Self:
        nearby, latent = copy(self), self._mode(named, COARSE)[0].latent
        nearby.anchor = self.mean(named) + latent
        if not self.solver.exact:
            nearby._at_anchor = cache(lambda: self._leverages(named, latent))
        return nearby

    def log_likelihoods(self, batch: Batch) -> Vector:
        heights = np.full(len(batch["intercept"]), -np.inf)
        for draw, named in enumerate(each_draw(batch)):
            with suppress(np.linalg.LinAlgError):
                heights[draw] = self._log_likelihood(named)
        return heights

    def condition(self, named: Named) -> Conditioned:
        mode = self._mode(named, COARSE)[0]  # The regression is one more of Newton's steps.
        return self._corrected(self._regression(named, mode), mode)

    def differentiate(self, named: Named) -> tuple[float, Gradient, Conditioned]:
        """Algorithm 5.1. The mode moves with θ, and what that adds is the mean's correction."""
        mode = self._mode(named, FINE)[0]
        plain = self._regression(named, mode)
        corrected = self._corrected(plain, mode)
        # The factor gives ½ w'∂K w less a trace; the difference of two isolates shift'∂K weights.
        shift = corrected.weights - plain.weights
        explicit, plus, minus = (
            plain.factor.gradient(plain.weights + k * shift) for k in (0, 1, -1)
        )
        gradient = {name: explicit[name] + (plus[name] - minus[name]) / 2 for name in explicit}
        gradient["intercept"] = corrected.weights.sum()
        if isinstance(family := self._family(named), NegativeBinomial):
            eta = self._eta(named, mode.latent)
            height, slope, curvature = map(
                self.inputs.sums, family.by_dispersion(self.problem.y, eta)
            )
            (mean, variance), moved = plain.at_data(), corrected.at_data()[0]
            by_dispersion = height.sum() - variance @ curvature / 2 + (moved - mean) @ slope
            gradient["dispersion"] = float(by_dispersion)
        return self._height(named, mode, _log_det(plain)), gradient, corrected

    def joint_log_density(self, named: Named, latent: Vector) -> float:
        """log p(y | f) + log p(f), exactly, for a value of f at every row."""
        family, y, rows = self._family(named), self.problem.y, self.problem.rows
        variance = np.full(len(y), jitter(self.problem, named))
        factor = Dense(Structure(self.problem.terms, rows.x, True)).factorise(named, variance)
        prior = Conditioned.given(factor, self.mean(named), latent - self.mean(named), variance)
        of_rows = family.log_constant(y) + family.log_kernel(y, latent + self.offset)
        return float(of_rows.sum()) + prior.log_marginal_likelihood()

    def smallest_variance(self, conditioned: Conditioned) -> float:
        return float(conditioned.variance.min())

    def predictive(
        self, latent: Mixture, batch: Batch, rows: Rows, level: float | None
    ) -> Prediction:
        linked = counts.probability(latent) if self.labels else counts.rate(latent)
        function = Predictive(
            *linked.moments(), *(self.function(latent.quantile(p)) for p in tails(level))
        )
        if self.labels:
            return Prediction(function, counts.label(function.mean, level))
        eta = replace(latent, means=latent.means + np.nan_to_num(_log_exposure(rows)))
        count = counts.count(eta, self._family(batch), level)
        unknown = np.where(np.isnan(_log_exposure(rows)), np.nan, 0)  # A blank exposure.
        parts = (part + unknown for part in vars(count).values() if part is not None)
        return Prediction(function, Predictive(*parts))

    def scores(self, latent: Mixture, batch: Batch, rows: Rows, y: Vector) -> Scores:
        eta, family = replace(latent, means=latent.means + _log_exposure(rows)), self._family(batch)
        return Scores(
            counts.log_probability(y, eta, family),
            counts.at_most(y - 1, eta, family),
            counts.at_most(y, eta, family),
        )

    def function(self, latent: Array) -> Array:
        linked: Array = expit(latent) if self.labels else np.exp(latent)
        return linked

    def mean(self, named: Named) -> float:
        return named["intercept"]

    def observe(self, latent: Array, named: Named, rows: Rows, rng: np.random.Generator) -> Array:
        offset = _log_exposure(rows)
        y = self._family(named).draw(latent + np.nan_to_num(offset), rng)
        return np.where(np.isnan(offset), np.nan, y)

    def _log_likelihood(self, named: Named) -> float:
        mode, last = self._mode(named, COARSEST if self._at_anchor else COARSE)
        return self._height(named, mode, self._carried(named, mode, last))

    def _mode(self, named: Named, tolerance: float) -> tuple[_Iterate, _Curvature]:
        """Algorithm 3.1, with a line search, and keeping a factor for as long as it serves."""
        family, zero = self._family(named), np.zeros(len(self.x))

        def iterate(latent: Vector, weights: Vector) -> _Iterate:
            with np.errstate(over="ignore"):
                fit = family.log_kernel(self.problem.y, self._eta(named, latent)).sum()
            return _Iterate(latent, weights, float(fit - weights @ latent / 2))

        def regress(residual: Vector) -> tuple[Vector, Vector]:
            weights, reached = curvature.factor.roughly(residual)
            return reached - curvature.variance * weights, weights

        start = self.anchor - self.mean(named)
        curvature = self._curvature(named, start)
        first = iterate(*regress(start + curvature.variance * self._derivatives(named, start)[0]))
        here = max(iterate(zero, zero), first, key=lambda each: each.objective)
        stale, previous = here is not first, 1.0
        for _ in range(MOST_STEPS):
            if stale:
                curvature = self._curvature(named, here.latent, curvature)
            # Only what is left is solved for, so a rough solve's error shrinks with the step.
            slope = self._derivatives(named, here.latent)[0] - here.weights
            move, turn = regress(curvature.variance * slope)
            size = float(abs(move).max())
            for length in 0.5 ** np.arange(MOST_HALVINGS):
                there = iterate(here.latent + length * move, here.weights + length * turn)
                if there.objective >= here.objective - ROUNDING * abs(here.objective):
                    here = there
                    break
            if size < tolerance or (stale and previous / 2 < size < STALLED):
                return here, curvature
            stale, previous = size > CONTRACTION * previous, size
        raise np.linalg.LinAlgError("Newton's method found no mode of the latent function.")

    def _curvature(
        self, named: Named, latent: Vector, last: _Curvature | None = None
    ) -> _Curvature:
        factoring = last.factoring if last else self.solver.factoring(named)
        variance = self._variance(named, latent)
        return _Curvature(factoring, factoring(variance), variance)

    def _variance(self, named: Named, latent: Vector) -> Vector:
        return 1 / np.maximum(self._derivatives(named, latent)[1], LEAST_CURVATURE)

    def _regression(self, named: Named, mode: _Iterate) -> Conditioned:
        """The GP given the pseudo-data at the mode."""
        at = self._curvature(named, mode.latent)
        residual = mode.latent + at.variance * self._derivatives(named, mode.latent)[0]
        return Conditioned.given(at.factor, self.mean(named), residual, at.variance)

    def _height(self, named: Named, mode: _Iterate, log_det: float) -> float:
        """Equation 3.32."""
        y, rows = self._tally
        constant = np.sum(rows * self._family(named).log_constant(y))
        return float(mode.objective + constant - log_det / 2)

    def _carried(self, named: Named, mode: _Iterate, last: _Curvature) -> float:
        """log det B at the mode: from the last factor to first order, if the rest is negligible.

        The slope by the log of a row's curvature is its leverage, for which the anchor's stands in.
        The leverages differ from the anchor's by about log det's change over their sum.
        """
        if self._at_anchor:
            there, leverages = self._at_anchor()
            change = last.variance / self._variance(named, mode.latent) - 1
            first, second = float(leverages @ change), leverages @ change**2 / 2
            if abs(first * (_log_det(last) - there)) / leverages.sum() + second < 2 * NEGLIGIBLE:
                return _log_det(last) + first
        return _log_det(self._curvature(named, mode.latent, last))

    def _leverages(self, named: Named, latent: Vector) -> tuple[float, Vector]:
        """log det B, and each row's posterior variance over its pseudo-datum's."""
        at = self._curvature(named, latent)
        return _log_det(at), 1 - at.variance * at.factor.inverse_diagonal()

    def _corrected(self, plain: Conditioned, mode: _Iterate) -> Conditioned:
        """Move from the mode towards the mean, by ½ Σ (diag Σ ⊙ third derivative).

        Σ is the posterior covariance, K A⁻¹ diag(variance), so this is a shift of the pseudo-data.
        """
        third = self._derivatives(plain.factor.named, mode.latent)[2]
        residual = plain.residual + plain.variance * plain.at_data()[1] * third / 2
        return Conditioned.given(plain.factor, plain.mean, residual, plain.variance)

    def _derivatives(self, named: Named, latent: Vector) -> list[Vector]:
        of_rows = self._family(named).derivatives(self.problem.y, self._eta(named, latent))
        return [self.inputs.sums(each) for each in of_rows]

    def _eta(self, named: Named, latent: Vector) -> Vector:
        return self.mean(named) + latent[self.inputs.index] + self.offset

    def _family(self, named: Named | Batch) -> Family:
        return family_of(self.problem.likelihood, named)


def _log_exposure(rows: Rows) -> Vector:
    """An exposure of 0, which only a row to predict may have, gives a count of 0."""
    if rows.exposure is None:
        return np.zeros(len(rows))
    return np.log(np.maximum(rows.exposure, np.finfo(float).tiny))
