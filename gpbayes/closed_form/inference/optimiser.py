"""Climb a surface from several starts, and say honestly whether the top was reached."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy.optimize import Bounds, minimize

from gpbayes.closed_form.inference.starts import Starts
from gpbayes.closed_form.inference.surface import Height, Surface
from gpbayes.closed_form.workers import Workers
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Mask, Matrix, Vector

# What one stage of a search may cost, by the solver's own formula. It limits the number of climbs.
SEARCH_SECONDS, GLANCE_SECONDS = 3.0, 0.2
GRADIENT_COST = 3  # In likelihoods.
FEWEST_STARTS = 2
HANDFUL = 12  # Candidates for one start, screened without gradients at a tenth of a climb's cost.
MOST_HOPS = 3
FEW_INPUTS = 50  # On so few, a fit without noise can hold some of the mass too.
NEW_PEAK = 0.01  # A gain in log density that is more than polish.
MOST_ITERATIONS = 500
LEVEL = 1e-3  # A slope in a log parameter below which the climb is over.
# More inputs curve the surface more, so a larger slope is as near the top. Even under the prior's
# curvature alone, the loosest leaves less to gain than NEAR_TOP.
LEVEL_INPUTS, LOOSEST = 200, 10
SMALLEST_GAIN = 1e-9  # Of log density in one iteration.
NEAR_TOP = 1e-3  # Log density left to gain, by Newton's estimate: 0.045 posterior sd.
SAME_PEAK = 0.05  # In first steps, along every coordinate.
DIFFERENCE = 1e-4  # In first steps, for the curvature.
FLATTEST = 1e-4  # A curvature below it is a flat ridge, on which Newton's step means nothing.
NEWTON_STEPS = 8


@dataclass(frozen=True, eq=False)
class Peak:
    """Where a climb ended."""

    point: Vector
    height: float
    slope: Vector


class Climber:
    """L-BFGS-B within the limits of `Starts`."""

    def __init__(self, surface: Surface, starts: Starts) -> None:
        self.surface, self.starts = surface, starts
        self.lower, self.upper = surface.points(starts.lower), surface.points(starts.upper)
        self.level = LEVEL * min(max(1, len(surface.marginal.x) / LEVEL_INPUTS), LOOSEST)

    def search(self, seed: int, known: Sequence[Vector] = (), thorough: bool = True) -> list[Peak]:
        """The distinct peaks, highest first, from `known` values and from random starts.

        A thorough search then hops from the highest peak, for as long as that finds a higher one.
        """
        rng = np.random.default_rng([seed, self.surface.height.value])
        climb_seconds = GRADIENT_COST * self.surface.marginal.cost * (10 + 5 * len(self.lower))
        affordable = int((SEARCH_SECONDS if thorough else GLANCE_SECONDS) / climb_seconds)
        count = min(
            max(affordable, FEWEST_STARTS - len(known) if thorough else 0), self.starts.wanted
        )
        handfuls = [self.starts.candidates(HANDFUL, rng) for _ in range(count)]
        peaks = self._explore([*(values[None] for values in known), *handfuls], [])
        if not peaks:
            raise InputError(
                "The covariance is singular at every start that was tried. Let the noise be "
                "fitted or give it a larger value, and check the scale of any fixed amplitude."
            )
        if self.surface.height is Height.DENSITY or len(self.surface.marginal.x) <= FEW_INPUTS:
            noiseless = self.starts.without_noise(self.surface.values(peaks[0].point))
            peaks = self._explore(list(islice(noiseless, affordable)), peaks)
        for _ in range(MOST_HOPS if thorough else 0):
            best = peaks[0]
            hops = self.starts.hops(self.surface.values(best.point), HANDFUL, rng)
            peaks = self._explore(list(islice(hops, affordable)), peaks)
            if peaks[0].height < best.height + NEW_PEAK:
                break
        return peaks

    def from_best_of(self, candidates: Matrix) -> Peak:
        """Climb from the highest of some natural parameters."""
        points = self.surface.points(candidates)
        return self.climb(points[self.surface.heights(points).argmax() if len(points) > 1 else 0])

    def climb(self, start: Vector) -> Peak:
        """Go uphill from one point."""
        start = start.clip(self.lower, self.upper)
        best = first = self._at(start)
        if first.height == -np.inf or not len(start):
            return first
        steps = self._steps(start)
        # L-BFGS-B's first step is the whole gradient, which would leap into a corner of the box.
        scale = max(1.0, float(np.linalg.norm(first.slope * steps)))

        def descent(moved: Vector) -> tuple[float, Vector]:
            nonlocal best
            here = self._at(start + steps * moved) if moved.any() else first
            best = max(best, here, key=lambda peak: peak.height)
            if here.height == -np.inf:  # Its line search can back away from a wall, not from inf.
                return (first.height - best.height) / scale + 1, here.slope
            return (first.height - here.height) / scale, -here.slope * steps / scale

        minimize(
            descent,
            np.zeros(len(start)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds((self.lower - start) / steps, (self.upper - start) / steps),
            options={
                "maxcor": 30,
                "maxiter": MOST_ITERATIONS,
                "ftol": SMALLEST_GAIN / scale,
                "gtol": self.level / scale,
            },
        )
        return best

    def finish(self, peak: Peak) -> tuple[Peak, float]:
        """Polish a peak by Newton's method where it is not level. Also the height left to gain."""
        gain = 0.0
        for _ in range(NEWTON_STEPS):
            steps, free = self._steps(peak.point), ~self._held(peak)
            slope = (peak.slope * steps)[free]
            if (abs(slope) <= self.level).all():
                return peak, 0.0
            curvature = (self.curvature(peak) * np.outer(steps, steps))[np.ix_(free, free)]
            sizes, axes = np.linalg.eigh(curvature)
            newton = np.zeros(len(steps))
            newton[free] = axes @ (slope @ axes / np.maximum(abs(sizes), FLATTEST))
            gain = float(slope @ newton[free]) / 2
            lengths = 0.25 ** np.arange(4)[:, None] / max(1, abs(newton).max())
            trials = (peak.point + lengths * newton * steps).clip(self.lower, self.upper)
            heights = self.surface.heights(trials)
            if heights.max() <= peak.height or gain < NEAR_TOP**2:
                break
            peak = self.climb(trials[heights.argmax()])
        return peak, gain

    def at_limits(self, peak: Peak) -> Mask:
        """Which parameters are at a limit, or on a plain that stretches to one."""
        values = self.surface.values(peak.point)
        reached = (peak.point <= self.lower + DIFFERENCE) | (peak.point >= self.upper - DIFFERENCE)
        low, high = values < self.starts.low, values > self.starts.high
        doubtful = np.flatnonzero((low | high) & self.starts.positive & ~reached)
        moved = np.tile(peak.point, (len(doubtful), 1))
        moved[np.arange(len(doubtful)), doubtful] = np.where(low, self.lower, self.upper)[doubtful]
        reached[doubtful] = self.surface.heights(moved) > peak.height - LEVEL
        return reached

    def curvature(self, peak: Peak) -> Matrix:
        """Minus the Hessian, by differences of the gradient."""
        steps = DIFFERENCE * self._steps(peak.point)
        steps = np.where(peak.point + steps > self.upper, -steps, steps)
        nearby = self.surface.gradient_workers.map(self._at, peak.point + np.diag(steps))
        rows = np.array([peak.slope - each.slope for each in nearby]) / steps[:, None]
        symmetric: Matrix = (rows + rows.T) / 2
        return symmetric

    def _explore(self, handfuls: Sequence[Matrix], found: Sequence[Peak]) -> list[Peak]:
        """Climb from the best of each handful of candidates; the best overall would be alike."""
        alone = copy(self)  # A thread must not start more of them.
        alone.surface = replace(self.surface, workers=Workers(1))
        climbed = self.surface.gradient_workers.map(alone.from_best_of, handfuls)
        return self.distinct([*found, *climbed])

    def distinct(self, peaks: Sequence[Peak]) -> list[Peak]:
        """Each peak once, highest first, with twin terms in order."""
        kept: list[Peak] = []
        for peak in sorted(peaks, key=lambda peak: -peak.height):
            if peak.height == -np.inf:
                break
            values = self.surface.values(peak.point)
            ordered = self.surface.marginal.problem.ordered(values)
            if (ordered != values).any():
                peak = self._at(self.surface.points(ordered))
            near = SAME_PEAK * self._steps(peak.point)
            if not any((abs(peak.point - other.point) < near).all() for other in kept):
                kept.append(peak)
        return kept

    def _held(self, peak: Peak) -> Mask:
        """Coordinates that press against a limit."""
        beyond = peak.point + DIFFERENCE * np.sign(peak.slope)
        held: Mask = (beyond < self.lower) | (beyond > self.upper)
        return held

    def _at(self, point: Vector) -> Peak:
        return Peak(point, *self.surface.height_and_slope(point))

    def _steps(self, point: Vector) -> Vector:
        return self.starts.steps(self.surface.values(point))
