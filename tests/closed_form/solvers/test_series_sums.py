"""Slopes and contrasts by the smoother, against a solve for each with the dense solver."""

import numpy as np
import pandas as pd
import pytest

import gpbayes as gb
from gpbayes.closed_form.functionals import LinearFunctionals
from gpbayes.closed_form.solvers import series_sums

ROUGH = "matern32('t', lengthscale=9, amplitude=2)"
SMOOTH = "rbf('t', lengthscale=40, amplitude=3)"
SEASON = "periodic('t', period=7, lengthscale=0.9, amplitude=1) * matern52('t', lengthscale=90)"
WEATHER = "matern12('t', lengthscale=0.5, amplitude=0.4)"
BY_ARM = "matern52('t', lengthscale=20, amplitude=1) * group('arm')"


def table(seed, regular):
    rng = np.random.default_rng(seed)
    t = np.arange(300.0) if regular else rng.uniform(0, 300, 300).round()  # With ties.
    dose, arm = rng.lognormal(size=300), rng.choice(["a", "b", "c"], 300)
    f = np.sin(t / 9) + np.cos(2 * np.pi * t / 7) / 2 + np.log(dose) / 3 + (arm == "b") / 2
    columns = {"y": rng.normal(f, 0.3), "count": rng.poisson(np.exp(3 + f / 2))}
    return pd.DataFrame({"t": t, "dose": dose, "arm": arm} | columns)


def rows(data):
    """The table's own, some between them, and some beyond both ends."""
    others = data[:6].assign(t=[-40, -0.01, 17.3, 17.30001, 299.5, 420])
    return pd.concat([data, others], ignore_index=True)


def both(monkeypatch, model, data, solver, smoothed=True, **asked):
    """The predictions by one solve a row, and by the smoother."""
    expected = gb.fit(model, data, method="map", solver="dense").predict(rows(data), **asked)
    fit = gb.fit(model, data, method="map", solver=solver)
    monkeypatch.setattr(series_sums, "MIN_ROWS", 0)
    if smoothed:
        monkeypatch.delattr(LinearFunctionals, "moments")
    return expected, fit.predict(rows(data), **asked)


def assert_same(expected, found, tolerance=1e-4):
    assert (abs(found["mean"] - expected["mean"]) <= tolerance * expected["sd"] + 1e-9).all()
    assert found["sd"].to_numpy() == pytest.approx(expected["sd"], rel=tolerance, abs=1e-6)


@pytest.mark.parametrize(
    ("kernel", "solver", "regular", "asked"),
    [
        (ROUGH, "state_space", False, {}),
        (SMOOTH, "toeplitz", True, {}),
        (f"{SMOOTH} + {SEASON} + {ROUGH}", "series", False, {}),
        (f"{SMOOTH} + {BY_ARM}", "series", False, {}),
        (f"{SMOOTH} + {WEATHER}", "series", True, {"term": "term1"}),
    ],
)
@pytest.mark.parametrize("covariates", [[], ["log(dose)", "t"]])
def test_slopes(monkeypatch, kernel, solver, regular, asked, covariates):
    model = gb.Model(y="y", kernel=kernel, noise=0.3, covariates=covariates)
    assert_same(*both(monkeypatch, model, table(1, regular), solver, slope="t", **asked))


def test_slopes_of_a_log_rate(monkeypatch):
    model = gb.Model(y="count", kernel=f"{ROUGH} + {SEASON}", likelihood="poisson", mean=3)
    assert_same(*both(monkeypatch, model, table(2, False), "series", slope="t"), tolerance=2e-3)


def test_slopes_among_outliers(monkeypatch):
    data = table(6, True)
    data.loc[::23, "y"] += 2
    model = gb.Model(y="y", kernel=ROUGH, likelihood="student_t", df=3, noise=0.3)
    assert_same(*both(monkeypatch, model, data, "state_space", slope="t"), tolerance=2e-3)


def test_a_contrast_over_a_short_lag_keeps_its_sd_without_noise(monkeypatch):
    data = table(7, True).assign(y=lambda frame: np.sin(frame["t"] / 500))
    model = gb.Model(y="y", kernel="matern52('t', lengthscale=500, amplitude=1)", noise=1e-4)
    before = rows(data).assign(t=lambda frame: frame["t"] - 7)
    found = both(monkeypatch, model, data, "state_space", smoothed=False, minus=before)
    assert_same(*found, tolerance=1e-2)


def test_contrasts_at_one_time(monkeypatch):
    data = table(3, False)
    model = gb.Model(y="y", kernel=f"{WEATHER} + {BY_ARM}", noise=0.3, covariates=["dose"])
    control = rows(data).assign(arm="a", dose=1.0)
    assert_same(*both(monkeypatch, model, data, "series", minus=control))


@pytest.mark.parametrize("lag", [1e-3, 1, 50])
def test_contrasts_across_time_take_a_solve_each(monkeypatch, lag):
    data = table(4, True)
    model = gb.Model(y="y", kernel=f"{WEATHER} + {ROUGH}", noise=0.3, covariates=["dose"])
    before = rows(data).assign(t=lambda frame: frame["t"] - lag)
    assert_same(*both(monkeypatch, model, data, "state_space", smoothed=False, minus=before))


def test_a_label_that_the_table_lacks_keeps_its_prior(monkeypatch):
    data = table(5, False)
    model = gb.Model(y="y", kernel=f"{ROUGH} + group('arm', amplitude=0.7)", noise=0.3)
    new = rows(data).assign(arm="d")
    assert_same(*both(monkeypatch, model, data, "state_space", smoothed=False, minus=new))
