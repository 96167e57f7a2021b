import numpy as np
import pytest
from statsmodels.regression.linear_model import OLS

from gpbayes.assess.baselines import least_squares, naive


@pytest.mark.parametrize("degree", [1, 2])
def test_least_squares_forecasts_as_statsmodels_does(degree):
    times, ahead = np.arange(20.0), np.array([21.0, 30.0])
    y = np.random.default_rng(0).standard_normal(20).cumsum()
    peer = OLS(y, np.vander(times, degree + 1)).fit().get_prediction(np.vander(ahead, degree + 1))
    mean, sd = least_squares(times + 1.7e9, y, ahead + 1.7e9, degree)
    assert mean == pytest.approx(peer.predicted_mean)
    assert sd == pytest.approx(peer.se_obs)


def test_seasonal_naive_repeats_the_last_cycle_and_widens_with_each():
    y = np.array([1, 5, 3, 3, 7, 5.0])
    mean, sd = naive(np.arange(6.0), y, np.array([6, 8, 9, 13.0]), period=3)
    assert mean.tolist() == [3, 5, 3, 7]
    assert sd == pytest.approx(2 * np.sqrt([1, 1, 2, 3]))


def test_without_a_season_the_naive_forecast_is_a_random_walk():
    mean, sd = naive(np.arange(4.0), np.array([0, 1, 0, 1.0]), np.array([4, 7.0]), period=None)
    assert (mean.tolist(), sd.tolist()) == ([1, 1], [1, 2])
