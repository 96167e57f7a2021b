"""The kernel of `auto` on an evenly spaced series, fitted in under a millisecond.

Setting its priors takes some hundred thousand fits, so `priors.py` uses this in place of an engine.
Times are in steps and y is centred. `theta` holds the logs of the parameters in `PRIORS`.
"""

import numpy as np
from numba import njit
from scipy.special import ndtri

DECILES = np.arange(1, 10) / 10
NORMAL_DECILES = ndtri(DECILES)
STEP = 1e-4  # Of a finite difference.
compiled = njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@compiled
def by_lag(theta, period, count):
    """The covariance of the stationary terms at each lag, and its derivatives."""
    _, noise, season, shape, drift, slow, slow_length, short, short_length = np.exp(theta)
    values, slopes = np.empty(count), np.zeros((len(theta), count))
    for lag in range(count):
        phase = 2 * (np.sin(np.pi * lag / period) / shape) ** 2
        cycle = season**2 * np.exp(-phase - lag / drift) if period > 1 else 0.0
        r = np.sqrt(3) * lag / slow_length
        decay, rough = slow**2 * np.exp(-r), short**2 * np.exp(-lag / short_length)
        values[lag] = cycle + (1 + r) * decay + rough
        slopes[2, lag], slopes[3, lag] = 2 * cycle, 2 * phase * cycle
        slopes[4, lag] = lag / drift * cycle
        slopes[5, lag], slopes[6, lag] = 2 * (1 + r) * decay, r**2 * decay
        slopes[7, lag], slopes[8, lag] = 2 * rough, lag / short_length * rough
    values[0] += noise**2
    slopes[1, 0] = 2 * noise**2
    return values, slopes


@compiled
def line(theta, rows, count):
    """The trend's one basis function."""
    return np.exp(theta[0]) * (np.arange(count) - (rows - 1) / 2) / np.sqrt((rows**2 - 1) / 12)


@compiled
def inverted(column, basis):
    """The inverse and log determinant of Toeplitz(column) + basis basis', after Trench (1964)."""
    n = len(column)
    a, before, error, log_det = np.zeros(n), np.zeros(n), column[0], np.log(column[0])
    a[0] = 1
    for i in range(1, n):  # Durbin's recursion.
        reflection = 0.0
        for j in range(i):
            reflection -= a[j] * column[i - j] / error
            before[j] = a[j]
        for j in range(1, i + 1):
            a[j] += reflection * before[i - j]
        error *= 1 - reflection**2
        log_det += np.log(error)
    inverse, first, last = np.empty((n, n)), a / error, a[::-1].copy()
    inverse[0], inverse[:, 0] = first, first
    for i in range(1, n):
        above, row = inverse[i - 1], inverse[i, 1:]
        for j in range(n - 1):
            row[j] = above[j] + first[i] * a[j + 1] - first[n - i] * last[j]
    solved = inverse @ basis
    gain = 1 + solved @ basis
    for i in range(n):  # Sherman and Morrison's update.
        row, share = inverse[i], solved[i] / gain
        for j in range(n):
            row[j] -= share * solved[j]
    return inverse, log_det + np.log(gain)


@compiled
def objective(theta, y, period, modes, sds):
    """The negative log posterior, its gradient, and the log likelihood up to a constant."""
    n = len(y)
    (column, slopes), basis = by_lag(theta, period, n), line(theta, n, n)
    inverse, log_det = inverted(column, basis)
    weights, diagonals = inverse @ y, np.zeros(n)
    for i in range(n):
        row, later = inverse[i, i:], weights[i:]
        for j in range(n - i):
            diagonals[j] += row[j] - weights[i] * later[j]
    diagonals[0] /= 2
    gradient = slopes @ diagonals
    gradient[0] = basis @ (inverse @ basis) - (basis @ weights) ** 2
    z, log_likelihood = (theta - modes) / sds, -(weights @ y + log_det) / 2
    return z @ z / 2 - log_likelihood, gradient + z / sds, log_likelihood


@compiled
def fitted(theta, y, period, modes, sds):
    """The MAP by BFGS from `theta`."""
    value, gradient, _ = objective(theta, y, period, modes, sds)
    inverse = np.diag(1 / (sds**-2 + 8))
    for _ in range(80):
        step = -inverse @ gradient
        if not step @ gradient < -1e-4:
            break
        step /= max(1, np.abs(step).max())
        for _ in range(12):
            found = objective(theta + step, y, period, modes, sds)
            if found[0] < value:
                break
            step *= 0.4
        else:
            break
        change = found[1] - gradient
        theta, (value, gradient, _) = theta + step, found
        if step @ change > 0:
            turn = np.eye(len(theta)) - np.outer(step, change) / (step @ change)
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / (step @ change)
    return theta


@compiled
def errors(theta, y, period, future, centre, logged):
    """A forecast's mean absolute error, its CRPS, and the coverage of its 95% intervals."""
    n, steps = len(y), len(future)
    column, basis = by_lag(theta, period, n + steps)[0], line(theta, n, n + steps)
    inverse, sums = inverted(column[:n], basis[:n])[0], np.zeros(3)
    for t in range(n, n + steps):
        cross, outcome = column[t : t - n : -1] + basis[t] * basis[:n], future[t - n]
        weights = inverse @ cross
        mean = centre + weights @ y
        sd = np.sqrt(max(column[0] + basis[t] ** 2 - weights @ cross, 0))
        deciles = mean + sd * NORMAL_DECILES
        misses = outcome - (np.exp(deciles) if logged else deciles)
        sums[0] += abs(misses[4])
        sums[1] += 2 * np.mean(misses * (DECILES - (misses < 0)))
        sums[2] += abs((np.log(outcome) if logged else outcome) - mean) < 1.96 * sd
    return sums / steps


@compiled
def sensitivity(theta, y, period, modes, sds, future, centre, logged):
    """At a MAP, the objective's Hessian, and the gradient of the absolute error plus the CRPS."""
    hessian, slopes = np.empty((len(theta), len(theta))), np.empty(len(theta))
    gradient = objective(theta, y, period, modes, sds)[1]
    error = errors(theta, y, period, future, centre, logged)[:2].sum()
    for i, moved in enumerate(theta + STEP * np.eye(len(theta))):
        hessian[i] = (objective(moved, y, period, modes, sds)[1] - gradient) / STEP
        slopes[i] = (errors(moved, y, period, future, centre, logged)[:2].sum() - error) / STEP
    return (hessian + hessian.T) / 2, slopes
