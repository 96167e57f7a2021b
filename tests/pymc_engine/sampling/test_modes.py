import numpy as np
import pytest
from scipy.optimize import minimize

from gpbayes.pymc_engine import PymcEngine
from gpbayes.spec.model import Model
from gpbayes.tables.bind import bind
from tests.agreement.simulated import simulate
from tests.pymc_engine.problems import DATA, motorcycle, problem_of, textbook_log_likelihood


def test_the_motorcycle_map_is_the_published_one():
    optimum = PymcEngine(motorcycle()).optimise(0)
    assert optimum.converged
    assert not optimum.on_boundary
    assert optimum.values == pytest.approx([6.268, 43.136, 22.527], abs=1e-3)


def test_co2_with_a_quadratic_escapes_the_local_optimum_that_keeps_the_bad_forecast():
    kernel = "rbf() + periodic(period=1) * rbf() + rbf() + polynomial()"
    problem = bind(Model(x="year", y="co2", kernel=kernel), DATA / "co2.csv")
    optimum = PymcEngine(problem).optimise(0)
    named = problem.named(optimum.values)
    assert -121 < optimum.log_likelihood < -120.02  # The other optimum is at -140.74.
    assert named["term1.lengthscale"] == pytest.approx(1.05, rel=0.1)
    assert named["term3.lengthscale"] == pytest.approx(0.13, rel=0.1)


def test_a_free_period_is_found_under_a_trend():
    rng = np.random.default_rng(0)
    a = rng.uniform(0, 100, 90)
    y = 0.05 * a + np.sin(2 * np.pi * a / 3.7) + rng.normal(0, 0.3, len(a))
    problem = problem_of("periodic() + linear()", {"a": a, "y": y})
    optimum = PymcEngine(problem).optimise(0)
    assert optimum.converged
    assert problem.named(optimum.values)["term1.period"] == pytest.approx(3.7, rel=0.01)


def test_the_map_under_a_prior_on_the_variance_is_the_mode_in_the_scale():
    problem = problem_of("rbf(lengthscale=1, amplitude=OnVariance(Exponential(2)))", noise=0.3)

    def loss(scale):
        return -textbook_log_likelihood(problem, scale) + 2 * scale[0] ** 2 - np.log(scale[0])

    expected = minimize(loss, [1.0], method="Nelder-Mead", tol=1e-9).x
    assert PymcEngine(problem).optimise(0).values == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("kernel", "name", "limit"),
    [
        ("rbf(lengthscale=Uniform(0.01, 0.2), amplitude=1)", "lengthscale", 0.2),
        (
            "rbf(lengthscale=1, amplitude=1) + constant(amplitude=HalfNormal(1))",
            "term2.amplitude",
            0,
        ),
    ],
)
def test_a_map_on_a_limit_is_flagged_and_counts_as_converged(kernel, name, limit):
    a = np.linspace(0, 6, 30)
    optimum = PymcEngine(problem_of(kernel, {"a": a, "y": np.sin(a)}, noise=0.1)).optimise(0)
    assert optimum.converged
    assert optimum.on_boundary == (name,)
    assert optimum.values == pytest.approx([limit], abs=1e-3)


def test_chains_reach_a_shelf_of_low_noise_that_has_no_maximum():
    """Importance sampling in closed form puts 5% of this posterior at a noise under 10."""
    problem = bind(*simulate(13046)[:2])
    engine = PymcEngine(problem)
    for seed in (3, 4):  # Without the shelf, these chains have 0.4% and 2% there.
        noise = engine.sample(1000, seed).flat[:, problem.names.index("noise")]
        assert 0.03 < (noise < 10).mean() < 0.075
