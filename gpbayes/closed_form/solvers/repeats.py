"""Any kernel on m distinct inputs that many rows repeat, such as children in villages.

With Z for each row's input, A = Z K Z' + D. The rows at one input act as their weighted mean, whose
covariance is K plus the reciprocal of their total precision, so the work is O(m³ + n). The
likelihood pools equal rows by itself. This is for rows that differ only in finite-rank terms.
"""

from dataclasses import replace

import numpy as np

from gpbayes.closed_form.kernels import Gradient, Named, columns_of
from gpbayes.closed_form.solvers.dense import Dense
from gpbayes.closed_form.solvers.protocol import Declined, Structure, TargetPoints
from gpbayes.closed_form.solvers.structured import PerTargets, StructuredFactor, StructuredSolver
from gpbayes.tables.arrays import Array, Matrix, Vector
from gpbayes.tables.groups import Groups

MIN_REPEATS = 2  # Rows for each input, on average. With fewer, dense Cholesky does as well.
# Seconds on one core of an AMD EPYC: for a call, and for an entry of a vector in all its solves.
CALL_COST, ENTRY_COST = 4e-4, 3e-8


class Pooled(StructuredSolver):
    """Dense Cholesky on the distinct inputs."""

    name = "repeats"
    approximation = None

    def __init__(self, structure: Structure) -> None:
        super().__init__(structure)
        self.inputs = Groups.of(structure.x[:, list(columns_of(structure.terms))])
        x = structure.x[self.inputs.first]
        self.dense = Dense(Structure(structure.terms, x, equal_variances=False))
        self.pooled = PerTargets(lambda targets: replace(targets, data=x))

    @property
    def operations(self) -> float:
        return self.dense.operations + 200 * len(self.structure.x)

    def cost_with(self, columns: int) -> float:
        return CALL_COST + self.dense.cost + ENTRY_COST * len(self.structure.x) * (1 + columns)

    @property
    def memory(self) -> int:
        return self.dense.memory + 10 * 8 * len(self.structure.x)

    @property
    def targets_at_once(self) -> int:
        return self.dense.targets_at_once

    def factorise(self, named: Named, variance: Vector) -> StructuredFactor:
        if not (variance > 0).all():
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        return _PooledFactor(self, named, variance)

    def draws_quickly(self, x: Matrix) -> bool:
        return False


def repeats(structure: Structure) -> Pooled:
    """The solver, where enough rows share their inputs for it to pay."""
    solver = Pooled(structure)
    if not structure.terms or len(structure.x) < MIN_REPEATS * len(solver.inputs):
        raise Declined("rows that share the kernel's inputs but differ in covariates or groups")
    return solver


class _PooledFactor(StructuredFactor):
    solver: Pooled

    def __init__(self, solver: Pooled, named: Named, variance: Vector) -> None:
        super().__init__(solver, named, variance)
        self.inputs = solver.inputs
        precision = self.inputs.sums(1 / variance)
        self.share = 1 / variance / precision[self.inputs.index]  # Of its input's precision.
        self.pooled = solver.dense.factorise(named, 1 / precision)
        self.log_det = self.pooled.log_det + np.log(variance).sum() + np.log(precision).sum()

    def solve(self, b: Array) -> Array:
        means, at = self.inputs.sums(self.share * b.T), self.inputs.index
        within = (b.T - means[..., at]) / self.variance
        # At each input these sum to zero, but for rounding that a tiny variance would magnify.
        solved = self.pooled.solve(means.T).T - self.inputs.sums(within)
        return np.asarray(within + self.share * solved[..., at]).T

    def inverse_diagonal(self) -> Vector:
        pooled = self.pooled.inverse_diagonal()[self.inputs.index]
        return (1 - self.share) / self.variance + self.share**2 * pooled

    def trace_gradient(self) -> Gradient:
        return self.pooled.gradient(np.zeros(len(self.inputs)))

    def quadratic_gradient(self, weights: Matrix) -> Gradient:
        summed = self.inputs.sums(weights.T)
        return self.solver.dense.kernel.half_trace_gradient(self.named, summed.T @ summed)

    def means(self, weights: Matrix, targets: TargetPoints) -> Matrix:
        return self.solver.pooled(targets).cross(self.named) @ self.inputs.sums(weights.T).T

    def variances(self, targets: TargetPoints) -> Vector:
        return self.pooled.moments(np.zeros(len(self.inputs)), self.solver.pooled(targets))[1]
