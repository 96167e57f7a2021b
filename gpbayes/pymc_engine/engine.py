"""The PyMC engine: a model, its MAP, NUTS and predictions."""

from functools import cached_property
from typing import Any

import arviz
import numpy as np
import pymc as pm

from gpbayes.pymc_engine.compat.linker import MODE
from gpbayes.pymc_engine.model.kernels import distinct_rows
from gpbayes.pymc_engine.model.marginal import PlainMarginal
from gpbayes.pymc_engine.model.posterior import Formulation, Posterior
from gpbayes.pymc_engine.parallel import SMALL, chains_at_once, threads_for
from gpbayes.pymc_engine.predict import MixturePredictor
from gpbayes.pymc_engine.sampling import nuts
from gpbayes.pymc_engine.sampling.modes import LogDensity, ModeSearch, PosteriorMode, worth_sampling
from gpbayes.pymc_engine.sampling.shear import best_shear
from gpbayes.pymc_engine.sampling.starts import start_values
from gpbayes.pymc_engine.sampling.warp_u import WarpU, relabellings
from gpbayes.pymc_engine.settings import contained
from gpbayes.pymc_engine.solvers import SOLVERS, PymcSolver
from gpbayes.records.capabilities import Capabilities
from gpbayes.records.engine import (
    Approximation,
    Densities,
    Draws,
    Optimum,
    Prediction,
    Query,
    Values,
)
from gpbayes.records.netcdf_names import variable_name
from gpbayes.spec.model import choice
from gpbayes.spec.pymc_solvers import GAUSSIAN_SOLVERS
from gpbayes.tables.arrays import Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.problem import Problem

# Distinct inputs. A gradient then takes 50 ms, and a check's 10,000 of them a few minutes.
MAX_AUTO_MARGINAL_ROWS = 1_200
SUBSET_ROWS = 400  # A subset leaves the posterior vague and bent, which can take 60,000 gradients.
USUAL_ESS, USUAL_GRADIENTS = 1_000, 12_000
# Sampling gives up at this many times its estimate, or at so many seconds' worth if that is more.
OVERRUN, PATIENCE = 3.0, 300.0


