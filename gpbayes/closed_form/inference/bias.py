"""Replace a quick marginal likelihood by that of expectation propagation, at the quick one's cost.

Laplace's is biased on sparse counts, separable labels and long rough series (Kuss and Rasmussen,
2005), and a variational bound is under heavy tails. EP's is not, but costs several times as much.
The difference is smooth in the hyperparameters, so it is interpolated from a few dozen points.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, logsumexp

from gpbayes.closed_form.inference.multistart import modes_from
from gpbayes.closed_form.inference.objective import Criterion, Objective
from gpbayes.closed_form.inference.psis import RELIABLE_K_HAT, smoothed
from gpbayes.closed_form.inference.search import PosteriorModes, Search
from gpbayes.closed_form.kernels import Named
from gpbayes.closed_form.marginal.latent import Latent
from gpbayes.records.engine import Draws
from gpbayes.tables.arrays import Array, Matrix, Vector

# An optimum stays uncorrected, as other software reports it, unless the bias moves
# it by this many posterior sds. Draws are always corrected.
MATERIAL_SHIFT = 0.25
REACH = 1.5  # The first points stand this many sds of the posterior from its mode, along each axis.
MIN_CURVATURE = 0.25  # Along a flat direction, the posterior's sd is taken to be 2 in the logs.
MAX_ROUNDS = 4
POOL = 500  # Draws among which further points are chosen.
# In log density, which also bounds the shift of a posterior mean in sds: the interpolation's error
# at new points that ends the rounds, and the error that earns a note.
TOLERANCE, DOUBTFUL = 0.05, 0.25
SMOOTHINGS = (
    1e-3,
    0.1,
    10.0,
    1e6,
)  # From interpolation to a plane, for a solver with noisy errors.
FOLDS = 5
ATTEMPTS = 2  # If refining the bias spoils the weights, the draws are made again under it.


@dataclass(frozen=True, eq=False)
class Bias:
    """EP's log marginal likelihood less the quick one, as a thin-plate spline."""

    objective: Objective
    measure: Callable[[Named], float]  # It computes the difference at one point.
    axes: Matrix  # They whiten the objective's coordinates.
    values: Matrix
    differences: Vector

    def __call__(self, values: Array) -> Vector:
        """At each row of natural parameters. Far from the known points it levels off."""
        low, high = self.differences.min(), self.differences.max()
        estimate = self._spline(self.whitened(values))
        return np.asarray(estimate.clip(2 * low - high, 2 * high - low))

    def whitened(self, values: Array) -> Matrix:
        """Coordinates in which the posterior is roughly round."""
        ordered = self.objective.marginal.problem.ordered(values)
        return self.objective.points(np.atleast_2d(ordered)) @ self.axes

    def extended(self, values: Matrix) -> Self:
        """Compute the difference at more points. Those at which either method fails are skipped."""
        new = self.each(self.measure, values)
        kept = np.isfinite(new)
        values, new = np.vstack([self.values, values[kept]]), np.append(self.differences, new[kept])
        return replace(self, values=values, differences=new)

    def less(self, part: Callable[[Named], float]) -> Self:
        """What is left to interpolate, if a part of the difference is computed at every point."""
        differences = self.differences - self.each(part, self.values)
        return replace(
            self, measure=lambda at: self.measure(at) - part(at), differences=differences
        )

    def each(self, function: Callable[[Named], float], values: Matrix) -> Vector:
        """A function at each row of natural parameters."""
        named = map(self.objective.marginal.problem.named, values)
        return np.array(self.objective.gradient_workers.map(function, named))

    @cached_property
    def _spline(self) -> Callable[[Matrix], Vector]:
        """Its smoothing is chosen by cross-validation."""
        from scipy.interpolate import RBFInterpolator  # Gaussian fits do without this import.

        z, y = self.whitened(self.values), self.differences
        folds = np.arange(len(y)) % FOLDS

        def loss(smoothing: float) -> float:
            fits = (
                RBFInterpolator(z[folds != k], y[folds != k], None, smoothing) for k in range(FOLDS)
            )
            return float(
                sum(np.sum((f(z[folds == k]) - y[folds == k]) ** 2) for k, f in enumerate(fits))
            )

        try:
            spline: Callable[[Matrix], Vector] = RBFInterpolator(
                z, y, None, min(SMOOTHINGS, key=loss)
            )
        except (np.linalg.LinAlgError, ValueError):  # Too few points are left to fix a plane.
            return lambda z: np.full(len(z), y.mean())
        return spline


