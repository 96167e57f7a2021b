import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF

from gpbayes.records.engine import Draws, Query
from tests.closed_form.problems import (
    NONE_FREE,
    UNIT_RBF,
    engine_for,
    predict,
    query,
    slopes_by_differences,
)

LIKELIHOODS = ["poisson", "negative_binomial", "bernoulli"]


def simulated(likelihood, rows=60, level=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, rows).round(1)  # Some repeat.
    rate = np.exp(level + np.sin(x))
    if likelihood == "bernoulli":
        return {"x": x, "y": 1.0 * (rng.random(rows) < expit(2 * np.sin(x)))}
    return {"x": x, "y": rng.poisson(rate if likelihood == "poisson" else rng.gamma(5, rate / 5))}


def test_classification_equals_scikit_learns_laplace():
    table, flat = simulated("bernoulli"), "Uniform(0, 9)"
    engine = engine_for(
        table, f"rbf(lengthscale={flat}, amplitude={flat})", likelihood="bernoulli", mean=0
    )
    kernel, values = RBF(1.3) * 2.0**2, np.array([1.3, 2.0])
    peer = GaussianProcessClassifier(kernel, optimizer=None).fit(table["x"][:, None], table["y"])
    height, by_logs = peer.log_marginal_likelihood(kernel.theta, eval_gradient=True)
    densities = engine.evaluate(values)
    assert_allclose(densities.log_likelihood, height)
    assert_allclose(densities.gradient * values, by_logs * [1, 2], rtol=1e-5)
    assert engine.approximation.name == "Laplace"


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("level", [-2, 1, 9])
def test_the_gradient_equals_finite_differences(likelihood, level):
    engine = engine_for(
        simulated(likelihood, level=level), "matern32() + linear()", likelihood=likelihood
    )
    values = np.random.default_rng(0).uniform(0.5, 2, len(engine.problem.free))
    densities = engine.evaluate(values)
    assert_allclose(
        densities.gradient, slopes_by_differences(engine, values, 1e-4), rtol=1e-4, atol=1e-4
    )
    assert_allclose(engine.log_likelihoods(values[None]), densities.log_likelihood, atol=1e-4)


@pytest.mark.parametrize("dispersion", [None, 4.0])
def test_one_shared_rate_is_close_to_quadrature(dispersion):
    y, f = np.array([0.0, 1, 3, 0]), np.linspace(-8, 8, 4001)
    rate = np.exp(f[:, None])
    rows = stats.nbinom(4, 4 / (4 + rate)) if dispersion else stats.poisson(rate)
    heights = rows.logpmf(y).sum(axis=1) + stats.norm.logpdf(f)
    mean, mode = softmax(heights) @ f, f[heights.argmax()]
    likelihood = "negative_binomial" if dispersion else "poisson"
    engine = engine_for(
        {"x": np.zeros(4), "y": y}, UNIT_RBF, likelihood=likelihood, mean=0, dispersion=dispersion
    )
    evidence = logsumexp(heights) + np.log(f[1] - f[0])
    assert engine.evaluate(NONE_FREE).log_likelihood == pytest.approx(evidence, abs=0.01)
    latent = predict(engine, [0], component=engine.problem.components[0]).function
    assert abs(latent.mean[0] - mean) < abs(mode - mean) / 5  # The correction does its work.


def test_the_joint_density_is_the_likelihood_times_the_prior():
    table = {"x": [0.0, 1, 3], "y": [0, 4, 2], "days": [1.0, 2, 5]}
    engine = engine_for(table, UNIT_RBF, likelihood="poisson", exposure="days", mean=0.5)
    f, x = np.array([0.1, 0.7, -1]), np.array(table["x"])
    covariance = np.exp(-0.5 * np.subtract.outer(x, x) ** 2) + engine.problem.jitter * np.eye(3)
    expected = stats.poisson.logpmf(table["y"], np.exp(f) * table["days"]).sum()
    expected += stats.multivariate_normal(np.full(3, 0.5), covariance).logpdf(f)
    assert engine.joint_log_density(NONE_FREE, f) == pytest.approx(expected)


