"""Simulate weekly case counts at health facilities. It does not import gpbayes.

    python benchmarks/surveillance.py

writes data/surveillance.csv and data/surveillance_sites.csv. The setting follows the R package
weave: negative binomial counts whose log mean is a site's baseline plus a field of unit variance,
with covariance RBF(space) × periodic(week) × RBF(week).
"""

from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(__file__).parent.parent / "data"
SIDE, PERIOD = 5.0, 52
TRUTH = {"space": 2.0, "periodic": 1.1, "long term": 150.0, "dispersion": 15.0}
BUSY, QUIET = (10, 80), (0.3, 3)  # The range of the sites' baseline counts.
MISSING, SHORTEST_GAP, LONGEST_GAP = 0.14, 2, 12


def simulate(
    seed: int, sites: int = 20, weeks: int = 156, baselines: tuple[float, float] = BUSY
) -> pd.DataFrame:
    """Every site and week, with the true `rate`, the `count`, and `cases`: the count or a blank."""
    rng = np.random.default_rng(seed)
    places = rng.uniform(0, SIDE, (sites, 2)).round(3)
    week = np.arange(1, weeks + 1)
    lags = week[:, None] - week
    in_space = np.exp(-((places[:, None] - places) ** 2).sum(axis=2) / (2 * TRUTH["space"] ** 2))
    in_time = np.exp(
        -2 * np.sin(np.pi * lags / PERIOD) ** 2 / TRUTH["periodic"] ** 2
        - lags**2 / (2 * TRUTH["long term"] ** 2)
    )
    field = _root(in_space) @ rng.normal(size=(sites, weeks)) @ _root(in_time)
    rate = rng.uniform(*baselines, (sites, 1)) * np.exp(field)
    count = rng.negative_binomial(TRUTH["dispersion"], 1 / (1 + rate / TRUTH["dispersion"]))
    missing = np.zeros((sites, weeks), dtype=bool)
    while missing.mean() < MISSING:
        length = rng.integers(SHORTEST_GAP, LONGEST_GAP + 1)
        start = rng.integers(weeks - length + 1)
        missing[rng.integers(sites), start : start + length] = True
    return pd.DataFrame(
        {
            "site": np.repeat([f"F{number:02}" for number in range(1, sites + 1)], weeks),
            "lon": places[:, 0].repeat(weeks),
            "lat": places[:, 1].repeat(weeks),
            "week": np.tile(week, sites),
            "cases": pd.Series(count.ravel(), dtype="Int64").mask(missing.ravel()),
            "count": count.ravel(),
            "rate": rate.ravel(),
        }
    )


def _root(covariance: np.ndarray) -> np.ndarray:
    """The symmetric root, which unlike the eigenvectors is the same on every machine."""
    variances, directions = np.linalg.eigh(covariance)
    return (directions * np.sqrt(variances.clip(0))) @ directions.T


if __name__ == "__main__":
    table = simulate(0)
    table[["site", "week", "cases"]].to_csv(DATA / "surveillance.csv", index=False)
    positions = table[["site", "lon", "lat"]].drop_duplicates()
    positions.to_csv(DATA / "surveillance_sites.csv", index=False)
