import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from gpbayes.closed_form.inference.pareto import smoothed


@pytest.mark.parametrize("spread", [0.2, 1, 4])
def test_weights_and_k_hat_equal_arviz(spread):
    log_ratios = spread * np.random.default_rng(0).standard_normal(2000)
    expected_weights, expected_k_hat = array_stats.psislw(-log_ratios)
    log_weights, k_hat = smoothed(log_ratios)
    assert_allclose(log_softmax(log_weights), expected_weights)
    assert_allclose(k_hat, expected_k_hat)


def test_too_few_draws_raise_the_alarm():
    assert smoothed(np.arange(10.0))[1] == np.inf
