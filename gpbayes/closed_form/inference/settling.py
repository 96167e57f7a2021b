"""Refine an approximate solver until its answers stop moving, and say how far they still move.

The likelihood usually settles long before the worst row's prediction does. So the two have a solver
each, and a search or a sampler does not pay for the finer one.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpbayes.closed_form.effort import Effort
from gpbayes.closed_form.inference.objective import Objective
from gpbayes.closed_form.marginal.base import Conditioned, Marginal
from gpbayes.closed_form.solvers.protocol import TargetPoints, TunableSolver, moved
from gpbayes.records.engine import Approximation, Values
from gpbayes.tables.arrays import Matrix, Vector

# The function is compared at so many rows from all over the table, and at so many more of the data
# where its mean moves most, and as many where its sd does.
PROBES, WORST_ROWS = 500, 32
# The moves that count as settled, at the worst row: that of the mean in sds, and that of the log
# sd. The error is usually under 1.5 times the move, and a check allows it 0.25 and 0.095.
SETTLED_MEAN, SETTLED_SD = 0.16, 0.06
# A hyperparameter may move by half its sd. On so many rows that it is known to a percent or two,
# it may move by this much in its log, which no prediction shows.
SETTLED_SHIFT, IMMATERIAL = 0.5, 0.02
# The share of those moves that is aimed for, so that they still hold at the final estimate; and
# that for the hyperparameters while a finer solver is cheap.
MARGIN, STRICT = 0.75, 0.3
MIN_CURVATURE = 0.25  # Along a flat direction, the posterior's sd is taken to be 2 in the logs.


@dataclass(frozen=True)
class _Answer:
    """What one solver gives at one point."""

    solver: TunableSolver
    posterior: Conditioned
    log_likelihood: float
    gradient: Vector  # In the objective's coordinates.

    @classmethod
    def of(cls, objective: Objective, solver: TunableSolver, values: Values) -> Self:
        marginal, problem = objective.marginal.under(solver), objective.marginal.problem
        log_likelihood, by_name, posterior = marginal.differentiate(problem.named(values))
        gradient = np.array([by_name.get(name, 0.0) for name in problem.names])
        gradient = objective.by_coordinates(objective.points(values), gradient)
        return cls(solver, posterior, log_likelihood, gradient)

    def under(self, solver: TunableSolver) -> Self:
        """With another solver's posterior alone, given the same Gaussian observations."""
        old = self.posterior
        factor = solver.for_gradients.factorise(old.factor.named, old.variance)
        posterior = Conditioned.given(factor, old.mean, old.residual, old.variance)
        return replace(self, solver=solver, posterior=posterior)

    def moments(self, targets: TargetPoints) -> tuple[Vector, Vector]:
        return self.posterior.factor.moments(self.posterior.weights, targets)


@dataclass(frozen=True)
class _Shift:
    """How far a finer solver moves the optimum, by one of Newton's steps."""

    steps: Vector
    sds: Vector  # Of the hyperparameters, in the same coordinates.

    @classmethod
    def between(cls, usual: _Answer, finer: _Answer, negative_hessian: Matrix) -> Self:
        curvatures, axes = np.linalg.eigh(negative_hessian)
        covariance = axes / np.maximum(abs(curvatures), MIN_CURVATURE) @ axes.T
        steps = abs(covariance @ (finer.gradient - usual.gradient))
        return cls(steps, np.sqrt(covariance.diagonal()))

    @property
    def size(self) -> float:
        """The largest move, as a share of what counts as settled."""
        return float((self.steps / np.maximum(SETTLED_SHIFT * self.sds, IMMATERIAL)).max(initial=0))


@dataclass(frozen=True)
class _Movement:
    """How far a finer solver moves the function, at the worst row."""

    mean: float  # In sds.
    log_sd: float

    @classmethod
    def between(cls, usual: _Answer, finer: _Answer) -> Self:
        """The rough moments at the data show where to look."""
        terms, x = usual.solver.structure.terms, usual.solver.structure.x
        screens = moved(usual.posterior.at_data, finer.posterior.at_data)
        worst = np.unique([each.argsort()[-WORST_ROWS:] for each in screens])
        targets = TargetPoints(terms, np.vstack([usual.solver.probes(PROBES), x[worst]]), x)
        means, log_sds = moved(usual.moments(targets), finer.moments(targets))
        return cls(float(means.max()), float(log_sds.max()))

    @property
    def size(self) -> float:
        """The larger move, as a share of what counts as settled."""
        return float(np.max([self.mean / SETTLED_MEAN, self.log_sd / SETTLED_SD]))


def refined(objective: Objective, values: Values, negative_hessian: Matrix) -> Marginal:
    """The model under the first solvers that have settled, or else the finest affordable ones."""
    marginal, solver = objective.marginal, objective.marginal.solver
    assert isinstance(solver, TunableSolver)
    predictor = solver
    with suppress(np.linalg.LinAlgError):
        usual, better = _Answer.of(objective, solver, values), None
        while solver.may_refine:
            better = _Answer.of(objective, solver.finer(), values)
            cheap = Effort(marginal.factorings * better.solver.operations).allows_strict_settling
            if _Shift.between(usual, better, negative_hessian).size < (STRICT if cheap else MARGIN):
                break
            solver = predictor = better.solver
            usual, better = better, None
        while predictor.may_refine:
            better = better or usual.under(predictor.finer())
            if _Movement.between(usual, better).size < MARGIN:
                break
            predictor, usual, better = better.solver, better, None
    return marginal.under(solver.predicting_by(predictor))


def measured(objective: Objective, values: Values, negative_hessian: Matrix) -> Approximation:
    """The solver's approximation, with how far finer ones move the answers."""
    solver = objective.marginal.solver
    assert isinstance(solver, TunableSolver)
    assert solver.approximation
    own, predictor = solver.approximation, solver.for_predictions
    try:
        usual, better = (_Answer.of(objective, each, values) for each in (solver, solver.finer()))
        shift = _Shift.between(usual, better, negative_hessian)
        detail = (
            f"{solver.setting}; {better.solver.setting} move the hyperparameters by up to "
            f"{(shift.steps / shift.sds).max(initial=0):.2f} sd and the log likelihood by "
            f"{abs(better.log_likelihood - usual.log_likelihood):,.1f}"
        )
        while usual.solver.setting != predictor.setting:
            usual = better  # The coarser factor is freed before the finer one is made.
            better = usual.under(usual.solver.finer())
        detail += f"; predictions take {predictor.setting}" * (predictor is not solver)
        move = _Movement.between(usual, better)
    except np.linalg.LinAlgError:
        return replace(own, detail=f"{solver.setting}; with more it fails", settled=False)
    detail += (
        f"; {better.solver.setting} move the function by up to {move.mean:.2f} sd and its sd by "
        f"up to {move.log_sd:.1%}"
    )
    return replace(own, detail=detail, settled=shift.size < 1 and move.size < 1)
