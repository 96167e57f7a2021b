"""The PyMC engine: a model, its MAP, NUTS and predictions."""

from functools import cached_property
from typing import Any

import arviz
import numpy as np
import pymc as pm

from gpbayes.pymc_engine import nuts
from gpbayes.pymc_engine.atlas import Atlas, relabellings
from gpbayes.pymc_engine.backend import contained
from gpbayes.pymc_engine.marginal import Plain, Tuned
from gpbayes.pymc_engine.modes import SMALL, Mode, Search, workers
from gpbayes.pymc_engine.posterior import Formulation, Posterior
from gpbayes.pymc_engine.predict import Predictor
from gpbayes.pymc_engine.priors import variable_name
from gpbayes.pymc_engine.starts import choices
from gpbayes.records.engine import (
    Approximation,
    Densities,
    Draws,
    Optimum,
    Prediction,
    Query,
    Values,
)
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.problem import Problem

# Each mode that is sampled costs a gradient at every step. One with a thousandth of the mass would
# get a single draw of a usual run.
LIGHTEST_MODE = 1e-3
MOST_MODES, MOST_MODES_WHEN_SMALL = 3, 8


class ModelEngine:
    """The `Engine` of one formulation of a problem. Nothing is built until it is needed."""

    name = "pymc"

    def __init__(self, formulation: Formulation, jobs: int = 1) -> None:
        self.formulation, self.problem, self.jobs = formulation, formulation.problem, jobs

    @property
    def solver(self) -> str:
        """Either "marginal" or "hsgp"."""
        return self.formulation.solver

    @property
    def approximation(self) -> Approximation | None:
        """None when the engine is exact."""
        return None

    @contained()
    def evaluate(self, values: Values) -> Densities:
        """Log likelihood, log prior and gradient, from the very function that NUTS follows."""
        return self._posterior.evaluate(values)

    @contained()
    def optimise(self, seed: int) -> Optimum:
        """The MAP. The search uses no randomness, so the seed makes no difference."""
        if self.problem.free:
            return self._search.maximum(self._modes)
        log_likelihood = self.evaluate(np.empty(0)).log_likelihood
        finite = bool(np.isfinite(log_likelihood))
        message = "" if finite else "The covariance has no Cholesky factor."
        return Optimum(np.empty(0), log_likelihood, 0.0, finite, message)

    @contained()
    def sample(self, ess: int, seed: int) -> Draws:
        """Run four chains of NUTS until each parameter has `ess` effective draws."""
        if not self.problem.free:
            return Draws.point(np.empty(0))
        posterior = self._posterior
        heavy = [
            mode
            for mode in self._modes[
                : MOST_MODES_WHEN_SMALL if posterior.size < SMALL else MOST_MODES
            ]
            if mode.log_mass > self._modes[0].log_mass + np.log(LIGHTEST_MODE)
        ]
        symmetries = relabellings(self.problem.twins, len(self.problem.free))
        atlas = Atlas(posterior.density, heavy, symmetries)
        threads = workers(posterior.size, self.jobs)
        chains, attempts = nuts.sample(atlas, ess, seed, threads, posterior.ordered)
        points = posterior.ordered(chains.points)
        log_prior, log_jacobian = posterior.log_priors(points)
        log_likelihood = chains.stats["logp"] - log_prior - log_jacobian
        stats = chains.stats | {"log_likelihood": log_likelihood, "log_prior": log_prior}
        return Draws(posterior.to_values(points), "nuts", stats=stats)

    @contained()
    def predict(self, draws: Draws, query: Query) -> Prediction:
        """Average PyMC's conditional distribution over the draws."""
        return self._predictor(draws, query)

    @contained()
    def simulate(self, seed: int) -> tuple[Values, Vector]:
        """Draw hyperparameters and a y from the prior of the untuned, exact model."""
        model = self._plain.model
        y, *values = pm.draw([model["y"], *model.free_RVs], random_seed=seed)
        return self.problem.ordered(np.array(values)), y

    @cached_property
    def _plain(self) -> Posterior:
        return Posterior(Plain(self.problem))

    @cached_property
    def _posterior(self) -> Posterior:
        return Posterior(self.formulation)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.formulation, self.jobs)

    @cached_property
    def _search(self) -> Search:
        return Search(self._posterior, choices(self._posterior), self.jobs)

    @cached_property
    def _modes(self) -> list[Mode]:
        if modes := self._search.modes():
            return modes
        raise InputError(
            "The covariance has no Cholesky factor at any start that PyMC tried. "
            "Give the noise a prior or a larger value."
        )


class PymcEngine(ModelEngine):
    """Fit a Gaussian problem with PyMC."""

    def __init__(
        self, problem: Problem, jobs: int = 1, solver: str = "auto", cover: Rows | None = None
    ) -> None:
        super().__init__(Tuned(problem), jobs)

    @property
    def model(self) -> Any:
        """The ordinary `pm.Model`, to inspect, extend or sample."""
        with contained():
            return self._plain.model

    def reference(self) -> ModelEngine:
        """An engine on the untuned `gp.Marginal`, to hold this one to."""
        return ModelEngine(Plain(self.problem), self.jobs)

    def datatree(self, draws: Draws) -> Any:
        """Draws from `sample` as ArviZ's DataTree, named as in `model`."""
        names = map(variable_name, self.problem.names)
        groups = {
            "posterior": dict(zip(names, np.moveaxis(draws.values, -1, 0), strict=True)),
            "sample_stats": dict(draws.stats),
            "observed_data": {"y": self.problem.y},
        }
        return arviz.from_dict(groups)
