"""Many groups, each with its own effect or curve, in time proportional to their number.

A = B + W K W', where B holds the noise and the `blocks` of the terms that vanish between groups,
and K is the covariance of the shared terms at their `knots`. With K = R R' and P = W'B⁻¹W, the
Woodbury identity needs only S = I + R'P R, whose size is the number of knots.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from gpbayes.closed_form.kernels import Gradient, Named, added, columns_of, prior_variance
from gpbayes.closed_form.kernels.formulas import GroupKernel, formula
from gpbayes.closed_form.solvers.blocks import BlockFactor, Blocks
from gpbayes.closed_form.solvers.features import is_finite
from gpbayes.closed_form.solvers.knots import STENCIL, Knots
from gpbayes.closed_form.solvers.lapack import congruent
from gpbayes.closed_form.solvers.low_rank import squares
from gpbayes.closed_form.solvers.protocol import Declined, Structure, TargetPoints, describe, moved
from gpbayes.closed_form.solvers.series import Series
from gpbayes.closed_form.solvers.structured import (
    PILOT_ROWS,
    WORTH_A_PILOT,
    StructuredFactor,
    StructuredSolver,
    between,
    slices,
)
from gpbayes.closed_form.solvers.woodbury import Woodbury
from gpbayes.records.engine import Approximation
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Array, Mask, Matrix, Vector
from gpbayes.tables.groups import Groups
from gpbayes.tables.problem import Term
from gpbayes.tables.subsets import scattered

# The cube of the most knots, for each row: the knots then cost no more than the rows do. Up to
# twice as many distinct inputs are not interpolated.
CUBED_KNOTS, EXACT_UP_TO = 20_000, 2
HALVINGS = 3  # The knots are halved up to so many times, while the error allows.
MIN_KNOTS = 8 * STENCIL  # Along one input. With fewer, halving them would leave no stencil.
# A fit that has not settled is repeated with so many, and a likelihood then takes half a second.
# A user may ask for up to the second number.
FINEST_KNOTS, MAX_KNOTS = 2000, 5000
KNOTS_PER_CYCLE = 24  # They follow a season's first four harmonics to a few parts in a thousand.
# Of the variance. It moves the log likelihood by about 1e-7 × rows / noise share.
KNOT_ERROR = 1e-7
# What twice the knots may change: the log likelihood, and at the worst of so many rows the shared
# terms' mean, in sds, and log sd. A rough term's error over all the rows is up to twice its move.
SETTLED_LIKELIHOOD, PROBES, SETTLED_MEAN, SETTLED_SD = 1.0, 1000, 0.12, 0.04
# In standard errors: a correlation between adjacent rows that chance gives in one fit of 30,000.
HIDDEN_DETAIL = 4.0
MAX_DENSE_DRAWS = 1000  # Distinct inputs at which the shared terms are drawn from their covariance.
EPSILON = float(np.finfo(float).eps)
COPIES = 10  # Arrays of the size of the blocks, or of K, that are alive at once.
# Seconds on one core of an AMD EPYC: for a call, a stack of blocks, a group, an entry of a block
# for each knot of a row, an operation on a block, and one on K.
CALL_COST, STACK_COST, GROUP_COST = 1.5e-3, 1e-4, 2e-6
ENTRY_COST, BLOCK_FLOP_COST, FLOP_COST = 4e-8, 2e-10, 1e-10


def grouped(structure: Structure) -> StructuredSolver:
    """The solver, with a correction for the terms of finite rank that do not follow the groups."""
    labels = _labels(structure)
    own = tuple(t for t in structure.terms if _within(t, labels) or not is_finite(t))
    base = Grouped(replace(structure, terms=own))
    return base if own == structure.terms else Woodbury(structure, base)


class Grouped(StructuredSolver):
    """A block for each level of the `group` factor that has the most."""

    name = "grouped"
    pilot_keeps_detail = True

    def __init__(self, structure: Structure, knots: int | None = None) -> None:
        super().__init__(structure)
        x, labels = structure.x, _labels(structure)
        self.blocks = Blocks([t for t in structure.terms if _within(t, labels)], x, labels)
        self.shared = tuple(t for t in structure.terms if t not in self.blocks.terms)
        columns = list(columns_of(self.shared))
        self.inputs = Groups.of(x[:, columns])
        self.most = most = knots or round((CUBED_KNOTS * len(x)) ** (1 / 3))
        self.name += f":{knots}" if knots else ""
        self.approximation, self.size, self.along = None, len(self.inputs), 0
        self.knots = cache(partial(Knots.distinct, self.shared, x, self.inputs))
        if self.size > (knots or EXACT_UP_TO * most):
            column = max(columns, key=lambda column: len(np.unique(x[:, column])))
            others = Groups.of(x[:, [each for each in columns if each != column]])
            labelled = any(column in each for each in _group_columns(self.shared))
            # Knots that missed a season would leave no trace of it for the error to be measured by.
            cycles = [f.period for t in self.shared for f in t.factors if f.period]
            step = np.ptp(x[:, column]) * len(others) / most
            resolved = all(
                structure.fixed.get(name, 0) >= KNOTS_PER_CYCLE * step for name in cycles
            )
            if most >= MIN_KNOTS * len(others) and resolved and not labelled:
                self.size, self.along = most // 2, most // len(others)
                self.spaced = cache(partial(Knots.spaced, self.shared, x, column, others))
                self.approximation = Approximation(
                    "interpolation", f"the terms that the groups share, from up to {most:,} knots"
                )
        self.sizes = self.blocks.groups.counts.astype(float)
        self.cubes = float((self.sizes**3).sum())
        self.entries = float(self.sizes @ self.sizes) * (STENCIL if self.along else 1)

    @property
    def operations(self) -> float:
        return 5e7 + 1500 * self.entries + 3 * self.cubes + 4 * self.size**3

    def cost_with(self, columns: int) -> float:
        calls = CALL_COST + STACK_COST * len(np.unique(self.sizes)) + GROUP_COST * len(self.sizes)
        blocks = ENTRY_COST * self.entries * (1 + columns / 10)
        return calls + blocks + BLOCK_FLOP_COST * self.cubes + FLOP_COST * self.size**3

    @property
    def memory(self) -> int:
        knots = self.size * (2 if self.along else 1)
        return int(8 * COPIES * (self.sizes @ self.sizes + knots**2 + len(self.structure.x)))

    @property
    def targets_at_once(self) -> int:
        return len(self.structure.x)

    def factorise(self, named: Named, variance: Vector) -> StructuredFactor:
        blocks = BlockFactor(self, self.blocks, named, variance)
        if not self.shared:
            return blocks
        knots = self.spaced(self._count(named)) if self.along else self.knots()
        return _GroupedFactor(blocks, knots)

    def approximation_at(
        self, named: Named, variance: Vector, weights: Vector
    ) -> Approximation | None:
        """Measured by how far the answers move with twice the knots, and by what they leave."""
        if not self.approximation:
            return None
        detail, settled = self._doubled(named, variance, weights)
        if hidden := self._hides_detail(weights):
            detail += ", and the groups seem to share detail that is finer than the knots"
        return replace(self.approximation, detail=detail, settled=settled and not hidden)

    def sized(self, size: int) -> "Grouped":
        if not MIN_KNOTS <= size <= MAX_KNOTS:
            raise InputError(
                f"The grouped solver takes {MIN_KNOTS} to {MAX_KNOTS:,} knots, not {size:,}."
            )
        solver = Grouped(self.structure, size)
        if solver.size > max(size, self.size):  # It would fall back on every distinct input.
            raise InputError(
                f"{size:,} knots are too few for the terms that the groups share. Ask for more."
            )
        return solver

    @property
    def has_remedy(self) -> bool:
        return not self.exact

    def remedy(self, named: Named, variance: Vector, weights: Vector) -> str:
        """More knots, unless they would not settle even at these values."""
        finest = Grouped(self.structure, FINEST_KNOTS)
        if self.most < FINEST_KNOTS and (
            finest.exact or finest._doubled(named, variance, weights)[1]
        ):
            return finest.name
        raise InputError(
            f"No solver can follow {' and '.join(map(describe, self.shared))} closely enough at "
            f"{len(self.inputs):,} distinct inputs beside {len(self.sizes):,} groups. Round that "
            f"input to at most {FINEST_KNOTS:,} distinct values, which makes the fit exact, or use "
            f"a smoother kernel. To accept an approximation, name the solver {finest.name}."
        )

    def pilot(self) -> Mask | None:
        """Some whole groups."""
        groups, rows = self.blocks.groups, len(self.structure.x)
        count = max(len(groups) * PILOT_ROWS // rows, int(len(groups) ** 0.5))
        if rows < WORTH_A_PILOT * PILOT_ROWS or count < 2:
            return None
        return np.isin(groups.index, scattered(len(groups), count))

    def prior_draws(
        self, named: Named, targets: TargetPoints, count: int, rng: np.random.Generator
    ) -> Matrix:
        draws = np.zeros((count, len(targets.x)))
        if own := [term for term in targets.terms if term not in self.shared]:
            draws += Blocks(own, targets.x, tuple(self.blocks.labels)).draws(named, count, rng)
        if shared := tuple(term for term in targets.terms if term in self.shared):
            inputs, draw = Groups.of(targets.x[:, list(columns_of(shared))]), super().prior_draws
            distinct = TargetPoints(shared, targets.x[inputs.first], targets.data)
            if len(inputs) > MAX_DENSE_DRAWS:
                with suppress(Declined):
                    draw = Series(Structure(shared, distinct.x, False)).prior_draws
            draws += draw(named, distinct, count, rng)[:, inputs.index]
        return draws

    def _doubled(self, named: Named, variance: Vector, weights: Vector) -> tuple[str, bool]:
        """How far twice the knots move the answers, in words, and whether that is negligible."""
        blocks, count = BlockFactor(self, self.blocks, named, variance), self._count(named)
        usual, finer = (_GroupedFactor(blocks, self.spaced(k * count)) for k in (1, 2))
        x, residual = self.structure.x, usual.times(weights)
        others = finer.solve(residual)
        likelihood = abs(finer.log_det - usual.log_det + residual @ (others - weights)) / 2
        probes = TargetPoints(self.shared, x[scattered(len(x), PROBES)], x)
        moves = moved(usual.moments(weights, probes), finer.moments(others, probes))
        mean, sd = (each.max() for each in moves)
        detail = (
            f"doubling the {len(usual.knots.x):,} knots of the terms that the groups share moves "
            f"them by up to {mean:.2f} sd, their sd by up to {sd:.1%} and the log likelihood by "
            f"{likelihood:.2g}"
        )
        settled = mean < SETTLED_MEAN and sd < SETTLED_SD and likelihood < SETTLED_LIKELIHOOD
        return detail, bool(settled)

    def _hides_detail(self, weights: Vector) -> bool:
        """Whether adjacent rows of different groups have correlated residuals.

        A search cannot find a lengthscale below the knots' spacing. It ends at a long one, where
        the interpolation is accurate, and takes the detail for noise.
        """
        lengthscales = {name for t in self.shared for f in t.factors for name in f.lengthscales}
        if lengthscales <= self.structure.fixed.keys():
            return False
        knots = self.spaced(self.along)
        order = np.argsort(knots.w @ np.arange(len(knots.x)))  # By place among the knots.
        apart = np.diff(self.blocks.groups.index[order]) != 0
        products = (weights[order[:-1]] * weights[order[1:]])[apart]
        return bool(products.sum() > HIDDEN_DETAIL * np.linalg.norm(products))

    def _count(self, named: Named) -> int:
        """The fewest knots along the input that are good enough, or else the most."""
        fewer = (self.along >> halvings for halvings in range(HALVINGS, 0, -1))
        return next((n for n in fewer if self.spaced(n).error(named) < KNOT_ERROR), self.along)


class _GroupedFactor(StructuredFactor):
    """With S = C C' and T = C⁻¹R', A⁻¹ = B⁻¹ - B⁻¹W T'T W'B⁻¹."""

    def __init__(self, base: BlockFactor, knots: Knots) -> None:
        super().__init__(base.solver, base.named, base.variance)
        self.base, self.knots, w = base, knots, knots.w
        prior, identity = knots.kernel.full(base.named), np.eye(len(knots.x))
        rounding = len(identity) * EPSILON * prior.diagonal().max()  # K may be singular.
        self.r = cholesky(prior + rounding * identity, lower=True, check_finite=False)
        self.p = (w.T.tocsr() @ (base.blocks.matrix(base.inverses) @ w)).toarray()
        self.c = cholesky(identity + congruent(self.p, self.r), lower=True, check_finite=False)
        self.log_det = base.log_det + 2 * float(np.log(self.c.diagonal()).sum())

    def solve(self, b: Array) -> Array:
        """The shared terms' mean is taken from b in two steps, of which the second refines it."""
        w, whitened, rest = self.knots.w, np.zeros((len(self.r), *b.shape[1:])), b
        for _ in range(2):
            pull = self.r.T @ (w.T @ self.base.solve(rest)) - whitened
            whitened = whitened + _divide(self.c, _divide(self.c, pull), transposed=True)
            rest = b - w @ (self.r @ whitened)
        return self.base.solve(rest)

    def inverse_diagonal(self) -> Vector:
        return np.asarray(self.base.blocks.matrix(self._inverses).diagonal())

    def times(self, weights: Vector) -> Vector:
        """A times a vector."""
        x, w = self.knots.rows, self.knots.w
        own = self.base.means(weights[:, None], TargetPoints(self.solver.structure.terms, x, x))
        shared = w @ (self.r @ (self.r.T @ (w.T @ weights)))
        return np.asarray(own[:, 0] + shared + self.variance * weights)

    def trace_gradient(self) -> Gradient:
        own = self.base.blocks.gradient(self.named, (-each for each in self._inverses))
        explained = self._t @ self.p
        return added([own, self._by_knots(explained.T @ explained - self.p)])

    def quadratic_gradient(self, weights: Matrix) -> Gradient:
        summed = self.knots.w.T @ weights
        return added([self.base.quadratic_gradient(weights), self._by_knots(summed @ summed.T)])

    def means(self, weights: Matrix, targets: TargetPoints) -> Matrix:
        means, summed = self.base.means(weights, targets), self.knots.w.T @ weights
        if terms := self._shared(targets):
            inputs = Groups.of(targets.x[:, list(columns_of(terms))])
            x = targets.x[inputs.first]
            parts = slices(len(x), len(summed))
            each = [between(terms, self.named, x[some], self.knots.x) @ summed for some in parts]
            means += np.vstack(each)[inputs.index]
        return means

    def variances(self, targets: TargetPoints) -> Vector:
        """What is unknown given the knots, plus what the knots' own uncertainty adds."""
        base, terms, variances = self.base, self._shared(targets), self.base.variances(targets)
        pulled = base.blocks.cross(self.named, targets) @ base.whiten.T @ base.whiten @ self.knots.w
        for some in slices(len(targets.x), len(self.r)):
            unsure = -(pulled[some] @ self.r).T
            if terms:
                x = targets.x[some]
                known = _divide(self.r, between(terms, self.named, x, self.knots.x).T)
                variances[some] += prior_variance(terms, self.named, x) - squares(known.T)
                unsure += known
            variances[some] += squares(_divide(self.c, unsure).T)
        return variances

    @cached_property
    def _t(self) -> Matrix:
        return _divide(self.c, self.r.T)

    @cached_property
    def _inverses(self) -> list[Array]:
        """The blocks of A⁻¹ within the groups."""
        posterior = self._t.T @ self._t
        return [
            inverse - inverse @ self.knots.blocks(posterior, rows) @ inverse
            for rows, inverse in zip(self.base.blocks.stacks, self.base.inverses, strict=True)
        ]

    def _shared(self, targets: TargetPoints) -> list[Term]:
        return [term for term in targets.terms if term in self.knots.terms]

    def _by_knots(self, weights: Matrix) -> Gradient:
        return self.knots.kernel.half_trace_gradient(self.named, weights)


def _divide(lower: Matrix, b: Array, *, transposed: bool = False) -> Array:
    return np.asarray(solve_triangular(lower, b, int(transposed), lower=True, check_finite=False))


def _group_columns(terms: tuple[Term, ...]) -> list[tuple[int, ...]]:
    """For each term, the columns in which two rows must agree to be correlated."""
    groups = ([f for f in term.factors if isinstance(formula(f), GroupKernel)] for term in terms)
    return [tuple(sorted({column for f in each for column in f.columns})) for each in groups]


def _labels(structure: Structure) -> tuple[int, ...]:
    """The columns of the grouping that has the most levels."""
    if not (groupings := [each for each in _group_columns(structure.terms) if each]):
        raise Declined("a group() term, alone or in a product")
    return max(groupings, key=lambda columns: len(Groups.of(structure.x[:, list(columns)])))


def _within(term: Term, labels: tuple[int, ...]) -> bool:
    return set(labels) <= set(_group_columns((term,))[0])
