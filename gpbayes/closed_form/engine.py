"""The closed form as an `Engine`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpbayes.closed_form.effort import Effort
from gpbayes.closed_form.inference.bias import Bias, corrected_modes, corrected_sample
from gpbayes.closed_form.inference.objective import Criterion
from gpbayes.closed_form.inference.search import PosteriorModes, Search
from gpbayes.closed_form.kernels import Named, prior_variance
from gpbayes.closed_form.marginal.base import Conditioned, Marginal, Scores
from gpbayes.closed_form.marginal.choice import MARGINALS
from gpbayes.closed_form.marginal.latent import Latent
from gpbayes.closed_form.mixture import Mixture
from gpbayes.closed_form.prediction import PosteriorPredictive, condition, reshaping_cost
from gpbayes.closed_form.priors import JointPrior
from gpbayes.closed_form.solvers.choice import exact_alternative, memory_limit
from gpbayes.closed_form.solvers.protocol import TargetPoints, TunableSolver, is_sized
from gpbayes.closed_form.solvers.series_sums import LongSeries
from gpbayes.closed_form.workers import Workers
from gpbayes.records.capabilities import BASIC, Capabilities, Operation
from gpbayes.records.engine import (
    Approximation,
    Densities,
    Draws,
    JointDraws,
    Optimum,
    Prediction,
    Query,
    Values,
)
from gpbayes.records.process import one_blas_thread
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Matrix, Vector, reuse_freed_memory
from gpbayes.tables.encoding import Rows
from gpbayes.tables.groups import Groups
from gpbayes.tables.problem import JITTER, Component, Problem

# Seconds a likelihood, up to which an exact solver replaces one that has not settled. A fit then
# takes minutes.
MAX_EXACT_COST = 1.0


class ClosedFormEngine:
    """A Gaussian process by linear algebra, in the user's units.

    Parameters
    ----------
    problem
        The model, bound to its data.
    solver
        A solver's name, or "auto" for the quickest exact one that suits the problem.
    jobs
        The most cores to use. It never changes a result.
    """

    name = "closed_form"

    def __init__(self, problem: Problem, solver: str = "auto", jobs: int = 1) -> None:
        self.problem = problem
        marginal = MARGINALS[problem.likelihood](problem, solver)
        self._prior = JointPrior(problem.free)
        jobs = min(jobs, memory_limit() // max(1, marginal.solver.memory))
        self._workers = Workers(jobs)
        self._untuned = Search(marginal, self._prior, self._workers, solver != "auto")
        self._modes: dict[int, tuple[PosteriorModes, Bias | None]] = {}  # By seed.
        self._optima: dict[tuple[Criterion, int], Optimum] = {}
        self._measured: dict[bytes, Approximation | None] = {}  # The solver's, by the values.
        methods = BASIC | {Operation.JOINT_DRAWS, Operation.APPROXIMATION_AT}
        if not problem.likelihood.spec.conjugate:
            methods |= {Operation.JOINT_LOG_DENSITY}
        exact = self.approximation is None
        self.capabilities = Capabilities(methods=methods, exact=exact, on_link=True)
        reuse_freed_memory()

    @cached_property
    def _tuned(self) -> tuple[Search, Marginal]:
        """Tuning a solver takes a pilot fit, so it waits until the first answer is wanted."""
        with one_blas_thread():
            search = self._untuned.tuned()
        marginal, predictor = search.marginal, search.marginal.solver.for_predictions
        return search, marginal if predictor is marginal.solver else marginal.under(predictor)

    @property
    def _search(self) -> Search:
        """Of the hyperparameters."""
        return self._tuned[0]

    @property
    def _marginal(self) -> Marginal:
        """The model from which the function is read."""
        return self._tuned[1]

    @property
    def solver(self) -> str:
        """The name of the solver in use."""
        return self._untuned.marginal.solver.name

    @property
    def jobs(self) -> int:
        """The most cores that it uses."""
        return self._workers.jobs

    @property
    def exact_solver(self) -> bool:
        """Whether the linear algebra is exact. The likelihood may be approximated all the same."""
        return self._untuned.marginal.solver.exact

    @property
    def cost(self) -> float:
        """Roughly the seconds that one likelihood takes on one core."""
        marginal = self._untuned.marginal
        solver, again = marginal.solver, marginal.factorings - 1
        return (solver.cost - solver.overhead) * (1 + again * solver.refactoring)

    @one_blas_thread()
    def reshaping_cost(self, values: Values, x: Matrix) -> float:
        """The seconds, at one draw, of giving these rows the skewed marginals of sparse data."""
        return reshaping_cost(self._marginal, values, x)

    def are_simultaneous(self, component: Component, first: Matrix, second: Matrix) -> bool:
        """Whether slopes and contrasts of these rows may be asked for as `Query.simultaneous`."""
        long = LongSeries.behind(self._untuned.marginal.solver)
        return bool(long and long.takes(self.problem.terms_of(component), first, second))

    @property
    def effort(self) -> Effort:
        """How much work a problem of this size gets."""
        return self._untuned.effort

    @property
    def affordable_ess(self) -> int:
        """The effective draws to ask for, at most, once the solver has settled."""
        return self._search.effort.ess(len(self.problem.free))

    @property
    def approximation(self) -> Approximation | None:
        """How the engine departs from the exact model, if it does. It never changes."""
        marginal = self._untuned.marginal
        return _combined(marginal.approximation, marginal.solver.approximation)

    @one_blas_thread()
    def approximation_at(self, values: Values) -> Approximation | None:
        """The same, with its errors measured at these hyperparameters."""
        of_likelihood = self._marginal.approximation_at(self.problem.named(values))
        return _combined(of_likelihood, self._solver_approximation(values))

    @one_blas_thread()
    def better_solver(self, asked: str, estimate: Callable[[], Optimum]) -> str | None:
        """The solver to fit with instead, if this one has not settled at the estimate.

        It is an exact one if that is affordable, or else a finer one, as far as the name that the
        user `asked` for leaves the choice open. With neither, nothing is estimated or measured.
        It raises `InputError` if the solver knows that its fit cannot be made right.
        """
        if self.exact_solver or is_sized(asked):
            return None
        marginal, exact = self._search.marginal, None
        solver = marginal.solver
        if asked == "auto":
            exact = exact_alternative(solver.structure, MAX_EXACT_COST / marginal.factorings)
        if not (exact or solver.has_remedy):
            return None
        measured = self._solver_approximation(values := estimate().values)
        if not measured or measured.settled:
            return None
        return exact or solver.remedy(*self._regression(values))

    @one_blas_thread()
    def evaluate(self, values: Values) -> Densities:
        """Log likelihood, log prior and gradient at one point."""
        values = np.asarray(values, dtype=float)
        log_prior, prior_gradient = self._prior.log_density(values)
        try:
            log_likelihood, by_name, posterior = self._search.marginal.differentiate(
                self.problem.named(values)
            )
        except np.linalg.LinAlgError:
            return Densities(-math.inf, float(log_prior), np.full(len(values), np.nan), math.inf)
        gradient = np.array([by_name.get(name, 0.0) for name in self.problem.names])
        return Densities(
            log_likelihood, float(log_prior), gradient + prior_gradient, self._condition(posterior)
        )

    @one_blas_thread()
    def log_likelihoods(self, values: Matrix) -> Vector:
        """The log marginal likelihood of each row of hyperparameters, without gradients."""
        return self._search.objective(Criterion.LIKELIHOOD).log_likelihoods(values)

    @one_blas_thread()
    def modes(self, seed: int) -> PosteriorModes:
        """The posterior's modes. They depend only on the seed, so each search is made once."""
        if seed not in self._modes:
            self._modes[seed] = corrected_modes(self._search, self._search.modes(seed), seed)
        return self._modes[seed][0]

    @one_blas_thread()
    def optimise(self, seed: int, start: Values | None = None) -> Optimum:
        """The mode of the posterior in the natural parameters: from `start` alone, if given."""
        if start is None:
            return self._optimum(Criterion.POSTERIOR, seed)
        return self._search.local_optimum(Criterion.POSTERIOR, start, seed)

    @one_blas_thread()
    def maximum_likelihood(
        self, seed: int, start: Values | None = None, modes: PosteriorModes | None = None
    ) -> Optimum:
        """The same without the priors, though within any bounds that they set.

        From a `start` near the posterior's `modes`, giving those saves time on a large table.
        """
        if start is None:
            return self._optimum(Criterion.LIKELIHOOD, seed)
        return self._search.local_optimum(Criterion.LIKELIHOOD, start, seed, modes)

    @one_blas_thread()
    def needs_jitter(self, seed: int) -> bool:
        """Whether some row's variance at the highest mode is below what `Problem.jitter` adds."""
        if self.problem.jitter or not self.problem.likelihood.spec.conjugate:
            return False
        try:
            named = self.problem.named(self.modes(seed).highest)
        except InputError:  # The covariance is singular at every start.
            return True
        signal = sum(named[term.amplitude] ** 2 for term in self.problem.terms)
        marginal = self._search.marginal
        return marginal.smallest_variance(marginal.condition(named)) < JITTER * signal

    @one_blas_thread()
    def sample(self, ess: int, seed: int) -> Draws:
        """Draw until each parameter has `ess` effective draws, or a budget is spent."""
        found = self.modes(seed)
        if bias := self._modes[seed][1]:
            return corrected_sample(self._search, found, bias, ess, seed)
        return self._search.sample(found, ess, seed)

    @one_blas_thread()
    def predict(self, draws: Draws, query: Query) -> Prediction:
        """Average over every draw given, by its weight. Components are on the latent scale."""
        return PosteriorPredictive(self._marginal, self._workers, draws, query).predict()

    @one_blas_thread()
    def score(self, draws: Draws, rows: Rows, y: Vector) -> Scores:
        """Judge new observations, one by one, against the predictive distribution."""
        return PosteriorPredictive(self._marginal, self._workers, draws, Query(rows)).score(y)

    @one_blas_thread()
    def covariance(self, draws: Draws, query: Query) -> Matrix:
        """The posterior covariance of the latent function between the rows asked for."""
        return PosteriorPredictive(self._marginal, self._workers, draws, query).covariance()

    @one_blas_thread()
    def joint_draws(self, draws: Draws, query: Query, count: int, seed: int) -> JointDraws:
        """Functions from the posterior, each under one of the draws of the hyperparameters."""
        latent, observed = PosteriorPredictive(self._marginal, self._workers, draws, query).draws(
            count, seed
        )
        return JointDraws(self._function(latent, query), observed)

    @one_blas_thread()
    def stratified_draws(self, draws: Draws, rows: Rows, probabilities: Vector) -> Matrix:
        """For each row, an observation at each of some quantiles of the function: (row, draw)."""
        predictor = PosteriorPredictive(self._marginal, self._workers, draws, Query(rows))
        named = self.problem.named(np.median(draws.flat, axis=0))
        latent = predictor.quantiles(probabilities).T
        return self._marginal.observe(latent, named, rows, np.random.default_rng(0)).T

    @one_blas_thread()
    def prior_draws(
        self, query: Query, count: int, seed: int, values: Values | None = None
    ) -> Matrix:
        """Functions from the prior, (draw, row): at `values`, or each at its own draw of them."""
        rng = np.random.default_rng(seed)
        targets = TargetPoints(
            self.problem.terms_of(query.component), query.rows.x, self._marginal.x
        )
        settings = self._draw_values(count, rng) if values is None else [values]
        functions = []
        for named in map(self.problem.named, settings):
            latent = self._marginal.solver.prior_draws(named, targets, count // len(settings), rng)
            functions.append(
                latent + self._marginal.mean(named) * self.problem.has_mean(query.component)
            )
        return self._function(np.vstack(functions), query)

    @one_blas_thread()
    def simulate(self, seed: int, values: Values | None = None) -> tuple[Values, Vector]:
        """Draw hyperparameters from the prior, unless given; then a y for each row."""
        rng, marginal = np.random.default_rng(seed), self._marginal
        values = self._draw_values(1, rng)[0] if values is None else values
        named, targets = (
            self.problem.named(values),
            TargetPoints(self.problem.terms, marginal.x, marginal.x),
        )
        latent = marginal.mean(named) + marginal.solver.prior_draws(named, targets, 1, rng)[0]
        return values, marginal.observe(
            latent[marginal.inputs.index], named, self.problem.rows, rng
        )

    @one_blas_thread()
    def leave_one_out(self, values: Values) -> tuple[Prediction, Scores]:
        """Predict and judge each row from all the rows that have other inputs."""
        marginal, rows = self._marginal, self.problem.rows
        moments = condition(marginal, values).left_out()
        latent = Mixture(np.ones(1), *(each[None, marginal.inputs.index] for each in moments))
        batch = marginal.batch(values[None])
        prediction = marginal.predictive(latent, batch, Query(rows))
        function = replace(prediction.function, median=marginal.function(latent.means[0]))
        return (
            replace(prediction, function=function),
            marginal.scores(latent, batch, rows, self.problem.y),
        )

    @one_blas_thread()
    def left_out_draws(self, values: Matrix, seed: int) -> tuple[Matrix, Matrix]:
        """Given the rows with other inputs, each y's log density and a new y: (draw, row)."""
        problem, rng = self.problem, np.random.default_rng(seed)
        marginal = self._marginal.near(problem.named(np.median(values, axis=0)))
        distinct, densities, replicates = Groups.of(values), [], []
        for each, count in zip(values[distinct.first], distinct.counts, strict=True):
            moments = condition(marginal, each).left_out()
            mean, variance = (moment[None, marginal.inputs.index] for moment in moments)
            latent, batch = Mixture(np.ones(1), mean, variance), marginal.batch(each[None])
            densities.append(marginal.scores(latent, batch, problem.rows, problem.y).log_density)
            drawn = rng.normal(mean, np.sqrt(variance), (count, len(problem)))
            replicates.append(marginal.observe(drawn, problem.named(each), problem.rows, rng))
        return np.array(densities)[distinct.index], np.vstack(replicates)[distinct.order.argsort()]

    @one_blas_thread()
    def joint_log_density(self, values: Values, latent: Vector) -> float:
        """Under a link, the exact log p(y | f) + log p(f | values).

        `latent` has an f for each row, with the intercept and without the log exposure.
        """
        if not isinstance(self._marginal, Latent):
            raise TypeError("A Gaussian likelihood has no latent values; use evaluate.")
        try:
            return self._marginal.joint_log_density(self.problem.named(values), latent)
        except np.linalg.LinAlgError:
            return -math.inf

    def _optimum(self, criterion: Criterion, seed: int) -> Optimum:
        if (criterion, seed) not in self._optima:
            self._optima[criterion, seed] = self._search.optimum(criterion, self.modes(seed), seed)
        return self._optima[criterion, seed]

    def _solver_approximation(self, values: Values) -> Approximation | None:
        marginal, named = self._marginal, self.problem.named(values)
        if self.exact_solver and not marginal.solver.capped(named):
            return None
        if (key := np.asarray(values).tobytes()) in self._measured:
            return self._measured[key]
        if isinstance(marginal.solver, TunableSolver):
            self._measured[key] = self._search.approximation_at(values)
        else:
            self._measured[key] = marginal.solver.approximation_at(*self._regression(values))
        return self._measured[key]

    def _regression(self, values: Values) -> tuple[Named, Vector, Vector]:
        """The hyperparameters, and the variances and weights of the data under them."""
        posterior = self._marginal.condition(named := self.problem.named(values))
        return named, abs(posterior.variance), posterior.weights

    def _function(self, latent: Matrix, query: Query) -> Matrix:
        return latent if query.latent else self._marginal.function(latent)

    def _draw_values(self, count: int, rng: np.random.Generator) -> Matrix:
        return self.problem.ordered(
            self._prior.quantiles(rng.random((count, len(self.problem.free))))
        )

    def _condition(self, posterior: Conditioned) -> float:
        """The trace bounds the largest eigenvalue. The noise and the inverse bound the smallest."""
        marginal, factor = self._marginal, posterior.factor
        diagonal = prior_variance(self.problem.terms, factor.named, marginal.x)
        largest = (
            marginal.inputs.counts @ diagonal + (marginal.inputs.counts * posterior.variance).max()
        )
        smallest = marginal.smallest_variance(posterior)
        if len(marginal.x) == len(self.problem):
            smallest = max(smallest, 1 / factor.inverse_diagonal().sum())
        return float(largest / smallest)


def _combined(*approximations: Approximation | None) -> Approximation | None:
    if not (parts := [each for each in approximations if each]):
        return None
    return Approximation(
        " and ".join(each.name for each in parts),
        "; ".join(each.detail for each in parts),
        all(each.settled for each in parts),
    )
