"""Climb where gradients are dear and the curvature is roughly known, as it is from a pilot fit.

Quasi-Newton steps from that curvature take a third of the gradients that L-BFGS would.
"""

from collections.abc import Sequence

import numpy as np

from gpbayes.closed_form.inference.optimiser import FLATTEST, NEAR_TOP, Climber, Peak
from gpbayes.closed_form.inference.starts import Starts
from gpbayes.closed_form.inference.surface import Surface
from gpbayes.tables.arrays import Matrix, Vector

MOST_STEPS, MOST_HALVINGS = 100, 6
LONGEST_STEP = 0.5  # In first steps, along any coordinate. A longer one could leap to a high rank.
SLACK = 0.05  # The log density by which a truncated basis's height may disagree with its slope.
AT_TOP = NEAR_TOP / 100  # The gain at which an exact solver stops; the curvature may be far off.
# The gain at which a truncated basis's climb is left to `finish`. A pilot's curvature is far too
# stiff for what more rows say little about, such as an intercept, and those then crawl.
ROUGHLY = 0.1


class Guided(Climber):
    """BFGS from a given curvature, in short steps, and only from known starts."""

    def __init__(self, surface: Surface, starts: Starts, curvature: Matrix) -> None:
        super().__init__(surface, starts)
        self.exact = surface.marginal.solver.exact
        sizes, axes = np.linalg.eigh(curvature)
        self.guide: Matrix = axes * np.maximum(abs(sizes), FLATTEST) @ axes.T

    def search(self, seed: int, known: Sequence[Vector] = (), thorough: bool = True) -> list[Peak]:
        peaks = self._explore([values[None] for values in known], [])
        return peaks or Climber(self.surface, self.starts).search(seed)

    def climb(self, start: Vector) -> Peak:
        first = self._at(start.clip(self.lower, self.upper))
        return self._ascend(first, AT_TOP if self.exact else ROUGHLY)[0]

    def curvature(self, peak: Peak) -> Matrix:
        return self.guide

    def finish(self, peak: Peak) -> tuple[Peak, float]:
        return self._ascend(peak, AT_TOP if self.exact else NEAR_TOP / 2)

    def _ascend(self, peak: Peak, enough: float) -> tuple[Peak, float]:
        curvature, gain = self.guide.copy(), np.inf
        for _ in range(MOST_STEPS if peak.height > -np.inf else 0):
            free, step = ~self._held(peak), np.zeros(len(peak.point))
            step[free] = np.linalg.solve(curvature[np.ix_(free, free)], peak.slope[free])
            gain = float(peak.slope @ step) / 2
            if gain < enough or not (higher := self._along(peak, step)):
                break
            moved, turned = higher.point - peak.point, peak.slope - higher.slope
            if moved @ turned > 0:  # Nocedal and Wright, equation 6.19.
                expected = curvature @ moved
                curvature += np.outer(turned, turned) / (moved @ turned)
                curvature -= np.outer(expected, expected) / (moved @ expected)
            peak = higher
        return peak, gain

    def _along(self, peak: Peak, step: Vector) -> Peak | None:
        step = step / max(1, abs(step / self._steps(peak.point)).max() / LONGEST_STEP)
        for length in 0.5 ** np.arange(MOST_HALVINGS):
            there = self._at((peak.point + length * step).clip(self.lower, self.upper))
            if there.height > peak.height - (0 if self.exact else SLACK):
                return there
        return None
