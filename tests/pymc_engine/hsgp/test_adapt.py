import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpbayes.agreement import compare
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.pymc_engine import PymcEngine
from gpbayes.pymc_engine.engine import SUBSET_ROWS
from gpbayes.pymc_engine.hsgp import adapt
from gpbayes.records.comparison import Level, Status
from gpbayes.records.engine import Draws, Query
from gpbayes.spec.errors import InputError
from gpbayes.tables.bind import bind
from tests.agreement.simulated import simulate
from tests.pymc_engine.planted import with_too_few_functions, with_too_tight_a_box
from tests.pymc_engine.problems import (
    at,
    motorcycle,
    problem_of,
    table,
    textbook_log_likelihood,
    textbook_prediction,
)

MOTORCYCLE_MAP, MOTORCYCLE_SD = np.array([6.268, 43.136, 22.527]), np.array([1.723, 17.332, 1.487])


def error_in_sds(engine, values, x, component=None):
    """The worst error of the predictive mean or sd, against the exact model."""
    mean, variance = textbook_prediction(engine.problem, values, x, component)
    found = engine.predict(Draws.point(values), Query(engine.problem.encoding.rows(x), component))
    errors = [found.function.mean - mean, found.function.sd - np.sqrt(variance)]
    return (np.abs(errors) / np.sqrt(variance)).max()


def test_a_small_basis_gives_the_posterior_no_false_tail_of_short_lengthscales():
    model, rows, _ = simulate(12092)  # A slow wave under much noise.
    problem = bind(model, rows)
    engine, exact = PymcEngine(problem, solver="hsgp"), ClosedFormEngine(problem)
    short = engine.optimise(0).values * [1 / 7, 1, 1]
    expected = exact.evaluate(short).log_likelihood
    assert engine.evaluate(short).log_likelihood == pytest.approx(expected, abs=0.5)


def test_hsgp_reproduces_the_motorcycle_fit_over_the_rows_it_must_cover():
    problem = motorcycle()
    far = problem.encoding.rows(np.array([[120.0]]))
    engine = PymcEngine(problem, solver="hsgp", cover=far)
    assert (engine.solver, engine.approximation.name) == ("hsgp", "HSGP")
    assert engine.approximation.settled
    assert (abs(engine.optimise(0).values - MOTORCYCLE_MAP) < 0.02 * MOTORCYCLE_SD).all()
    assert error_in_sds(engine, MOTORCYCLE_MAP, np.linspace(0, 120, 40)[:, None]) < 0.02
    alone, among = (at(engine, MOTORCYCLE_MAP, x).function.mean[0] for x in ([20], [20, 110]))
    assert alone == pytest.approx(among)
    with pytest.raises(InputError, match="outside HSGP's box"):
        at(engine, MOTORCYCLE_MAP, [121])


@pytest.mark.parametrize("plant", [with_too_few_functions, with_too_tight_a_box])
def test_a_planted_basis_is_wrong_and_its_comparison_says_by_how_much(plant):
    problem = motorcycle()
    engine = plant(problem)
    assert engine.approximation.settled
    assert error_in_sds(engine, MOTORCYCLE_MAP, problem.rows.x) > 0.25
    comparison = compare(problem, ClosedFormEngine(problem, jobs=1), engine, seed=0)
    assert comparison.verdict is Status.INCONCLUSIVE
    troubles = {check.level for check in comparison.checks if check.status is not Status.PASS}
    assert Level.OPTIMUM in troubles
    (error,) = re.findall(
        r"largest error in a mean or median is ([\d.]+)", " ".join(comparison.reasons)
    )
    assert float(error) > 0.25


