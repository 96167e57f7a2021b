"""Student-t noise, as a regression with a variance for each row.

Variational Bayes (Tipping and Lawrence, 2005) finds those variances. Its bound is smooth and has
an exact gradient, so it guides the search, but it is biased and its intervals are too narrow. So
expectation propagation corrects the marginal likelihood, and gives the function.
"""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import expit, logsumexp

from gpbayes.closed_form.kernels import Batch, Gradient, Named
from gpbayes.closed_form.likelihoods.student_t import WEIGHTS, Convolved, StudentNoise
from gpbayes.closed_form.marginal.base import Conditioned, Scores
from gpbayes.closed_form.marginal.doubtful_rows import doubtful_rows, with_drawn_variances
from gpbayes.closed_form.marginal.exact import untransformed
from gpbayes.closed_form.marginal.latent import Latent
from gpbayes.closed_form.marginal.signed_ep import RowSites, propagate
from gpbayes.closed_form.mixture import Mixture, probabilities
from gpbayes.records.engine import Approximation, Prediction, Predictive, Query
from gpbayes.spec.errors import listed
from gpbayes.tables.arrays import Array, Indices, Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.problem import Problem
from gpbayes.tables.rough import rough_latent

# The last change in the log of any row's variance: for gradients, and for all else.
FINE, COARSE = 1e-7, 0.03
STALLED = 1e-4  # Changes smaller than this stop shrinking only through rounding error.
MAX_CYCLES, MAX_EXTRAPOLATION = 60, 3.0  # The latter is in the log of a variance.
MIN_WEIGHT = 1e-9  # Of a row, against one that fits. Less would cost the regression its digits.
# A row is an outlier if its weight λ is under this, and so many are tried as good rows instead.
OUTLYING, MAX_TRIED = 0.3, 24
# Doubtful rows' variances are drawn this often in all, or they would add more error than they
# remove. With fewer draws of the hyperparameters than this, a rough answer is wanted.
COMPONENTS, MIN_MIXED_DRAWS = 1_000, 40
MAX_DEFICIT = 8.0  # In the bound. Another optimum that is lower by more has no mass to speak of.
MAX_SHIFT, MAX_LOG_SD = 0.25, 0.1  # The errors that the verdict allows, in sds and in their logs.


