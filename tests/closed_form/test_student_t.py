import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import gpbayes as gb
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.closed_form.likelihoods.student_t import Convolved, StudentNoise
from gpbayes.records.engine import Draws
from gpbayes.tables.bind import bind
from tests.agreement.simulated import simulate
from tests.closed_form.problems import (
    NONE_FREE,
    UNIT_RBF,
    engine_for,
    predict,
    query,
    slopes_by_differences,
)
from tests.closed_form.scale_gibbs import function_moments

FIXED = {"likelihood": "student_t", "mean": 0, "noise": 0.2, "df": 3}


def heavy(rows=40, seed=0):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 10, rows)
    return {"x": x, "y": np.sin(x) + 0.2 * rng.standard_t(3, rows)}


@pytest.mark.parametrize("df", [0.7, 4, 300])
@pytest.mark.parametrize(("miss", "sd"), [(0.3, 0.01), (-4, 1), (40, 10), (-25, 0.5), (2, 100)])
def test_noise_plus_a_normal_matches_adaptive_quadrature(df, miss, sd):
    def expected(of):
        def integrand(f):
            return of(f) * np.exp(-((f / sd) ** 2) / 2) / sd / np.sqrt(2 * np.pi)

        return integrate.quad_vec(integrand, -12 * sd, 12 * sd, points=[miss], epsrel=1e-6)[0]

    noise = stats.t(df)
    mass, first, second = expected(lambda f: f ** np.arange(3) * noise.pdf(miss - f))
    found = Convolved(StudentNoise(1.0, df), np.array([miss]), np.array([sd**2]))
    slope, _, ratio = found.site()
    assert_allclose(found.log_density, np.log(mass), atol=1e-3)
    assert_allclose(slope * sd**2, first / mass, rtol=2e-3)
    assert_allclose(ratio * sd**2, second / mass - (first / mass) ** 2, rtol=5e-3)
    assert_allclose(found.cdf(), expected(lambda f: noise.cdf(miss - f)), atol=1e-3)


def test_a_doubtful_row_leaves_the_function_less_certain_than_its_prior():
    engine = engine_for({"x": [0], "y": [4.2]}, UNIT_RBF, **FIXED)
    f = np.linspace(-8, 8, 4001)
    mass = stats.norm.pdf(f) * stats.t.pdf(4.2, 3, f, 0.2)
    mass /= mass.sum()
    mean, variance = mass @ f, mass @ (f - mass @ f) ** 2
    assert variance > 1.5
    link = np.exp(-0.5 * np.array([0, 1]) ** 2)
    found = predict(engine, [0, 1]).function
    assert_allclose(found.mean, link * mean, rtol=0.01)
    assert_allclose(found.variance, 1 + link**2 * (variance - 1), rtol=0.01)


def test_over_many_draws_the_quantiles_have_both_readings_of_a_doubtful_row():
    engine = engine_for(
        {"x": [0], "y": [3.8]}, "rbf(amplitude=1, lengthscale=Gamma(2, 2))", **FIXED
    )
    f = np.linspace(-8, 8, 4001)
    below = np.cumsum(stats.norm.pdf(f) * stats.t.pdf(3.8, 3, f, 0.2))
    draws = Draws(np.linspace(1, 2, 50)[None, :, None], "nuts")  # One row has no lengthscale.
    found = engine.predict(draws, query(engine, [0], level=0.9)).function
    reached = np.interp([*found.lower, *found.median, *found.upper], f, below / below[-1])
    assert_allclose(reached, [0.05, 0.5, 0.95], atol=0.01)


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_function_matches_a_gibbs_sampler(repeats):
    table = heavy()
    x = table["x"] = np.repeat(table["x"][::repeats], repeats)
    table["y"][20] = 1e7
    mean, sd = function_moments(x, table["y"], 1, 1, 0.2, 3)
    found = predict(engine_for(table, UNIT_RBF, **FIXED), x).function
    assert_allclose((found.mean - mean) / sd, 0, atol=0.1)
    assert_allclose(found.sd, sd, rtol=0.1)


def test_a_row_beside_doubtful_ones_does_not_drag_the_function_away():
    """Each lone input has three rows that disagree, and more rows are doubtful than are drawn."""
    rng = np.random.default_rng(0)
    x = np.repeat(3.0 * np.arange(12), 3)
    y = np.repeat(rng.normal(size=12), 3) + 0.06 * rng.standard_t(2, 36) * np.linspace(1, 3, 36)
    kernel = "rbf(amplitude=2, lengthscale=Gamma(2, 2))"
    engine = engine_for({"x": x, "y": y}, kernel, **FIXED | {"noise": 0.08})
    draws = Draws(np.linspace(0.999, 1.001, 50)[None, :, None], "nuts")
    found = engine.predict(draws, query(engine, x)).function
    mean, sd = function_moments(x, y, 1, 2, 0.08, 3)
    assert_allclose((found.mean - mean) / sd, 0, atol=0.15)
    assert_allclose(found.sd, sd, rtol=0.2)  # At the first input, EP misses a faint, distant mode.


