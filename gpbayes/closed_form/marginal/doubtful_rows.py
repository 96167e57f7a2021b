"""Give the Normal posterior of expectation propagation the shape of the exact one.

Near a row that may or may not be an outlier, EP has the function's mean and sd but not its tails.
So a few such rows get a draw of their noise variance in place of their site, by Gibbs sampling with
the function integrated out. Over many draws, the regressions mix to the right shape.
"""

import numpy as np

from gpbayes.closed_form.marginal.base import Conditioned
from gpbayes.closed_form.marginal.signed_ep import MIN_LEVERAGE, RowSites
from gpbayes.tables.arrays import Indices, Matrix, Vector

MAX_ROWS, SWEEPS = 10, 3
MIN_UNEVENNESS = 0.25  # Below it, a row adds less than 0.2 to the kurtosis of its marginal.
# A site leans on a doubtful row if its pull moves the function there by this many sds. Were that
# row an outlier, and the sd ten times larger, the pull would gain an eighth in log density.
MIN_LEANING, MAX_LEANING_ROWS = 0.05, 30
MAX_OVERSTATEMENT = 1.0  # How far a site may rise above the top of its row's log likelihood.


def doubtful_rows(sites: RowSites) -> Indices:
    """The most doubtful few."""
    return _largest(sites.tilted.unevenness, MIN_UNEVENNESS, MAX_ROWS)


def with_drawn_variances(sites: RowSites, draw: int, draws: int) -> Conditioned:
    """One of so many `draws`. It is EP's own posterior where no row is doubtful."""
    if not len(rows := doubtful_rows(sites)):
        return sites.posterior
    rows = np.append(rows, _leaning_on(sites, rows))
    rows = rows[np.argsort(sites.precision[rows])]  # Negative sites first, so each cavity exists.
    uniforms = np.random.default_rng(draw).random((SWEEPS, len(rows)))
    # The last sweep is a Latin hypercube over the draws, which removes most of their scatter.
    strata = [np.random.default_rng([draws, row]).permutation(draws)[draw] for row in rows]
    uniforms[-1] = (strata + uniforms[-1]) / draws
    try:
        return _gibbs(sites, rows, uniforms).posterior
    except np.linalg.LinAlgError:  # The other rows' negative sites leaned on one that was dropped.
        return sites.posterior


def _leaning_on(sites: RowSites, rows: Indices) -> Indices:
    """The other rows whose sites hold only for as long as these keep the function in place.

    The site of an outlying row has a slope but hardly a top. Left alone, it would drag the
    function far past that row's own y, and every other row would then look like an outlier.
    """
    student, (mean, variance) = sites.student, sites.marginals
    to_top = student.log_density(0 * mean) - student.log_density((sites.y - mean) ** 2)
    overstates = sites.slopes**2 > 2 * sites.precision * (to_top + MAX_OVERSTATEMENT)
    shifts = abs(sites.slopes) * abs(_covariance(sites, rows) / np.sqrt(variance[rows])).max(axis=1)
    shifts[rows] = 0
    return _largest(overstates * shifts, MIN_LEANING, MAX_LEANING_ROWS)


def _largest(scores: Vector, least: float, most: int) -> Indices:
    return np.argsort(-scores)[: min(most, np.count_nonzero(scores > least))]


def _gibbs(sites: RowSites, rows: Indices, uniforms: Matrix) -> RowSites:
    """Each update changes one site, and so the rows' joint Normal by a matrix of rank one."""
    precision, pull = sites.precision.copy(), sites.pull.copy()
    mean, covariance = sites.marginals[0][rows], _covariance(sites, rows)[rows]
    log_masses, noises = (each[:, rows].T for each in sites.tilted.rule)
    for (_, at), uniform in np.ndenumerate(uniforms):
        row, variance, column = rows[at], covariance[at, at], covariance[at].copy()
        if variance <= 0 or precision[row] * variance >= 1:
            raise np.linalg.LinAlgError("A cavity has no positive variance.")
        cavity = variance / (1 - precision[row] * variance)
        miss = sites.y[row] - mean[at] + cavity * (pull[row] - precision[row] * mean[at])
        total = cavity + noises[at]
        logs = log_masses[at] - (miss**2 / total + np.log(total)) / 2
        below = np.exp(logs - logs.max()).cumsum()
        noise = min(noises[at, below.searchsorted(uniform * below[-1])], variance / MIN_LEVERAGE)
        precision[row], pull[row] = 1 / noise, sites.y[row] / noise
        share = noise / (cavity + noise)
        mean += column * (sites.y[row] - share * miss - mean[at]) / variance
        covariance += np.outer(column, column * (share * cavity - variance) / variance**2)
    return sites.changed(precision, pull)


def _covariance(sites: RowSites, rows: Indices) -> Matrix:
    """Of the function at every row with that at some: V - V A⁻¹ V, for the sites' variances V."""
    posterior, inputs = sites.posterior, sites.inputs.index[rows]
    columns = (np.arange(len(sites.inputs))[:, None] == inputs) * posterior.variance[inputs]
    solved = posterior.factor.solve(columns)
    return np.asarray(columns - posterior.variance[:, None] * solved)[sites.inputs.index]
