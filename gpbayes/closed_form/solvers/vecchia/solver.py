"""The solver: the field's chain, with any terms of finite rank integrated out exactly."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from scipy.spatial import KDTree

from gpbayes.closed_form.functionals import LinearFunctionals
from gpbayes.closed_form.kernels import Gradient, Named
from gpbayes.closed_form.solvers.features import is_finite
from gpbayes.closed_form.solvers.protocol import (
    Declined,
    Factor,
    Solver,
    Structure,
    TargetPoints,
    TunableSolver,
    joint_matrix,
)
from gpbayes.closed_form.solvers.structured import between
from gpbayes.closed_form.solvers.vecchia.field import Field, FieldFactor
from gpbayes.closed_form.solvers.vecchia.functionals import ChainFunctionals, residual_covariance
from gpbayes.closed_form.solvers.vecchia.layout import Closeness, Layout
from gpbayes.closed_form.solvers.vecchia.ordering import Ordering, metric, radial_columns
from gpbayes.closed_form.solvers.woodbury import Woodbury, with_finite_terms
from gpbayes.closed_form.workers import Workers
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Array, Mask, Matrix, Vector
from gpbayes.tables.problem import Term
from gpbayes.tables.subsets import scattered

# A sphere takes three columns, and time a fourth. In more, the nearest rows hide too few others.
MIN_COLUMNS, MAX_COLUMNS = 2, 4
SETUP_COST = 0.05  # Seconds: the pilot and the settling, shared among the likelihoods of a fit.
MORE = 1.5  # Times the neighbours, at each step of settling.
MAX_ENTRIES = 1e8  # Rows times neighbours², past which no more are taken unasked.
MIN_NEIGHBOURS, MAX_NEIGHBOURS = 2, 100
# A pilot has this share of the rows, but no fewer than so many. Half are scattered, for the long
# range, and half lie in patches of so many rows, for the short range.
PILOT_SHARE, PILOT_ROWS, PATCH_ROWS = 0.1, 1500, 50
WORTH_A_PILOT = 2.5  # Times the pilot's rows.


class Vecchia(TunableSolver):
    """Its neighbours are found in a fixed metric, so that the likelihood is smooth."""

    overhead = SETUP_COST

    def __init__(
        self,
        structure: Structure,
        layout: Layout | None = None,
        *,
        name: str = "vecchia",
        quick: bool = False,
    ) -> None:
        super().__init__(structure)
        self.terms = terms = tuple(term for term in structure.terms if not is_finite(term))
        radial = radial_columns(terms)
        if not MIN_COLUMNS <= len(radial) <= MAX_COLUMNS:
            raise Declined(
                f"a kernel that decays with distance along {MIN_COLUMNS} to {MAX_COLUMNS} "
                f"columns, and this one does along {len(radial)}"
            )
        self.name, self.layout = name, layout or Layout(self._order(None), Closeness(), Workers(1))
        self.field = Field(replace(structure, terms=terms), self.layout, quick)
        self.whole = with_finite_terms(lambda _: self.field)(structure)
        self.approximation = self.field.approximation
        self.setting = f"{self.layout.accuracy.neighbours} neighbours"

    @property
    def operations(self) -> float:
        return self.whole.operations

    @property
    def cost(self) -> float:
        return SETUP_COST + self.whole.cost

    @property
    def memory(self) -> int:
        return self.whole.memory

    @property
    def targets_at_once(self) -> int:
        return self.whole.targets_at_once

    @cached_property
    def for_gradients(self) -> Solver:
        return Vecchia(self.structure, self.layout, name=self.name, quick=True)

    def sized(self, size: int) -> TunableSolver:
        if not MIN_NEIGHBOURS <= size <= MAX_NEIGHBOURS:
            raise InputError(
                f"The vecchia solver takes {MIN_NEIGHBOURS} to {MAX_NEIGHBOURS} neighbours, "
                f"not {size}."
            )
        return self.with_accuracy(Closeness(size), f"{self.name}:{size}")

    def with_accuracy(self, accuracy: Closeness, name: str | None = None) -> "Vecchia":
        """The same order of the rows, with other settings."""
        layout = replace(self.layout, accuracy=accuracy)
        return Vecchia(self.structure, layout, name=name or self.name)

    def tuned(
        self, named: Named | None, rough_variance: Callable[[Named], Vector], workers: Workers
    ) -> TunableSolver:
        guess = (self.terms, named) if named else None
        layout = Layout(self._order(named), self.layout.accuracy, workers, rough_variance, guess)
        return Vecchia(self.structure, layout, name=self.name)

    def predicting_by(self, predictor: TunableSolver) -> TunableSolver:
        """A finer one lets go of all but its neighbours, since it is not needed for a while."""
        if isinstance(predictor, Vecchia) and predictor is not self:
            predictor = predictor.with_accuracy(predictor.layout.accuracy)
        return super().predicting_by(predictor)

    def probes(self, count: int) -> Matrix:
        """Each is halfway to a neighbour, since at the data a field without noise is known."""
        x, rows = self.layout.ordering.x, scattered(len(self.structure.x), count)
        probes, columns = x[rows], list(radial_columns(self.terms))
        nearest = x[self.layout.regressions.neighbours[rows, 0]]
        probes[:, columns] = (probes + nearest)[:, columns] / 2
        return probes

    def finer(self) -> TunableSolver:
        accuracy = self.layout.accuracy
        return self.with_accuracy(replace(accuracy, neighbours=self._more))

    @property
    def finer_name(self) -> str | None:
        entries = len(self.structure.x) * self._more**2
        affordable = self._more <= MAX_NEIGHBOURS and entries <= MAX_ENTRIES
        return f"{self.field.name}:{self._more}" if affordable else None

    def pilot(self) -> Mask | None:
        x = self.structure.x
        if len(x) < WORTH_A_PILOT * PILOT_ROWS:
            return None
        half = max(PILOT_ROWS, int(PILOT_SHARE * len(x))) // 2
        points, chosen = x @ metric(self.terms, x, None), np.zeros(len(x), bool)
        centres = points[scattered(len(x), half // PATCH_ROWS)]
        chosen[KDTree(points, balanced_tree=False).query(centres, PATCH_ROWS)[1]] = True
        chosen[scattered(len(x), half)] = True
        return chosen

    def factorise(self, named: Named, variance: Vector) -> Factor:
        return self.factoring(named)(variance)

    def factoring(self, named: Named) -> Callable[[Vector], Factor]:
        of_field = self.field.factoring(named)
        return lambda variance: _VecchiaFactor(self, of_field(variance))

    def functionals(self, terms: tuple[Term, ...], x: Matrix, weights: Matrix) -> LinearFunctionals:
        return ChainFunctionals(self.field, terms, x, weights)

    def prior_draws(
        self, named: Named, targets: TargetPoints, count: int, rng: np.random.Generator
    ) -> Matrix:
        return self.whole.prior_draws(named, targets, count, rng)

    @property
    def _more(self) -> int:
        return round(MORE * self.layout.accuracy.neighbours)

    def _order(self, named: Named | None) -> Callable[[], Ordering]:
        terms, x = self.terms, self.structure.x
        return cache(lambda: Ordering(x, metric(terms, x, named)))


class _VecchiaFactor(Factor):
    """The factor of the `whole` covariance, but for what would read the exact kernel."""

    def __init__(self, solver: Vecchia, field: FieldFactor) -> None:
        self.solver, self.field, self.named = solver, field, field.named

    @cached_property
    def whole(self) -> Factor:
        """With the terms of finite rank. Newton's method does without their exact solves."""
        finite = self.solver.whole
        return finite.extend(self.field) if isinstance(finite, Woodbury) else self.field

    @property
    def log_det(self) -> float:  # type: ignore[override]
        return self.whole.log_det

    @cached_property
    def _rough_features(self) -> tuple[Matrix, Matrix, Matrix]:
        """U', rows near B⁻¹U for the field's covariance B, and how far B times them falls short."""
        finite = self.solver.whole
        assert isinstance(finite, Woodbury)
        features = (finite.features * finite.amplitudes(self.named)).T
        solved, reached = np.stack(self.solver.layout.workers.map(self.field.roughly, features), 1)
        return features, solved, features - reached

    def solve(self, b: Array) -> Array:
        return self.whole.solve(b)

    def roughly(self, b: Vector) -> tuple[Vector, Vector]:
        weights, reached = self.field.roughly(b)
        if not isinstance(self.solver.whole, Woodbury):
            return weights, reached
        features, solved, short = self._rough_features
        inner = np.eye(len(features)) + features @ solved.T
        coefficients = np.linalg.solve(inner, features @ weights)
        return weights - coefficients @ solved, reached + coefficients @ short

    def inverse_diagonal(self) -> Vector:
        return self.whole.inverse_diagonal()

    def gradient(self, weights: Vector) -> Gradient:
        return self.field.by_parameters(self.whole.gradient(weights))

    def means(self, weights: Matrix, targets: TargetPoints) -> Matrix:
        return self.whole.means(weights, targets)

    def moments(self, weights: Vector, targets: TargetPoints) -> tuple[Vector, Vector]:
        return self.whole.moments(weights, targets)

    def draws(
        self, weights: Vector, targets: TargetPoints, count: int, rng: np.random.Generator
    ) -> Matrix:
        return self.whole.draws(weights, targets, count, rng)

    def joint(self, weights: Vector, targets: TargetPoints) -> tuple[Vector, Matrix]:
        named, field, x = self.named, self.solver.field, targets.x
        finite = tuple(filter(is_finite, targets.terms))
        prior, cross = np.zeros(targets.own.shape), np.zeros((len(x), len(weights)))
        if finite:
            prior += joint_matrix(finite, x).full(named)
            cross += between(finite, named, x, targets.data)
        if rest := tuple(term for term in targets.terms if term not in finite):
            own, chain = replace(targets, terms=rest), self.field.prior
            regressions, order = field.layout.around(own), field.layout.ordering.order
            slopes, variances = self.field.kriged(own)
            prior += residual_covariance(field, chain.kernel, own, variances)
            for i, near in enumerate(regressions.neighbours):
                covariances = chain.times_covariance(np.bincount(near, slopes[i], len(order)))
                cross[i, order] += covariances
                prior[i] += np.vecdot(slopes, covariances[regressions.neighbours])
        covariance = prior - cross @ self.solve(cross.T)
        return cross @ weights, (covariance + covariance.T) / 2
