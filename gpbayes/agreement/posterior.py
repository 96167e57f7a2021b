"""The posterior level: two sets of draws describe one distribution, on the log scale.

Each statistic is the mean of some function of the draws (to first order, its influence function),
so one estimate of Monte Carlo error serves them all, for chains and for weighted draws.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from gpbayes.agreement.monte_carlo import Difference
from gpbayes.agreement.probes import unconstrained
from gpbayes.records.chains import TAILS
from gpbayes.records.engine import Draws
from gpbayes.records.summary import effective_draws, mean_error, moments, quantiles
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.problem import Problem

# A step in arcsin √p at a 5% tail, as the shift of a Normal that causes it: 2 √(p (1 - p)) / φ(z).
SDS_PER_ANGLE = 2 * math.sqrt(math.prod(TAILS) * math.tau) * math.exp(ndtri(TAILS[0]) ** 2 / 2)
# Draws are winsorised at half the width of this interval beyond its ends: 5 sds, for a Normal. A
# distant mode that is too faint for a chain to visit would otherwise decide the other engine's sd.
CENTRAL = 0.005, 0.995


@dataclass(frozen=True)
class LogDraws:
    """One engine's draws on the scale where they are compared."""

    name: str  # The engine's, as it reads within a sentence.
    draws: Draws
    logs: Matrix
    mean: Vector
    sd: Vector

    @classmethod
    def of(cls, problem: Problem, name: str, draws: Draws) -> Self:
        """Take logs of every parameter that is a scale."""
        logs = unconstrained(problem, draws.flat)
        return cls(name, draws, logs, *moments(draws, logs))

    def winsorised(self, low: Vector, high: Vector) -> Self:
        """The same, with the draws beyond these fences moved onto them."""
        logs = self.logs.clip(low, high)
        return type(self)(self.name, self.draws, logs, *moments(self.draws, logs))

    @property
    def standard(self) -> Matrix:
        """The draws in sds from their mean."""
        return (self.logs - self.mean) / self.sd


def posterior_differences(
    problem: Problem, reference: LogDraws, other: LogDraws
) -> list[Difference]:
    """Location, spread and tails of each hyperparameter, and their correlations."""
    ends = np.vstack([quantiles(s.draws, s.logs, CENTRAL) for s in (reference, other)])
    low, high = ends.min(axis=0), ends.max(axis=0)
    fences = low - (high - low) / 2, high + (high - low) / 2
    reference, other = reference.winsorised(*fences), other.winsorised(*fences)
    each = [
        location_differences(problem, reference, other),
        spread_differences(problem, reference, other),
        *(tail_differences(problem, reference, other, tail) for tail in TAILS),
    ]
    by_parameter = [gap for differences in zip(*each, strict=True) for gap in differences]
    return by_parameter + correlation_differences(problem, reference, other)


def location_differences(problem: Problem, a: LogDraws, b: LogDraws) -> list[Difference]:
    """Differences of means."""
    sizes = (b.mean - a.mean) / a.sd
    errors = np.hypot(mean_error(a.draws, a.logs), mean_error(b.draws, b.logs)) / a.sd
    first, second = (quantiles(s.draws, s.draws.flat, [0.5])[0] for s in (a, b))
    return [
        Difference(
            f"{name}: mean",
            f"the mean of {name}",
            sizes[i],
            errors[i],
            f"median {second[i]:.4g} in {b.name} and {first[i]:.4g} in {a.name}",
            of_means=True,
        )
        for i, name in enumerate(problem.names)
    ]


def spread_differences(problem: Problem, a: LogDraws, b: LogDraws) -> list[Difference]:
    """Log ratios of sds."""
    errors = np.hypot(*(mean_error(s.draws, s.standard**2 / 2) for s in (a, b)))
    return [
        Difference(
            f"{name}: sd",
            f"the spread of {name}",
            math.log(b.sd[i] / a.sd[i]),
            errors[i],
            f"{b.sd[i] / a.sd[i]:.2f} times as wide in {b.name} as in {a.name}",
            of_spreads=True,
        )
        for i, name in enumerate(problem.names)
    ]


def tail_differences(problem: Problem, a: LogDraws, b: LogDraws, tail: float) -> list[Difference]:
    """Differences in the mass below the reference's quantile.

    On the arcsine scale a share's error does not depend on the share, so an engine that has hardly
    visited a tail cannot seem sure of it.
    """
    cut = quantiles(a.draws, a.logs, [tail])[0]
    below = [1.0 * (s.logs <= cut) for s in (a, b)]
    first, second = (s.draws.weights @ each for s, each in zip((a, b), below, strict=True))
    effective = [effective_draws(s.draws, each) for s, each in zip((a, b), below, strict=True)]
    angles = np.arcsin(np.sqrt(np.clip([first, second], 0, 1)))
    errors = SDS_PER_ANGLE * np.sqrt(1 / effective[0] + 1 / effective[1]) / 2
    return [
        Difference(
            f"{name}: tails",
            f"the {tail:.0%} quantile of {name}",
            SDS_PER_ANGLE * (angles[0, i] - angles[1, i]),
            errors[i],
            f"{b.name} has {second[i]:.1%} of its mass below that of {a.name}",
        )
        for i, name in enumerate(problem.names)
    ]


def correlation_differences(problem: Problem, a: LogDraws, b: LogDraws) -> list[Difference]:
    """Differences of correlations, on Fisher's scale."""
    differences = []
    standard = a.standard, b.standard
    for i, name in enumerate(problem.names[:-1]):
        (first, first_error), (second, second_error) = (
            _correlations(s.draws, z[:, [i]], z[:, i + 1 :])
            for s, z in zip((a, b), standard, strict=True)
        )
        with np.errstate(divide="ignore", invalid="ignore"):  # Two copies of one column give ±1.
            sizes = np.arctanh(second) - np.arctanh(first)
            errors = np.hypot(first_error / (1 - first**2), second_error / (1 - second**2))
        differences += [
            Difference(
                "correlations",
                f"the correlation of {name} and {partner}",
                sizes[j],
                errors[j],
                f"{second[j]:.2f} in {b.name} and {first[j]:.2f} in {a.name}",
            )
            for j, partner in enumerate(problem.names[i + 1 :])
        ]
    return differences


def _correlations(draws: Draws, one: Matrix, others: Matrix) -> tuple[Vector, Vector]:
    """The correlation of one standardised column with each of some others, and its error."""
    correlation = draws.weights @ (one * others)
    return correlation, mean_error(draws, one * others - correlation * (one**2 + others**2) / 2)
