"""Conditioning on every row, held to scikit-learn and to quadrature."""

import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ExpSineSquared, Matern

from gpbayes.pymc_engine.whole_table import WholeTableEngine, blocks, conditional, engine, layout
from gpbayes.records.engine import Draws, Query
from gpbayes.spec.model import Model
from gpbayes.tables.bind import bind

FIXED = Draws.point(np.empty(0))
SERIES = {
    "trend": "rbf(lengthscale=200, amplitude=2)",
    "season": "periodic(period=7, lengthscale=1, amplitude=1)",
    "rough": "matern32(lengthscale=1.5, amplitude=0.5)",
}
TRUTHS = {
    "trend": 4 * RBF(200),
    "season": ExpSineSquared(1, 7),
    "rough": 0.25 * Matern(1.5, nu=1.5),
}
TRUTH = TRUTHS["trend"] + TRUTHS["season"] + TRUTHS["rough"]
RNG = np.random.default_rng(0)
X = RNG.choice(RNG.uniform(0, 500, 900), 1000)[:, None]  # Some inputs are repeated.
Y = np.sin(X[:, 0] / 90) + np.cos(2 * np.pi * X[:, 0] / 7) + RNG.normal(0, 0.6, len(X))
NEW = np.array([[-20.0], [100.0], [100.5], [101.0], [333.3], [510.0], [511.0]])


@pytest.fixture(params=["on lags", "in chunks", "in blocks"])
def route(request, monkeypatch):
    if request.param != "on lags":
        monkeypatch.setattr(engine, "MAX_INPUTS_ON_LAGS", 0)
        monkeypatch.setattr(conditional, "CHUNK_CELLS", 50_000)
    if request.param == "in blocks":
        in_small_blocks(monkeypatch)
    return 1e-2 if request.param == "in blocks" else 1e-7


def in_small_blocks(monkeypatch):
    monkeypatch.setattr(engine, "MAX_EXACT_INPUTS", 0)
    monkeypatch.setattr(engine, "MAX_INPUTS_INSTEAD_OF_BLOCKS", 0)
    monkeypatch.setattr(layout, "RANK", 40)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 60)
    monkeypatch.setattr(blocks, "NEIGHBOURS", 80)


def series():
    return WholeTableEngine(
        bind(Model("x", "y", SERIES, noise=0.3, mean=0), {"x": X[:, 0], "y": Y})
    )


def at(fitted, x, **options):
    return Query(fitted.problem.encoding.rows(x), **options)


def test_the_likelihood_and_the_moments_are_those_of_scikit_learn(route):
    fitted, x = series(), np.vstack([X, NEW])
    expected = GaussianProcessRegressor(TRUTH, alpha=0.09, optimizer=None).fit(X, Y)
    mean, sd = expected.predict(x, return_std=True)
    function = fitted.predict(FIXED, at(fitted, x)).function
    log_likelihood = fitted.evaluate(np.empty(0)).log_likelihood
    assert log_likelihood == pytest.approx(expected.log_marginal_likelihood(), abs=10 * route)
    assert abs((function.mean - mean) / sd).max() < route
    assert function.sd == pytest.approx(sd, rel=route)
    assert fitted.capabilities.exact == (route < 1e-3)


@pytest.mark.parametrize("term", [None, "trend", "rough"])
def test_joint_draws_have_the_textbook_mean_and_covariance(route, term):
    fitted, kernel = series(), TRUTHS.get(term, TRUTH)
    weights = np.linalg.solve(TRUTH(X) + 0.09 * np.eye(len(X)), kernel(X, NEW))
    mean, covariance = Y @ weights, kernel(NEW) - kernel(NEW, X) @ weights
    drawn = fitted.joint_draws(FIXED, at(fitted, NEW, component=term), 40_000, seed=0)
    sd = np.sqrt(covariance.diagonal())
    assert abs((drawn.function.mean(axis=0) - mean) / sd).max() < 0.03
    assert abs((np.cov(drawn.function.T) - covariance) / np.outer(sd, sd)).max() < 0.04
    if term is None:
        assert (drawn.observation - drawn.function).std() == pytest.approx(0.3, rel=0.01)


def test_blocks_follow_the_distances_of_a_plane(monkeypatch):
    in_small_blocks(monkeypatch)
    x = RNG.uniform(0, [100, 1], (800, 2))
    y = np.sin(x[:, 0] / 5) * np.cos(20 * x[:, 1]) + RNG.normal(0, 0.3, len(x))
    kernel = "matern32(lengthscale=[5, 0.05], amplitude=1)"
    table = {"a": x[:, 0], "b": x[:, 1], "y": y}
    fitted = WholeTableEngine(bind(Model(["a", "b"], "y", kernel, noise=0.3, mean=0), table))
    expected = GaussianProcessRegressor(Matern([5, 0.05], nu=1.5), alpha=0.09, optimizer=None)
    mean, sd = expected.fit(x, y).predict(x, return_std=True)
    assert abs((fitted.predict(FIXED, at(fitted, x)).function.mean - mean) / sd).max() < 0.1


