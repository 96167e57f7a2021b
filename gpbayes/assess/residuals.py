"""Standardised residuals, beside those of tables simulated from the fitted model.

Leave-one-out residuals are correlated, strongly so when the noise is small, and textbook tests of
them would raise false alarms. So a statistic is ranked among its values on the simulated tables,
which is a Monte Carlo test (Besag and Diggle, 1977).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpbayes.assess.fitted_model import FittedModel
from gpbayes.auto.trials import conditioned
from gpbayes.closed_form.solvers.dense import Dense
from gpbayes.closed_form.solvers.protocol import Structure, TargetPoints
from gpbayes.tables.arrays import Indices, Matrix, Vector
from gpbayes.tables.problem import Problem
from gpbayes.tables.subsets import patches

MAX_RESIDUAL_ROWS = 1_000  # Inverting and simulating this many takes a tenth of a second.
SIMULATIONS = 499  # With the real table, p-values come in steps of 0.002.
MIN_RESIDUAL_ROWS = 5  # Fewer show no pattern.


@dataclass(frozen=True, eq=False)
class Residuals:
    """Standardised leave-one-out residuals (Rasmussen and Williams, equation 5.12)."""

    rows: Indices  # The rows of the problem that have a residual.
    problem: Problem  # The model on those rows.
    tables: Matrix  # (table, row): the real table first, then the simulated ones.

    @classmethod
    def of(cls, fitted: FittedModel) -> Self | None:
        """The residuals at the optimum, on patches of a large table. Only Gaussian y has them."""
        if not fitted.gaussian:
            return None
        rows = patches(fitted.problem.inputs, MAX_RESIDUAL_ROWS)
        problem = fitted.problem.take(rows)
        if len(problem) < MIN_RESIDUAL_ROWS or not (found := conditioned(problem, fitted.values)):
            return None
        (x, gp), rng = found, np.random.default_rng(fitted.seed)
        solver, targets = (
            Dense(Structure(problem.terms, x, False)),
            TargetPoints(problem.terms, x, x),
        )
        functions = solver.prior_draws(gp.factor.named, targets, SIMULATIONS, rng)
        simulated = rng.normal(functions, np.sqrt(gp.variance))
        weights = np.vstack([gp.weights, gp.factor.solve(simulated.T).T])
        return cls(rows, problem, weights / np.sqrt(gp.factor.inverse_diagonal()))

    @property
    def real(self) -> Vector:
        """The residuals of the real table."""
        return np.asarray(self.tables[0])


def z_scores(values: Matrix) -> Matrix:
    """Statistics (table, statistic), in sds from their means on the simulated tables."""
    spread = values[1:].std(axis=0)
    return np.asarray((values - values[1:].mean(axis=0)) / np.where(spread > 0, spread, np.inf))


def p_value(statistic: Vector) -> float:
    """The share of the tables on which a statistic is as large as on the real one."""
    return float(np.mean(statistic >= statistic[0]))
