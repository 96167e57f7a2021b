"""Vecchia's approximation with its usual few neighbours, against the exact answer."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern

from gpbayes.closed_form import ClosedFormEngine
from gpbayes.closed_form.solvers.vecchia.ordering import Ordering
from gpbayes.closed_form.solvers.vecchia.regressions import Nuggeted
from gpbayes.closed_form.solvers.vecchia.selection import most_informative
from gpbayes.closed_form.workers import Workers
from gpbayes.records.engine import Draws, Query
from gpbayes.spec.errors import InputError
from gpbayes.spec.model import Model
from gpbayes.tables.bind import bind


def field(rows, likelihood="gaussian", seed=0):
    """Half of the points lie in clumps, and a few repeat a position with another covariate."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(0, 10, (rows, 2)), rng.normal(size=rows)
    x[rows // 2 :] = x[rng.integers(0, 8, rows - rows // 2)] + rng.normal(0, 0.2, (rows // 2, 2))
    x[-10:] = x[:10]
    f = np.sin(x[:, 0]) * np.cos(x[:, 1] / 3) + 0.3 * z
    y = {
        "gaussian": rng.normal(f, 0.3),
        "student_t": f + 0.3 * rng.standard_t(4, rows),
        "poisson": rng.poisson(np.exp(1 + f)),
        "bernoulli": 1 * (rng.logistic(2 * f) > 0),
    }[likelihood]
    return {"a": x[:, 0], "b": x[:, 1], "z": z, "y": y}


def engines(kernel, likelihood="gaussian", rows=400, solver="vecchia:30", **model):
    model = Model(["a", "b"], "y", kernel, likelihood=likelihood, covariates=["z"], **model)
    problem = bind(model, field(rows, likelihood))
    return ClosedFormEngine(problem, solver), ClosedFormEngine(problem, "dense")


def new_rows(engine, count=60):
    inputs = np.random.default_rng(1).uniform(0, 10, (count, 3)) - [0, 0, 5]
    return engine.problem.encoding.rows(inputs)


def assert_alike(actual, expected):
    """Within the limits that the verdict sets for an approximation."""
    assert (abs(actual.mean - expected.mean) < 0.25 * expected.sd).all()
    np.testing.assert_allclose(actual.sd, expected.sd, rtol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_each_point_has_the_nearest_earlier_ones_as_its_neighbours(seed):
    x = np.random.default_rng(seed).normal(size=(300, 2 + seed)) ** 3
    ordering = Ordering(x, np.eye(x.shape[1]))
    distances = np.where(np.tri(300, k=-1), cdist(ordering.x, ordering.x), np.inf)
    expected = np.where(np.arange(7) < np.arange(300)[:, None], distances.argsort()[:, :7], -1)
    np.testing.assert_array_equal(ordering.earlier(7, Workers(1)), expected)
    # From coarse to fine: no later point is farther from the first 4 than they are apart.
    assert distances[4:, :4].min(axis=1).max() <= distances[:4].min()


@pytest.mark.parametrize("seed", range(3))
def test_each_selected_neighbour_lowers_the_variance_most(seed):
    x = np.random.default_rng(seed).normal(size=(25, 2))
    model = Model(["a", "b"], "y", "matern32(lengthscale=[2, 5], amplitude=1)", noise=1)
    problem = bind(model, {"a": x[:, 0], "b": x[:, 1], "y": x[:, 0]})
    kernel = Nuggeted(problem.terms, problem.named(np.empty(0)), 0, np.full(25, 0.01))
    earlier = np.where(np.tri(25, k=-1), np.arange(25), -1).astype(np.int32)
    k = Matern([2, 5], nu=1.5)(x) + 0.01 * np.eye(25)

    def explained(row, given):
        return k[row, given] @ np.linalg.solve(k[np.ix_(given, given)], k[given, row])

    for row, chosen in enumerate(most_informative(kernel, x, earlier, 5, Workers(1))):
        expected = []
        for _ in range(min(row, 5)):
            options = [[*expected, j] for j in range(row) if j not in expected]
            expected = options[np.argmax([explained(row, each) for each in options])]
        assert chosen.tolist() == expected + [-1] * (5 - len(expected))


def test_a_fit_that_says_it_has_settled_is_near_the_exact_one_at_every_row():
    """Along tracks in space and time, a few rows err far more than the average one."""
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(0, 2, (30, 1, 2)) + rng.normal(0, 0.04, (30, 50, 2)).cumsum(axis=1)).T
    t = rng.uniform(0, 1, 30) + np.linspace(0, 1.5, 50)[:, None]
    table = {"a": a.ravel(), "b": b.ravel(), "t": t.ravel()}
    k = Matern(nu=1.5)(np.column_stack([*table.values()])) + 0.04 * np.eye(1500)
    table["y"] = np.linalg.cholesky(k) @ rng.normal(size=1500)
    kernel = "matern32('a', 'b', 't', lengthscale=[1, 1, 1], amplitude=1)"
    problem, point = bind(Model(y="y", kernel=kernel, noise=0.2), table), Draws.point(np.empty(0))
    both = [ClosedFormEngine(problem, name) for name in ("vecchia", "dense")]
    assert both[0].approximation_at(np.empty(0)).settled
    assert_alike(*(each.predict(point, Query(problem.rows, level=None)).function for each in both))


def test_a_dense_cluster_keeps_its_information():
    both = engines("matern52(lengthscale=[6, 15], amplitude=2)", rows=2000, noise=0.3)
    query = Query(both[0].problem.rows.take(np.arange(1000, 1200)), level=None)
    assert_alike(*(each.predict(Draws.point(np.empty(0)), query).function for each in both))


@pytest.mark.parametrize(
    ("kernel", "likelihood", "model"),
    [
        ("rbf(lengthscale=[2, 5], amplitude=1)", "gaussian", {"noise": 0.3}),
        ("matern32(lengthscale=[2, 5], amplitude=1)", "student_t", {"noise": 0.3, "df": 4}),
        ("matern52(lengthscale=[2, 5], amplitude=1)", "poisson", {}),
        ("matern12(lengthscale=[4, 9], amplitude=2)", "bernoulli", {}),
    ],
)
def test_predictions_and_slopes_are_near_the_exact_ones(kernel, likelihood, model):
    both = engines(kernel, likelihood, **model)
    values, rows = both[1].optimise(0).values, new_rows(both[0])
    close = rows.take(np.arange(6).repeat(2))
    close.x[1::2, 0] += 0.01
    slopes = Query(close, both[0].problem.components[-1], weights=np.tile([-100.0, 100], (6, 1)))
    for query in (Query(rows, level=None), slopes):
        assert_alike(*(each.predict(Draws.point(values), query).function for each in both))
    assert_alike(*(each.leave_one_out(values)[0].function for each in both))


@pytest.mark.parametrize("likelihood", ["gaussian", "poisson"])
def test_the_gradient_is_that_of_the_approximate_likelihood(likelihood):
    engine = engines("matern32(rotated=True)", likelihood, 200, "vecchia:8")[0]
    values, step = 1.2 * engine.optimise(0).values, 1e-4
    up, down = (
        [engine.evaluate(values + k * step * each) for each in np.eye(len(values))] for k in (1, -1)
    )
    rises = [
        a.log_likelihood + a.log_prior - b.log_likelihood - b.log_prior
        for a, b in zip(up, down, strict=True)
    ]
    expected = np.array(rises) / (2 * step)
    np.testing.assert_allclose(engine.evaluate(values).gradient, expected, rtol=0.01, atol=0.01)


def test_the_estimate_is_near_the_exact_one_and_is_said_to_have_settled():
    approximate, exact = engines("matern52()", solver="vecchia")
    mode = approximate.optimise(0)
    np.testing.assert_allclose(mode.values, exact.optimise(0).values, rtol=0.05)
    assert approximate.approximation_at(mode.values).settled


def test_too_few_neighbours_are_said_not_to_have_settled():
    engine = engines("rbf(lengthscale=[2, 5], amplitude=1)", solver="vecchia:3", noise=0.3)[0]
    assert not engine.approximation_at(np.empty(0)).settled


def test_neighbours_follow_the_anisotropy():
    both = engines("matern32(lengthscale=[0.5, 50], amplitude=1)", solver="vecchia:15", noise=0.3)
    approximate, exact = (each.evaluate(np.empty(0)).log_likelihood for each in both)
    assert approximate == pytest.approx(exact, abs=1)


def test_many_joint_draws_have_the_predicted_moments():
    engine = engines("matern32(lengthscale=[2, 5], amplitude=1)", noise=0.3)[0]
    point, query = Draws.point(np.empty(0)), Query(new_rows(engine, 1500))
    draws, expected = engine.joint_draws(point, query, 300, 0), engine.predict(point, query)
    scores = (draws.function - expected.function.mean) / expected.function.sd
    assert abs(scores.mean(axis=0)).max() < 5 / 300**0.5
    assert scores.std() == pytest.approx(1, abs=0.05)


def test_the_number_of_threads_changes_nothing():
    problem = engines("matern32(lengthscale=[2, 5], amplitude=1)", noise=0.3)[0].problem
    one, two = (ClosedFormEngine(problem, "vecchia", jobs).evaluate(np.empty(0)) for jobs in (1, 2))
    assert one.log_likelihood == two.log_likelihood


@pytest.mark.parametrize(("rows", "solver"), [(1000, "dense"), (10_000, "vecchia")])
def test_it_is_chosen_for_many_scattered_points(rows, solver):
    assert ClosedFormEngine(bind(Model(["a", "b"], "y"), field(rows))).solver == solver


def test_a_number_of_neighbours_out_of_range_is_refused():
    with pytest.raises(InputError, match="2 to 100 neighbours, not 500"):
        engines("rbf()", solver="vecchia:500")
