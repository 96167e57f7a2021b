"""Trace the posterior along each free period, which has a mode wherever the phases fall in line."""

from functools import partial

import numpy as np
from scipy.signal import find_peaks

from gpbayes.pymc_engine.model.posterior import Posterior
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.problem import KernelFactor, Role, Term

# A cycle's lengthscale, and its amplitude over the noise. The spikier it is, the more it can fit.
CYCLES = ((0.5, 1.0), (0.2, 2.0), (0.08, 3.0))
FAINT_CYCLE = 1.0, 0.1
POINTS_PER_WIDTH = 3  # A mode is about a lengthscale wide, in cycles over the whole span.
MAX_POINTS = 8_000  # Of one trace: a few seconds.
MAX_PEAKS, MAX_PEAK_DEPTH = 10, 15.0
OBVIOUS = 30.0  # A maximum so far above that of a faint cycle has no rival among spikier cycles.


def period_starts(posterior: Posterior, logp: float, point: Vector) -> list[Vector]:
    """The highest peaks of each trace, with the other terms as they are at the best `point`."""
    problem = posterior.problem
    periodic = {f.period: (t, f) for t in problem.terms for f in t.factors if f.period}
    starts: list[Vector] = []
    for term, factor in (periodic[name] for name in problem.names if name in periodic):
        with_cycle = partial(_with_cycle, posterior, point, term, factor)
        obvious = logp - posterior.log_density(with_cycle(*FAINT_CYCLE))[0] > OBVIOUS
        fixed_shape = not {*factor.lengthscales} & {*problem.names}
        for lengthscale, ratio in CYCLES[:1] if obvious or fixed_shape else CYCLES:
            points = _trace(posterior, with_cycle(lengthscale, ratio), factor, lengthscale)
            logps = np.array([posterior.log_density(each)[0] for each in points])
            peaks, found = find_peaks(logps, height=logps.max(initial=-np.inf) - MAX_PEAK_DEPTH)
            starts += list(points[peaks[np.argsort(-found["peak_heights"])[:MAX_PEAKS]]])
    return starts


def _with_cycle(
    posterior: Posterior,
    point: Vector,
    term: Term,
    factor: KernelFactor,
    lengthscale: float,
    ratio: float,
) -> Vector:
    """The point with one of the `CYCLES`, as far as the priors allow it."""
    problem = posterior.problem
    named = problem.named(posterior.to_values(point))
    noise = [parameter.name for parameter in problem.free if parameter.role is Role.NOISE]
    total = np.linalg.norm([named[name] for name in [*noise, term.amplitude]])
    quiet = float(min(total, problem.y.std()) / np.hypot(1, ratio))
    named |= dict.fromkeys(noise, quiet) | dict.fromkeys(factor.lengthscales, lengthscale)
    moved = posterior.to_points(problem.vector(named | {term.amplitude: ratio * quiet}))
    return np.where(np.isfinite(moved), moved, point)


def _trace(posterior: Posterior, point: Vector, factor: KernelFactor, lengthscale: float) -> Matrix:
    """Points that are evenly spaced in frequency, up to a cycle in the usual gap between rows."""
    problem = posterior.problem
    inputs = np.unique(problem.rows.x[:, factor.columns[0]])
    span, step = np.ptp(inputs), lengthscale / POINTS_PER_WIDTH
    if len(inputs) < 2 or (most := span / np.median(np.diff(inputs))) > step * MAX_POINTS:
        return np.empty((0, len(point)))
    cycles = np.arange(0.5, most, step)
    values = np.tile(posterior.to_values(point), (len(cycles), 1))
    values[:, problem.names.index(str(factor.period))] = span / cycles
    points = posterior.to_points(values)
    return points[np.isfinite(points).all(axis=1)]
