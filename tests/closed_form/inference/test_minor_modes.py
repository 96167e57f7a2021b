from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpbayes.closed_form import ClosedFormEngine
from gpbayes.spec.model import Model
from gpbayes.tables.bind import bind
from tests.agreement.simulated import simulate


def engine(name, kernel):
    """On a simulated table whose posterior is known to have a mode that is easily missed."""
    table = pd.read_csv(Path(__file__).parents[2] / f"data/minor_modes/{name}.csv")
    return ClosedFormEngine(bind(Model(list(table.columns[:-1]), "y", kernel), table))


@pytest.mark.parametrize("seed", range(2))
def test_mass_where_one_column_explains_the_noise_is_found(seed):
    """On 22 noisy rows of three inputs, a very short third lengthscale is a second mode."""
    draws = engine("one_column", "rbf()").sample(4000, seed)
    log_noise = np.log(draws.flat[:, -1])
    sd = np.sqrt(np.cov(log_noise, aweights=draws.weights))
    assert sd == pytest.approx(0.55, abs=0.15)  # As NUTS finds. The main mode alone gives 0.17.


@pytest.mark.parametrize(
    ("table", "kernel", "height"),
    [("eleven_rows", "matern52()", -16.55), ("almost_no_noise", "rational_quadratic()", 322.60)],
)
def test_the_map_is_found_where_short_lengthscales_replace_the_noise(table, kernel, height):
    """The heights are those that PyMC's search reaches."""
    found = engine(table, kernel).optimise(0)
    assert found.log_posterior > height - 0.01


@pytest.mark.parametrize(("seed", "height"), [(12106, 351.988), (12181, 180.974)])
def test_the_map_is_found_where_a_term_all_but_vanishes(seed, height):
    """The heights are those that PyMC's search reaches."""
    found = ClosedFormEngine(bind(*simulate(seed)[:2])).optimise(0)
    assert found.log_posterior > height - 0.01


def test_a_little_mass_without_noise_is_found_on_few_rows():
    draws = engine("periodic", "periodic(period=6872.795970198686)").sample(4000, 0)
    covariance = np.cov(np.log(draws.flat).T, aweights=draws.weights)
    correlation = covariance[0, 2] / np.sqrt(covariance[0, 0] * covariance[2, 2])
    assert correlation == pytest.approx(0.36, abs=0.05)  # By quadrature; 0.25 without that mass.
