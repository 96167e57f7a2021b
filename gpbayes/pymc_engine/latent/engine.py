"""The PyMC engine for counts and labels."""

from functools import cached_property
from typing import Any

import arviz
import numpy as np
import pymc as pm

from gpbayes.pymc_engine.compat.linker import MODE, Program
from gpbayes.pymc_engine.compat.logp import logp_program
from gpbayes.pymc_engine.latent.guide import GuidedPosterior
from gpbayes.pymc_engine.latent.model import latent_model, rotated, without_intercept
from gpbayes.pymc_engine.latent.plan import WorkPlan
from gpbayes.pymc_engine.latent.predict import LatentPredictor
from gpbayes.pymc_engine.latent.regression import GuidedModel, Programs
from gpbayes.pymc_engine.latent.sampler import LatentSampler
from gpbayes.pymc_engine.model.posterior import Posterior
from gpbayes.pymc_engine.settings import contained
from gpbayes.records.capabilities import BASIC, Capabilities, Operation
from gpbayes.records.comparison import Quantity
from gpbayes.records.engine import Densities, Draws, JointDraws, Prediction, Query, Values
from gpbayes.records.netcdf_names import variable_name
from gpbayes.spec.errors import InputError
from gpbayes.spec.model import choice
from gpbayes.spec.pymc_solvers import LATENT_SOLVERS
from gpbayes.tables.arrays import Vector
from gpbayes.tables.problem import Problem

MAX_AUTO_LATENT_ROWS = 3_000  # A check then takes about four minutes on two cores.
SUBSET_ROWS = 1_000  # Half a minute, which leaves time to fit the whole table as well.
MAX_LATENT_ROWS = 6_000  # A check then takes half an hour, and several GB.


