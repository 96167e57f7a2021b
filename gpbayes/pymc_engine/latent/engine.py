"""The PyMC engine for counts and labels."""

from functools import cached_property
from typing import Any

import arviz
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.rewriting.utils import rewrite_graph
from scipy.linalg import block_diag

from gpbayes.pymc_engine import nuts
from gpbayes.pymc_engine.atlas import Atlas, relabellings
from gpbayes.pymc_engine.backend import Program, contained, program
from gpbayes.pymc_engine.latent.guide import Guide, Guiding
from gpbayes.pymc_engine.latent.guided import GuidedLatent
from gpbayes.pymc_engine.latent.model import latent_model
from gpbayes.pymc_engine.latent.predict import LatentPredictor
from gpbayes.pymc_engine.modes import Mode, weighty, workers
from gpbayes.pymc_engine.posterior import Posterior, checked_program
from gpbayes.pymc_engine.priors import variable_name
from gpbayes.records.comparison import Quantity, Restrictions
from gpbayes.records.engine import Densities, Draws, Prediction, Query, Values
from gpbayes.records.latent import LATENT, LatentDraws
from gpbayes.spec.errors import InputError
from gpbayes.spec.model import choice
from gpbayes.tables.arrays import Array, Vector
from gpbayes.tables.problem import Problem

SUBSET_ROWS = 200  # A gradient then takes 2 ms, and a check's 30,000 of them a minute.
MOST_ROWS = 2_500  # A gradient then takes a second or two, and a check all night.
SOLVERS = ("auto", "latent")
FIXED_ESS = 4_000  # With no hyperparameters to draw, the means are then good to 0.02 sd.
WATCHED_ROWS = 4  # Latent values that must mix too, beside the hyperparameters.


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
        "latent" offers to check every row, however long it takes; "auto" at most 200.
    """

    name, solver, approximation = "pymc", "latent", None
    restrictions = Restrictions(lacks=frozenset({Quantity.LOG_LIKELIHOOD, Quantity.GRADIENT}))
    obstacle = (
        "NUTS samples a latent value for each, at a cost that grows as their cube "
        f"(--pymc-solver latent takes up to {MOST_ROWS:,} all the same)"
    )

    def __init__(self, problem: Problem, jobs: int = 1, solver: str = "auto") -> None:
        self.problem, self.jobs = problem, jobs
        asked = choice(solver, SOLVERS, "PyMC solver for counts and labels")
        self.most_rows = SUBSET_ROWS if asked == "auto" else MOST_ROWS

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
        """Run four chains of NUTS. The latent values, (chain, draw, row), are among the `stats`."""
        return self._sampler.sample(ess, seed)

    @contained()
    def predict(self, draws: Draws, query: Query) -> Prediction:
        """Average over draws from `sample`. A new observation gets moments, but no interval."""
        if LATENT not in draws.stats:
            if self.problem.free:
                raise ValueError("it predicts only from draws that hold latent values")
            draws = self.fixed_draws
        return self._predictor(draws, query)

    @contained()
    def simulate(self, seed: int) -> tuple[Values, Vector]:
        """Draw hyperparameters and a y from the prior of the untuned model."""
        model = latent_model(self._affordable)[0]
        y, *values = pm.draw([model["y"], *model.free_RVs[:-1]], random_seed=seed)
        return self.problem.ordered(np.array(values)), y.astype(float)

    @cached_property
    def fixed_draws(self) -> Draws:
        """The latent values of a model whose parameters are all fixed."""
        return self.sample(FIXED_ESS, seed=0)

    @property
    def model(self) -> Any:
        """An ordinary `pm.Model` on `gp.Latent`, to inspect, extend or sample."""
        return self._public[0]

    @property
    def gp(self) -> Any:
        """The `pm.gp.Latent` of `model`, for its `conditional`."""
        return self._public[1]

    def datatree(self, draws: Draws) -> Any:
        """Draws from `sample` as ArviZ's DataTree, named as in `model`."""
        names, stats = map(variable_name, self.problem.names), dict(draws.stats)
        posterior = dict(zip(names, np.moveaxis(draws.values, -1, 0), strict=True))
        groups = {
            "posterior": posterior | {"f": stats.pop(LATENT)},
            "sample_stats": stats,
            "observed_data": {"y": self.problem.y},
        }
        return arviz.from_dict(groups)

    @property
    def _affordable(self) -> Problem:
        if len(self.problem) > MOST_ROWS:
            raise InputError(
                f"PyMC's latent model cannot hold {len(self.problem):,} rows; its limit is "
                f"{MOST_ROWS:,}. Take a subset of the rows."
            )
        return self.problem

    @cached_property
    @contained()
    def _public(self) -> tuple[Any, Any]:
        return latent_model(self._affordable)

    @cached_property
    def _priors(self) -> Posterior:
        return Posterior(Guide.rough(self._affordable))

    @cached_property
    def _joint(self) -> Program:
        model = latent_model(self._affordable, reparameterize=False)[0]
        return checked_program(model.value_vars, [model.logp(vars=[model["f"], model["y"]])])

    @cached_property
    def _sampler(self) -> "Sampler":
        return Sampler(self._affordable, self.jobs)

    @cached_property
    def _predictor(self) -> LatentPredictor:
        return LatentPredictor(self.problem)


