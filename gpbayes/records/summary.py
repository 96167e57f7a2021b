"""Summaries of draws and their Monte Carlo error, for weighted draws and Markov chains alike.

A *quantity* is any function of the draws, given as a matrix with a row for each row of
`Draws.flat` and a column for each quantity.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpbayes.records import chains
from gpbayes.records.chains import TAILS
from gpbayes.records.engine import Draws
from gpbayes.tables.arrays import Matrix, Vector


@dataclass(frozen=True)
class Summary:
    """One hyperparameter's posterior, on its natural scale."""

    mean: float
    sd: float
    mcse: float  # Of the mean.
    ess: float  # Bulk ESS for chains; 1 / Σ weight² for independent draws.
    ess_tail: float
    lower: float  # Equal-tailed, at the level asked for.
    median: float
    upper: float
    r_hat: float | None  # Rank-normalised and split; None for independent draws.


def summarise(draws: Draws, names: Sequence[str], level: float = 0.95) -> dict[str, Summary]:
    """Summarise each parameter.

    Parameters
    ----------
    draws
        Weighted draws, Markov chains or a point estimate.
    names
        One for each parameter, as in `Problem.names`.
    level
        The probability between `Summary.lower` and `Summary.upper`.
    """
    if not names:
        return {}
    values = draws.flat
    mean, sd = moments(draws, values)
    interval = quantiles(draws, values, ((1 - level) / 2, 0.5, (1 + level) / 2))
    tail = [effective_draws(draws, 1.0 * (values <= q)) for q in quantiles(draws, values, TAILS)]
    r_hat: Sequence[float | None]
    if independent(draws):
        bulk, r_hat = np.full(len(names), _kish(draws)), [None] * len(names)
    else:
        bulk, r_hat = chains.bulk_ess(draws.values), chains.r_hat(draws.values).tolist()
    table = np.array([mean, sd, mean_error(draws, values), bulk, np.minimum(*tail), *interval])
    return {
        name: Summary(*row, r_hat=mixing)  # type: ignore[misc]
        for name, row, mixing in zip(names, table.T.tolist(), r_hat, strict=True)
    }


def independent(draws: Draws) -> bool:
    """Whether the draws are known not to come from Markov chains."""
    return draws.log_weights is not None or draws.method in ("importance", "point")


def moments(draws: Draws, quantities: Matrix) -> tuple[Vector, Vector]:
    """The posterior mean and sd of each quantity."""
    weights = draws.weights
    mean = weights @ quantities
    return mean, np.sqrt(weights @ (quantities - mean) ** 2)


def quantiles(draws: Draws, quantities: Matrix, probabilities: Sequence[float]) -> Matrix:
    """Posterior quantiles: (probability, quantity)."""
    return np.quantile(
        quantities, probabilities, axis=0, weights=draws.weights, method="inverted_cdf"
    )


def mean_error(draws: Draws, quantities: Matrix) -> Vector:
    """The Monte Carlo standard error of each quantity's posterior mean."""
    error: Vector = moments(draws, quantities)[1] / np.sqrt(effective_draws(draws, quantities))
    return error


def effective_draws(draws: Draws, quantities: Matrix) -> Vector:
    """How many independent, equally weighted draws would estimate each mean as well."""
    mean, sd = moments(draws, quantities)
    varies = np.ptp(quantities, axis=0) * sd > 0
    standard = np.where(varies, quantities - mean, 0) / np.where(varies, sd, 1)
    if not independent(draws):
        return chains.mean_ess(standard.reshape(*draws.values.shape[:2], -1))
    if draws.replicates is None:  # The delta method, for a self-normalised estimate.
        variance = draws.weights**2 @ standard**2
    else:
        variance = (len(draws.replicates) - 1) * (draws.replicates @ standard).var(axis=0)
        # Control variates can hide the error of a tail's mass, which is one draw's at the least.
        variance = np.maximum(variance, np.square(draws.weights[:, None] * standard).max(axis=0))
    return 1 / np.where(varies, np.maximum(variance, 1e-12), 1 / _kish(draws))


def _kish(draws: Draws) -> float:
    """The effective sample size of weighted draws (Kish, 1965)."""
    return float(1 / np.sum(draws.weights**2))