class LatentEngine:
    """Sample the hyperparameters and the latent function of a model with a link.

    The function cannot be integrated out, so there is no marginal likelihood and no MAP.

    Parameters
    ----------
    problem
        The model and its data.
    jobs
        The most cores to use. Results do not depend on it.
    solver
        "latent" offers to check every row, however long it takes; "auto" does up to 3,000.
    """

    name, solver, approximation = "pymc", "latent", None
    capabilities = Capabilities(
        methods=BASIC - {Operation.OPTIMISE} | {Operation.JOINT_LOG_DENSITY, Operation.JOINT_DRAWS},
        lacks=frozenset({Quantity.LOG_LIKELIHOOD, Quantity.GRADIENT}),
        on_link=True,
        gives_model=True,
    )
    obstacle = (
        "it samples a latent value for each, at a cost that grows as their cube. "
        f"To check every row anyway, up to {MAX_LATENT_ROWS:,}, pass --pymc-solver latent"
    )

    def __init__(self, problem: Problem, jobs: int = 1, solver: str = "auto") -> None:
        self.problem, self.jobs = problem, jobs
        asked = choice(solver, ("auto", *LATENT_SOLVERS), "PyMC solver for counts and labels")
        if asked == "latent":
            self.most_rows = MAX_LATENT_ROWS
        else:
            self.most_rows = (
                MAX_AUTO_LATENT_ROWS if len(problem) <= MAX_AUTO_LATENT_ROWS else SUBSET_ROWS
            )

    def __getstate__(self) -> dict[str, Any]:
        """A copy builds its own graphs."""
        return {name: vars(self)[name] for name in ("problem", "jobs", "most_rows")}

    @contained()
    def evaluate(self, values: Values) -> Densities:
        """The log prior; the rest is NaN."""
        posterior = self._priors
        log_prior = posterior.log_priors(posterior.to_points(values))[0] if len(values) else 0.0
        return Densities(np.nan, float(log_prior), np.full(len(values), np.nan))

    @contained()
    def joint_log_density(self, values: Values, latent: Vector) -> float:
        """log p(y | f) + log p(f | values), from an untuned `gp.Latent`."""
        return float(self._joint(*self._priors.to_points(values), latent)[0])

    @contained()
    def sample(self, ess: int, seed: int) -> Draws:
        """Weighted draws, which hold the latent values too; chains, if only those are left."""
        return self._sampler.sample(ess, seed)

    @contained()
    def predict(self, draws: Draws, query: Query) -> Prediction:
        """Average over a few of the draws. A new observation gets moments, but no interval."""
        return self._predictor(draws).predict(draws, query)

    @contained()
    def joint_draws(self, draws: Draws, query: Query, count: int, seed: int) -> JointDraws:
        """Whole functions, and observations of them. Asking again about the same rows is free."""
        return self._predictor(draws).joint_draws(draws, query, count, seed)

    @property
    def seconds(self) -> float:
        """About how long one core takes to `sample`, and to make `joint_draws`."""
        return self._plan.seconds

    @property
    def retry_seconds(self) -> float:
        """What is added if the weights are uneven, so that it needs further rounds of draws."""
        return self._plan.further_seconds

    @property
    def _plan(self) -> WorkPlan:
        return WorkPlan(len(self.problem), len(without_intercept(self.problem).free))

    @contained()
    def simulate(self, seed: int) -> tuple[Values, Vector]:
        """Draw hyperparameters and a y from the prior of the untuned model."""
        model = latent_model(self._affordable)[0]
        y, *values = pm.draw([model["y"], *model.free_RVs[:-1]], random_seed=seed, mode=MODE)
        return self.problem.ordered(np.array(values)), y.astype(float)

    @property
    def model(self) -> Any:
        """An ordinary `pm.Model` on `gp.Latent`, to inspect, extend or sample."""
        return self._public[0]

    @property
    def gp(self) -> Any:
        """The `pm.gp.Latent` of `model`, for its `conditional`."""
        return self._public[1]

    @contained()
    def datatree(self, draws: Draws) -> Any:
        """Draws from `sample` as ArviZ's DataTree: equally weighted, and named as in `model`."""
        if draws.log_weights is not None:
            draws = draws.thin(round(1 / np.sum(draws.weights**2)))
        assert draws.latent is not None
        names, latent = map(variable_name, self.problem.names), draws.latent
        posterior = dict(zip(names, np.moveaxis(draws.values, -1, 0), strict=True))
        # PyMC takes this for the free variable, and would draw it from its prior if it were absent.
        free = rotated(self.problem, draws.flat, latent.reshape(len(draws.flat), -1))
        posterior |= {"f": latent, "f_rotated_": free.reshape(latent.shape)}
        return arviz.from_dict({"posterior": posterior, "observed_data": {"y": self.problem.y}})

    @property
    def _affordable(self) -> Problem:
        if len(self.problem) > MAX_LATENT_ROWS:
            raise InputError(
                f"PyMC's latent model cannot hold {len(self.problem):,} rows; its limit is "
                f"{MAX_LATENT_ROWS:,}. Take a subset of the rows."
            )
        return self.problem

    @cached_property
    @contained()
    def _public(self) -> tuple[Any, Any]:
        return latent_model(self._affordable)

    @cached_property
    def _priors(self) -> Posterior:
        return GuidedPosterior(self._affordable)

    @cached_property
    def _joint(self) -> Program:
        model = latent_model(self._affordable, reparameterize=False)[0]
        return logp_program(model.value_vars, [model.logp(vars=[model["f"], model["y"]])])

    @cached_property
    def _sampler(self) -> LatentSampler:
        return LatentSampler(self._affordable, self.jobs)

    def _predictor(self, draws: Draws) -> LatentPredictor:
        """Draws with no latent values are taken as they stand, with the intercepts they hold."""
        if draws.latent is not None:
            return self._own_predictor
        model = GuidedModel.at(Programs(self._affordable), np.median(draws.flat, axis=0))
        return LatentPredictor(model, self.problem.names, self.jobs)

    @cached_property
    def _own_predictor(self) -> LatentPredictor:
        return LatentPredictor(self._sampler.model, self.problem.names, self.jobs)
