"""Grow HSGP's basis until a finer one no longer changes the answer.

Riutort-Mayol and others (2023) give rules for one kernel and one lengthscale. Here the basis is
sized for the whole posterior of a sum of products, and then tested against a finer one.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gpbayes.pymc_engine.hsgp.basis import HsgpBasis
from gpbayes.pymc_engine.hsgp.marginal import HsgpMarginal, sums_are_fixed
from gpbayes.pymc_engine.hsgp.size import Requirement, TooLarge, basis_for, unsuited
from gpbayes.pymc_engine.model.marginal import TunedMarginal
from gpbayes.pymc_engine.model.posterior import Posterior
from gpbayes.pymc_engine.predict import MixturePredictor
from gpbayes.pymc_engine.sampling.modes import ModeSearch, PosteriorMode, worth_sampling
from gpbayes.pymc_engine.sampling.starts import start_values
from gpbayes.records.engine import Draws, Query
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.problem import Problem

MAX_HSGP_ROWS = 300_000  # Each trial basis passes over all the rows, which takes seconds here.
MAX_FUNCTIONS = 1_300  # A gradient then costs what the largest practical gp.Marginal's does.
TRIAL_ALLOWANCE = 2.5  # A basis that is only tried, and not sampled, may be this much larger.
PILOT_ROWS = 400  # The exact model on so many rows gives the first idea of the scales.
SURVEY_FUNCTIONS = 700  # The size of the basis that looks for detail which the pilot missed.
REACH = 0.11  # Of the data's span: a little more than a comparison looks beyond each end.
MAX_SURVEY_SHRINKAGE = 64  # How many times shorter than the pilot's a lengthscale may turn out.
# See `Requirement`. The first basis is the finest of these that is cheap, or else the coarsest.
FIRST_TOLERANCES, CHEAP_FUNCTIONS = (0.01, 0.1, 1.0, 10.0), 300
REFINEMENT = 10.0  # Each finer basis has this many times less tolerance.
MAX_ROUNDS = 16
SETTLED_WITHIN = 0.03  # Posterior sds: about the Monte Carlo error of 1,000 effective draws.
# The basis is tested at these distances from the mode, in posterior sds. Each comes with its
# leeway: how many times larger the error may be there, where the posterior has less mass.
SHELLS = ((1.5, 1.0), (3.0, 8.0))
# Below the lengthscales that it was sized for, a small basis escapes the penalty for rough
# functions, which can give the posterior a false tail. So it is also sized for shorter ones, for as
# long as it stays cheap and their log density is within this much of the mode's.
TAIL_DEPTH = 8.0
PROBES = 150  # Rows at which predictions are compared.


@dataclass(frozen=True)
class AdaptedBasis:
    """The last basis that was affordable, the modes found with it, and why it is not enough."""

    basis: HsgpBasis | None
    modes: Sequence[PosteriorMode] = ()
    obstacle: str = ""


def adapt_basis(problem: Problem, cover: Rows | None, jobs: int) -> AdaptedBasis:
    """Size a basis for the posterior, refit, and repeat; then refine it until it has settled."""
    if reason := unsuited(problem):
        return AdaptedBasis(None, obstacle=reason)
    if len(problem) > MAX_HSGP_ROWS:
        return AdaptedBasis(None, obstacle=f"it takes at most {MAX_HSGP_ROWS:,} rows")
    adapter = _Adapter(problem, cover, jobs)
    modes, basis = adapter.pilot(), None
    tolerance = adapter.first_tolerance(modes)
    with suppress(TooLarge):
        for _ in range(MAX_ROUNDS):
            sized_for = modes
            basis = adapter.basis(modes, tolerance)
            posterior = Posterior(coarse := HsgpMarginal(problem, basis))
            modes = adapter.refit(posterior, modes)
            if all(min(old.distance(new.point) for old in sized_for) < 1 for new in modes):
                tolerance /= REFINEMENT
                fine = HsgpMarginal(problem, adapter.basis(modes, tolerance, TRIAL_ALLOWANCE))
                if adapter.movement(modes, posterior, coarse, fine) < SETTLED_WITHIN:
                    return AdaptedBasis(basis, modes)
    limit = (
        f"no basis of up to {adapter.max_functions:,} functions resolves the fitted lengthscales"
    )
    return AdaptedBasis(basis, modes, limit)


class _Adapter:
    def __init__(self, problem: Problem, cover: Rows | None, jobs: int) -> None:
        self.problem, self.jobs = problem, jobs
        self.x = np.vstack([problem.rows.x, _beyond(problem), *([cover.x] if cover else [])])
        self.max_functions = MAX_FUNCTIONS
        if not sums_are_fixed(problem):  # Φ'WΦ and its gradient cost ten times as much an entry.
            affordable = np.sqrt(MAX_FUNCTIONS**3 / (10 * len(problem)))
            self.max_functions = min(MAX_FUNCTIONS, int(affordable))
        rows = np.random.default_rng(0).permutation(len(problem))
        few = problem if len(problem) < 1.5 * PILOT_ROWS else problem.take(rows[:PILOT_ROWS])
        self._pilot = Posterior(TunedMarginal(few))
        self._tail: list[tuple[Vector, float]] = []  # Points, each with its leeway.

    def pilot(self) -> list[PosteriorMode]:
        """Modes of the exact model on some rows, improved on all rows with a generous basis."""
        if not self.problem.free:
            return [PosteriorMode(np.empty(0), 0.0, np.empty((0, 0)))]
        modes = ModeSearch(self._pilot, start_values(self._pilot), self.jobs).modes()
        if self._pilot.problem is not self.problem:
            with suppress(TooLarge):
                return self._survey(modes[0].point)
        return worth_sampling(modes, self._pilot.size)

    def first_tolerance(self, modes: Sequence[PosteriorMode]) -> float:
        """The tolerance from which to begin refining."""
        for tolerance in FIRST_TOLERANCES:
            with suppress(TooLarge):
                if len(self.basis(modes, tolerance)) <= CHEAP_FUNCTIONS:
                    break
        return tolerance

    def refit(self, posterior: Posterior, modes: list[PosteriorMode]) -> list[PosteriorMode]:
        """The modes under another basis."""
        if not self.problem.free:
            return modes
        search = ModeSearch(posterior, start_values(posterior), self.jobs)
        found = search.modes([mode.point for mode in modes], explore=False)
        self._tail = self._tail or _short_tail(posterior, found[0])
        return worth_sampling(found, posterior.size)

    def basis(
        self, modes: Sequence[PosteriorMode], tolerance: float, allowance: float = 1.0
    ) -> HsgpBasis:
        """A basis for the posterior around the modes."""
        requirements = [
            Requirement(self._pilot.to_values(point), tolerance * leeway)
            for point, leeway in self._points(modes)
        ]
        basis = basis_for(self.problem, self.x, requirements)
        if len(basis) > allowance * self.max_functions:
            raise TooLarge
        return basis

    def movement(
        self,
        modes: Sequence[PosteriorMode],
        posterior: Posterior,
        coarse: HsgpMarginal,
        fine: HsgpMarginal,
    ) -> float:
        """How far the finer basis moves the posterior or the predictions, in posterior sds."""
        finer = Posterior(fine)
        points, leeways = zip(*self._points(modes), strict=True)
        gaps = np.array([finer.log_density(p)[0] - posterior.log_density(p)[0] for p in points])
        # Tilting a normal log density by d over one sd moves its mean by d sds.
        tilts = np.nan_to_num(abs(gaps - gaps[0]) / leeways / SHELLS[0][0])
        draws = Draws.point(posterior.to_values(modes[0].point))
        ends = [*self.x.argmin(axis=0), *self.x.argmax(axis=0)]
        probes = self.x[[*np.random.default_rng(0).permutation(len(self.x))[:PROBES], *ends]]
        query = Query(replace(self.problem.encoding.rows(probes), x=probes))
        old, new = (MixturePredictor(each, 1)(draws, query).function for each in (coarse, fine))
        shifts = np.maximum(abs(new.mean - old.mean), abs(new.sd - old.sd))
        if not np.isfinite(shifts).all():  # One of the two has no Cholesky factor at the mode.
            return np.inf
        return float(max(tilts.max(), np.nan_to_num(shifts / new.sd).max()))

    def _points(self, modes: Sequence[PosteriorMode]) -> list[tuple[Vector, float]]:
        """Where the basis must hold, the heaviest mode first, each with its leeway."""
        return [each for mode in modes for each in _around(mode, modes[0])] + self._tail

    def _survey(self, point: Vector) -> list[PosteriorMode]:
        """Search again, with room for each term's lengthscales to be far shorter.

        A basis sized for one mode cannot show a better one with finer detail.
        """
        problem, short = self.problem, point
        budget = min(SURVEY_FUNCTIONS, self.max_functions)

        def reaching(shortest: Vector) -> HsgpBasis:
            requirements = [
                Requirement(self._pilot.to_values(p), FIRST_TOLERANCES[-1])
                for p in (point, shortest)
            ]
            return basis_for(problem, self.x, requirements)

        basis = reaching(short)
        if len(basis) > self.max_functions:
            raise TooLarge
        halvings = _halvings(problem)
        left = dict.fromkeys(range(len(halvings)), int(np.log2(MAX_SURVEY_SHRINKAGE)))
        while open_terms := [term for term in left if left[term] > 0]:
            poorest = min(open_terms, key=[len(each) for each in basis.terms].__getitem__)
            remaining, left[poorest] = left[poorest], 0
            with suppress(TooLarge):
                if len(wider := reaching(short - halvings[poorest])) <= budget:
                    basis, short, left[poorest] = wider, short - halvings[poorest], remaining - 1
        posterior = Posterior(HsgpMarginal(problem, basis))
        search = ModeSearch(posterior, start_values(posterior), self.jobs)
        return worth_sampling(search.modes([point, (point + short) / 2, short]), posterior.size)


def _around(mode: PosteriorMode, heaviest: PosteriorMode) -> list[tuple[Vector, float]]:
    """The mode and points on the `SHELLS` along each parameter, each with its leeway."""
    covariance = mode.factor @ mode.factor.T
    axes = covariance / np.sqrt(covariance.diagonal())[:, None]
    lighter = np.exp(max(heaviest.log_mass - mode.log_mass, 0) / 2)
    return [(mode.point, lighter)] + [
        (mode.point + side * distance * axis, lighter * leeway)
        for distance, leeway in SHELLS
        for axis in axes
        for side in (-1, 1)
    ]


def _short_tail(posterior: Posterior, mode: PosteriorMode) -> list[tuple[Vector, float]]:
    """The mode with one term's lengthscales shorter, while that has mass, each with its leeway."""
    points = []
    for halving in filter(np.any, _halvings(posterior.problem)):
        # Each lengthscale that is halved doubles the functions needed.
        for times in range(int(np.log(CHEAP_FUNCTIONS / posterior.size) / halving.sum())):
            point = mode.point - (times + 1) * halving
            drop = mode.logp - posterior.log_density(point)[0]
            if not drop < TAIL_DEPTH:
                break
            points.append((point, float(np.exp(max(drop, 0) / 2))))
    return points


def _halvings(problem: Problem) -> list[Vector]:
    """For each term, what to take from a point to halve its lengthscales."""
    return [
        np.log(2) * np.isin(problem.names, [name for f in t.factors for name in f.lengthscales])
        for t in problem.terms
    ]


def _beyond(problem: Problem) -> Matrix:
    """Two rows, a little below and a little above the data in every input but the labels."""
    x = problem.rows.x
    groups = [f for term in problem.terms for f in term.factors if f.kind.spec.inputs == "labels"]
    labels = [column for factor in groups for column in factor.columns]
    reach = REACH * np.ptp(x, axis=0)
    corners = np.array([x.min(axis=0) - reach, x.max(axis=0) + reach])
    corners[:, labels] = x[0, labels]
    return corners
