"""Add terms of finite rank r to a structured solver by the Woodbury identity: A = B + U U'.

It takes r more solves.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpbayes.closed_form.kernels import Batch, Gradient, Named, added, prior_variance
from gpbayes.closed_form.solvers.features import features, is_finite, rank
from gpbayes.closed_form.solvers.low_rank import LowRankCorrection, integrate_out, squares
from gpbayes.closed_form.solvers.protocol import Declined, Structure, TargetPoints
from gpbayes.closed_form.solvers.structured import (
    PerTargets,
    StructuredFactor,
    StructuredSolver,
)
from gpbayes.records.engine import Approximation
from gpbayes.tables.arrays import Array, Mask, Matrix, Vector
from gpbayes.tables.problem import Term

type Builder = Callable[[Structure], StructuredSolver]

# Seconds on one core of an AMD EPYC: for a call, an entry of U and a product within U'U.
CALL_COST, ENTRY_COST, PRODUCT_COST = 3e-5, 5e-9, 1e-10
COPIES = 5  # Arrays of the size of U that are alive at once.
ROUNDING = 64 * np.finfo(float).eps  # Of one squared feature, even of the highest degree.


def with_finite_terms(build: Builder) -> Builder:
    """Let a solver take kernels that also have constant, linear, polynomial or group terms."""

    def wrapped(structure: Structure) -> StructuredSolver:
        rest = tuple(term for term in structure.terms if not is_finite(term))
        base = build(replace(structure, terms=rest))
        return base if rest == structure.terms else Woodbury(structure, base)

    return wrapped


class Woodbury(StructuredSolver):
    """A `base` solver, and the terms of the structure that it leaves out."""

    def __init__(self, structure: Structure, base: StructuredSolver) -> None:
        super().__init__(structure)
        self.base, self.name, self.approximation = base, base.name, base.approximation
        self.pilot_keeps_detail, self.refactoring = base.pilot_keeps_detail, base.refactoring
        self.finite = tuple(term for term in structure.terms if term not in base.structure.terms)
        self.ranks = [rank(term, structure.x) for term in self.finite]
        self.parts = PerTargets(self._split)

    @property
    def operations(self) -> float:
        rank = sum(self.ranks)
        return self.base.operations + len(self.structure.x) * rank * (1000 + 4 * rank)

    def cost_with(self, columns: int) -> float:
        columns += sum(self.ranks)
        own = len(self.structure.x) * columns * (ENTRY_COST + PRODUCT_COST * columns)
        return self.base.cost_with(columns) + CALL_COST + own

    @property
    def memory(self) -> int:
        return self.base.memory + COPIES * 8 * len(self.structure.x) * sum(self.ranks)

    @cached_property
    def features(self) -> Matrix:
        """U at unit amplitudes."""
        x = self.structure.x
        return np.asfortranarray(np.hstack([features(term, x, x) for term in self.finite]))

    def amplitudes(self, named: Named | Batch) -> Array:
        """The amplitude of each feature."""
        each = np.hstack([named[term.amplitude] for term in self.finite])
        return np.repeat(each, self.ranks, axis=-1)

    def factorise(self, named: Named, variance: Vector) -> StructuredFactor:
        return self.extend(self.base.factorise(named, variance))

    def factoring(self, named: Named) -> Callable[[Vector], StructuredFactor]:
        of_base = self.base.factoring(named)
        return lambda variance: self.extend(of_base(variance))

    def extend(self, factor: StructuredFactor) -> "_WoodburyFactor":
        """Add the finite-rank terms to a factor of the base."""
        return _WoodburyFactor(self, factor)

    def pilot(self) -> Mask | None:
        return self.base.pilot()

    def sized(self, size: int) -> StructuredSolver | None:
        base = self.base.sized(size)
        return Woodbury(self.structure, base) if isinstance(base, StructuredSolver) else None

    @property
    def has_remedy(self) -> bool:
        return self.base.has_remedy

    def remedy(self, named: Named, variance: Vector, weights: Vector) -> str | None:
        return self.base.remedy(named, variance, weights)

    @property
    def for_pilot(self) -> StructuredSolver:
        base = self.base.for_pilot
        return self if base is self.base else Woodbury(self.structure, base)

    def capped(self, named: Named) -> bool:
        return self.base.capped(named)

    def approximation_at(
        self, named: Named, variance: Vector, weights: Vector
    ) -> Approximation | None:
        return self.base.approximation_at(named, variance, weights)

    def grams(
        self, batch: Batch, variance: Matrix, residual: Matrix, features: Matrix
    ) -> tuple[Vector, Array]:
        columns = np.hstack([self.features, features]) if features.size else self.features
        log_dets, grams = self.base.grams(batch, variance, residual, columns)
        amplitudes = self.amplitudes(batch)
        return integrate_out(log_dets + 2 * np.log(amplitudes).sum(axis=1), grams, amplitudes**-2)

    def draws_quickly(self, x: Matrix) -> bool:
        return self.base.draws_quickly(x)

    def prior_draws(
        self, named: Named, targets: TargetPoints, count: int, rng: np.random.Generator
    ) -> Matrix:
        draws = np.zeros((count, len(targets.x)))
        if rest := self._rest(targets):
            draws += self.base.prior_draws(named, rest, count, rng)
        for term in self.own_terms(targets):
            u = features(term, targets.x, targets.x)
            draws += rng.normal(0, named[term.amplitude], (count, u.shape[1])) @ u.T
        return draws

    def own_terms(self, targets: TargetPoints) -> list[Term]:
        """Those of the targets' terms that the base solver does not know."""
        return [term for term in targets.terms if term in self.finite]

    def _rest(self, targets: TargetPoints) -> TargetPoints | None:
        terms = tuple(term for term in targets.terms if term not in self.finite)
        return replace(targets, terms=terms) if terms else None

    def _split(self, targets: TargetPoints) -> tuple[TargetPoints | None, Matrix]:
        """The base solver's share of some targets, and their features."""
        blocks = [
            features(term, targets.x, targets.data) * (term in targets.terms)
            for term in self.finite
        ]
        return self._rest(targets), np.hstack(blocks)