class PymcEngine:
    """Fit a Gaussian problem with PyMC.

    Parameters
    ----------
    problem
        The model and its data.
    jobs
        The most cores to use. Results do not depend on it.
    solver
        "marginal" is exact. "hsgp" approximates the kernel by basis functions. "auto" is exact up
        to 1,200 distinct inputs.
    cover
        Rows at which HSGP must be able to predict, beside the problem's own and those within a
        tenth of the data's span of them.
    """

    name = "pymc"

    def __init__(
        self, problem: Problem, jobs: int = 1, solver: str = "auto", cover: Rows | None = None
    ) -> None:
        self.problem, self.jobs = problem, jobs
        self._asked, self._cover = choice(solver, ("auto", *GAUSSIAN_SOLVERS), "PyMC solver"), cover
        self.capabilities = Capabilities(exact=SOLVERS[self.solver].exact, gives_model=True)

    def __getstate__(self) -> dict[str, Any]:
        """A copy keeps HSGP's basis, which took long to find, and builds its own graphs."""
        kept = ("problem", "jobs", "capabilities", "_asked", "_cover", "_solver")
        return {name: value for name, value in vars(self).items() if name in kept}

    @property
    def subset_rows(self) -> int:
        """How many rows to check where not all can be."""
        return SUBSET_ROWS

    @property
    def most_rows(self) -> int:
        """How many rows can be checked: all, or else those of a subset, on a new engine.

        On a large table the answer takes some seconds of fitting, which later calls reuse.
        """
        return SUBSET_ROWS if self.obstacle and self._asked == "auto" else len(self.problem)

    @property
    def obstacle(self) -> str:
        """Why the solver cannot serve, if it cannot."""
        return self._solver.obstacle

    @cached_property
    def solver(self) -> str:
        """One of `GAUSSIAN_SOLVERS`."""
        if self._asked != "auto":
            return self._asked
        distinct = len(distinct_rows(self.problem.rows.x)[0])
        return "marginal" if distinct <= MAX_AUTO_MARGINAL_ROWS else "hsgp"

    @property
    def formulation(self) -> Formulation:
        """How the hyperparameters are tied to the data."""
        return self._solver.formulation

    @property
    def approximation(self) -> Approximation | None:
        """None when the engine is exact."""
        return self._solver.approximation

    @property
    def seconds(self) -> float:
        """The CPU time of `USUAL_ESS` effective draws, roughly and from the sizes alone."""
        return USUAL_GRADIENTS * self._gradient_seconds if self.problem.free else 0.0

    @property
    def retry_seconds(self) -> float:
        """What is added if NUTS must start again, with shorter steps."""
        return OVERRUN * self.seconds

    @property
    def _gradient_seconds(self) -> float:
        size = self.formulation.size
        kernels = len(self.problem.terms) * size**2 * self.capabilities.exact
        return 2.5e-4 + size**3 / 4.5e10 + kernels / 1.5e8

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
        symmetries = relabellings(self.problem.twins, len(self.problem.free))
        density: LogDensity = posterior.log_density
        modes = worth_sampling(self._modes + self._search.shelves(self._modes), posterior.size)
        shear = best_shear(
            self.problem, density, modes[0], seed, threads_for(posterior.size, self.jobs)
        )
        if shear:
            density, modes = shear.log_density, shear.moved(modes)
        restored = shear.undone if shear else posterior.ordered  # A model with twins has no shear.
        workers = chains_at_once(posterior.size, self.jobs)
        may_transport = posterior.size >= SMALL
        most = max(OVERRUN * self.seconds * ess / USUAL_ESS, PATIENCE) / self._gradient_seconds
        warp_u = WarpU(density, modes, symmetries)
        chains = nuts.sample(warp_u, ess, seed, workers, restored, may_transport, most)
        points = restored(chains.points)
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
        y, *values = pm.draw([model["y"], *model.free_RVs], random_seed=seed, mode=MODE)
        return self.problem.ordered(np.array(values)), y

    @property
    @contained()
    def model(self) -> Any:
        """A `pm.Model` to inspect, extend or sample: the ordinary `gp.Marginal`, or the HSGP."""
        return self._public.model

    @property
    @contained()
    def gp(self) -> Any:
        """The `pm.gp.Marginal` of `model`, for its `conditional`; None under HSGP."""
        return self._public.gp

    def datatree(self, draws: Draws) -> Any:
        """Draws from `sample` as ArviZ's DataTree, named as in `model`."""
        names = map(variable_name, self.problem.names)
        groups = {
            "posterior": dict(zip(names, np.moveaxis(draws.values, -1, 0), strict=True)),
            "sample_stats": dict(draws.stats),
            "observed_data": {"y": self.problem.y},
        }
        return arviz.from_dict(groups)

    @cached_property
    def _public(self) -> Posterior:
        """A model of its own, so that nothing a user adds to it changes the engine."""
        return Posterior(self._solver.public)

    @cached_property
    def _solver(self) -> PymcSolver:
        return SOLVERS[self.solver](self.problem, self._cover, self.jobs)

    @cached_property
    def _plain(self) -> Posterior:
        return Posterior(PlainMarginal(self.problem))

    @cached_property
    def _posterior(self) -> Posterior:
        return Posterior(self.formulation, simplify=type(self.formulation) is not PlainMarginal)

    @cached_property
    def _predictor(self) -> MixturePredictor:
        return MixturePredictor(self.formulation, self.jobs)

    @cached_property
    def _search(self) -> ModeSearch:
        return ModeSearch(self._posterior, start_values(self._posterior), self.jobs)

    @cached_property
    def _modes(self) -> list[PosteriorMode]:
        known = self._solver.known_modes
        return self._search.modes(known, explore=known is None)


class PlainEngine(PymcEngine):
    """The same engine on `gp.Marginal` as PyMC has it, with none of the tuning for speed."""

    def __init__(self, problem: Problem, jobs: int = 1) -> None:
        super().__init__(problem, jobs, "marginal")

    @property
    def formulation(self) -> Formulation:
        return self._solver.public
