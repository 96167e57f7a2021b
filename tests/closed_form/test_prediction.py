import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import kstest, norm

from gpbayes.closed_form import prediction
from gpbayes.records.engine import Draws
from gpbayes.spec.errors import InputError
from tests.closed_form.problems import NONE_FREE, UNIT_RBF, engine_for, predict, query, wave

VALUES = np.array([[1.0, 1, 0.2], [3, 2, 0.5], [1, 1, 0.2]])
DRAWS = Draws(VALUES[None], "importance", np.log([0.1, 0.7, 0.2]))


@pytest.fixture(scope="module")
def engine():
    return engine_for(wave(), "rbf()")


def test_draws_are_mixed_by_their_weights(engine):
    x, weights = [2.0, 11.0], np.array([0.3, 0.7])
    parts = [predict(engine, x, values).observation for values in VALUES[:2]]
    means, sds = np.array([p.mean for p in parts]), np.array([p.sd for p in parts])
    found = engine.predict(DRAWS, query(engine, x, level=0.9)).observation
    assert_allclose(found.mean, weights @ means)
    assert_allclose(found.variance, weights @ (sds**2 + means**2) - (weights @ means) ** 2)
    assert_allclose(weights @ norm.cdf(found.upper, means, sds), 0.95, atol=1e-6)
    scores = engine.score(DRAWS, query(engine, x).rows, found.lower)
    assert_allclose(scores.at_most, 0.05, atol=1e-6)
    assert_allclose(scores.log_density, np.log(weights @ norm.pdf(found.lower, means, sds)))


def test_a_row_does_not_depend_on_the_others_or_on_chunks(engine, monkeypatch):
    x = np.random.default_rng(0).permutation(np.r_[wave()["x"], np.linspace(-1, 11, 25)])
    alone = [engine.predict(DRAWS, query(engine, [each])).function for each in x]
    monkeypatch.setattr(prediction, "HELD_ENTRIES", 14)
    together = engine.predict(DRAWS, query(engine, x)).function
    assert_allclose(together.mean, [each.mean[0] for each in alone], atol=1e-11)
    assert_allclose(together.variance, [each.variance[0] for each in alone])


def test_a_row_with_a_huge_error_keeps_its_digits():
    table = {"x": [0.0, 1], "y": [1.0, 5], "error": [0.5, 1e8]}
    found = predict(engine_for(table, UNIT_RBF, y_error="error"), [0, 1]).function
    assert_allclose(found.variance, 1 - np.array([1, np.exp(-1)]) / 1.25)


def test_no_rows_give_an_empty_prediction(engine):
    assert engine.predict(DRAWS, query(engine, [], level=0.9)).function.mean.shape == (0,)


def test_memory_does_not_grow_with_rows_times_data():
    engine = engine_for(wave(200), UNIT_RBF, noise=0.2)
    tracemalloc.start()
    predict(engine, np.linspace(0, 10, 200_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 200_000 * 8


def test_joint_draws_on_a_very_fine_grid_have_the_right_moments(engine):
    fine, count = query(engine, np.linspace(8, 12, 600)), 4000
    drawn = engine.joint_draws(DRAWS, fine, count, seed=0)
    expected, covariance = engine.predict(DRAWS, fine), engine.covariance(DRAWS, fine)
    assert_allclose(covariance.diagonal(), expected.function.variance)
    errors = (drawn.function.mean(axis=0) - expected.function.mean) / expected.function.sd
    assert abs(errors).max() < 4 / np.sqrt(count)
    scale = np.outer(expected.function.sd, expected.function.sd)
    assert_allclose(np.cov(drawn.function.T) / scale, covariance / scale, atol=0.1)
    assert_allclose(drawn.observation.var(axis=0), expected.observation.variance, rtol=0.12)
    assert abs(np.diff(drawn.function, 2)).max() < 1e-3  # Jitter would make them rough.


def test_too_many_joint_rows_are_refused(engine):
    with pytest.raises(InputError, match="100,000 rows is too large"):
        engine.joint_draws(DRAWS, query(engine, np.arange(100_000)), 1, seed=0)


def test_prior_draws_have_the_kernels_covariance():
    engine, x = engine_for(wave(), UNIT_RBF, noise=1, mean=5), np.linspace(0, 3, 200)
    drawn = engine.prior_draws(query(engine, x), 4000, 0, NONE_FREE)
    assert_allclose(drawn.mean(axis=0), 5, atol=0.07)
    assert_allclose(np.cov(drawn.T), np.exp(-0.5 * np.subtract.outer(x, x) ** 2), atol=0.1)


def test_simulations_follow_the_prior_and_the_model():
    table = {"x": [0.0, 1, 0], "y": [0.0, 1, 2]}
    engine = engine_for(table, UNIT_RBF, noise="Uniform(1, 2)", mean=5)
    noise, y = map(np.array, zip(*map(engine.simulate, range(500)), strict=True))
    assert kstest(noise[:, 0], "uniform", (1, 1)).pvalue > 0.001
    # Rows at one input share the function, and rows a lengthscale apart share part of it.
    assert kstest((y[:, 0] - y[:, 2]) / noise[:, 0] / np.sqrt(2), "norm").pvalue > 0.001
    sd = np.sqrt(2 + 2 * np.exp(-0.5) + 2 * noise[:, 0] ** 2)
    assert kstest((y[:, 0] + y[:, 1] - 10) / sd, "norm").pvalue > 0.001
