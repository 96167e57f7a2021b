"""The engine that the delivered fit is held to. It uses PyMC's covariance function on every row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
import pytensor.tensor as pt

from gpbayes.pymc_engine.compat.linker import Program, program
from gpbayes.pymc_engine.model.kernels import covariance, distinct_rows
from gpbayes.pymc_engine.model.noise import error_variance
from gpbayes.pymc_engine.model.ops import LOG_2PI, Tensor
from gpbayes.pymc_engine.model.priors import Parameters, symbolic
from gpbayes.pymc_engine.parallel import thread_map, threads_for
from gpbayes.pymc_engine.predict import mixture
from gpbayes.pymc_engine.settings import contained
from gpbayes.pymc_engine.whole_table import blocks
from gpbayes.pymc_engine.whole_table.conditional import (
    Blockwise,
    Exact,
    Observations,
    Piece,
    chunks,
)
from gpbayes.pymc_engine.whole_table.layout import RANK, Covariance, Layout, Terms
from gpbayes.pymc_engine.whole_table.sites import Propagation, PseudoData
from gpbayes.records.capabilities import Capabilities, Operation, Quantity
from gpbayes.records.engine import (
    Approximation,
    Densities,
    Draws,
    JointDraws,
    Prediction,
    Predictive,
    Query,
    Values,
)
from gpbayes.spec.errors import listed
from gpbayes.tables.arrays import Indices, Matrix, Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.problem import Problem

MAX_EXACT_INPUTS = 8_200  # Distinct ones. The factor then takes 540 MB.
MAX_EXACT_INPUTS_UNDER_A_LINK = 2_000  # There each fit takes several factors.
# Without a link, blocks that need refining give way to one factor of up to so many inputs, which
# takes 1.2 GB, unless that takes more than so many times as long.
MAX_INPUTS_INSTEAD_OF_BLOCKS, WORTH_TIMES = 12_000, 2
MAX_INPUTS_ON_LAGS = 1_500  # Up to here there are enough draws to repay a table of the lags.
KEPT_CELLS = 20_000_000  # Of the factors that are kept for later queries: 160 MB.
MAX_SWEEPS, SETTLED = 25, 0.02  # Of expectation propagation, and its last move in posterior sds.
SETTLED_SWEEP = 0.05  # That of the marginals in the last sweep. The next is a few times less.
# The layout is refined while twice the neighbours move a mean by so many sds, at most so often.
SETTLED_BLOCKS, MAX_DOUBLINGS = 0.03, 2
# One core does so many operations a second, and makes so many entries of one term's covariance.
OPERATIONS, ENTRIES = 3e10, 4e7


@dataclass(frozen=True)
class _Conditioned:
    posterior: Exact | Blockwise
    mean: float
    log_likelihood: float


class WholeTableEngine:
    """Likelihoods, predictions and joint draws at given hyperparameters, for any number of rows.

    Under a link it has only the likelihood and the latent function's moments.
    """

    name, solver = "PyMC's covariance function", "whole_table"

    def __init__(self, problem: Problem, jobs: int = 1) -> None:
        example, self._index = distinct_rows(problem.rows.x)
        self.problem, self._x = problem, problem.rows.x[example]
        size, conjugate = len(example), problem.likelihood.spec.conjugate
        in_blocks = size > (MAX_EXACT_INPUTS if conjugate else MAX_EXACT_INPUTS_UNDER_A_LINK)
        self._threads = threads_for(size, jobs)
        self._programs: dict[object, Program] = {}
        self._likelihoods: dict[bytes, float] = {}
        self._sites: PseudoData | None = None
        self._layout: Layout | None
        self._condition_by(in_blocks=in_blocks)

    def _condition_by(self, *, in_blocks: bool) -> None:
        """Choose between blocks and one factor, and set all that follows from it."""
        self.in_blocks, self._layout = in_blocks, None
        # The number of draws whose factors are kept, so that further queries under them are cheap.
        self.kept = 4 if in_blocks else max(1, KEPT_CELLS // len(self._x) ** 2)
        self._conditioned = lru_cache(self.kept)(self._condition)
        methods = {Operation.EVALUATE, Operation.PREDICT}
        lacks = {Quantity.LOG_PRIOR, Quantity.GRADIENT}
        if self.problem.likelihood.spec.conjugate:
            methods.add(Operation.JOINT_DRAWS)
        else:
            lacks |= {Quantity.OBSERVATION_MEAN, Quantity.OBSERVATION_VARIANCE}
        self.capabilities = Capabilities(
            frozenset(lacks), on_link=True, methods=frozenset(methods), exact=not self.approximation
        )

    @property
    def approximation(self) -> Approximation | None:
        """None when the engine is exact."""
        parts = [f"blocks of {blocks.BLOCK_ROWS} rows and a low-rank part"] * self.in_blocks
        parts += ["expectation propagation"] * (not self.problem.likelihood.spec.conjugate)
        if self._layout and (rough := self._layout.unresolved):
            detail = f"on every row, though too coarse for {listed(rough)} beside the other terms"
            return Approximation(" with ".join(parts), detail, settled=False)
        return Approximation(" with ".join(parts), "on every row") if parts else None

    @property
    def seconds(self) -> float:
        """A rough estimate, from the sizes alone, of the CPU time of conditioning on one draw."""
        once = self._seconds_in_blocks(self._layout) if self.in_blocks else self._seconds_exactly
        return once * (1 if self.problem.likelihood.spec.conjugate else 8)

    @property
    def _seconds_exactly(self) -> float:
        size = len(self._x)
        return size**3 / 3 / OPERATIONS + len(self.problem.terms) * size**2 / 2 / ENTRIES

    def _seconds_in_blocks(self, layout: Layout | None) -> float:
        terms = len(self.problem.terms)
        window = blocks.BLOCK_ROWS + (layout.neighbours if layout else blocks.NEIGHBOURS)
        rank = sum(map(len, layout.pivots)) if layout else terms * RANK
        each = window * (window**2 / 3 + 2 * window * rank + 1.5 * rank**2) / OPERATIONS
        each += window * (terms * window + rank) / ENTRIES
        return each * len(self._x) / (0.75 * blocks.BLOCK_ROWS)

    @contained()
    def lay_out(self, values: Values) -> None:
        """Fit the blocks to these hyperparameters now, so that `seconds` knows their sizes."""
        if self.problem.likelihood.spec.conjugate:
            self._conditioned(_key(values))
        else:
            self._given_sites(values, self._first_sites(values))

    @contained()
    def evaluate(self, values: Values) -> Densities:
        """The log marginal likelihood; the rest is NaN."""
        if (key := _key(values)) not in self._likelihoods:
            self._conditioned(key)
        return Densities(self._likelihoods[key], np.nan, np.full(len(values), np.nan))

    @contained()
    def predict(self, draws: Draws, query: Query) -> Prediction:
        """The moments, averaged over the draws."""
        terms, moments = self.problem.terms_of(query.component), []
        for values in draws.flat:
            given = self._conditioned(_key(values))
            mean, variance = self._moments(given.posterior, values, terms, query.rows.x)
            moments.append([mean + given.mean * self.problem.has_mean(query.component), variance])
        means, variances = np.stack(moments, axis=1)
        function = Predictive(*mixture(draws.weights, means, variances, None))
        if query.latent:
            return Prediction(function)
        errors = draws.weights @ [self._errors(query.rows)(*values)[0] for values in draws.flat]
        return Prediction(function, Predictive(function.mean, function.variance + errors))

    @contained()
    def joint_draws(self, draws: Draws, query: Query, count: int, seed: int) -> JointDraws:
        """Functions and observations, under each of some equally weighted draws by turns."""
        rng, terms = np.random.default_rng(seed), self.problem.terms_of(query.component)
        function, errors = np.zeros((2, count, len(query.rows)))
        for turn, values in enumerate(draws.flat[:count]):
            given, own = self._conditioned(_key(values)), function[turn :: len(draws.flat)]
            pieces = given.posterior.pieces(terms, query.rows.x, lambda p: p, jointly=True)
            coefficients = rng.standard_normal((len(own), len(pieces[0][3])))
            for at, mean, explained, shared in pieces:
                x = query.rows.x[at]
                variances, axes = np.linalg.eigh(
                    self._covariance(values, terms, x, x) - explained.T @ explained
                )
                local = rng.standard_normal((len(own), len(at))) * np.sqrt(variances.clip(0))
                own[:, at] = mean + local @ axes.T + coefficients @ shared
            own += given.mean * self.problem.has_mean(query.component)
            if query.component is None:
                errors[turn :: len(draws.flat)] = self._errors(query.rows)(*values)[0]
        if query.component:
            return JointDraws(function, None)
        return JointDraws(function, function + np.sqrt(errors) * rng.standard_normal(errors.shape))

    def _condition(self, key: bytes) -> _Conditioned:
        problem, values = self.problem, np.frombuffer(key)
        if problem.likelihood.spec.conjugate:
            (errors,) = self._errors(problem.rows)(*values)
            given = self._regression(values, problem.mean, problem.y, errors)
        else:
            given = self._propagated(values)
        self._likelihoods[key] = given.log_likelihood
        return given

    def _regression(self, values: Values, mean: float, y: Vector, variance: Vector) -> _Conditioned:
        """Rows with equal inputs enter by their weighted mean, and their scatter about it."""
        precision = np.bincount(self._index, 1 / variance)
        pooled = np.bincount(self._index, (y - mean) / variance) / precision
        scatter = np.square(y - mean - pooled[self._index]) @ (1 / variance)
        scatter += np.log(variance).sum() + np.log(precision).sum()
        scatter += (len(y) - len(pooled)) * LOG_2PI
        data, kernel = (
            Observations(self._x, pooled, 1 / precision),
            partial(self._covariance, values),
        )
        named = self.problem.named(values)
        in_blocks = self._blockwise(data, kernel, named) if self.in_blocks else None
        posterior = in_blocks or Exact(data, kernel, self._lower_triangle(values), self._threads)
        return _Conditioned(posterior, mean, float(posterior.log_likelihood - scatter / 2))

    def _blockwise(
        self, data: Observations, kernel: Covariance, named: dict[str, float]
    ) -> Blockwise | None:
        """In the layout at hand, or in a new one with as many neighbours as make a difference.

        None if that would take so many that the engine had better be exact from now on.
        """
        problem, layout = self.problem, self._layout
        given = partial(Blockwise, data, kernel, problem.terms, threads=self._threads)
        if layout and layout.serves(problem, named):
            return given(layout)
        posterior = given(Layout.of(problem, self._x, named, kernel, np.sum(1 / data.variance)))
        for _ in range(MAX_DOUBLINGS):
            if posterior.layout.unresolved or posterior.movement() < SETTLED_BLOCKS:
                break
            finer = posterior.layout.finer()
            fits = (
                problem.likelihood.spec.conjugate and len(self._x) <= MAX_INPUTS_INSTEAD_OF_BLOCKS
            )
            if fits and self._seconds_exactly < WORTH_TIMES * self._seconds_in_blocks(finer):
                self._condition_by(in_blocks=False)
                return None
            posterior = given(finer)
        self._layout = posterior.layout
        return posterior

    def _first_sites(self, values: Values) -> PseudoData:
        problem = self.problem
        variance = self._variance(values, problem.terms, problem.rows.x)
        return self._propagation.start(values, problem.named(values)["intercept"], variance)

    def _given_sites(self, values: Values, sites: PseudoData) -> _Conditioned:
        intercept = self.problem.named(values)["intercept"]
        variance = 1 / sites.precision + self._jitter(values)
        return self._regression(values, intercept, sites.mean, variance)

    def _jitter(self, values: Values) -> float:
        problem, named = self.problem, self.problem.named(values)
        signal = sum(named[term.amplitude] ** 2 for term in problem.terms)
        return problem.jitter * min(signal, problem.jitter_ceiling)

    def _propagated(self, values: Values) -> _Conditioned:
        """The likelihood sees the function plus its jitter. Each fit starts from the last."""
        problem, named = self.problem, self.problem.named(values)
        terms, x, intercept = problem.terms, problem.rows.x, named["intercept"]
        jitter, sites = self._jitter(values), self._sites or self._first_sites(values)
        before = np.full(len(x), np.inf)
        for _ in range(MAX_SWEEPS):
            given = self._given_sites(values, sites)
            mean, variance = self._moments(given.posterior, values, terms, x)
            kept = 1 / (1 + jitter * sites.precision)
            mean = kept * (intercept + mean) + (1 - kept) * sites.mean
            variance = kept**2 * variance + kept * jitter
            sites, excess, moved = self._propagation.update(values, sites, mean, variance)
            # Many weak sites, as in a cluster of zeros, each move little and together move far.
            together, before = (abs(mean - before) / np.sqrt(variance)).max(), mean
            if moved < SETTLED and together < SETTLED_SWEEP:
                self._sites = sites
                return _Conditioned(given.posterior, intercept, given.log_likelihood + excess)
        raise RuntimeError(f"expectation propagation had not settled after {MAX_SWEEPS} sweeps")

    def _moments(
        self, posterior: Exact | Blockwise, values: Values, terms: Terms, x: Matrix
    ) -> tuple[Vector, Vector]:
        example, index = distinct_rows(x)
        mean, variance = np.empty(len(example)), self._variance(values, terms, x[example])

        def fill(piece: Piece) -> None:
            at, means, explained, shared = piece
            mean[at] = means
            variance[at] += np.square(shared).sum(axis=0) - np.square(explained).sum(axis=0)

        posterior.pieces(terms, x[example], fill, jointly=False)
        return mean[index], variance.clip(0)[index]

    def _lower_triangle(self, values: Values) -> Matrix:
        """Of the covariance of the distinct inputs, in the layout that LAPACK takes."""
        x, terms = self._x, self.problem.terms
        if len(x) <= MAX_INPUTS_ON_LAGS:
            whole = self._program("data", lambda p: covariance(terms, p, x.shape[1], True)(x))
            return np.array(whole(*values)[0].T, order="F")
        matrix = np.zeros((len(x), len(x)), order="F")

        def fill(at: Indices) -> None:
            matrix[at[0] :, at] = self._covariance(values, terms, x[at], x[at[0] :]).T

        thread_map(fill, chunks(len(x), len(x)), self._threads)
        return matrix

    def _covariance(self, values: Values, terms: Terms, x: Matrix, other: Matrix) -> Matrix:
        def graph(parameters: Parameters, *points: Tensor) -> Tensor:
            return covariance(terms, parameters, x.shape[1])(*points)

        return np.asarray(self._program(terms, graph, matrices=2)(x, other, *values)[0])

    def _variance(self, values: Values, terms: Terms, x: Matrix) -> Vector:
        def graph(parameters: Parameters, points: Tensor) -> Tensor:
            return covariance(terms, parameters, x.shape[1])(points, diag=True)

        return np.array(self._program((terms, "diagonal"), graph, matrices=1)(x, *values)[0])

    def _errors(self, rows: Rows) -> Program:
        key = ("errors", *(part.tobytes() for part in rows.parts.values()))
        return self._program(key, lambda p: error_variance(self.problem, p, rows).rows)

    def _program(self, key: object, graph: Callable[..., Tensor], matrices: int = 0) -> Program:
        """A function of some matrices of inputs, and then of the hyperparameters."""
        if key not in self._programs:
            inputs, parameters = symbolic(self.problem)
            points = [
                pt.matrix(shape=(None, self._x.shape[1]), dtype="float64") for _ in range(matrices)
            ]
            self._programs[key] = program([*points, *inputs], [graph(parameters, *points)])
        return self._programs[key]

    @cached_property
    def _propagation(self) -> Propagation:
        return Propagation(self.problem)


def _key(values: Values) -> bytes:
    return np.asarray(values, dtype=float).tobytes()