def test_a_finer_basis_that_cannot_be_factored_is_no_sign_of_settling(monkeypatch):
    movements = []

    def against_a_singular_basis(adapter, modes, posterior, coarse, fine):
        gram, *sums = fine._fixed_sums
        fine._fixed_sums = [-1e6 * gram, *sums]
        movements.append(movement(adapter, modes, posterior, coarse, fine))
        raise adapt.TooLarge

    movement = adapt._Adapter.movement
    monkeypatch.setattr(adapt._Adapter, "movement", against_a_singular_basis)
    assert PymcEngine(problem_of("rbf(lengthscale=1, amplitude=1)", noise=0.3), 1, "hsgp").obstacle
    assert movements[0] > adapt.SETTLED_WITHIN


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ("periodic(period=3.1) * rbf(lengthscale=8) + matern32('b', lengthscale=4)", {}),
        ("rbf('a', 'b', lengthscale=[1, 3]) + group('site') * linear('c')", {"y_error": "error"}),
        ("rbf('a', 'b', 'c', isotropic=True, lengthscale=3) + polynomial('a', 'b')", {}),
        ("periodic(period=Uniform(2, 4)) + constant()", {"noise": "varying(functions=2)"}),
        ("cosine(period=Uniform(2, 4)) * rbf(lengthscale=8) + cosine('b', period=9)", {}),
        ("rbf(lengthscale=1, amplitude=1)", {"noise": 0.3}),
    ],
)
def test_sums_products_and_up_to_three_inputs_come_close_to_the_exact_model(kernel, options):
    problem = problem_of(kernel, table(60), **options)
    engine = PymcEngine(problem, solver="hsgp")
    assert engine.approximation.settled
    values = engine.optimise(0).values
    expected = textbook_log_likelihood(problem, values)
    assert engine.evaluate(values).log_likelihood == pytest.approx(expected, abs=0.1)
    for component in (None, problem.components[-1]):
        assert error_in_sds(engine, values, problem.rows.x[:9], component) < 0.05
    for position, step in enumerate(1e-6 * np.eye(len(values))):
        above, below = (engine.evaluate(1.1 * values + side * step) for side in (1, -1))
        rise = above.log_likelihood + above.log_prior - below.log_likelihood - below.log_prior
        assert_allclose(above.gradient[position], rise / 2e-6, rtol=1e-3, atol=1e-3)


def long_series(kernel, frequency):
    rng = np.random.default_rng(0)
    a = rng.uniform(0, 10, 3000)
    return problem_of(kernel, {"a": a, "y": np.sin(frequency * a) + rng.normal(0, 0.3, len(a))})


def test_a_large_smooth_table_is_checked_on_every_row_by_hsgp():
    engine = PymcEngine(long_series("rbf()", 1))
    assert (engine.solver, engine.most_rows, engine.obstacle) == ("hsgp", 3000, "")
    assert engine.optimise(0).values[-1] == pytest.approx(0.3, rel=0.05)


def test_many_rows_of_few_inputs_stay_exact():
    problem = long_series("rbf()", 1)
    engine = PymcEngine(replace(problem, rows=replace(problem.rows, x=problem.rows.x.round(1))))
    assert (engine.solver, engine.most_rows, engine.approximation) == ("marginal", 3000, None)


def test_a_kernel_with_no_basis_leaves_a_subset_or_a_refusal():
    problem = long_series("matern12()", 1)
    assert PymcEngine(problem).most_rows == SUBSET_ROWS
    with pytest.raises(InputError, match="no basis for matern12"):
        PymcEngine(problem, solver="hsgp").optimise(0)


def test_a_basis_beyond_the_budget_leaves_a_subset_or_a_refusal(monkeypatch):
    monkeypatch.setattr(adapt, "MAX_FUNCTIONS", 40)
    monkeypatch.setattr(adapt, "PILOT_ROWS", 150)
    problem = long_series("rbf(lengthscale=0.05)", 20)
    assert PymcEngine(problem).most_rows == SUBSET_ROWS
    with pytest.raises(InputError, match="up to 40 functions"):
        PymcEngine(problem, solver="hsgp").optimise(0)


def test_a_basis_that_cannot_grow_until_it_settles_says_so(monkeypatch):
    monkeypatch.setattr(adapt, "MAX_FUNCTIONS", 40)
    approximation = PymcEngine(motorcycle(), solver="hsgp").approximation
    assert not approximation.settled
    assert "up to 40 functions" in approximation.detail