def test_exposure_multiplies_the_count_and_leaves_the_rate():
    table = simulated("poisson") | {"days": np.ones(60)}
    engine = engine_for(table, UNIT_RBF, likelihood="poisson", exposure="days", mean=1)
    rows = engine.problem.encoding.rows(np.full((4, 1), 4.5), exposure=np.array([1, 2, 0, np.nan]))
    found = engine.predict(Draws.point(NONE_FREE), Query(rows, level=0.95))
    assert_allclose(found.function.mean, found.function.mean[0])
    assert_allclose(found.observation.mean, found.function.mean * rows.exposure, atol=1e-12)
    assert_allclose(found.observation.lower, [0, 0, 0, np.nan])  # The interval can cover a zero.


def test_a_gap_is_not_a_zero():
    table = {"x": np.arange(7.0), "y": [20, 22, 19, np.nan, 21, 18, 20]}
    engine = engine_for(table, "rbf(lengthscale=3, amplitude=1)", likelihood="poisson", mean=3)
    assert_allclose(predict(engine, [3]).observation.mean, 20, atol=1)


def test_leaving_a_row_out_is_close_to_refitting_without_it():
    table = {"x": np.arange(15.0) / 2, "y": simulated("poisson", 15, level=2)["y"]}
    model = {"kernel": UNIT_RBF, "likelihood": "poisson", "mean": 2}
    left_out, _ = engine_for(table, **model).leave_one_out(NONE_FREE)
    refit = engine_for({name: np.delete(column, 6) for name, column in table.items()}, **model)
    assert_allclose(left_out.function.mean[6], predict(refit, [3.0]).function.mean, rtol=0.05)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_a_full_fit_is_calibrated_on_new_data_and_its_draws_agree(likelihood):
    engine = engine_for(simulated(likelihood, rows=300), "rbf()", likelihood=likelihood)
    assert engine.optimise(0).converged
    draws, new = engine.sample(200, 0).thin(30), simulated(likelihood, rows=300, seed=1)
    asked = query(engine, new["x"], level=0.9)
    scores = engine.score(draws, asked.rows, new["y"].astype(float))
    pit = np.random.default_rng(0).uniform(scores.below, scores.at_most)
    assert stats.kstest(pit, "uniform").pvalue > 0.001
    found, drawn = engine.predict(draws, asked), engine.joint_draws(draws, asked, 3000, 0)
    for expected, sample in (
        (found.function, drawn.function),
        (found.observation, drawn.observation),
    ):
        assert (abs(sample.mean(axis=0) - expected.mean) < 5 * expected.sd / np.sqrt(3000)).all()
        assert_allclose(sample.std(axis=0), expected.sd, rtol=0.15)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_nothing_but_zeros_gives_a_finite_low_answer(likelihood):
    engine = engine_for({"x": np.arange(20.0), "y": np.zeros(20)}, likelihood=likelihood)
    for best in (engine.optimise(0), engine.maximum_likelihood(0)):
        assert 0 <= predict(engine, [5.5], best.values, level=0.9).function.mean[0] < 0.1


@pytest.mark.parametrize("level", [0, 3])
def test_a_truncated_basis_keeps_the_likelihood_near_the_mode_and_far_from_it(level):
    site, week = np.divmod(np.arange(8 * 40.0), 40)
    rng = np.random.default_rng(0)
    y = rng.poisson(rng.gamma(8, np.exp(level + np.sin(week / 5 + site / 3)) / 8))
    table, model = {"s": site, "w": week, "y": y}, {"x": (), "likelihood": "negative_binomial"}
    basis, dense = (
        engine_for(table, "rbf('s') * rbf('w')", solver=name, **model)
        for name in ("basis", "dense")
    )
    moves = np.geomspace(0.01, 0.7, 12)[:, None] * rng.normal(size=(12, len(basis.problem.free)))
    values = basis.optimise(0).values * np.exp(moves)
    assert_allclose(basis.log_likelihoods(values), dense.log_likelihoods(values), atol=0.1)
