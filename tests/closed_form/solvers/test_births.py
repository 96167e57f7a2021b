"""The shipped model of 7,305 days, at a size that the dense solver is too slow to vouch for."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpbayes.closed_form import ClosedFormEngine
from gpbayes.spec.model import Model
from gpbayes.spec.model_file import read_study
from gpbayes.tables.bind import bind

MODEL = Path(__file__).parents[3] / "models" / "births.toml"


@pytest.fixture(scope="module")
def study():
    return read_study(MODEL)


@pytest.fixture(scope="module")
def engine(study):
    return ClosedFormEngine(bind(study.model, study.data))


@pytest.fixture(scope="module")
def optimum(engine):
    return engine.optimise(0)


def durbin_log_likelihood(covariances, y):
    """Each row given those before it (Brockwell and Davis, Proposition 5.2.1)."""
    weights, variance, total = np.empty(0), covariances[0], 0.0
    for row in range(len(y)):
        if row:
            partial = (covariances[row] - weights @ covariances[1:row]) / variance
            weights = np.append(partial, weights - partial * weights[::-1])
            variance *= 1 - partial**2
        total -= (np.log(2 * np.pi * variance) + (y[row] - weights @ y[:row]) ** 2 / variance) / 2
    return total


def test_the_optimum_has_a_yearly_term_sharp_enough_for_holidays(engine, optimum):
    assert engine.solver == "toeplitz"
    assert optimum.converged
    assert not optimum.on_boundary
    named = engine.problem.named(optimum.values)
    # The figure of the next test, which the trend's kernel moves by a few per cent.
    assert named["yearly.lengthscale"] == pytest.approx(0.028, rel=0.05)


def test_under_a_smooth_trend_the_yearly_lengthscale_is_the_known_one(study):
    kernel = "rbf() + periodic(period='1 year') + periodic(period='1 week')"
    engine = ClosedFormEngine(bind(Model("date", "births", kernel), study.data))
    named = engine.problem.named(engine.maximum_likelihood(0).values)
    assert named["term2.lengthscale"] == pytest.approx(0.028, abs=0.0005)


def test_the_likelihood_at_the_optimum_is_that_of_durbins_recursion(study, engine, optimum):
    births = pd.read_csv(study.data)["births"].to_numpy()
    named = engine.problem.named(optimum.values)
    lag = np.arange(len(births)) * named["weekly.period"] / 7
    r = np.sqrt(5) * lag / named["trend.lengthscale"]
    covariances = named["trend.amplitude"] ** 2 * (1 + r + r**2 / 3) * np.exp(-r)
    for term in ("yearly", "weekly"):
        sine = np.sin(np.pi * lag / named[f"{term}.period"]) / named[f"{term}.lengthscale"]
        covariances += named[f"{term}.amplitude"] ** 2 * np.exp(-2 * sine**2)
    covariances[0] += named["noise"] ** 2
    expected = durbin_log_likelihood(covariances, births - births.mean())
    assert optimum.log_likelihood == pytest.approx(expected, abs=1e-5)
