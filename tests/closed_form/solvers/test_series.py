"""What the conformance suite does not reach: long lags, the cap on harmonics, and approximation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpbayes.closed_form import prediction
from gpbayes.closed_form.engine import ClosedFormEngine
from gpbayes.closed_form.solvers.chains import Chains
from gpbayes.records.engine import Draws, Query
from gpbayes.spec.model import Model
from gpbayes.tables.bind import bind
from tests.closed_form.solvers.cases import CURVES, IRREGULAR, SMOOTH, Case, series

NOTHING_FREE = np.empty(0)


def periodic(lag, length):
    return np.exp(-2 * (np.sin(np.pi * lag / 1.3) / length) ** 2)


FORMULAS = {
    "rbf(lengthscale={}, amplitude=1)": lambda lag, length: np.exp(-((lag / length) ** 2) / 2),
    "rational_quadratic(lengthscale={}, alpha=0.4, amplitude=1)": (
        lambda lag, length: (1 + (lag / length) ** 2 / 0.8) ** -0.4
    ),
    "periodic(period=1.3, lengthscale={}, amplitude=1)": periodic,
    "periodic(period=1.3, lengthscale=0.7, amplitude=1) * rbf(lengthscale={})": (
        lambda lag, length: periodic(lag, 0.7) * np.exp(-((lag / length) ** 2) / 2)
    ),
}


@pytest.mark.parametrize("kernel", FORMULAS)
@given(log_length=st.floats(-3, 6))
def test_the_exponentials_add_up_to_the_kernel_at_any_lengthscale(kernel, log_length):
    length, lags = float(np.exp(log_length)), np.linspace(0, 10**0.5, 200) ** 2
    case = Case("series", kernel.format(length), *series(IRREGULAR))
    layout = Chains(case.problem.terms, [1], case.named, 10.0, 10_000).layout
    values = (np.exp(-np.outer(lags, layout.rates)) @ layout.coefficients).real
    np.testing.assert_allclose(values, FORMULAS[kernel](lags, length), rtol=0, atol=3e-12)


def fixed(kernel, solver, **table):
    model = Model("t", "y", kernel, noise=0.3)
    return ClosedFormEngine(bind(model, {"y": np.sin(table["t"]), **table}), solver)


@pytest.mark.parametrize(("length", "capped"), [(0.1, False), (1e-3, True)])
def test_a_season_too_sharp_for_the_harmonics_is_reported(length, capped):
    kernel = f"periodic(period=1.1, lengthscale={length}, amplitude=1)"
    t = np.random.default_rng(0).uniform(0, 100, 6000)  # Too many rows for dense Cholesky.
    measured = fixed(kernel, "series", t=t).approximation_at(NOTHING_FREE)
    assert (measured is not None and not measured.settled) == capped
    assert (measured is None) != capped


def test_a_small_table_is_exact_however_sharp_its_season():
    kernel = "periodic(period=1.1, lengthscale=1e-3, amplitude=1)"
    found, dense = (fixed(kernel, solver, t=IRREGULAR) for solver in ("series", "dense"))
    assert found.approximation_at(NOTHING_FREE) is None
    expected = dense.evaluate(NOTHING_FREE).log_likelihood
    assert found.evaluate(NOTHING_FREE).log_likelihood == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("length", "settled"), [(3, True), (0.02, False)])
def test_interpolation_is_settled_just_where_it_is_right(length, settled):
    kernel = f"matern52(lengthscale={length}, amplitude=1) + {CURVES}"
    table = {"t": np.random.default_rng(0).uniform(0, 10, 600), "g": np.arange(600) % 97}
    ours, dense = (fixed(kernel, solver, **table) for solver in ("grouped", "dense"))
    error = ours.evaluate(NOTHING_FREE).log_likelihood - dense.evaluate(NOTHING_FREE).log_likelihood
    assert ours.approximation_at(NOTHING_FREE).settled == settled == (abs(error) < 0.01)


def test_rows_in_bursts_are_interpolated_as_if_the_gaps_were_not_there():
    kernel = f"matern52(lengthscale=3, amplitude=1) + {CURVES}"
    t = np.random.default_rng(0).uniform(0, 4, 600) + 1e4 * (np.arange(600) % 3)
    ours, dense = (
        fixed(kernel, solver, t=t, g=np.arange(600) % 97).evaluate(NOTHING_FREE).log_likelihood
        for solver in ("grouped", "dense")
    )
    assert ours == pytest.approx(dense, abs=0.01)


@pytest.mark.parametrize(("ripple", "settled"), [(0, True), (0.6, False)])
def test_detail_between_the_knots_is_noticed_at_a_long_lengthscale(ripple, settled):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 10, 600)
    y = rng.normal(np.sin(t) + ripple * np.sin(50 * t), 0.3)
    kernel = "matern52(amplitude=1) + group('g', amplitude=1)"
    engine = fixed(kernel, "grouped", t=t, g=np.arange(600) % 97, y=y)
    assert engine.approximation_at(np.array([3.0])).settled == settled


@pytest.mark.parametrize(("period", "interpolated"), [(5, True), (0.1, False)])
def test_a_season_is_interpolated_only_if_the_knots_can_follow_it(period, interpolated):
    kernel = f"periodic(period={period}, lengthscale=1, amplitude=1) + {CURVES}"
    engine = fixed(kernel, "grouped", t=np.linspace(0, 10, 600), g=np.arange(600) % 97)
    assert engine.exact_solver != interpolated


def test_an_rbf_without_noise_keeps_the_dense_gradient():
    case = Case("series", SMOOTH, *series(IRREGULAR), noise=1e-9**0.5)
    actual, expected = (each.gradient(each.solve(case.y)) for each in case.factors)
    assert actual == pytest.approx(expected, abs=1e-2)


def test_functions_that_share_hyperparameters_keep_the_spread_of_the_mixture(monkeypatch):
    monkeypatch.setattr(prediction, "JOINT_OPERATIONS", 0)
    model = Model("t", "y", "rbf(lengthscale=1)", noise=0.3, mean=0)
    engine = ClosedFormEngine(bind(model, {"t": IRREGULAR[:20], "y": np.sin(IRREGULAR[:20])}))
    amplitudes = np.linspace(1, 3, 320)
    draws = Draws(amplitudes[None, :, None], "nuts")
    far = Query(engine.problem.encoding.rows(np.array([[100.0]])))
    functions = engine.joint_draws(draws, far, 4000, 0).function
    assert functions.var() == pytest.approx((amplitudes**2).mean(), rel=0.1)
