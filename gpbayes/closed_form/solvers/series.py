"""Trends, seasons and drifting seasons on any times, in O(n) time and memory, with any variances.

`exponentials` writes each kernel as damped oscillations, `chains` multiplies them out, and
`compiled.semiseparable` factors the matrix that they make. The number of states follows the
hyperparameters: a periodic kernel has about 9 + 7 / lengthscale harmonics above rounding error.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial

import numpy as np

from gpbayes.closed_form.kernels import Batch, Named, prior_variance
from gpbayes.closed_form.kernels.formulas import MaternKernel, RadialKernel
from gpbayes.closed_form.solvers.chains import TOLERANCE, Chains, varying
from gpbayes.closed_form.solvers.exponentials import expandable
from gpbayes.closed_form.solvers.features import features, finite_part, rank
from gpbayes.closed_form.solvers.protocol import Declined, Structure, TargetPoints, describe
from gpbayes.closed_form.solvers.repeats import Pooled
from gpbayes.closed_form.solvers.series_factor import (
    LONG_BLOCK,
    Generators,
    Line,
    Merged,
    Root,
    SeriesFactor,
)
from gpbayes.closed_form.solvers.structured import (
    NUMBA_COST,
    PerTargets,
    StructuredFactor,
    StructuredSolver,
    each_gram,
    runs_of_time,
)
from gpbayes.closed_form.solvers.toeplitz import Toeplitz
from gpbayes.records.engine import Approximation
from gpbayes.tables.arrays import Array, Mask, Matrix, Vector
from gpbayes.tables.problem import Term

# The hyperparameters at which the solver is sized up: a season of a few bumps, and slow trends.
USUAL_PERIODIC_LENGTHSCALE = 0.7
MAX_USUAL_STATES = 2000  # A likelihood then takes a quarter of a millisecond a row.
# Harmonics are capped, so that a stray step of the optimiser costs little. The states may fill
# arrays of 128 MB, up to a number that resolves a day in a year; or be thrice the usual number.
STATE_ENTRIES, MAX_STATES, STATES_OVER_USUAL = 2**24, 1500, 3
SETTLED_LIKELIHOOD = 0.01  # What the harmonics beyond the cap may move the log likelihood by.
# Past this ratio of a smooth term's variance to the noise's, the gradient keeps under three digits.
# Another solver then takes over, if a likelihood by it needs at most so many operations.
MAX_SIGNAL_TO_NOISE, STEADIER_OPERATIONS = 2e6, 3e10
PILOT_TOLERANCE = 1e-10  # Of the variance. It halves the time of a search for a drifting season.
MIN_JITTER = 1e-13  # Of the prior variance: about the error of the expansion.
COPIES = 4  # Arrays with a column for each state that are alive at once.
# Seconds on one core of an AMD EPYC: for a call, a row, a row's state, and a pair of its states.
CALL_COST, ROW_COST, STATE_COST, PAIR_COST = 6e-4, 2e-7, 8e-9, 6e-11


class Series(StructuredSolver):
    """Semiseparable Cholesky of the rows in order of time."""

    name = "series"
    approximation = None
    pilot_keeps_detail = True

    def __init__(self, structure: Structure, tolerance: float = TOLERANCE) -> None:
        super().__init__(structure)
        self.tolerance = tolerance
        self.column, rows = _time_column(structure.terms), len(structure.x)
        self.merged = PerTargets(self._merge)
        times = structure.x[:, self.column]
        self.span = float(np.ptp(times))
        usual = dict.fromkeys((n for term in structure.terms for n in term.parameters), 1.0)
        for kernel in (kernel for term in structure.terms for kernel in varying(term)):
            slow = isinstance(kernel, RadialKernel)
            length = (self.span or 1.0) / 10 if slow else USUAL_PERIODIC_LENGTHSCALE
            usual |= dict.fromkeys(kernel.factor.lengthscales, length)
        self.ranks = [rank(finite_part(term), structure.x) for term in structure.terms]
        chains = Chains(structure.terms, self.ranks, usual, self.span, 2**31)
        self.states = chains.size
        if self.states > MAX_USUAL_STATES:
            largest = max(chains.products, key=lambda product: product.size)
            raise Declined(
                f"at most {MAX_USUAL_STATES:,} states, and {describe(largest.term)} "
                f"takes {largest.size:,}"
            )
        self.max_states = max(
            min(STATE_ENTRIES // rows, MAX_STATES), STATES_OVER_USUAL * self.states
        )

    @property
    def operations(self) -> float:
        return self._operations(self.states)

    def cost_with(self, columns: int) -> float:
        row = ROW_COST + self.states * (STATE_COST + PAIR_COST * (self.states + columns))
        own = NUMBA_COST + CALL_COST + len(self.structure.x) * row
        return max(own, self._on_grid.cost_with(columns)) if self._short_grid else own

    @property
    def memory(self) -> int:
        return 8 * len(self.structure.x) * (COPIES * 2 * self.states + LONG_BLOCK + 10)

    @property
    def targets_at_once(self) -> int:
        return max(len(self.structure.x), STATE_ENTRIES // (COPIES * self.max_states))

    @property
    def for_pilot(self) -> "Series":
        return Series(self.structure, PILOT_TOLERANCE)

    @cached_property
    def line(self) -> Line:
        """The rows in order of time."""
        return self.line_of(self.structure.x, self.structure.x)

    def line_of(self, x: Matrix, known: Matrix, terms: Sequence[Term] = ()) -> Line:
        """Any rows in order of time, with a feature for each label of the rows `known`."""
        order = np.argsort(x[:, self.column], kind="stable")
        return Line(order, x[order, self.column], self.features_of(x[order], known, terms))

    def features_of(self, x: Matrix, known: Matrix, terms: Sequence[Term] = ()) -> Matrix:
        """The fixed features that multiply each term."""
        each = [features(finite_part(term), x, known) for term in terms or self.structure.terms]
        return np.ascontiguousarray(np.hstack(each))

    def chains(self, named: Named, span: float) -> Chains:
        """The states, for lags up to `span`."""
        terms = self.structure.terms
        return Chains(terms, self.ranks, named, span, self.max_states, self.tolerance)

    def factorise(self, named: Named, variance: Vector) -> StructuredFactor:
        return self.factoring(named)(variance)

    def factoring(self, named: Named) -> Callable[[Vector], StructuredFactor]:
        chains = self.chains(named, self.span)
        if other := self._stand_in(chains):
            return other.factoring(named)
        generators = cache(partial(Generators, chains, self.line))
        signal = sum(named[term.amplitude] ** 2 for term in self.structure.terms if _smooth(term))

        def factorise(variance: Vector) -> StructuredFactor:
            if signal > MAX_SIGNAL_TO_NOISE * variance.min() > 0 and self._steadier:
                return self._steadier.factorise(named, variance)
            return SeriesFactor(self, generators(), variance)

        return factorise

    def grams(
        self, batch: Batch, variance: Matrix, residual: Matrix, features: Matrix
    ) -> tuple[Vector, Array]:
        def one(draw: int, named: Named) -> tuple[float, Matrix]:
            factor = self.factorise(named, variance[draw])
            columns = np.column_stack([features, residual[draw]])
            if not isinstance(factor, SeriesFactor):
                return factor.log_det, columns.T @ factor.solve(columns)
            whitened = factor.root.substitute(columns[self.line.order], forward=True)
            return factor.log_det, whitened.T @ whitened

        return each_gram(one, batch, features.shape[1] + 1)

    def capped(self, named: Named) -> bool:
        chains = self.chains(named, self.span)
        return chains.lost > 0 and not self._stand_in(chains)

    def approximation_at(
        self, named: Named, variance: Vector, weights: Vector
    ) -> Approximation | None:
        """The harmonics that are left out add at most tr(their covariance / noise) to log det."""
        if not self.capped(named):
            return None
        lost = self.chains(named, self.span).lost
        moved = lost * float((1 / variance).sum()) / 2
        return Approximation(
            "truncated harmonics",
            f"a periodic lengthscale is so short that harmonics of sd {math.sqrt(lost):.2g} are "
            f"left out, which moves the log determinant by up to {2 * moved:.2g}",
            settled=moved < SETTLED_LIKELIHOOD,
        )

    def pilot(self) -> Mask | None:
        return None if self._short_grid else runs_of_time(self.structure.x[:, self.column])

    def prior_draws(
        self, named: Named, targets: TargetPoints, count: int, rng: np.random.Generator
    ) -> Matrix:
        """K alone may be singular, so the least multiple of its rounding is added that serves."""
        line = self.line_of(targets.x, targets.x, targets.terms)
        ranks = [rank(finite_part(term), targets.x) for term in targets.terms]
        chains = Chains(targets.terms, ranks, named, line.span, self.max_states)
        generators, normals = Generators(chains, line), rng.normal(size=(len(targets.x), count))
        variance = prior_variance(targets.terms, named, targets.x).max() or 1.0
        for jitter in np.logspace(math.log10(MIN_JITTER), 0, 1 - round(math.log10(MIN_JITTER))):
            with suppress(np.linalg.LinAlgError):
                root = Root(generators, np.full(len(normals), chains.lost + jitter * variance))
                return line.unsorted(root.times(normals)).T
        raise np.linalg.LinAlgError("The covariance is not positive definite.")

    def _operations(self, states: int) -> float:
        return len(self.structure.x) * (8000 + 300 * states + 4 * states**2)

    @cached_property
    def _on_grid(self) -> Toeplitz:
        """It raises `Declined` unless the rows are on a grid."""
        return Toeplitz(self.structure)

    @cached_property
    def _grid_operations(self) -> float:
        with suppress(Declined):
            return self._on_grid.operations + self._on_grid.missing**2 * len(self.structure.x)
        return math.inf

    def _stand_in(self, chains: Chains) -> StructuredSolver | None:
        """An exact solver that is quicker than so many states, if a season is that sharp."""
        if self._grid_is_quicker(chains.size):
            return self._on_grid
        other = self._steadier if chains.lost else None
        return other if other and other.operations < self._operations(chains.size) else None

    def _grid_is_quicker(self, states: int) -> bool:
        """Whether a sharp season takes so many states that the Toeplitz solver does better."""
        return states >= 2 * self.states and self._grid_operations < self._operations(states)

    @property
    def _short_grid(self) -> bool:
        """Whether much of a search would be handed to the Toeplitz solver, at that one's cost."""
        return self._grid_is_quicker(2 * self.states)

    @cached_property
    def _steadier(self) -> StructuredSolver | None:
        """A solver that keeps more digits without noise, if one is affordable."""
        if self._grid_operations < STEADIER_OPERATIONS:
            return self._on_grid
        pooled = Pooled(self.structure)
        return pooled if pooled.operations < STEADIER_OPERATIONS else None

    def _merge(self, targets: TargetPoints) -> Merged:
        data = self.structure.x
        both = np.vstack([data, targets.x])
        if len(both) == 2 * len(data) and np.array_equal(data, targets.x):
            places = self.line.unsorted(np.arange(len(data)))
            return Merged(self.line, places, places)
        line = self.line_of(both, data)
        places = line.unsorted(np.arange(len(both)))
        return Merged(line, places[: len(data)], places[len(data) :])


def _time_column(terms: Sequence[Term]) -> int:
    """The one input that the terms vary along, or `Declined` with the term that does not suit."""
    columns: set[int] = set()
    for term in terms:
        kernels = varying(term)
        columns.update(column for kernel in kernels for column in kernel.factor.columns)
        if len(columns) > 1:
            raise Declined(f"one input, and {describe(term)} reads another")
        if not all(map(expandable, kernels)):
            raise Declined(f"stationary kernels, and {describe(term)} is not")
        if sum(isinstance(kernel, RadialKernel) for kernel in kernels) > 1:
            raise Declined(f"one decaying kernel in a product, and {describe(term)} has more")
    if not columns:
        raise Declined("a stationary kernel on one input")
    return columns.pop()


def _smooth(term: Term) -> bool:
    """Whether a term has a factor that is not Markov, such as an RBF or a season."""
    return not all(isinstance(kernel, MaternKernel) for kernel in varying(term))
