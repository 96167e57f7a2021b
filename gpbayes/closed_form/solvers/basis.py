"""Any sum of site × time products, with any variances and any number of gaps.

Solves are exact, by conjugate gradients on the true covariance, and so are the posterior means
and draws that follow from them. The determinant and the variances come from a `truncated` basis:
on the whole panel if its rank allows, and otherwise on `windows` of time.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from gpbayes.closed_form.kernels import Gradient, Named, prior_variance
from gpbayes.closed_form.solvers.eigenbasis import Eigenbasis, Side, sandwich
from gpbayes.closed_form.solvers.features import is_finite
from gpbayes.closed_form.solvers.iterative import conjugate_gradients
from gpbayes.closed_form.solvers.panel import separates_on, separating_panel
from gpbayes.closed_form.solvers.protocol import Structure, TargetPoints
from gpbayes.closed_form.solvers.separable import ROUNDING, PanelFactor, PanelSolver, root
from gpbayes.closed_form.solvers.structured import StructuredFactor, StructuredSolver, slices
from gpbayes.closed_form.solvers.truncated import Truncated
from gpbayes.closed_form.solvers.windows import MAX_LAG, Window, Windowed, shortest_overlap, spans
from gpbayes.closed_form.solvers.woodbury import Woodbury
from gpbayes.records.engine import Approximation
from gpbayes.tables.arrays import Array, Mask, Matrix, Vector
from gpbayes.tables.groups import Groups
from gpbayes.tables.layout import PanelLayout
from gpbayes.tables.problem import Term

PRECISION, ROUGH = 1e-10, 0.02  # Of a solve and of a rough one, in units of the noise.
MAX_ITERATIONS = 200  # About five are needed, unless the basis is at its limit.
MAX_FEATURE_ENTRIES = 2**25  # Windows need finite-rank terms as a matrix: 270 MB.
# The errors that are accepted in the log likelihood, and relatively in the function's sd. An error
# of 1 varies by a few units as a scale doubles, which moves a scale known to 5% by a quarter sd.
SETTLED_LIKELIHOOD, SETTLED_SD = 1.0, 0.05
# Seconds on one core of an AMD EPYC: for a call, a cell, and an entry of either kernel matrix.
CALL_COST, CELL_COST, ENTRY_COST = 2e-3, 4e-7, 1e-7
# A smooth field usually has a low rank, so its cost is mostly its cached roots.
SMOOTH_REFACTORING = 0.25
# The pilot holds three years of weeks. Its search takes seconds, or a minute at full rank.
PILOT_ROWS, PILOT_SITES = 2500, 16
WORTH_A_PILOT = 3  # Times as many rows.
GRIDS, MATRICES = 30, 8  # Arrays of the size of the panel, and of a kernel matrix, alive at once.


@dataclass(frozen=True)
class Accuracy:
    """How much is kept. `benchmarks/approximations.py` measures the errors that result."""

    threshold: float = 0.005  # On a vector's prior variance over its noise variance.
    quick_rank: int = 1500  # Up to here the whole panel is quicker than windows.
    max_rank: int = 4000  # In one basis, whose factor then takes 130 MB and a second.
    lost: float = 0.2  # The log likelihood that windows may lose.

    def finer(self) -> "Accuracy":
        """A stricter accuracy, against which this one's error is measured."""
        return Accuracy(
            self.threshold / 10, self.quick_rank, 3 * self.max_rank // 2, self.lost / 10
        )

    def truncate(self, eigenbasis: Eigenbasis, windows: int = 1) -> Truncated:
        """All the windows together may take the memory of four whole bases."""
        most = min(self.max_rank, int(2 * self.max_rank / windows**0.5))
        beyond = np.sort(eigenbasis.information, axis=None)[:-most]
        return Truncated(eigenbasis, max(self.threshold, beyond.max(initial=0)))


def basis(structure: Structure) -> StructuredSolver:
    """The solver, under a Woodbury wrapper for any finite-rank terms that do not separate."""
    panel = separating_panel(structure)
    own = replace(structure, terms=tuple(t for t in structure.terms if separates_on(panel, t)))
    base = TruncatedBasis(own, panel)
    return base if own.terms == structure.terms else Woodbury(structure, base)