def test_the_corrected_marginal_likelihood_matches_simple_monte_carlo():
    table, rng = heavy(8), np.random.default_rng(0)
    table["y"][3] += 3
    scales = 0.2**2 / rng.gamma(1.5, 1 / 1.5, (100_000, 8))
    kernel = np.exp(-0.5 * (np.subtract.outer(table["x"], table["x"]) / 2) ** 2)
    lower = np.linalg.cholesky(kernel + scales[:, None] * np.eye(8))
    densities = stats.norm.pdf(np.linalg.solve(lower, table["y"])) / lower.diagonal(0, 1, 2)
    marginal = engine_for(table, "rbf(lengthscale=2, amplitude=1)", **FIXED)._marginal
    named = marginal.problem.named(NONE_FREE)
    bound, exact = marginal.differentiate(named)[0], np.log(densities.prod(axis=1).mean())
    assert bound < exact - 0.5
    assert bound + marginal.bias(named) == pytest.approx(exact, abs=0.15)


def test_draws_reach_the_heavy_tails_that_the_bound_understates():
    problem = bind(*simulate(11059)[:2])  # At one or two degrees of freedom it is 6 too low.
    draws = ClosedFormEngine(problem).sample(300, 0)
    assert draws.k_hat < 0.7
    assert 1 / (draws.weights @ draws.weights) > 200


def test_with_many_degrees_of_freedom_the_optimum_is_the_gaussian_one():
    table, settings = heavy(15), {"mean": 0, "noise": 0.3}
    normal = engine_for(table, **settings).optimise(0)
    student = engine_for(table, likelihood="student_t", df=1e4, **settings).optimise(0)
    assert student.log_likelihood == pytest.approx(normal.log_likelihood, abs=0.01)


def test_the_optimum_is_reported_with_the_corrected_likelihood():
    engine = engine_for(heavy(15), "rbf(lengthscale=2)", **FIXED)
    best = engine.optimise(0)
    bound, named = engine.evaluate(best.values).log_likelihood, engine.problem.named(best.values)
    assert best.log_likelihood - bound == pytest.approx(engine._marginal.bias(named), abs=0.05)


def test_the_gradient_matches_differences():
    engine = engine_for(heavy(), likelihood="student_t")
    values = engine.problem.vector({"lengthscale": 2, "amplitude": 1, "noise": 0.15, "df": 3})
    assert_allclose(engine.evaluate(values).gradient, slopes_by_differences(engine, values), 1e-4)


def test_a_structured_solver_gives_what_the_dense_one_does():
    kernel, x, found = "matern32(lengthscale=3, amplitude=1)", [0.1, 5.05, 5.2, 11], []
    for solver in ("dense", "state_space"):
        engine = engine_for(heavy(), kernel, solver=solver, **FIXED)
        function, point = predict(engine, x).function, Draws.point(NONE_FREE)
        covariance = engine.covariance(point, query(engine, x))
        assert_allclose(covariance.diagonal(), function.variance)
        found.append(np.append(function.mean, covariance))
    assert_allclose(*found, atol=1e-7)


def test_joint_draws_have_the_variance_that_negative_sites_add():
    engine = engine_for({"x": [0], "y": [4.2]}, UNIT_RBF, **FIXED)
    drawn = engine.joint_draws(Draws.point(NONE_FREE), query(engine, [0, 1]), 4000, 0).function
    assert_allclose(drawn.std(axis=0), predict(engine, [0, 1]).function.sd, rtol=0.05)


@pytest.mark.parametrize("df", [1, 2.5, 30])
def test_a_new_observation_of_a_known_function_is_a_t(df):
    tiny = "rbf(lengthscale=1, amplitude=1e-4)"
    engine = engine_for({"x": [0], "y": [0]}, tiny, **FIXED | {"df": df})
    found, exact = predict(engine, [0], level=0.95).observation, stats.t(df, scale=0.2)
    assert_allclose([*found.lower, *found.upper], exact.interval(0.95), rtol=0.01)
    assert_allclose(found.sd, exact.std() if df > 2 else np.inf, rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_change_of_units_changes_nothing_else(unit):
    found = []
    for scale in (1, unit):
        table = heavy(20) | {"y": scale * (heavy(20)["y"] + 50)}
        engine = engine_for(table, likelihood="student_t", df=3)
        function = predict(engine, [3, 11], engine.optimise(0).values).function
        found.append(np.array([function.mean / scale - 50, function.sd / scale]))
    assert_allclose(*found, atol=0.01)


def test_it_does_not_matter_how_wild_an_outlier_is():
    found = []
    for wild in (1e3, 1e12):
        table = heavy(20)
        table["y"][7] = wild
        engine = engine_for(table, likelihood="student_t", df=3)
        found.append(predict(engine, [3, 11], engine.optimise(0).values).function.mean)
    assert_allclose(*found, atol=0.01)


@pytest.mark.parametrize(("dissent", "settled"), [(1, True), (4, False)])
def test_rows_that_split_into_two_camps_are_reported(dissent, settled):
    table = {"x": np.arange(8) / 100, "y": np.where(np.arange(8) < dissent, 1.0, -1.0)}
    engine = engine_for(table, "rbf(lengthscale=10, amplitude=1)", **FIXED | {"noise": 0.05})
    approximation = engine.approximation_at(NONE_FREE)
    assert approximation.settled is settled
    assert ("several modes" in approximation.detail) is not settled


@pytest.mark.parametrize("noise", [0, "varying()"])
def test_noise_that_it_cannot_have_is_refused(noise):
    with pytest.raises(gb.InputError, match="a number above 0 or a prior"):
        gb.Model("x", "y", likelihood="student_t", noise=noise)