class Sampler:
    """NUTS on the guided model. A point is the unconstrained hyperparameters, then a and b."""

    def __init__(self, problem: Problem, jobs: int) -> None:
        guiding, self._free = Guiding(problem), len(problem.free)
        guide, self._posterior, modes = guiding.settle(jobs)
        self._modes = weighty(modes, len(problem)) if modes else [Mode(np.empty(0), 0.0, np.eye(0))]
        self._order = order = guiding.order(self._posterior.to_values(self._modes[0].point))
        self._threads = workers(len(problem), jobs)
        model = latent_model(
            problem.take(order),
            GuidedLatent,
            targets=guide.targets[order],
            variances=guide.variances[order],
        )[0]
        # Merging leaves one `Regress` where the potential and the likelihood each had their own.
        height = rewrite_graph(model.logp(), include=["merge", "canonicalize", "stabilize"])
        self._density = checked_program(model.value_vars, [height, *pt.grad(height, model.value_vars)])
        self._latent = program(model.value_vars, model.replace_rvs_by_values([model["f"]]))

    def density(self, point: Vector) -> tuple[float, Vector]:
        """The log density that NUTS follows, and its gradient."""
        height, *slopes = self._density(*self._inputs(point))
        gradient = np.hstack(slopes)
        if np.isfinite(height + gradient.sum()):
            return float(height), gradient
        return -np.inf, np.zeros(len(point))

    def latent(self, point: Vector) -> Vector:
        """The function at the problem's rows."""
        f: Vector = self._latent(*self._inputs(point))[0][np.argsort(self._order)]
        return f

    def sample(self, ess: int, seed: int) -> Draws:
        """Draw until the hyperparameters, and some latent values, have `ess` effective draws."""
        extra, twins = 2 * len(self._order), self._posterior.problem.twins
        modes = [
            Mode(np.pad(m.point, (0, extra)), m.height, block_diag(m.factor, np.eye(extra)))
            for m in self._modes
        ]
        atlas = Atlas(self.density, modes, relabellings(twins, self._free + extra))
        chains = nuts.sample(atlas, ess, seed, self._threads, self._watched)
        values = self._posterior.to_values(self._watched(chains.points)[..., : self._free])
        latent = np.apply_along_axis(self.latent, -1, chains.points)
        return LatentDraws(values, "nuts", stats=chains.stats | {LATENT: latent})

    def _watched(self, points: Array) -> Array:
        return self._posterior.ordered(points[..., : self._free + WATCHED_ROWS])

    def _inputs(self, point: Vector) -> list[Any]:
        return [*point[: self._free], *point[self._free :].reshape(2, -1)]
