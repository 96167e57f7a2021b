"""Fit rival models to the same rows, each from one start, so that they can be compared."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpbayes.auto.axis import Axis
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.closed_form.marginal.base import Conditioned
from gpbayes.closed_form.marginal.choice import MARGINALS
from gpbayes.closed_form.noise import Noise
from gpbayes.closed_form.priors import JointPrior
from gpbayes.closed_form.solvers.dense import Dense
from gpbayes.closed_form.solvers.protocol import Structure
from gpbayes.records.engine import Draws, Optimum, Predictive, Query, Values
from gpbayes.spec.errors import InputError
from gpbayes.spec.model import Model
from gpbayes.spec.priors import LogNormal
from gpbayes.tables.arrays import Indices, Matrix
from gpbayes.tables.bind import bind
from gpbayes.tables.problem import Problem, Role
from gpbayes.tables.reading import Table
from gpbayes.tables.subsets import latest, scattered

MAX_TRIAL_ROWS = 600  # A dense optimisation on this many takes about half a second.
SHORTER = 4.0  # A second start has lengthscales this many times below their priors' medians.


def max_trial_rows(problem: Problem) -> int:
    """Under a link, each likelihood takes several factorisations."""
    return MAX_TRIAL_ROWS if problem.likelihood.spec.conjugate else MAX_TRIAL_ROWS // 2


def trial_rows(problem: Problem, axis: Axis | None) -> Indices:
    """All the rows, or of a large series the latest for short cycles and a scattering for long."""
    limit = max_trial_rows(problem)
    if len(problem) <= limit or not axis:
        return scattered(len(problem), limit)
    return np.union1d(
        latest(axis.of(problem.rows), limit // 2), scattered(len(problem), limit // 2)
    )


def conditioned(problem: Problem, values: Values) -> tuple[Matrix, Conditioned] | None:
    """The inputs, and the dense GP given an observation at each; None if that is singular.

    Gaussian rows stay apart even if they repeat an input. Other rows enter as EP's
    pseudo-data, one for each distinct input.
    """
    named, x = problem.named(values), problem.rows.x
    try:
        if not problem.likelihood.spec.conjugate:
            marginal = MARGINALS[problem.likelihood](problem, "dense")
            return marginal.x, marginal.condition(named)
        variance = Noise(problem, problem.rows).variance(named)
        factor = Dense(Structure(problem.terms, x, False)).factorise(named, variance)
    except np.linalg.LinAlgError:
        return None
    return x, Conditioned.given(factor, problem.mean, problem.y - problem.mean, variance)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model at its MAP on the rows tried."""

    model: Model
    whole: Problem  # The model bound to every row.
    engine: ClosedFormEngine  # On the rows tried.
    optimum: Optimum

    @property
    def problem(self) -> Problem:
        """The model on the rows tried."""
        return self.engine.problem

    @cached_property
    def named(self) -> dict[str, float]:
        """Every hyperparameter at the MAP."""
        return self.problem.named(self.optimum.values)

    @cached_property
    def score(self) -> float:
        """The log marginal likelihood of y on the table's own scale."""
        jacobian = self.problem.response.log_jacobian(self.problem.y).sum()
        return self.optimum.log_likelihood + float(jacobian)

    @cached_property
    def conditioned(self) -> tuple[Matrix, Conditioned] | None:
        """The dense GP at the MAP."""
        return conditioned(self.problem, self.optimum.values)

    def curve(self, component: str | None = None) -> Predictive:
        """The function, or one component of it, at the rows tried and on the link's scale."""
        query = Query(self.problem.rows, component, on_link=True)
        return self.engine.predict(Draws.point(self.optimum.values), query).function


@dataclass(frozen=True, eq=False)
class Trial:
    """A model on the rows tried, before it is fitted."""

    model: Model
    whole: Problem
    engine: ClosedFormEngine

    @cached_property
    def medians(self) -> dict[str, float]:
        """Those of the priors."""
        problem = self.engine.problem
        return problem.named(JointPrior(problem.free).quantiles(0.5))

    @cached_property
    def centre(self) -> dict[str, float]:
        """The mode of each prior that was set for this table, and the median of the others."""
        return self.medians | {
            each.name: math.exp(each.prior.mu - each.prior.sigma**2)
            for each in self.engine.problem.free
            if isinstance(each.prior, LogNormal) and not each.default
        }

    @cached_property
    def score(self) -> float:
        """The log marginal likelihood at the centre, on the table's own scale."""
        problem = self.engine.problem
        log_likelihood = self.engine.log_likelihoods(problem.vector(self.centre)[None])[0]
        return float(log_likelihood + problem.response.log_jacobian(problem.y).sum())

    def fit(self, near: Mapping[str, float] | None = None, *, twice: bool = False) -> Candidate:
        """Climb from the centre, or from `near` for the parameters that it names.

        Wide priors leave room for several modes, so `twice` also starts from short lengthscales.
        """
        problem = self.engine.problem
        starts = [problem.vector(self.centre | dict(near or {}))]
        if twice:
            lengths = [parameter.role is Role.LENGTHSCALE for parameter in problem.free]
            starts.append(problem.vector(self.medians) / np.where(lengths, SHORTER, 1))
        optima = [self.engine.optimise(0, start) for start in starts]
        optimum = max(optima, key=lambda each: each.log_posterior)
        return Candidate(self.model, self.whole, self.engine, optimum)


@dataclass(frozen=True, eq=False)
class Trials:
    """A table, and the rows of it on which models are compared."""

    table: Table
    rows: Indices  # Among those that a model is bound to.

    def start(self, model: Model) -> Trial:
        """Bind a model to the rows."""
        whole = bind(model, self.table)
        problem = whole if len(self.rows) == len(whole) else whole.take(self.rows)
        return Trial(model, whole, ClosedFormEngine(problem))

    def attempt(
        self, model: Model, near: Mapping[str, float] | None = None, *, twice: bool = False
    ) -> Candidate | None:
        """Fit a change that may be refused, on these rows or on the whole table."""
        try:
            candidate = self.start(model).fit(near, twice=twice)
            if candidate.problem is not candidate.whole:
                ClosedFormEngine(candidate.whole)
        except InputError:
            return None
        return candidate


def preferred(held: Candidate, rival: Candidate | None, gain: float) -> Candidate:
    """The rival if it raises the log likelihood by more than `gain`."""
    return rival if rival and rival.score > held.score + gain else held
