import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

from gpbayes.closed_form.mixture import Mixture


def test_the_variance_includes_the_spread_of_the_means():
    mixture = Mixture(np.full(2, 0.5), np.array([[1.0], [3.0]]), np.full((2, 1), 0.25))
    assert_allclose(mixture.moments(), [[2], [1.25]])


@given(st.integers(0, 1000), st.integers(1, 30), st.floats(0.001, 0.999), st.floats(0, 20))
def test_quantiles_invert_the_distribution_function(seed, components, probability, apart):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(components))
    means, sds = rng.normal(0, apart, (components, 40)), rng.lognormal(0, 1, (components, 40))
    found = Mixture(weights, means, sds**2).quantile(probability)
    assert_allclose(weights @ norm.cdf(found, means, sds), probability, atol=1e-4)


def test_components_without_variance_are_point_masses():
    mixture = Mixture(np.array([0.3, 0.7]), np.array([[1.0], [3.0]]), np.zeros((2, 1)))
    assert_allclose([mixture.quantile(0.1), mixture.quantile(0.9)], [[1], [3]])