class ScaleMixture(Latent):
    """y = intercept + f(x) + noise × Student's t."""

    approximation = Approximation("variational Bayes", "refined by expectation propagation")
    bound = True
    _rough = False  # Whether the likelihoods of a batch include `rough_bias`.
    _last: tuple[Named, RowSites] | None = None
    factorings = 12  # Some six regressions, each with the diagonal of an inverse.

    def __init__(self, problem: Problem, solver: str) -> None:
        super().__init__(problem, solver)
        rough = rough_latent(problem)
        centre = rough.mean()
        self.rough = self.inputs.sums(rough - centre) / self.inputs.counts
        # The squared residuals to start from. At first no row is trusted, and far ones the least.
        self.anchor = (problem.y - centre) ** 2 + rough.var()

    def near(self, named: Named) -> Self:
        nearby = copy(self)
        nearby.anchor, nearby._last = self._variational(named, COARSE).squares, None
        return nearby

    def needs_ep(self, named: Named) -> bool:
        return True

    @property
    def rough_bias(self) -> Callable[[Named], float]:
        """The bound has a kink wherever a row turns outlier. EP's formula undoes it unswept."""
        return partial(self.bias, swept=False)

    def with_rough_bias(self) -> Self:
        other = copy(self)
        other._rough = True
        return other

    def bias(self, named: Named, *, swept: bool = True) -> float:
        try:
            sites = self._variational(named, COARSE)
            refined = propagate(sites) if swept else sites
        except np.linalg.LinAlgError:
            return np.nan
        return np.nan if swept and refined is sites else refined.log_evidence() - sites.lower_bound

    def condition(self, named: Named) -> Conditioned:
        return self._refined(named).posterior

    def copies(self, named: Named, draws: int) -> int:
        mixed = draws >= MIN_MIXED_DRAWS and len(doubtful_rows(self._refined(named)))
        return math.ceil(COMPONENTS / draws) if mixed else 1

    def component(self, named: Named, draw: int, draws: int) -> Conditioned:
        if draws < COMPONENTS:
            return self.condition(named)
        return with_drawn_variances(self._refined(named), draw, draws)

    def approximation_at(self, named: Named) -> Approximation:
        if not len(rows := self._uncovered(named)):
            return self.approximation
        where = listed([f"{row + 1:,}" for row in np.sort(self.problem.positions[rows[:3]])])
        detail = (
            f"{self.approximation.detail}, which cannot cover the function's several modes. Near "
            f"row{'s' * (len(rows) > 1)} {where} of the data, counting from 1, it is unclear which "
            "rows are the outliers, and the intervals there may be too narrow"
        )
        return replace(self.approximation, detail=detail, settled=False)

    def predictive(self, latent: Mixture, batch: Batch, query: Query) -> Prediction:
        student, response = _student(batch), self.problem.response
        variances = latent.variances + student.variances()
        noisy = Mixture(
            np.outer(WEIGHTS, latent.weights).ravel(),
            np.tile(latent.means, (len(WEIGHTS), 1)),
            variances.reshape(-1, variances.shape[-1]),
        )
        ends = [noisy.quantile(p) for p in probabilities(query.level)]
        mean, variance = latent.moments()
        if query.original_scale and response.transform:  # The exponential of a t has no moments.
            infinite = np.full(len(mean), np.inf)
            observation = Predictive(infinite, infinite, *map(response.inverse, ends))
            return Prediction(untransformed(response, latent, query.level), observation)
        observation = Predictive(mean, variance + latent.weights @ student.variance, *ends)
        return Prediction(latent.summary(query.level), observation)

    def scores(self, latent: Mixture, batch: Batch, rows: Rows, y: Vector) -> Scores:
        each = Convolved(_student(batch), y - latent.means, latent.variances)
        below = latent.weights @ each.cdf()
        return Scores(logsumexp(each.log_density, axis=0, b=latent.weights[:, None]), below, below)

    def function(self, latent: Array) -> Array:
        return latent

    def observe(self, latent: Array, named: Named, rows: Rows, rng: np.random.Generator) -> Array:
        return _student(named).draw(latent, rng)

    def _refined(self, named: Named) -> RowSites:
        """EP's sites. The last are kept, since the copies of a draw come one after another."""
        if (last := self._last) is None or last[0] != named:
            last = self._last = named, propagate(self._variational(named, COARSE))
        return last[1]

    def _log_densities(self, named: Named, latent: Vector) -> Vector:
        return _student(named).log_density((self.problem.y - latent) ** 2)

    def _log_likelihood(self, named: Named) -> float:
        sites = self._variational(named, COARSE)
        return sites.log_evidence() if self._rough else sites.lower_bound

    def _differentiate(self, named: Named) -> tuple[float, Gradient, Conditioned]:
        """The bound is at its top in the rows' variances, so their movement adds nothing."""
        sites = self._variational(named, FINE)
        posterior, of_rows = sites.posterior, sites.student.by_parameters(sites.squares)
        of_noise = {name: float(each.sum()) for name, each in of_rows.items()}
        return sites.lower_bound, posterior.factor.gradient(posterior.weights) | of_noise, posterior

    def _variational(self, named: Named, tolerance: float, start: Vector | None = None) -> RowSites:
        """Reweight the rows by turns, with the extrapolation of Varadhan and Roland (2008)."""
        student, mean, factoring = _student(named), self.mean(named), self.solver.factoring(named)
        y, least = self.problem.y - mean, MIN_WEIGHT / named["noise"] ** 2

        def regress(log_precision: Vector, about: Vector | float) -> RowSites:
            """A row that is given more than its own weight still pulls no harder."""
            own = np.exp(log_precision)
            precision = np.maximum(own, least)
            pull = own * y + (precision - own) * about
            return RowSites(student, y, self.inputs, factoring, mean, precision, pull)

        def update(sites: RowSites) -> Vector:
            return np.log(student.precision(sites.squares))

        logs = np.log(student.precision(self.anchor if start is None else start))
        sites, previous = regress(logs, 0), np.inf
        for _ in range(MAX_CYCLES):
            size = abs(step := update(sites) - logs).max()
            if size < tolerance or previous < size < STALLED:
                break
            once = regress(logs + step, sites.marginals[0])
            turn = update(once) - logs - 2 * step
            length = max(np.linalg.norm(step) / (np.linalg.norm(turn) + 1e-300), 1)
            leap = (2 * length - 1) * step + length**2 * turn
            logs, previous = logs + step, size
            leap *= min(1, MAX_EXTRAPOLATION / (abs(leap).max() + 1e-300))
            sites = regress(logs + leap, once.marginals[0])
            if size < STALLED or sites.lower_bound >= once.lower_bound:
                logs = logs + leap
            else:
                sites = once
        if not np.isfinite(sites.lower_bound):
            raise np.linalg.LinAlgError("The rows' variances left double precision.")
        return sites

    def _uncovered(self, named: Named) -> Indices:
        """The rows at which the exact posterior is not one that EP describes, the worst first.

        EP weighs each row's two readings, but not those of several rows that stand or fall
        together. So each outlier in turn is believed over all the rest, to see where that leads.
        """
        bound = self._variational(named, COARSE)
        found = propagate(bound)
        (mean, variance), (shift, log_sd) = found.marginals, found.mismatch()
        errors = np.maximum(abs(shift) / MAX_SHIFT, abs(log_sd) / MAX_LOG_SD)
        weights = bound.precision * named["noise"] ** 2
        outliers = np.flatnonzero(weights < OUTLYING)
        for row in outliers[np.argsort(-variance[outliers])[:MAX_TRIED]]:
            pinned = np.where(np.arange(len(mean)) == row, 0, bound.squares[row] + bound.squares)
            precision = bound.student.precision(pinned)
            start = bound.changed(precision, precision * bound.y).squares
            other = self._variational(named, COARSE, start)
            if other.lower_bound < bound.lower_bound - MAX_DEFICIT:
                continue
            other = propagate(other)
            share = expit(other.log_evidence() - found.log_evidence())
            apart = abs(other.marginals[0] - mean) / np.sqrt(variance)
            widening = np.log1p(share * (1 - share) * apart**2) / 2
            errors = np.max([errors, share * apart / MAX_SHIFT, widening / MAX_LOG_SD], axis=0)
        return np.argsort(-errors)[: np.count_nonzero(errors > 1)]


def _student(named: Named | Batch) -> StudentNoise:
    return StudentNoise(named["noise"], named["df"])
