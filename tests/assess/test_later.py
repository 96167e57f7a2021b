import numpy as np
import pandas as pd
import pytest

import gpbayes as gb
from gpbayes import InputError
from tests.assess.cases import found, quick, scores, wave


def test_later_rows_are_scored_against_the_predictions_that_a_user_gets():
    table = wave().assign(y=lambda table: np.exp(table.y))
    early, late = table[:70], table[70:]
    fit = quick(
        early, transform="log", options={"later": pd.concat([late, late[:1].assign(y=None)])}
    )
    predicted = fit.predict(late)
    inside = late.y.between(predicted.obs_lower.to_numpy(), predicted.obs_upper.to_numpy())
    median = np.sqrt(predicted.obs_lower * predicted.obs_upper).to_numpy()
    assert scores(fit)["later"]["rows"] == 10
    assert scores(fit)["later"]["coverage"] == inside.mean()
    assert scores(fit)["later"]["rmse"] == pytest.approx(np.sqrt(np.mean((late.y - median) ** 2)))
    assert "forecast_miss" not in found(fit)


def test_under_full_bayes_the_intervals_scored_are_those_of_the_predictions():
    table = wave(12)
    fit = gb.fit(gb.Model("x", "y"), table[:8], later=table[8:], at=table[8:], jobs=1)
    band = fit.run.assessment.sections[0].exhibits[0].charts[0].layers[0]
    np.testing.assert_allclose(band.upper, fit.predictions["obs_upper"][8:], rtol=1e-6)


def test_a_later_zero_is_a_miss_and_no_error_if_the_log_was_chosen_for_the_user():
    t = np.arange(60)
    table = pd.DataFrame(
        {"t": t, "y": np.exp(t / 10 + np.random.default_rng(0).normal(0, 0.2, 60))}
    )
    later = pd.DataFrame({"t": [60, 61], "y": [400, 0]})
    fit = gb.fit(gb.Model("t", "y", "auto"), table, later=later, method="map", jobs=1)
    assert fit.problem.response.transform
    assert scores(fit)["later"]["coverage"] == 0.5


@pytest.mark.parametrize(
    ("later", "model", "cause"),
    [
        ({"x": [11], "y": [None]}, {}, "no complete row"),
        ({"x": [11], "y": [-1]}, {"transform": "log"}, "has no log"),
        ({"x": [11], "y": [1]}, {"y_error": "sd"}, 'in "sd"'),
    ],
)
def test_later_rows_that_cannot_be_scored_are_refused_by_cause(later, model, cause):
    table = wave(20).assign(y=lambda table: table.y + 5, sd=0.2)
    with pytest.raises(InputError, match=cause):
        quick(table, options={"later": later}, **model)
