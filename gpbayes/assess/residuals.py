"""Standardised residuals, beside those of tables simulated from the fitted model.

Leave-one-out residuals are correlated, strongly so when the noise is small, and textbook tests of
them would raise false alarms. So a statistic is ranked among its values on the simulated tables.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from gpbayes.assess.subject import Subject
from gpbayes.assess.subsets import patches
from gpbayes.closed_form.laplace import Laplace
from gpbayes.closed_form.matrices import KernelMatrix
from gpbayes.closed_form.noise import Noise
from gpbayes.records.engine import Values
from gpbayes.spec.model import Likelihood
from gpbayes.tables.arrays import Indices, Matrix, Vector
from gpbayes.tables.problem import Problem

MOST_ROWS = 1_000  # Their covariance is inverted, and the tables simulated, in a tenth of a second.
SIMULATED = 499  # With the real table, p-values come in steps of 0.002.
FEWEST_ROWS = 5  # Fewer show no pattern.


@dataclass(frozen=True, eq=False)
class Dense:
    """Some rows at fixed hyperparameters, with covariance A = (W'W)⁻¹."""

    x: Matrix
    whitener: Matrix  # W
    white: Vector  # W (y - mean): independent standard Normals, if the model is right.

    @classmethod
    def of(cls, problem: Problem, values: Values) -> Self | None:
        """None if rounding error leaves the covariance singular.

        Counts and labels enter as Laplace's pseudo-data, one for each distinct input.
        """
        named, x = problem.named(values), problem.rows.x
        try:
            if problem.likelihood is Likelihood.GAUSSIAN:
                residual, variance = (
                    problem.y - problem.mean,
                    Noise(problem, problem.rows).variance(named),
                )
            else:
                laplace = Laplace(problem, "dense")
                pseudo = laplace.condition(named)
                x, residual, variance = laplace.x, pseudo.residual, pseudo.variance
            matrix = KernelMatrix(problem.terms, x).full(named) + np.diag(variance)
            root = cholesky(matrix, lower=True)
        except np.linalg.LinAlgError:
            return None
        whitener = solve_triangular(root, np.eye(len(root)), lower=True)
        return cls(x, whitener, whitener @ residual)

    def misses(self, folds: list[Indices]) -> Vector:
        """y minus its prediction from the other folds: (A⁻¹)_ff⁻¹ (A⁻¹ (y - mean))_f."""
        misses = np.empty(len(self.white))
        for fold in folds:
            columns = self.whitener[:, fold]
            misses[fold] = np.linalg.solve(columns.T @ columns, columns.T @ self.white)
        return misses


@dataclass(frozen=True, eq=False)
class Residuals:
    """Each row's miss when it alone is left out, in sds (Rasmussen and Williams, 5.12)."""

    rows: Indices  # Those that they cover,
    problem: Problem  # and the model on them.
    tables: Matrix  # (table, row): the real table first, then the simulated ones.

    @classmethod
    def of(cls, subject: Subject) -> Self | None:
        """At the optimum, and on patches of a large table. Pseudo-data are not Normal enough."""
        if not subject.gaussian:
            return None
        rows = patches(subject.problem.rows.x, MOST_ROWS)
        problem = subject.problem.take(rows)
        if len(problem) < FEWEST_ROWS or not (dense := Dense.of(problem, subject.values)):
            return None
        simulated = np.random.default_rng(subject.seed).standard_normal((SIMULATED, len(problem)))
        weights = np.vstack([dense.white, simulated]) @ dense.whitener
        return cls(rows, problem, weights / np.linalg.norm(dense.whitener, axis=0))

    @property
    def real(self) -> Vector:
        """Those of the real table."""
        return np.asarray(self.tables[0])


def contrasts(values: Matrix) -> Matrix:
    """Statistics (table, statistic), in sds from their means on the simulated tables."""
    spread = values[1:].std(axis=0)
    return np.asarray((values - values[1:].mean(axis=0)) / np.where(spread > 0, spread, np.inf))


def p_value(statistic: Vector) -> float:
    """The share of the tables on which a statistic is as large as on the real one."""
    return float(np.mean(statistic >= statistic[0]))
