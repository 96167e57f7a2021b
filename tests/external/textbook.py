"""A small Gaussian process written out in NumPy: the outside implementation that gets audited."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

import gpbayes as gb
from gpbayes.tables.bind import bind

X = np.array([3.0, 8, 14, 20, 25, 55, 62, 70, 78, 85])
Y = np.array([13.9, 16.7, 17.9, 16.4, 18.3, 6.6, 6.0, 10.1, 13.7, 16.7])
DATA = pd.DataFrame({"day": X, "visits": Y})
STATED = {"lengthscale": 12.0, "amplitude": 4.0, "noise": 1.2}
FIXED = gb.Model("day", "visits", gb.rbf(lengthscale=12, amplitude=4), noise=1.2)
FREE = gb.Model(
    "day",
    "visits",
    gb.rbf(lengthscale=gb.Gamma(12, 1), amplitude=gb.Gamma(8, 2)),
    noise=gb.OnVariance(gb.HalfNormal(6)),
)
PROBLEM = bind(FREE, DATA)


def covariance(values, a, b):
    lengthscale, amplitude = (np.asarray(values[n])[..., None, None] for n in list(STATED)[:2])
    return amplitude**2 * np.exp(-0.5 * ((a[:, None] - b) / lengthscale) ** 2)


def of_data(values):
    noise = np.asarray(values["noise"])[..., None, None]
    return covariance(values, X, X) + noise**2 * np.eye(len(X))


def log_likelihood(values):
    matrix, residual = of_data(values), Y - Y.mean()
    misfit = np.linalg.solve(matrix, residual) @ residual
    return -0.5 * (misfit + np.linalg.slogdet(matrix)[1] + len(X) * np.log(2 * np.pi))


def predict(values, days):
    across = covariance(values, days, X)
    gain = across @ np.linalg.inv(of_data(values))
    variance = np.asarray(values["amplitude"])[..., None] ** 2 - (gain * across).sum(-1)
    return Y.mean() + gain @ (Y - Y.mean()), np.sqrt(variance)


def predictions(values=STATED, days=None):
    days = np.linspace(0, 90, 23) if days is None else days
    mean, sd = predict(values, days)
    return pd.DataFrame({"day": days, "mean": mean, "sd": sd})


@cache
def posterior():
    """Exact, independent draws for `FREE`, by rejection from the prior, in Stan's usual names."""
    rng, count = np.random.default_rng(0), 40_000
    values = {
        "lengthscale": rng.gamma(12, 1, count),
        "amplitude": rng.gamma(8, 1 / 2, count),
        "noise": np.sqrt(stats.halfnorm(scale=6).rvs(count, rng)),
    }
    heights = log_likelihood(values)
    kept = pd.DataFrame(values)[rng.random(count) < np.exp(heights - heights.max())][:4_000]
    return pd.DataFrame(
        {"rho": kept.lengthscale, "alpha": kept.amplitude, "sigma": kept.noise**2}
    ).reset_index(drop=True)


RENAME = {"rho": "lengthscale", "alpha": "amplitude", "sigma": "noise**2"}


class Textbook:
    def log_likelihood(self, values):
        return log_likelihood(values)

    def predictive_mean(self, values, x):
        return predict(values, x[:, 0])[0]

    def predictive_sd(self, values, x):
        return predict(values, x[:, 0])[1]
