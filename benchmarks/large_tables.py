"""Simulated tables of any size, and the models that the solver benchmarks fit to them."""

import numpy as np
import pandas as pd

import gpbayes as gb

SEASONAL = "rbf('lon', 'lat', isotropic=True) * periodic('week', period=52) * rbf('week')"
COUNTS = gb.Model(y="y", kernel=f"{SEASONAL} + group('site')", likelihood="negative_binomial")
# The scales in space, within the year and between years. The second kind of field forgets within
# months and hardly links its sites, as fitted measles counts do, so its rank is high.
SMOOTH, EPIDEMIC = (2.0, 1.1, 150.0), (0.3, 1.0, 16.0)
DISPERSION = 15


def series(rows, regular=False):
    """Forty sinusoids and noise, at about 100 rows a cycle."""
    rng = np.random.default_rng(0)
    t = np.arange(rows) / 16 if regular else np.sort(rng.uniform(0, rows / 16, rows))
    y = rng.normal(0, 0.5, rows)
    for frequency, phase in zip(rng.exponential(0.7, 40), rng.uniform(0, 7, 40), strict=True):
        y += np.sin(frequency * t + phase) / (1 + frequency**2)
    return pd.DataFrame({"t": t, "y": y})


def panel(sites, weeks, scales=SMOOTH, gaps=True):
    """Weekly counts on a 5 × 5 square; with gaps, about 14% are missing in runs."""
    rng = np.random.default_rng(0)
    places, lags = rng.uniform(0, 5, (sites, 2)), np.subtract.outer(*[np.arange(weeks)] * 2)
    space, season, drift = scales
    in_space = np.exp(-0.5 * ((places[:, None] - places) ** 2).sum(axis=-1) / space**2)
    in_time = np.exp(-2 * (np.sin(np.pi * lags / 52) / season) ** 2 - 0.5 * (lags / drift) ** 2)
    field = _root(in_space) @ rng.normal(size=(sites, weeks)) @ _root(in_time).T
    mean = rng.uniform(10, 80, (sites, 1)) * np.exp(field)
    y = rng.negative_binomial(DISPERSION, DISPERSION / (DISPERSION + mean)).astype(float)
    for row in y if gaps else ():
        for start in rng.integers(0, weeks, weeks // 46):
            row[start : start + rng.integers(2, 13)] = np.nan
    site, week = np.indices(y.shape).reshape(2, -1)
    lon, lat = places[site].T
    return pd.DataFrame({"site": site, "lon": lon, "lat": lat, "week": week, "y": y.ravel()})


def _root(covariance):
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0))
