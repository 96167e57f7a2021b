"""The optimum level: the two modes under the same priors, and their predictive means."""

import math

import numpy as np

from gpbayes.agreement.gaps import MATERIAL, Gap
from gpbayes.agreement.participant import Participant
from gpbayes.agreement.plan import Pair
from gpbayes.agreement.probes import log_slope, place, unconstrained
from gpbayes.agreement.rounding import Rounding
from gpbayes.records.comparison import Check, Level, Quantity, Status
from gpbayes.records.engine import Densities, Draws, Optimum
from gpbayes.tables.arrays import Vector
from gpbayes.tables.encoding import Rows

CLOSE = 0.05  # In posterior sds: a fifth of what would matter.
EQUAL_HEIGHT = CLOSE**2 / 2  # How far a Normal's log density falls over that distance.
# On one hill, the slope from a point towards the top is twice the climb; on a lesser peak it is 0.
ON_THE_SLOPE = 0.5
SLOPE_OF_JACOBIAN = 0.1  # How near to -1 every slope must be to name the Jacobian as the cause.


def optimum_checks(
    pair: Pair, optima: tuple[Optimum, Optimum], sd: Vector, rows: Rows, rounding: Rounding
) -> tuple[list[Check], list[Gap]]:
    """Compare two converged optima; `sd` is the posterior's, on the log scale.

    The gaps are for measuring an approximation, which has a mode of its own.
    """
    gaps = [_distance(pair, optima, sd)]
    if Quantity.MEAN in pair.quantities and pair.other.restrictions.values is None:
        gaps.append(_curves(pair, optima, rows, rounding))
    if pair.approximate:
        return [_within(gap, MATERIAL, Status.INCONCLUSIVE) for gap in gaps], gaps
    # One engine measures both heights, so this needs nothing of the other but its mode.
    first, second = (pair.reference.evaluate(optimum.values) for optimum in optima)
    height = _height(pair, optima, (first, second), rounding)
    on_ridge = height.status is Status.PASS and gaps[0].size > CLOSE
    if on_ridge:
        message = f"{_apart(gaps[0])} They are equally high, so they lie on a flat ridge."
        mode = Check(Level.OPTIMUM, "mode", Status.PASS, height.value, height.limit, message)
    else:
        mode = _within(gaps[0], CLOSE, height.status)
    # Different curves are a fault at one mode, but two equally high modes may well give them.
    at_fault = height.status is Status.FAIL or (height.status is Status.PASS and not on_ridge)
    otherwise = Status.FAIL if at_fault else Status.INCONCLUSIVE
    return [height, mode, *(_within(gap, 2 * CLOSE, otherwise) for gap in gaps[1:])], gaps


def _distance(pair: Pair, optima: tuple[Optimum, Optimum], sd: Vector) -> Gap:
    first, second = (optimum.values for optimum in optima)
    problem = pair.problem
    with np.errstate(divide="ignore", invalid="ignore"):  # A mode may be at zero.
        apart = abs(unconstrained(problem, second) - unconstrained(problem, first)) / sd
    apart = np.where(first == second, 0, np.nan_to_num(apart, nan=np.inf))
    i = int(apart.argmax())
    detail = f"{second[i]:.5g} in {pair.other.said} and {first[i]:.5g} in {pair.reference.said}"
    return Gap("mode", f"the mode of {problem.names[i]}", apart[i], 0, detail)


def _curves(pair: Pair, optima: tuple[Optimum, Optimum], rows: Rows, rounding: Rounding) -> Gap:
    first, second = (
        side.predict(Draws.point(optimum.values), rows)
        for side, optimum in zip(pair.sides, optima, strict=True)
    )
    mean, variance = first[Quantity.MEAN], np.maximum(first[Quantity.VARIANCE], 0)
    sd = np.sqrt(variance + rounding.variance(variance)) + rounding.mean(mean, variance) / CLOSE
    apart = np.nan_to_num(abs(second[Quantity.MEAN] - mean) / sd, nan=np.inf)
    row = int(apart.argmax())
    where = place(pair.problem, rows, row)
    return Gap("predictive_mean", f"the mode's predictive mean at {where}", apart[row], 0)


def _apart(gap: Gap) -> str:
    detail = f" ({gap.detail})" if gap.detail else ""
    return f"The engines differ by {gap.size:.2g} posterior sd in {gap.subject}{detail}."


def _within(gap: Gap, limit: float, otherwise: Status) -> Check:
    status = Status.PASS if gap.size <= limit else otherwise
    return Check(Level.OPTIMUM, gap.check, status, gap.size, limit, _apart(gap))


def _height(
    pair: Pair,
    optima: tuple[Optimum, Optimum],
    densities: tuple[Densities, Densities],
    rounding: Rounding,
) -> Check:
    heights = [each.log_likelihood + each.log_prior for each in densities]
    drop = abs(heights[0] - heights[1])
    limit = EQUAL_HEIGHT + rounding.log_likelihood(optima[0].log_likelihood)
    if drop <= limit:
        return Check(Level.OPTIMUM, "height", Status.PASS, drop, limit, "Equally high.")
    low = int(not heights[1] >= heights[0])
    message = (
        f"The log posterior at the mode of {pair.sides[low].said} is {drop:.3g} lower than at "
        f"that of {pair.sides[1 - low].said}. "
    )
    status, cause = _why_lower(pair.sides[low], optima[low], densities[low], optima[1 - low], drop)
    return Check(Level.OPTIMUM, "height", status, drop, limit, message + cause)


def _why_lower(
    side: Participant, low: Optimum, there: Densities, high: Optimum, drop: float
) -> tuple[Status, str]:
    problem = side.problem
    if edge := ", ".join(dict.fromkeys(low.on_boundary + high.on_boundary)):
        return Status.INCONCLUSIVE, (
            f"The posterior is highest at a limit of {edge}. Give it a prior that vanishes "
            "there, such as LogNormal, or fix it."
        )
    if not math.isfinite(drop):
        return Status.FAIL, "The posterior is zero there."
    slope = log_slope(problem, low.values, there.gradient)
    towards = unconstrained(problem, high.values) - unconstrained(problem, low.values)
    if not slope @ towards > ON_THE_SLOPE * drop:
        return Status.INCONCLUSIVE, (
            f"{side.subject} missed the highest mode and stopped at a local one. Priors that "
            "favour the fit you expect would rule one out."
        )
    positive = np.array([parameter.positive for parameter in problem.free])
    if np.allclose(slope, -1.0 * positive, atol=SLOPE_OF_JACOBIAN):
        return Status.FAIL, (
            f"{side.subject} found the mode of the logs of the parameters: its objective includes "
            "the Jacobian, which a MAP estimate leaves out."
        )
    return Status.FAIL, (
        f"{side.subject} reports convergence where the posterior still rises: its optimiser stops "
        "early or climbs something else, such as the likelihood alone."
    )