class _WoodburyFactor(StructuredFactor):
    solver: Woodbury

    def __init__(self, solver: Woodbury, base: StructuredFactor) -> None:
        super().__init__(solver, base.named, base.variance)
        self.base, self.amplitudes = base, solver.amplitudes(base.named)
        scaled = solver.features * self.amplitudes
        self.correction = LowRankCorrection(base, scaled, base.solve(scaled), precision=1)
        self.log_det = self.correction.log_det

    def solve(self, b: Array) -> Array:
        return self.correction.solve(b)

    def inverse_diagonal(self) -> Vector:
        return self.correction.inverse_diagonal()

    def trace_gradient(self) -> Gradient:
        learned = 1 - squares(self.correction.inverse_root)  # The diagonal of U'A⁻¹U.
        return added([self.correction.trace_gradient(), self._by_amplitude(-learned)])

    def quadratic_gradient(self, weights: Matrix) -> Gradient:
        own = self._by_amplitude(squares(self.correction.features.T @ weights))
        return added([self.base.quadratic_gradient(weights), own])

    def means(self, weights: Matrix, targets: TargetPoints) -> Matrix:
        rest, u = self.solver.parts(targets)
        means = u @ (self.amplitudes[:, None] * (self.correction.features.T @ weights))
        return means + self.base.means(weights, rest) if rest else means

    def variances(self, targets: TargetPoints) -> Vector:
        """Rasmussen and Williams, equation 2.41."""
        rest, u = self.solver.parts(targets)
        u = u * self.amplitudes
        variances = self.base.variances(rest) if rest else np.zeros(len(u))
        if finite := self.solver.own_terms(targets):
            # A level that the data lack has no feature, and keeps its whole prior variance.
            prior = prior_variance(finite, self.named, targets.x)
            unseen = prior - squares(u)
            variances += np.where(unseen > u.shape[1] * ROUNDING * prior, unseen, 0)
        return variances + squares(self.unsure(targets))

    def unsure(self, targets: TargetPoints) -> Matrix:
        """A root of the covariance that the features' coefficients add among the targets."""
        rest, u = self.solver.parts(targets)
        root: Matrix = u * self.amplitudes @ self.correction.inverse_root
        return root - self.base.means(self.correction.z, rest) if rest else root

    def _by_amplitude(self, by_logs: Vector) -> Gradient:
        names = np.repeat([term.amplitude for term in self.solver.finite], self.solver.ranks)
        gradients = by_logs / self.amplitudes
        return added(
            {name: derivative} for name, derivative in zip(names.tolist(), gradients, strict=True)
        )


class NoiseAlone(StructuredSolver):
    """The base solver when every term has finite rank, so that its own K is 0."""

    name = "finite_rank"
    approximation = None

    def __init__(self, structure: Structure) -> None:
        if structure.terms:
            raise Declined("a kernel of only constant, linear, polynomial and group terms")
        super().__init__(structure)

    @property
    def operations(self) -> float:
        return 200 * len(self.structure.x)

    def cost_with(self, columns: int) -> float:
        return CALL_COST + ENTRY_COST * len(self.structure.x)

    @property
    def memory(self) -> int:
        return COPIES * 8 * len(self.structure.x)

    def factorise(self, named: Named, variance: Vector) -> StructuredFactor:
        if not (variance > 0).all():
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        return _Diagonal(self, named, variance)


class _Diagonal(StructuredFactor):
    def __init__(self, solver: NoiseAlone, named: Named, variance: Vector) -> None:
        super().__init__(solver, named, variance)
        self.log_det = float(np.log(variance).sum())

    def solve(self, b: Array) -> Array:
        return (b.T / self.variance).T

    def inverse_diagonal(self) -> Vector:
        return 1 / self.variance

    def trace_gradient(self) -> Gradient:
        return {}

    def quadratic_gradient(self, weights: Matrix) -> Gradient:
        return {}

    def means(self, weights: Matrix, targets: TargetPoints) -> Matrix:
        return np.zeros((len(targets.x), weights.shape[1]))

    def variances(self, targets: TargetPoints) -> Vector:
        return np.zeros(len(targets.x))
