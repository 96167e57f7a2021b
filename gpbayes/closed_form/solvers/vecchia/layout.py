"""Which rows each point is regressed on, and the chain that a kernel makes of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from gpbayes.closed_form.kernels import Named
from gpbayes.closed_form.solvers import compiled
from gpbayes.closed_form.solvers.protocol import TargetPoints
from gpbayes.closed_form.solvers.structured import (
    PerTargets,
)
from gpbayes.closed_form.solvers.vecchia.ordering import Ordering, nearby_first
from gpbayes.closed_form.solvers.vecchia.regressions import (
    Nuggeted,
    Regressions,
)
from gpbayes.closed_form.solvers.vecchia.selection import most_informative
from gpbayes.closed_form.workers import Workers
from gpbayes.tables.arrays import CompactIndices, Matrix, Vector
from gpbayes.tables.problem import JITTER, Term

# So many neighbours are simply the nearest. More are selected from this many times as many, with
# at most so many to spare. That halves the error, but takes as long as twenty likelihoods.
NEAREST, CANDIDATES, MAX_SPARE = 20, 3, 90
ANALYTIC = 10  # A field with every derivative starts with this many times the nuggets.
MAX_IN_GAPS = 90  # Up to so many neighbours are selected for a new row in a gap. More surround it.
PREDICTING = 3  # A new row has this many times the neighbours of a row of the data.
MAX_BORROWED = 0.05  # The share of the noise that the nuggets may reach.


@dataclass(frozen=True)
class Closeness:
    """How closely the approximation follows the exact model."""

    neighbours: int = NEAREST
    jitter: float = JITTER  # The share by which each variance of the field is raised.
    # The share of the noise that is counted with the field. A smooth field's coefficients would
    # otherwise be large, and the incomplete factor would break down.
    borrowed: float = 5e-5
    precision: float = 1e-7  # The relative error of a solve.
    negligible: float = 1e-3  # A weight in a variance that is followed no further.


@dataclass(frozen=True, eq=False)
class Layout:
    """The order and neighbours of some rows, which are worked out when they are first needed."""

    order: Callable[[], Ordering]
    accuracy: Closeness
    workers: Workers
    rough_variance: Callable[[Named], Vector] | None = None  # Of each row's noise.
    guess: tuple[tuple[Term, ...], Named] | None = None  # The kernel that selects the neighbours.
    # The neighbours by their number, which layouts that differ only in accuracy share.
    found: dict[int, CompactIndices] = field(default_factory=dict)

    @cached_property
    def around(self) -> PerTargets[Regressions]:
        """Of some targets on the data."""
        count = PREDICTING * self.accuracy.neighbours
        selector = self._selector if count <= MAX_IN_GAPS else None
        return PerTargets(partial(_on_data, self.ordering, count, selector, self.workers))

    @cached_property
    def ordering(self) -> Ordering:
        """From coarse to fine."""
        return self.order()

    @cached_property
    def regressions(self) -> Regressions:
        """Of each row on earlier ones."""
        ordering, accuracy = self.ordering, self.accuracy
        count = max(1, min(accuracy.neighbours, ordering.distinct - 1))
        if count not in self.found:
            self.found[count] = self._neighbours(count)
        return Regressions(ordering.x, self.found[count], ordering.by_place, self.workers)

    def nuggeted(self, terms: tuple[Term, ...], named: Named, times: float = 1) -> Nuggeted:
        """A kernel on these rows, with its usual nuggets or a multiple of them."""
        nuggets = np.zeros(len(self.ordering.x))
        if self.rough_variance:
            variance = self.rough_variance(named)[self.ordering.order]
            share = times * self.accuracy.borrowed * (ANALYTIC if _analytic(terms) else 1)
            nuggets = min(share, MAX_BORROWED) * np.minimum(variance, np.median(variance))
        return Nuggeted(terms, named, self.accuracy.jitter, nuggets)

    def chain(self, kernel: Nuggeted) -> "Chain":
        """The approximation of a kernel on these rows."""
        slopes, d = self.regressions(kernel)
        if not (d > 0).all():
            raise np.linalg.LinAlgError("The covariance of some neighbours is singular.")
        return Chain(kernel, self.regressions.neighbours, slopes, d)

    @cached_property
    def _selector(self) -> Nuggeted | None:
        """The kernel by which neighbours are selected, if they are."""
        return self.nuggeted(*self.guess) if self.guess and not _analytic(self.guess[0]) else None

    def _neighbours(self, count: int) -> CompactIndices:
        ordering, workers = self.ordering, self.workers
        if not (NEAREST < count < ordering.distinct - 1 and self._selector):
            return ordering.earlier(count, workers)
        candidates = ordering.earlier(_candidates(count), workers)
        return most_informative(self._selector, ordering.x, candidates, count, workers)


def _candidates(count: int) -> int:
    return min(CANDIDATES * count, count + MAX_SPARE)


def _analytic(terms: tuple[Term, ...]) -> bool:
    """Whether a field has every derivative. Its best neighbours are too far apart to be linked."""
    return all(f.kind.spec.derivatives == math.inf for term in terms for f in term.factors)


def _on_data(
    ordering: Ordering,
    count: int,
    selector: Nuggeted | None,
    workers: Workers,
    targets: TargetPoints,
) -> Regressions:
    neighbours = ordering.around(targets.x, count)
    if selector and (gaps := ordering.in_gaps(targets.x, neighbours)).any():
        x, width = targets.x[gaps], neighbours.shape[1]
        candidates = ordering.around(x, _candidates(count))
        both = np.vstack([ordering.x, x])
        neighbours[gaps] = most_informative(selector, both, candidates, width, workers)
    by_place = nearby_first(ordering.whitened(targets.x))
    return Regressions(np.vstack([ordering.x, targets.x]), neighbours, by_place, workers)


@dataclass(frozen=True, eq=False)
class Chain:
    """f[i] = slopes[i]' f[neighbours[i]] + an error of variance d[i], in the layout's order."""

    kernel: Nuggeted
    neighbours: CompactIndices
    slopes: Matrix
    d: Vector

    def colour(self, errors: Vector) -> Vector:
        """The function that has these errors. It overwrites them."""
        return compiled.chain.forward(self.neighbours, self.slopes, errors)

    def of_errors(self, weights: Vector) -> Vector:
        """A weighted sum of the function, as one of the errors."""
        return compiled.chain.backward(self.neighbours, self.slopes, weights.copy())

    def times_covariance(self, weights: Vector) -> Vector:
        """K times a vector."""
        return self.colour(self.d * self.of_errors(weights))

    def times_precision(self, f: Vector) -> Vector:
        """K⁻¹ times a vector."""
        return compiled.chain.times_precision(self.neighbours, self.slopes, self.d, f)
