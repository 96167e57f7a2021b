"""What a solver does: factor A = K + diag(variance), and read everything from the factor.

A new solver writes `Solver.factorise` and the three abstract methods of `Factor`. The rest is
written here once, through `Factor.solve`; a solver overrides what its structure does faster.
Solvers are called from several threads at once, so they keep no working arrays between calls.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg.lapack import dpstrf

from gpbayes.closed_form.kernels import Batch, Gradient, Named, prior_variance
from gpbayes.closed_form.matrices import KernelMatrix
from gpbayes.closed_form.workers import Workers
from gpbayes.records.engine import Approximation
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Array, Mask, Matrix, Vector
from gpbayes.tables.problem import Term

if TYPE_CHECKING:
    from gpbayes.closed_form.functionals import LinearFunctionals

LOG_2PI = math.log(2 * math.pi)
CROSS_ENTRIES = 2**23  # Covariances between targets and data that are held at once: 64 MB.
MAX_JOINT_ROWS = 12_000  # Their covariance matrix takes 1.2 GB, and a few copies are made.


class Declined(Exception):
    """A solver does not suit a structure. The message completes "It needs ..."."""


@dataclass(frozen=True, eq=False)
class Structure:
    """All that a solver is chosen from."""

    terms: tuple[Term, ...]
    x: Matrix  # Distinct rows, sorted by the first column, then the second, and so on.
    equal_variances: bool  # Whether every row has the same variance at any hyperparameters.
    fixed: Named = field(default_factory=dict)  # The hyperparameters that are not fitted.


@dataclass(frozen=True, eq=False)
class TargetPoints:
    """Where to predict the sum of some terms. One instance serves every draw."""

    terms: tuple[Term, ...]
    x: Matrix  # In any order.
    data: Matrix  # The structure's x.

    @cached_property
    def cross(self) -> KernelMatrix:
        """K(targets, data)."""
        return KernelMatrix(self.terms, self.x, self.data)

    @cached_property
    def own(self) -> KernelMatrix:
        """K(targets, targets)."""
        return joint_matrix(self.terms, self.x)


class Factor(ABC):
    """A = K + diag(variance), factored at one set of hyperparameters.

    Throughout, `weights` is A⁻¹ (y - mean).
    """

    named: Named
    log_det: float

    @abstractmethod
    def solve(self, b: Array) -> Array:
        """A⁻¹ b, for a vector or for each column of a matrix."""

    @abstractmethod
    def inverse_diagonal(self) -> Vector:
        """The diagonal of A⁻¹."""

    @abstractmethod
    def gradient(self, weights: Vector) -> Gradient:
        """½ tr((ww' - A⁻¹) ∂K/∂θ) for each parameter θ of the kernel, and any vector w."""

    def roughly(self, b: Vector) -> tuple[Vector, Vector]:
        """A vector near A⁻¹ b, and exactly A times it: enough for a step of Newton's method."""
        return self.solve(b), b

    def means(self, weights: Matrix, targets: TargetPoints) -> Matrix:
        """K(targets, data) times each column."""
        return np.asarray(targets.cross(self.named) @ weights)

    def explained(self, cross: Matrix) -> Vector:
        """The diagonal of C A⁻¹ C'. It may overwrite C."""
        diagonal: Vector = np.einsum("ij,ji->i", cross, self.solve(cross.T))
        return diagonal

    def moments(self, weights: Vector, targets: TargetPoints) -> tuple[Vector, Vector]:
        """The posterior mean and variance at each target."""
        cross = targets.cross(self.named)
        mean = cross @ weights
        return mean, prior_variance(targets.terms, self.named, targets.x) - self.explained(cross)

    def joint(self, weights: Vector, targets: TargetPoints) -> tuple[Vector, Matrix]:
        """The posterior mean and covariance of the targets."""
        prior = targets.own.full(self.named)
        cross = targets.cross(self.named)
        explained = cross @ self.solve(cross.T)
        return cross @ weights, prior - (explained + explained.T) / 2

    def draws(
        self, weights: Vector, targets: TargetPoints, count: int, rng: np.random.Generator
    ) -> Matrix:
        """Functions from the posterior: (count, targets)."""
        mean, covariance = self.joint(weights, targets)
        scale = prior_variance(targets.terms, self.named, targets.x).max()
        return mean + normal_draws(covariance, scale, count, rng)


class Solver(ABC):
    """Factors the covariance of one structure.

    The constructor raises `Declined` if the structure does not suit. It allocates nothing large,
    because every solver is constructed before one is chosen.
    """

    name: str
    approximation: Approximation | None  # How it departs from the exact answer, if it does.
    overhead = 0.0  # The part of `cost` that stands for setting up, which is done only once.
    refactoring = 1.0  # The share of `cost` that new variances take, under the same kernel.
    pilot_keeps_detail = False  # Whether its rows are as close together as those of the whole.

    def __init__(self, structure: Structure) -> None:
        self.structure = structure

    @property
    def exact(self) -> bool:
        """Whether every answer is right to rounding error."""
        return self.approximation is None

    @property
    @abstractmethod
    def operations(self) -> float:
        """The leading terms of the arithmetic in one likelihood, which measure a problem's size.

        It is a fact of the algorithm and is not tuned, because `Effort` rests on it.
        """

    @property
    @abstractmethod
    def cost(self) -> float:
        """Roughly the seconds that one likelihood takes, by a formula tuned to measurements.

        It chooses among solvers and divides work among threads, and decides nothing else.
        """

    @property
    @abstractmethod
    def memory(self) -> int:
        """Roughly the bytes that one likelihood with its gradient takes."""

    @abstractmethod
    def factorise(self, named: Named, variance: Vector) -> Factor:
        """Factor K + diag(variance), or raise `LinAlgError`."""

    def factoring(self, named: Named) -> Callable[[Vector], Factor]:
        """`factorise` for one variance after another, as Newton's method asks."""
        return partial(self.factorise, named)

    @property
    def targets_at_once(self) -> int:
        """How many rows `Factor.moments` may be asked for."""
        return max(1, CROSS_ENTRIES // len(self.structure.x))

    def approximation_at(
        self, named: Named, variance: Vector, weights: Vector
    ) -> Approximation | None:
        """`approximation`, with its error measured at these values and the data's `weights`."""
        return self.approximation

    def sized(self, size: int) -> "Solver | None":
        """The same at a fixed fineness, which a user gives as in "vecchia:40", if it has one."""
        return None

    @property
    def has_remedy(self) -> bool:
        """Whether `remedy` does anything."""
        return False

    def remedy(self, named: Named, variance: Vector, weights: Vector) -> str | None:
        """The name of a finer solver, for a fit that has not settled at these values.

        It raises `InputError` if no finer one would do, and the fit must not be delivered.
        """
        return None

    def capped(self, named: Named) -> bool:
        """Whether an exact solver has to leave something out at these extreme values."""
        return False

    @property
    def for_gradients(self) -> "Solver":
        """The solver whose inverse diagonal is the derivative of its own log determinant."""
        return self

    @property
    def for_pilot(self) -> "Solver":
        """The solver for a search that only shows the way, which may keep fewer digits."""
        return self

    @property
    def for_predictions(self) -> "Solver":
        """The solver by which the function is predicted, which may be finer than this one."""
        return self

    def functionals(
        self, terms: tuple[Term, ...], x: Matrix, weights: Matrix
    ) -> "LinearFunctionals | None":
        """Weighted sums of rows, if the solver has a K of its own that they must be read from."""
        return None

    def draws_quickly(self, x: Matrix) -> bool:
        """Whether draws at these rows do without their covariance matrix."""
        return False

    def pilot(self) -> Mask | None:
        """Some of the rows, if a search of them alone would cheaply show where the optimum is."""
        return None

    def log_likelihoods(self, batch: Batch, variance: Matrix, residual: Matrix) -> Vector:
        """log N(residual | 0, A) for each draw of a batch; -inf where A cannot be factored.

        This is the sampler's inner loop. The matrices have a row for each draw, and may be
        read-only broadcast views.
        """
        log_densities = np.full(len(variance), -np.inf)
        for draw, named in enumerate(each_draw(batch)):
            with suppress(np.linalg.LinAlgError):
                factor = self.factorise(named, variance[draw])
                misfit = residual[draw] @ factor.solve(residual[draw])
                log_densities[draw] = -0.5 * (misfit + factor.log_det + residual.shape[1] * LOG_2PI)
        return log_densities

    def prior_draws(
        self, named: Named, targets: TargetPoints, count: int, rng: np.random.Generator
    ) -> Matrix:
        """Functions from the prior: (count, targets)."""
        covariance = targets.own.full(named)
        return normal_draws(covariance, covariance.diagonal().max(), count, rng)


def describe(term: Term) -> str:
    """A term, for the middle of a sentence."""
    kinds = " * ".join(f"{factor.kind}()" for factor in term.factors)
    return f'the term "{term.component}", {kinds},'


class TunableSolver(Solver):
    """An approximation that is set for one guess at the hyperparameters, and can be made finer."""

    setting: str  # How fine it is, such as "20 neighbours".
    predictor: "TunableSolver | None" = None  # A finer one, for the function alone.

    @abstractmethod
    def tuned(
        self, named: Named | None, rough_variance: Callable[[Named], Vector], workers: Workers
    ) -> "TunableSolver":
        """The same, set for these hyperparameters if there are any, and for such variances."""

    def predicting_by(self, predictor: "TunableSolver") -> "TunableSolver":
        """The same, with itself or a finer one `for_predictions`."""
        both = copy(self)
        both.predictor = None if predictor is self else predictor
        return both

    @abstractmethod
    def probes(self, count: int) -> Matrix:
        """Rows at which to compare its function with a finer one's."""

    @abstractmethod
    def finer(self) -> "TunableSolver":
        """The next finer one, against which this one's error is measured."""

    @property
    def for_predictions(self) -> "TunableSolver":
        return self.predictor or self

    @property
    def has_remedy(self) -> bool:
        return self.for_predictions.finer_name is not None

    def remedy(self, named: Named, variance: Vector, weights: Vector) -> str | None:
        return self.for_predictions.finer_name

    @property
    @abstractmethod
    def finer_name(self) -> str | None:
        """The name that asks for the finer one, if that is affordable."""

    @property
    def may_refine(self) -> bool:
        """Whether the finer one may take this one's place."""
        return not is_sized(self.name) and self.finer_name is not None


def moved(usual: tuple[Vector, Vector], finer: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    """How far each mean moves, in sds, and each log sd; given two sets of means and variances."""
    rough, better = (np.sqrt(each[1].clip(np.finfo(float).tiny)) for each in (usual, finer))
    return abs(finer[0] - usual[0]) / better, abs(np.log(rough) - np.log(better))


def is_sized(name: str) -> bool:
    """Whether a solver's name fixes how fine it is."""
    return ":" in name


def each_draw(batch: Batch) -> Iterator[Named]:
    """The draws of a batch, one at a time."""
    for row in np.hstack(list(batch.values())).tolist():
        yield dict(zip(batch, row, strict=True))


def joint_matrix(terms: tuple[Term, ...], x: Matrix) -> KernelMatrix:
    """K(x, x), refused if it is too large to hold."""
    if len(x) > MAX_JOINT_ROWS:
        raise InputError(
            f"A joint distribution of {len(x):,} rows is too large to hold. "
            f"Ask for at most {MAX_JOINT_ROWS:,} rows at a time."
        )
    return KernelMatrix(terms, x)


def normal_draws(covariance: Matrix, scale: float, count: int, rng: np.random.Generator) -> Matrix:
    """Draws of mean zero from a covariance that may be singular, with no jitter.

    Cholesky with pivoting stops when all that is left is the rounding error of `scale`.
    """
    size = len(covariance)
    rounding = size * np.finfo(float).eps * scale
    draws = np.zeros((count, size))
    if covariance.diagonal().max() > rounding:
        root, order, rank, _ = dpstrf(covariance, tol=rounding)
        draws[:, order - 1] = rng.standard_normal((count, rank)) @ np.triu(root[:rank])
    return draws