def corrected_modes(
    search: Search, found: PosteriorModes, seed: int
) -> tuple[PosteriorModes, Bias | None]:
    """Move the modes until the bias no longer pulls on them. It is None where it is negligible."""
    marginal, rng = found.objective.marginal, np.random.default_rng([seed, 1])
    size = len(found.highest)
    if not (size and isinstance(marginal, Latent)):
        return found, None
    if not marginal.needs_ep(marginal.problem.named(found.highest)):
        return found, None
    optimiser = search.optimiser(Criterion.UNCONSTRAINED, found)
    curvatures, directions = np.linalg.eigh(optimiser.negative_hessian(found.modes[0]))
    axes = directions * np.sqrt(np.maximum(curvatures, MIN_CURVATURE))
    steps = np.linalg.inv(axes)  # Each row is one posterior sd along an axis.
    bias = Bias(found.objective, marginal.bias, axes, np.empty((0, size)), np.empty(0))
    for turn in range(MAX_ROUNDS):
        mode, values = found.modes[0].point, found.objective.values
        along = REACH * np.vstack([np.eye(size), -np.eye(size)])
        offsets = np.vstack([np.zeros(size), along, rng.standard_normal((size + 3, size))])
        bias = bias.extended(values(mode + offsets @ steps))
        if not len(bias.differences):
            return found, None
        ends = values(mode + along @ steps)
        left = bias(ends) - _applied(found, ends)
        shift = np.linalg.norm(left[:size] - left[size:]) / (2 * REACH)
        if shift < MATERIAL_SHIFT and (turn or not marginal.bound):
            break
        found = replace(found, objective=replace(found.objective, marginal=marginal.plus(bias)))
        optimiser = search.optimiser(Criterion.UNCONSTRAINED, found)
        modes = modes_from(optimiser, [each[None] for each in found.rivals])
        found = replace(found, modes=tuple(modes) or found.modes)
    return found, bias


def corrected_sample(
    search: Search, found: PosteriorModes, bias: Bias, ess: int, seed: int
) -> Draws:
    """Draws under EP's marginal likelihood.

    Where there is a rough estimate of the bias, importance sampling adapts to a density that has
    it, since EP can have mass where the quick approximation has little. NUTS needs a gradient.
    """
    marginal = bias.objective.marginal
    assert isinstance(marginal, Latent)
    if not (rough := marginal.rough_bias):
        draws = search.sample(found, ess, seed)
        return _reweighted(draws, -_applied(found, draws.flat), *_refined(bias, draws))
    rest = bias.less(rough)
    for _ in range(ATTEMPTS):
        target = replace(found.objective, marginal=marginal.with_rough_bias().plus(rest))
        draws = search.sample(found, ess, seed, target)
        if draws.log_weights is None:
            change = np.nan_to_num(bias.each(rough, draws.flat)) - _applied(found, draws.flat)
        else:
            change = -rest(draws.flat)
        rest, error = _refined(rest, draws)
        corrected = _reweighted(draws, change, rest, error)
        if draws.note or (corrected.k_hat or 0) < RELIABLE_K_HAT:
            break
    return corrected


def _refined(bias: Bias, draws: Draws) -> tuple[Bias, float]:
    """The bias, measured over the range of the draws too, and its error there."""
    pool, error = np.unique(draws.thin(POOL).flat, axis=0), np.inf
    z = bias.whitened(pool)
    for _ in range(MAX_ROUNDS):
        distance, chosen = cdist(z, bias.whitened(bias.values)).min(axis=1), []
        for _ in range(2 * z.shape[1] + 4):  # Each new point is the farthest from all the others.
            chosen.append(distance.argmax())
            distance = np.minimum(distance, np.linalg.norm(z - z[chosen[-1]], axis=1))
        known, before, bias = len(bias.values), bias, bias.extended(pool[np.unique(chosen)])
        if len(bias.values) == known:
            break
        error = float(np.std(bias.differences[known:] - before(bias.values[known:])))
        if error < TOLERANCE:
            break
    return bias, error


def _reweighted(draws: Draws, change: Vector, bias: Bias, error: float) -> Draws:
    """The draws, under a log density that is higher by a `change` and by the bias."""
    change, note = change + bias(draws.flat), draws.note
    if error > DOUBTFUL:
        note += f" The marginal likelihood's correction is only good to {error:.2g} in log density."
    if draws.log_weights is None:  # Markov chains stay chains, so each is resampled in its order.
        count = draws.values.shape[1]
        chains = [
            replace(draws.take(np.arange(count) + c * count), log_weights=each).thin(count)
            for c, each in enumerate(change.reshape(-1, count))
        ]
        stats = {name: np.vstack([each.stats[name] for each in chains]) for name in draws.stats}
        values = np.vstack([each.values for each in chains])
        return replace(draws, values=values, stats=stats, note=note.strip())
    log_ratios = log_softmax(draws.log_weights) + change
    log_weights, k_hat = smoothed(log_ratios)
    return replace(
        draws,
        log_weights=log_weights - logsumexp(log_weights),
        k_hat=k_hat if draws.k_hat is None else max(k_hat, draws.k_hat),
        log_evidence=draws.log_evidence and draws.log_evidence + float(logsumexp(log_ratios)),
        stats={**draws.stats, "log_likelihood": draws.stats["log_likelihood"] + change},
        note=note.strip(),
    )


def _applied(found: PosteriorModes, values: Matrix) -> Vector:
    """The correction that an objective already includes."""
    marginal = found.objective.marginal
    assert isinstance(marginal, Latent)
    return marginal.correction(values) if marginal.correction else np.zeros(len(values))
