"""Starts for an unknown period, from the log density itself on a grid of frequencies.

A periodogram fits one sine. It points to a harmonic where a cycle has several bumps, and on few
rows it shows little of the many periods that could hold the posterior's mass.
"""

import math
from collections.abc import Iterator

import numpy as np

from gpbayes.closed_form.inference.optimiser import Mode, Optimiser
from gpbayes.closed_form.inference.starts import Starts
from gpbayes.tables.arrays import Indices, Matrix, Vector
from gpbayes.tables.problem import KernelFactor, Role

# The cycles that are tried, from rounded to spiky: a lengthscale, and the noise's share of the sd.
SHAPES = ((0.7, 0.6), (0.25, 0.4), (0.1, 0.25))
NO_CYCLE = 1.0, 0.99
STEP = 0.25  # In cycles over the inputs' span, for each unit of lengthscale. A peak is as wide.
PEAKS = 10  # Of each shape.
MAX_DEPTH = 15.0  # A peak this far below the highest of its scan is not worth an optimisation.
# A cycle that gains this much log density is clear. Spiky ones that only fit noise gain far less.
CLEAR = 30.0
PRIOR_TAIL = 1e-4  # The scan leaves out this much of the prior at each end.
BEYOND = 2.0  # It goes this many times past the periods that the inputs can show.


def scanned_periods(optimiser: Optimiser, best: Mode, likelihoods: int) -> Iterator[Matrix]:
    """One start at each high peak, for each period. No scan takes more than so many likelihoods."""
    objective, starts = optimiser.objective, optimiser.starts
    values = objective.values(best.point)
    for position in np.flatnonzero(starts.spans):
        factor = starts.factor(starts.problem.free[position])
        shortest, longest = np.clip(
            [starts.low[position] / BEYOND, starts.high[position] * BEYOND],
            *(starts.prior.quantiles(p)[position] for p in (PRIOR_TAIL, 1 - PRIOR_TAIL)),
        )
        fewest, most = starts.spans[position] / np.array([longest, shortest])
        flat = objective.points(_shaped(starts, values, factor, *NO_CYCLE))
        clear = best.log_density > objective.log_densities(flat[None])[0] + CLEAR
        has_shape = set(factor.lengthscales) & set(starts.problem.names)
        for lengthscale, share in SHAPES if has_shape and not clear else SHAPES[:1]:
            shaped = _shaped(starts, values, factor, lengthscale, share)
            named = starts.problem.named(shaped)
            step = STEP * min([lengthscale, *(named[name] for name in factor.lengthscales)])
            if most - fewest > step * likelihoods:
                break
            periods = starts.spans[position] / np.arange(fewest, most, step)
            grid = np.where(np.arange(len(values)) == position, periods[:, None], shaped)
            yield from grid[_peaks(objective.log_densities(objective.points(grid))), None]


def _shaped(
    starts: Starts, values: Vector, factor: KernelFactor, lengthscale: float, share: float
) -> Vector:
    """A fit with another shape for one cycle, which shares its variance with the noise anew."""
    problem, named = starts.problem, starts.problem.named(values)
    amplitude = next(term.amplitude for term in problem.terms if factor in term.factors)
    noises = [parameter.name for parameter in problem.free if parameter.role is Role.NOISE]
    sd = min(math.hypot(*(named[name] for name in (amplitude, *noises))), starts.spread)
    named |= dict.fromkeys(noises, share * sd) | dict.fromkeys(factor.lengthscales, lengthscale)
    named[amplitude] = sd * math.sqrt(1 - share**2)
    return problem.vector(named).clip(starts.lower, starts.upper)


def _peaks(logs: Vector) -> Indices:
    """Where the highest few local maxima are."""
    peaks = 1 + np.flatnonzero((logs[1:-1] > logs[:-2]) & (logs[1:-1] >= logs[2:]))
    peaks = peaks[np.argsort(-logs[peaks])[:PEAKS]]
    return peaks[logs[peaks] > logs.max(initial=-np.inf) - MAX_DEPTH]