class TruncatedBasis(PanelSolver):
    """The terms that make up the field, and the one that gives each site an effect of its own."""

    name = "basis"
    approximation = Approximation(
        "Truncated basis", "the determinant and variances are approximate"
    )

    def __init__(self, structure: Structure, panel: PanelLayout) -> None:
        super().__init__(structure, panel)
        self.accuracy = Accuracy()
        self.effect = next(filter(self._is_effect, structure.terms), None)
        self.field = [term for term in structure.terms if term is not self.effect]
        self._names = sorted({name for term in self.field for name in term.parameters})
        self._roots = lru_cache(maxsize=4)(self._roots_at)
        kinds = [factor.kind.spec for term in self.field for factor in term.factors]
        if all(kind.derivatives == np.inf or kind.finite_rank for kind in kinds):
            self.refactoring = SMOOTH_REFACTORING

    @property
    def operations(self) -> float:
        """The rank varies with the hyperparameters, so this is for a usual one."""
        return 8e7 + 16_000 * self.panel.size + 4000 * sum(side**2 for side in self.panel.shape)

    def cost_with(self, columns: int) -> float:
        entries = sum(side**2 for side in self.panel.shape)
        return (1 + columns / 4) * (CALL_COST + CELL_COST * self.panel.size) + ENTRY_COST * entries

    @property
    def memory(self) -> int:
        entries = len(self.field) * sum(side**2 for side in self.panel.shape)
        rank = min(self.accuracy.max_rank, self.panel.size)
        return 8 * (GRIDS * self.panel.size + MATRICES * (entries + rank**2))

    def factorise(self, named: Named, variance: Vector) -> StructuredFactor:
        return _BasisFactor(self, named, variance, self.accuracy)

    def approximation_at(self, named: Named, variance: Vector, weights: Vector) -> Approximation:
        """Measured by how far the answers move when much more is kept."""
        usual, finer = (
            _BasisFactor(self, named, variance, each)
            for each in (self.accuracy, self.accuracy.finer())
        )
        likelihood = abs(usual.log_det - finer.log_det) / 2
        diagonal, better = usual.inverse_diagonal(), finer.inverse_diagonal()
        prior = prior_variance(self.structure.terms, named, self.structure.x)
        # The relative error of the variances at the data, with and without leaving each row out.
        # Rounding error is added to it, and matters only where there is no noise.
        errors = np.abs(diagonal - better) / np.minimum(better, np.abs(1 / variance - better))
        sd = float((errors + ROUNDING * prior / variance**2 / better).max() / 2)
        where = (
            f"windows that overlap by {usual.overlap} times" if usual.overlap else "the whole panel"
        )
        return replace(
            self.approximation,
            detail=f"refining the basis, on {where}, moves the log likelihood by "
            f"{likelihood:.2g} and the sds by at most {sd:.2%}",
            settled=likelihood < SETTLED_LIKELIHOOD and sd < SETTLED_SD,
        )

    def pilot(self) -> Mask | None:
        """Some sites from across the map, over a run of times in the middle."""
        (sites, times), panel = self.panel.shape, self.panel
        if len(panel.x) < WORTH_A_PILOT * PILOT_ROWS:
            return None
        count = min(sites, max(PILOT_SITES, PILOT_ROWS // times))
        at_sites = np.isin(panel.by_site.index, np.arange(count) * sites // count)
        from_middle = np.abs(panel.by_time.index - times // 2)
        reach = np.sort(from_middle[at_sites])[:PILOT_ROWS][-1]
        chosen: Mask = at_sites & (from_middle <= reach)
        return chosen

    def roots(self, named: Named) -> dict[Term, tuple[Matrix, Matrix]]:
        """Each term's two roots, cached because Newton's method asks for the same ones often."""
        return self._roots(tuple(named[name] for name in self._names))

    @cached_property
    def infinite_rank(self) -> "TruncatedBasis":
        """The solver for the terms that windows hold. Finite-rank terms never decay in time."""
        terms = tuple(term for term in self.structure.terms if not is_finite(term))
        return TruncatedBasis(replace(self.structure, terms=terms), self.panel)

    @cached_property
    def finite_rank_correction(self) -> Woodbury | None:
        """The Woodbury correction for the finite-rank terms."""
        same = self.infinite_rank.structure.terms == self.structure.terms
        return None if same else Woodbury(self.structure, self.infinite_rank)

    def _roots_at(self, values: tuple[float, ...]) -> dict[Term, tuple[Matrix, Matrix]]:
        named = dict(zip(self._names, values, strict=True))
        pairs = {term: self.terms[term](named) for term in self.field}
        return {term: (root(space), root(time)) for term, (space, time) in pairs.items()}

    def _is_effect(self, term: Term) -> bool:
        first, *others = term.factors
        by_label = first.kind.spec.inputs == "labels" and first.columns
        if others or not by_label or self.panel.column in first.columns:
            return False
        return len(Groups.of(self.panel.sites[:, first.columns])) == self.panel.shape[0]


class _BasisFactor(PanelFactor):
    """An `approximate` factor, which also preconditions the exact solves."""

    solver: TruncatedBasis

    def __init__(
        self, solver: TruncatedBasis, named: Named, variance: Vector, accuracy: Accuracy
    ) -> None:
        if not (variance > 0).all():
            raise np.linalg.LinAlgError("The covariance is not positive definite.")
        super().__init__(solver, solver.panel, named, variance)
        self.accuracy, self.roots = accuracy, solver.roots(named)
        self.effect = named[solver.effect.amplitude] ** 2 if solver.effect else 0.0
        self.precision = self.panel.spread(1 / variance)
        self.overlap = self._overlap()
        self.approximate = self._in_windows(self.overlap) if self.overlap else self._whole()
        self.log_det = self.approximate.log_det

    def solve(self, b: Array) -> Array:
        rows = np.array(b.T, dtype=float, ndmin=2)
        for some in slices(len(rows), 4 * self.panel.size):
            rows[some] = self._iterate(rows[some], PRECISION)[0]
        return rows.T.reshape(b.shape)

    def roughly(self, b: Vector) -> tuple[Vector, Vector]:
        (solution,), (residual,) = self._iterate(b[None], ROUGH)
        return solution, b - residual

    def inverse_diagonal(self) -> Vector:
        return self.approximate.inverse_diagonal()

    def trace_gradient(self) -> Gradient:
        return self.approximate.trace_gradient()

    def variances(self, targets: TargetPoints) -> Vector:
        return self.approximate.variances(targets)

    def _iterate(self, rows: Matrix, precision: float) -> tuple[Matrix, Matrix]:
        """Solutions and residuals, by I + W^½ K W^½, in which no row's variance swamps another."""
        sd = np.sqrt(self.variance)
        solution, residual = conjugate_gradients(
            lambda x: x + self._times_kernel((x / sd).T).T / sd,
            lambda x: self.approximate.solve((x * sd).T).T * sd,
            np.ascontiguousarray(rows / sd),
            lambda solution: precision * np.linalg.norm(solution, axis=1),
            MAX_ITERATIONS,
        )
        return solution / sd, residual * sd

    def _times_kernel(self, columns: Matrix) -> Matrix:
        grids = self.panel.spread(columns)
        parts = (sandwich(a, sandwich(a.T, grids, b), b.T) for a, b in self.roots.values())
        return self.panel.gather(sum(parts, self.effect * grids.sum(axis=-1, keepdims=True)))

    def _whole(self) -> StructuredFactor:
        eigenbasis = Eigenbasis(list(self.roots.values()), self.effect, self.precision)
        whole = Window(1, slice(0, self.panel.shape[1]), self.accuracy.truncate(eigenbasis))
        return Windowed(self.solver, self.named, self.variance, [whole], self.solver.effect)

    def _in_windows(self, overlap: int) -> StructuredFactor:
        solver, windows, cuts = self.solver, [], spans(self.panel.shape[1], overlap)
        for sign, span in cuts:
            pairs = (self.roots[term] for term in solver.infinite_rank.structure.terms)
            roots = [(space, root(time[span] @ time[span].T)) for space, time in pairs]
            eigenbasis = Eigenbasis(roots, 0.0, self.precision[:, span].copy())
            windows.append(Window(sign, span, self.accuracy.truncate(eigenbasis, len(cuts))))
        windowed = Windowed(solver.infinite_rank, self.named, self.variance, windows)
        correction = solver.finite_rank_correction
        return correction.extend(windowed) if correction else windowed

    def _overlap(self) -> int | None:
        """The times by which windows overlap, or None if one window is better."""
        accuracy, times = self.accuracy, self.panel.shape[1]
        by_site = self.precision.mean(axis=1)
        # A pivoted root's columns fall off as the eigenvalues do, which is enough for a count.
        sizes = (np.outer(by_site @ a**2, (b**2).sum(axis=0)) for a, b in self.roots.values())
        if sum((each > accuracy.threshold).sum() for each in sizes) <= accuracy.quick_rank:
            return None
        correction = self.solver.finite_rank_correction
        if correction and sum(correction.ranks) * len(self.variance) > MAX_FEATURE_ENTRIES:
            return None
        signal, series = np.zeros((min(times, MAX_LAG),) * 2), 0
        for term in self.solver.infinite_rank.structure.terms:
            space, time = self.roots[term]
            strengths, early = Side.of(space, by_site).values, time[: len(signal)]
            signal += strengths[0] * (early @ early.T)  # No site vector is stronger than the first.
            series = max(series, int((strengths > accuracy.threshold).sum()))
        return shortest_overlap(signal, series, times, accuracy.lost)
