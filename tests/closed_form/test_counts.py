"""The predictive distribution of a count, against SciPy's distributions on a fine grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax

from gpbayes.closed_form import counts
from gpbayes.closed_form.families import Bernoulli, NegativeBinomial, Poisson
from gpbayes.closed_form.mixture import Mixture

GRID = np.linspace(-9, 9, 6001)
WEIGHTS = softmax(-(GRID**2) / 2)


def normal(mean, sd):
    return Mixture(np.ones(1), np.full((1, 1), float(mean)), np.full((1, 1), float(sd) ** 2))


def given_rate(rate, size):
    return stats.nbinom(size, size / (size + rate)) if size else stats.poisson(rate)


def test_a_log_normal_rate_gives_the_known_moments():
    found = counts.count(normal(np.log(100), 0.1), Poisson(), None)
    assert_allclose([*found.mean, *found.variance], [100.501252, 202.012982], atol=1e-6)


@given(st.floats(-3, 8), st.floats(0.01, 2), st.sampled_from([None, 0.5, 15]))
def test_the_interval_and_the_scores_match_quadrature(mean, sd, size):
    eta, family = normal(mean, sd), NegativeBinomial(size) if size else Poisson()
    exact = given_rate(np.exp(mean + sd * GRID), size)
    found = counts.count(eta, family, 0.9)
    assert_allclose(found.mean, WEIGHTS @ exact.mean(), rtol=1e-6)
    assert_allclose(
        found.variance, WEIGHTS @ (exact.var() + (exact.mean() - found.mean) ** 2), rtol=1e-5
    )
    for end, tail in ((found.lower, 0.05), (found.upper, 0.95)):
        assert WEIGHTS @ exact.cdf(end - 1) - 5e-4 < tail <= WEIGHTS @ exact.cdf(end) + 5e-4
        assert_allclose(counts.at_most(end, eta, family), WEIGHTS @ exact.cdf(end), atol=5e-4)
        found_height = counts.log_probability(end, eta, family)
        assert_allclose(found_height, np.log(WEIGHTS @ exact.pmf(end)), atol=2e-3)


def test_pooling_many_draws_keeps_the_interval():
    rng = np.random.default_rng(0)
    means, sds, sizes = (
        rng.normal(4, 0.1, (60, 1)),
        rng.lognormal(-1.5, 0.2, (60, 1)),
        rng.lognormal(2, 0.4, (60, 1)),
    )
    found = counts.count(Mixture(np.full(60, 1 / 60), means, sds**2), NegativeBinomial(sizes), 0.95)
    rates = np.exp(means + sds * GRID[::20])
    exact = stats.nbinom(sizes, sizes / (sizes + rates))
    reached = [
        20 * exact.cdf(end).mean(axis=0) @ WEIGHTS[::20] for end in (found.upper - 1, found.upper)
    ]
    assert reached[0] - 1e-3 < 0.975 < reached[1] + 1e-3


@pytest.mark.parametrize(("mean", "sd"), [(0.3, 0.5), (-4, 2), (2, 8)])
def test_a_label_has_the_mean_probability(mean, sd):
    p, eta = WEIGHTS @ expit(mean + sd * GRID), normal(mean, sd)
    assert_allclose(counts.probability(eta).means, p, atol=1e-5)
    assert_allclose(counts.at_most(np.zeros(1), eta, Bernoulli()), 1 - p, atol=1e-5)
    assert_allclose(counts.log_probability(np.ones(1), eta, Bernoulli()), np.log(p), atol=2e-3)
    ends = counts.label(np.array([p]), 0.8)
    assert_allclose([*ends.lower, *ends.upper], stats.bernoulli(p).interval(0.8))
