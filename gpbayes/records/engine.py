"""The `Engine` protocol and the plain records that engines return.

Hyperparameters are natural (not logs), in the user's units, ordered as `Problem.free`, and
relabelled by `Problem.ordered` wherever an engine finds them itself.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from gpbayes.records.capabilities import Capabilities
from gpbayes.tables.arrays import Array, Indices, Matrix, Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.problem import Component, Problem

type Values = Vector  # One value for each free parameter.


@dataclass(frozen=True)
class Densities:
    """The model's log densities at one point; -inf where the covariance cannot be factored."""

    log_likelihood: float  # Marginal over the function; a total, with its 2π term.
    log_prior: float  # A density in the natural parameters, so with no Jacobian.
    gradient: Vector  # Of their sum, with respect to the natural parameters.
    condition: float | None = None  # An upper estimate for the covariance, if the engine has one.


@dataclass(frozen=True)
class Optimum:
    """The highest point found, in the natural parameters."""

    values: Values
    log_likelihood: float
    log_prior: float
    converged: bool
    message: str = ""  # Why not, when it has not converged; or anything else unusual about it.
    on_boundary: tuple[str, ...] = ()  # Parameters that ran to a limit.

    @property
    def log_posterior(self) -> float:
        """The log posterior density, up to the log evidence."""
        return self.log_likelihood + self.log_prior


@dataclass(frozen=True)
class Draws:
    """Hyperparameters from Markov chains, or independent ones with importance weights."""

    values: Array  # (chain, draw, parameter); importance sampling has one chain.
    method: str  # "nuts", "importance" or "point"; anything for an outside engine.
    log_weights: Vector | None = None  # Pareto-smoothed, for `flat`; None when all are equal.
    k_hat: float | None = None
    log_evidence: float | None = None
    log_evidence_error: float | None = None
    # (chain, draw) arrays: "log_likelihood" and "log_prior" as in `Densities`, and a sampler's
    # own statistics under nutpie's names, such as "diverging".
    stats: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    note: str = ""  # Anything unusual that the verdict should mention, such as a fallback.
    # Under a link, a sampler may draw f too: (chain, draw, row), with the intercept and without
    # the exposure.
    latent: Array | None = None
    # Weighted draws that are not simply independent say so by the weights of a jackknife, each of
    # which leaves out one of several independent groups: (group, draw). Each row sums to one.
    replicates: Matrix | None = None

    @classmethod
    def point(cls, values: Values) -> Self:
        """A point estimate, as one draw."""
        return cls(np.asarray(values, dtype=float)[None, None, :], "point")

    @property
    def flat(self) -> Matrix:
        """All draws, chain after chain: (draw, parameter)."""
        chains, draws, parameters = self.values.shape
        return self.values.reshape(chains * draws, parameters)

    @property
    def weights(self) -> Vector:
        """The weight of each row of `flat`; they sum to one."""
        logs = np.zeros(len(self.flat)) if self.log_weights is None else self.log_weights
        weights: Vector = np.exp(logs - logs.max())
        return weights / weights.sum()

    def spaced(self, count: int) -> Indices:
        """Systematic resampling: `count` rows of `flat`, evenly spaced by weight."""
        return np.searchsorted(np.cumsum(self.weights), (np.arange(count) + 0.5) / count)

    def take(self, chosen: Indices) -> Self:
        """Some rows of `flat`, as one chain of equally weighted draws."""
        where = np.unravel_index(chosen[None], self.values.shape[:2])
        stats = {name: stat[where] for name, stat in self.stats.items()}
        latent = None if self.latent is None else self.latent[where]
        return type(self)(self.values[where], self.method, stats=stats, latent=latent)

    def thin(self, count: int) -> Self:
        """At most `count` equally weighted draws, as one chain. The choice is not random."""
        return self.take(self.spaced(min(count, len(self.flat))))


@dataclass(frozen=True)
class Query:
    """Where and what to predict."""

    rows: Rows
    component: Component = None  # Additive parts have the mean only where `Problem.has_mean`.
    level: float | None = None  # Of the intervals; None when the moments are enough.
    on_link: bool = False  # Leave the function as a log rate or log odds, with no observation.
    original_scale: bool = False  # Undo any transform of y. Only the closed form is asked to.
    # With k columns, answer i is the sum over j of weights[i, j] times f at rows[i k + j].
    # Only the closed form is asked for this or the next. Joint draws check its answers.
    weights: Matrix | None = None
    threshold: float | None = None  # For `Predictive.exceeds`, on the Gaussian process's scale.
    # Whether the rows of each sum are at one time of a long series, but for the step of a slope.
    simultaneous: bool = False

    def __len__(self) -> int:
        """The number of answers."""
        return len(self.rows if self.weights is None else self.weights)

    def take(self, answers: slice | Indices) -> Self:
        """Some of the answers."""
        if self.weights is None:
            return replace(self, rows=self.rows.take(answers))
        rows = np.arange(len(self.rows)).reshape(self.weights.shape)[answers].ravel()
        return replace(self, rows=self.rows.take(rows), weights=self.weights[answers])

    @property
    def latent(self) -> bool:
        """Whether the answer is on the scale of the Gaussian process, as a component's is."""
        return self.on_link or self.component is not None or self.weights is not None


@dataclass(frozen=True)
class Predictive:
    """A distribution for each row asked for, averaged over the draws."""

    mean: Vector
    variance: Vector  # Includes the spread of the draws' means.
    lower: Vector | None = None  # Equal-tailed, at the query's level.
    upper: Vector | None = None
    median: Vector | None = None
    # Monte Carlo standard errors, given where a long tail may leave the moments undetermined.
    mean_error: Vector | None = None
    sd_error: Vector | None = None
    exceeds: Vector | None = None  # The probability of lying above the query's threshold.

    @property
    def sd(self) -> Vector:
        """The standard deviation of each row."""
        return np.sqrt(self.variance)


@dataclass(frozen=True)
class Prediction:
    """The function, and a new observation of it.

    `observation` is None for a latent query. It is NaN at rows whose `Rows.error` is NaN.
    """

    function: Predictive
    observation: Predictive | None = None


@dataclass(frozen=True)
class JointDraws:
    """Whole functions, and observations of them: (draw, row). A component has no observations."""

    function: Matrix  # Through any inverse link, unless the query is for the latent function.
    observation: Matrix | None


@dataclass(frozen=True)
class Approximation:
    """How an engine departs from the exact model."""

    name: str  # "HSGP", "Laplace", ...
    detail: str  # Such as the basis and the box.
    settled: bool = True  # By the engine's own test; the comparison measures the real error.


class Engine(Protocol):
    """One implementation of one `Problem`. Only the methods in its `capabilities` are called."""

    @property
    def name(self) -> str:
        """The engine's key in ``result.json``: "closed_form", "pymc", ..."""

    @property
    def problem(self) -> Problem:
        """The model and the rows that it fits."""

    @property
    def capabilities(self) -> Capabilities:
        """What it can do. This never changes."""

    @property
    def solver(self) -> str:
        """How it does its linear algebra: "dense", "marginal", ..."""

    @property
    def approximation(self) -> Approximation | None:
        """None when the engine is exact."""

    def evaluate(self, values: Values) -> Densities:
        """Log likelihood, log prior and gradient at one point."""

    def optimise(self, seed: int) -> Optimum:
        """The mode of the posterior in the natural parameters."""

    def sample(self, ess: int, seed: int) -> Draws:
        """Draw until each parameter has `ess` effective draws, or a budget is spent."""

    def predict(self, draws: Draws, query: Query) -> Prediction:
        """Average over every draw given, by its weight; callers thin them first."""
