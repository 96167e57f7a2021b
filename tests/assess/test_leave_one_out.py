import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from tests.assess.cases import quick, scores, wave

UNIT = {"kernel": "rbf(lengthscale=1, amplitude=1)", "mean": 0}


def pointwise(fit):
    return fit.run.assessment.pointwise["leave_one_out"]


def test_three_rows_get_the_densities_worked_out_with_scikit_learn():
    fit = quick(pd.DataFrame({"x": [0, 1, 2], "y": [1, 2, 0]}), noise=0.1, **UNIT)
    known = stats.norm(
        [1.62678395, 0.52956603, 1.27231673], np.sqrt([0.56462475, 0.36760393, 0.56462475])
    )
    assert pointwise(fit)["elpd"] == pytest.approx(known.logpdf([1, 2, 0]))
    assert pointwise(fit)["pit"] == pytest.approx(known.cdf([1, 2, 0]))
    assert scores(fit)["leave_one_out"]["coverage"] == pytest.approx(2 / 3)


def test_rows_that_repeat_an_input_are_left_out_together():
    x, y = np.array([0, 1, 0, 2, 1.0]), np.array([1, 2, 1.1, 0, 1.9])
    expected = []
    for at, value in zip(x, y, strict=True):
        peer = GaussianProcessRegressor(RBF(1), alpha=0.25, optimizer=None)
        mean, sd = peer.fit(x[x != at, None], y[x != at]).predict([[at]], return_std=True)
        expected.append(stats.norm.logpdf(value, mean[0], np.hypot(sd[0], 0.5)))
    fit = quick(pd.DataFrame({"x": x, "y": y}), noise=0.5, **UNIT)
    assert pointwise(fit)["elpd"] == pytest.approx(expected)


def test_a_row_does_not_inform_the_hyperparameters_that_predict_it():
    table = wave(8, noise=0.5)
    x, y = table.x.to_numpy(), table.y.to_numpy()
    noises = stats.lognorm(0.3, scale=0.5).ppf((np.arange(300) + 0.5) / 300)

    def evidence(rows):
        kernel = RBF(1)(x[rows, None])
        normals = (stats.multivariate_normal(cov=kernel + s**2 * np.eye(len(rows))) for s in noises)
        return np.log(np.mean([normal.pdf(y[rows]) for normal in normals]))

    rows = np.arange(8)
    exact = [evidence(rows) - evidence(np.delete(rows, row)) for row in rows]
    fit = quick(table, "bayes", noise=f"LogNormal({np.log(0.5)}, 0.3)", **UNIT)
    assert pointwise(fit)["elpd"].sum() == pytest.approx(sum(exact), abs=0.15)
    unweighted = np.log(np.exp(fit.run.assessment.pointwise["log_likelihood"]["y"]).mean(axis=0))
    assert unweighted.sum() > sum(exact) + 0.15


@pytest.mark.parametrize(("transform", "shift"), [("log", 0), ("log1p", 1)])
def test_a_transform_adds_its_jacobian_once(transform, shift):
    logs = wave(20).assign(y=lambda table: table.y + 3)
    natural = logs.assign(y=np.exp(logs.y) - shift)
    of_logs = quick(logs, noise=0.3, **UNIT)
    fit = quick(natural, noise=0.3, transform=transform, **UNIT)
    assert pointwise(fit)["elpd"] == pytest.approx(pointwise(of_logs)["elpd"] - logs.y.to_numpy())
    assert pointwise(fit)["pit"] == pytest.approx(pointwise(of_logs)["pit"])
