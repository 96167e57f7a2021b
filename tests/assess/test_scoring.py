import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from gpbayes.assess.scoring import normal_scores, summary
from gpbayes.spec.model import Transform
from gpbayes.tables.response import Response


def one(mean, sd, y, transform=None):
    arrays = (np.array([value], dtype=float) for value in (mean, sd, y))
    return normal_scores(*arrays, Response("y", transform), 0.95)


@given(st.floats(-100, 100), st.floats(0.01, 100), st.floats(-6, 6))
def test_crps_is_gneiting_and_rafterys_for_a_normal(mean, sd, z):
    exact = sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))
    assert one(mean, sd, mean + sd * z).crps[0] == pytest.approx(exact, rel=0.002)


def test_scores_under_a_transform_are_on_the_original_scale():
    score, forecast = one(2, 0.4, np.log(9), Transform.LOG), stats.lognorm(0.4, scale=np.exp(2))
    below, above = (
        integrate.quad(lambda t: forecast.cdf(t) ** 2, 0, 9),
        integrate.quad(lambda t: forecast.sf(t) ** 2, 9, np.inf),
    )
    assert score.crps[0] == pytest.approx(below[0] + above[0], rel=0.002)
    assert (score.lower[0], score.upper[0]) == pytest.approx(forecast.interval(0.95))
    assert summary(score)["rmse"] == pytest.approx(9 - np.exp(2))


def test_a_forecast_that_overflows_has_no_score():
    assert summary(one(900, 1, 0, Transform.LOG)) == {"rmse": None, "crps": None, "coverage": 0}
