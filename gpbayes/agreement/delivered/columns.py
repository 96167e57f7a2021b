"""Compare the columns of a prediction table with a simulation of what they describe.

Errors are batch means. A quantile is judged by the probability that the simulation puts below it,
which is the same on the link scale and on any other, and which suits counts too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtri

from gpbayes.agreement.delivered.claims import Claim
from gpbayes.agreement.delivered.scales import untransformed
from gpbayes.agreement.monte_carlo import Difference
from gpbayes.agreement.rounding import EPSILON
from gpbayes.records.engine import JointDraws
from gpbayes.tables.arrays import Mask, Matrix, Vector
from gpbayes.tables.problem import Problem

BATCHES = 32
RESOLUTION = 1e-4  # Of a typical line's sd. Less is rounding, as where the function is known.
# A rate that expects fewer events than this is near zero. Its own moments, and those of a rare
# count, are then compared in units of at least this many events.
FEW_EVENTS = 0.15
# A table may leave a mean blank only if its Monte Carlo error is 5%. That takes a tail at least
# as long as a lognormal's with this sigma, times the root of the number of draws.
BLANK_TAIL = 0.02
# Probabilities are told apart down to this, as far out as the ends of the usual interval.
MIN_PROBABILITY = 0.025
SHARE_RESOLUTION = 0.005  # Shares of variance are reported in whole percents.
MAX_BLUR = 0.2  # In sds. A finite difference that is less sure, as without noise, tests nothing.


@np.errstate(all="ignore")
def claim_differences(
    problem: Problem, claim: Claim, drawn: JointDraws, *, sampled: bool = False
) -> list[Difference]:
    """Every column of every line, for the function and for a new observation.

    If the hyperparameters were `sampled` by the other engine, its draws go round some of them.
    """
    simulated = partial(_Simulated, claim, sampled=sampled)
    latent, support = claim.query.latent, problem.likelihood.spec.support
    exposure = claim.query.rows.exposure
    exposure = np.ones(len(claim.at)) if exposure is None or latent else exposure[claim.at]

    def as_shown(values: Matrix, multiplier: Vector | float) -> Matrix:
        values = values[:, claim.at] if latent else untransformed(problem, values[:, claim.at])
        return values if claim.weights is None else values * multiplier @ claim.weights.T

    function = as_shown(drawn.function, exposure)
    if claim.shares:
        shares = claim.shares(function)
        return [*simulated("", shares, np.zeros(shares.shape[1]), 0.0)]
    if claim.coarse is not None:
        blur = _blur(function, drawn.function[:, claim.at] @ claim.coarse.T)
        return [*simulated("", function, np.zeros(len(blur)), 0.0, blur=blur)]
    skewed, counted = problem.skewed and not latent, support.discrete and not latent
    tail = _tail(function + problem.response.shift) if skewed else np.zeros(function.shape[1])
    per_event = 1 / exposure if claim.weights is None else 1.0
    mean = function.mean(axis=0)
    rare = np.minimum(mean, abs(support.highest - mean)) < FEW_EVENTS * per_event
    found = [*simulated("", function, tail, counted * rare * FEW_EVENTS * per_event)]
    if drawn.observation is not None and not latent:
        observed = as_shown(drawn.observation, 1.0)
        if skewed:
            tail = np.maximum(tail, _tail(observed + problem.response.shift + counted))
        heavy = problem.likelihood.spec.heavy_tailed
        found += simulated("obs_", observed, tail, counted * FEW_EVENTS, heavy)
    return found


def _blur(fine: Matrix, coarse: Matrix) -> Vector:
    """The error of a finite difference, in sds, from what doubling its step changes."""
    change, variance = fine - coarse, fine.var(axis=0) + np.finfo(float).tiny
    return np.asarray(abs(change.mean(axis=0)) / variance**0.5 + change.var(axis=0) / variance)


def _tail(values: Matrix) -> Vector:
    """The sigma of a lognormal whose largest draw is as far above its 90% quantile."""
    reach = ndtri(1 - 1 / len(values)) - ndtri(0.9)
    ratio = values.max(axis=0) / np.quantile(values, 0.9, axis=0)
    return np.asarray(np.nan_to_num(np.log(ratio) / reach, nan=np.inf, posinf=np.inf))


@dataclass(frozen=True)
class _Simulated:
    """Draws of what five columns describe, as (draw, line)."""

    claim: Claim
    prefix: str
    values: Matrix
    tail: Vector  # See `_tail`; 0 where the tail is short by construction.
    unit: Vector | float  # The least sd that differences are measured in.
    heavy: bool = False  # The tails are so heavy that only quantiles can be simulated.
    blur: Vector | None = None  # An error besides that of Monte Carlo, in sds.
    sampled: bool = False

    def __iter__(self) -> Iterator[Difference]:
        level = self.claim.query.level
        assert level is not None
        lower, upper = (
            self._quantile(self._column(name), (1 + sign * level) / 2)
            for name, sign in _ENDS.items()
        )
        if not self.heavy:
            yield from self._moments()
        if "median" in self.claim.table:
            median = self._quantile(self._column("median"), 0.5)
            yield from self._lines("median", *median, of_means=True)
        yield from self._lines("lower", *lower)
        yield from self._lines("upper", *upper)
        span = 2 * ndtri((1 + level) / 2)
        widening = np.log1p(np.maximum((upper[0] - lower[0]) / span, -0.99))
        error = np.hypot(upper[1], lower[1]) / span
        yield from self._lines("width", widening, error, of_spreads=True)
        if self.claim.exceeds is not None and not self.prefix:
            # The threshold is a quantile, of the probability that is stated to lie below it.
            threshold = np.full(len(widening), self.claim.exceeds)
            below = 1 - self._column("p_exceeds")
            yield from self._lines("p_exceeds", *self._quantile(threshold, below, MIN_PROBABILITY))

    @cached_property
    def _mean(self) -> Vector:
        return np.asarray(self.values.mean(axis=0))

    @cached_property
    def _squares(self) -> Matrix:
        return np.square(self.values - self._mean)

    @cached_property
    def _resolution(self) -> Vector:
        if self.claim.shares:
            return np.full(self.values.shape[1], SHARE_RESOLUTION)
        average = np.median if self.heavy else np.mean
        squares = np.square(self.values - average(self.values, axis=0))
        typical = np.median(np.sqrt(average(squares, axis=0)) * (self.tail < 1))
        return np.asarray(
            RESOLUTION * typical + 100 * EPSILON * np.median(abs(self.values[:99]), 0)
        )

    def _column(self, name: str) -> Vector:
        return np.asarray(self.claim.table[self.prefix + name], dtype=float)

    def _moments(self) -> Iterator[Difference]:
        """Batches understate the error of a long tail's moments, so a lognormal's is the least."""
        floor, count = self.unit**2 + self._resolution**2, len(self.values)
        variance, growth = self._squares.mean(axis=0) + floor, np.exp(self.tail**2)
        mean = self._column("mean")
        relative = np.expm1(2 * np.sqrt((growth - 1) / count)) / 2
        error = np.maximum(_batch_error(self.values), relative * abs(self._mean)) / variance**0.5
        size = (mean - self._mean) / variance**0.5
        needed = self.tail < BLANK_TAIL * math.sqrt(len(self.claim.draws.flat))
        shown = (needed | ~np.isnan(mean)) & (np.isfinite(error) | ~(self.tail > 1))
        yield from self._lines("mean", size, error, shown, of_means=not self.tail.any())
        if "sd" not in self.claim.table:
            return
        sd = self._column("sd")
        kurtosis = growth**4 + 2 * growth**3 + 3 * growth**2 - 3
        error = np.maximum(_batch_error(self._squares) / variance, np.sqrt((kurtosis - 1) / count))
        if self.sampled:
            # Every run of draws has the same hyperparameters, and a few vast amplitudes among them
            # may rule a variance. Batches that take the draws by turns show that error.
            by_turns = self._squares[np.argsort(np.arange(count) % BATCHES, kind="stable")]
            error = np.maximum(error, _batch_error(by_turns) / variance)
        size = np.log((np.sign(sd) * sd**2 + floor) / variance) / 2
        shown = (~np.isnan(sd) | (self.tail == 0)) & (np.isfinite(error) | ~(self.tail > 1))
        yield from self._lines("sd", size, error / 2, shown, of_spreads=True)

    def _quantile(
        self, stated: Vector, probability: Vector | float, least: float = 0.0
    ) -> tuple[Vector, Vector]:
        """How far a quantile is too high, as the shift of a Normal that would make it so.

        The arcsine scale stabilises the variance of a share. At an atom, such as a count, any
        share between those below it and up to it is right. Tails under `least` are all alike.
        """
        probability = np.clip(probability, least, 1 - least)
        slack = self._resolution * (self.unit == 0) + 100 * EPSILON * abs(stated)
        below, reached = self.values < stated - slack, self.values <= stated + slack
        share = np.clip(probability, below.mean(axis=0), reached.mean(axis=0)).clip(
            least, 1 - least
        )
        spread = np.sqrt(probability * (1 - probability))
        sds_per_angle = 2 * spread * math.sqrt(math.tau) * np.exp(ndtri(probability) ** 2 / 2)
        angle = np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(probability))
        batched = _batch_error(np.where(share > probability, below, reached))
        error = np.maximum(
            batched / np.maximum(spread, np.sqrt(share * (1 - share))), len(below) ** -0.5
        )
        return np.where(
            np.isfinite(stated), sds_per_angle * angle, np.nan
        ), sds_per_angle * error / 2

    def _lines(
        self, name: str, sizes: Vector, errors: Vector, shown: Mask | bool = True, **kind: bool
    ) -> Iterator[Difference]:
        claim, column = self.claim, self.prefix + name
        if claim.simulated:
            errors = errors * math.sqrt(1 + len(self.values) / claim.simulated)
            kind.pop("of_means", None)  # More draws of ours would not shrink its own error.
        if self.blur is not None:
            errors, shown = np.hypot(errors, self.blur), shown & ~(self.blur > MAX_BLUR)
            kind.pop("of_means", None)
        if self.prefix and "observable" in claim.table:
            shown = shown & claim.table["observable"].to_numpy()
        stated = self._column("upper") - self._column("lower") if name == "width" else None
        stated = self._column(name) if stated is None else stated
        subject = f"{in_words(column)} {'in' if self.prefix else 'of'} the {claim.name}"
        for line in np.flatnonzero(np.broadcast_to(shown, len(sizes))).tolist():
            yield Difference(
                f"{claim.name}: {column}" if "observable" in claim.table else claim.name,
                f"{subject} at {claim.places[line]}",
                -sizes[line],
                errors[line],
                f"{stated[line]:.5g} as delivered",
                degrees=BATCHES - 1,
                **kind,
            )


_ENDS = {"lower": -1, "upper": 1}
_FIGURES = {
    "lower": "lower limit",
    "upper": "upper limit",
    "width": "interval width",
    "p_exceeds": "exceedance probability",
}


def in_words(column: str) -> str:
    """A column of a prediction table, as it reads within a sentence."""
    figure = column.removeprefix("obs_")
    whose = "the" if figure == column else "a new observation's"
    return f"{whose} {_FIGURES.get(figure, figure)}"


def _batch_error(values: Matrix | Mask) -> Vector:
    batches = values.reshape(BATCHES, -1, values.shape[1]).mean(axis=1)
    return np.asarray(batches.std(axis=0, ddof=1) / math.sqrt(BATCHES))
