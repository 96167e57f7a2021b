"""The program that sets the priors has a model of its own, which must be the one that is built."""

import numpy as np
import pandas as pd
import pytest

import gpbayes as gb
from benchmarks import quick_series
from gpbayes.auto.choice import choose
from gpbayes.auto.series import PRIORS
from gpbayes.tables.reading import read_table

FITTED_NAMES = {
    "season.shape": "season.periodic.lengthscale",
    "season.drift": "season.matern12.lengthscale",
}


def test_its_likelihood_and_its_mode_are_those_of_the_built_model(monkeypatch):
    for name in ("by_lag", "line", "inverted", "objective"):  # Compiling would take seconds.
        monkeypatch.setattr(quick_series, name, getattr(quick_series, name).py_func)
    t = np.arange(40)
    y = t / 9 + 2 * np.sin(np.pi * t / 2) + 0.3 * np.random.default_rng(0).normal(size=40) - 3
    best = choose(gb.Model("t", "y", "auto"), read_table(pd.DataFrame({"t": t, "y": y}))).best
    names = [FITTED_NAMES.get(name, name) for name in PRIORS]
    priors = {each.name: each.prior for each in best.problem.free}
    mus, sds = np.transpose([(priors[name].mu, priors[name].sigma) for name in names])
    theta = np.log([best.named[name] for name in names])
    _, gradient, found = quick_series.objective(theta, y - y.mean(), 4, mus - sds**2, sds)
    assert found - 20 * np.log(2 * np.pi) == pytest.approx(best.optimum.log_likelihood)
    assert gradient == pytest.approx(0, abs=0.02)