def test_expectation_propagation_is_exact_on_independent_counts():
    counts, f = np.array([0, 1, 4, 3000]), np.linspace(-14, 10, 200_001)[:, None]
    model = Model(y="y", kernel="group('g', amplitude=2)", likelihood="poisson", mean=0.5)
    fitted = WholeTableEngine(bind(model, {"g": list("abcd"), "y": counts}))
    mass = stats.norm.pdf(f, 0.5, 2) * stats.poisson.pmf(counts, np.exp(f)) * (f[1] - f[0])
    mean = (f * mass).sum(axis=0) / mass.sum(axis=0)
    sd = np.sqrt(((f - mean) ** 2 * mass).sum(axis=0) / mass.sum(axis=0))
    function = fitted.predict(FIXED, Query(fitted.problem.rows, on_link=True)).function
    expected = np.log(mass.sum(axis=0)).sum()
    assert fitted.evaluate(np.empty(0)).log_likelihood == pytest.approx(expected, abs=0.01)
    assert abs((function.mean - mean) / sd).max() < 0.03
    assert function.sd == pytest.approx(sd, rel=0.03)


def test_expectation_propagation_settles_where_many_weak_sites_move_together():
    labels, f = np.arange(400) < 2, np.linspace(-12, 2, 20_001)
    model = Model(y="y", kernel="constant(amplitude=3)", likelihood="bernoulli", mean=0)
    fitted = WholeTableEngine(bind(model, {"t": np.arange(400), "y": labels.astype(int)}))
    mass = stats.norm.pdf(f, 0, 3) * stats.binom.pmf(2, 400, stats.logistic.cdf(f))
    mean = np.average(f, weights=mass)
    sd = np.sqrt(np.average((f - mean) ** 2, weights=mass))
    function = fitted.predict(FIXED, Query(fitted.problem.rows, on_link=True)).function
    assert abs(function.mean - mean).max() < 0.05 * sd


def test_a_vast_amplitude_adds_no_dispersion_to_counts():
    counts, f = np.array([900, 1000, 1100]), np.linspace(6, 8, 20_001)[:, None]
    model = Model(y="y", kernel="constant(amplitude=100)", likelihood="poisson", mean=7)
    fitted = WholeTableEngine(bind(model, {"t": [0, 1, 2], "y": counts}))
    mass = stats.norm.pdf(f[:, 0], 7, 100) * stats.poisson.pmf(counts, np.exp(f)).prod(axis=1)
    expected = np.log(np.trapezoid(mass, f[:, 0]))
    assert fitted.evaluate(np.empty(0)).log_likelihood == pytest.approx(expected, abs=0.05)


def _crossed():
    first, second = RNG.integers(0, [200, 120], (800, 2)).T
    kernel = "group('a', amplitude=1) + group('b', amplitude=1)"
    return first, second, kernel, 1.0 * (first[:, None] == first) + (second[:, None] == second)


def _rotated():
    a, b = RNG.uniform(0, 1, (2, 800))
    kernel = "matern32('a', 'b', rotated=True, angle=45, ratio=25, lengthscale=0.1, amplitude=1)"
    along_axes = np.column_stack([a + b, a - b]) / np.sqrt(2)
    return a, b, kernel, Matern([0.5, 0.02], nu=1.5)(along_axes)


def _smooth():
    a, b = RNG.uniform(0, 1, (2, 800))
    return a, b, "rbf('a', 'b', lengthscale=0.2, amplitude=1)", RBF(0.2)(np.column_stack([a, b]))


@pytest.mark.parametrize("case", [_crossed, _rotated, _smooth])
def test_the_layout_suits_itself_to_the_kernel(monkeypatch, case):
    in_small_blocks(monkeypatch)
    a, b, kernel, prior = case()
    noisy = prior + 0.01 * np.eye(len(a))
    y, weights = np.linalg.cholesky(noisy) @ RNG.normal(size=len(a)), np.linalg.solve(noisy, prior)
    sd = np.sqrt(prior.diagonal() - (prior * weights).sum(axis=0))
    model = Model(y="y", kernel=kernel, noise=0.1, mean=0)
    fitted = WholeTableEngine(bind(model, {"a": a, "b": b, "y": y}))
    function = fitted.predict(FIXED, Query(fitted.problem.rows)).function
    assert abs((function.mean - y @ weights) / sd).max() < 0.1
    assert function.sd == pytest.approx(sd, rel=0.02)


def test_blocks_that_need_refining_give_way_to_a_factor_that_is_as_quick(monkeypatch):
    in_small_blocks(monkeypatch)
    monkeypatch.setattr(engine, "MAX_INPUTS_INSTEAD_OF_BLOCKS", 800)
    a, b, kernel, prior = _smooth()
    y, model = np.sin(9 * a), Model(y="y", kernel=kernel, noise=0.01, mean=0)
    fitted = WholeTableEngine(bind(model, {"a": a, "b": b, "y": y}))
    assert not fitted.capabilities.exact
    fitted.lay_out(np.empty(0))
    expected = stats.multivariate_normal.logpdf(y, cov=prior + 1e-4 * np.eye(len(y)))
    assert fitted.capabilities.exact
    assert fitted.evaluate(np.empty(0)).log_likelihood == pytest.approx(expected, abs=1e-4)
