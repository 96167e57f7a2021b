import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from gpbayes.assess.cousins import smoothing_spline
from tests.assess.cases import quick, scores, wave


def test_all_three_smoothers_come_close_to_the_noise():
    errors = scores(quick(wave(150, noise=0.2)))["smoothers"]["rmse"]
    assert list(errors) == ["Gaussian process", "loess", "smoothing spline"]
    assert all(0.18 < error < 0.24 for error in errors.values())


def test_the_gaussian_process_is_cross_validated_as_scikit_learn_does():
    table = wave(30)
    peer = GaussianProcessRegressor(RBF(1), alpha=0.04, optimizer=None)
    held_out = cross_val_predict(peer, table[["x"]], table.y, cv=PredefinedSplit(np.arange(30) % 5))
    fit = quick(table, kernel="rbf(lengthscale=1, amplitude=1)", noise=0.2, mean=0)
    expected = np.sqrt(np.mean((table.y - held_out) ** 2))
    assert scores(fit)["smoothers"]["rmse"]["Gaussian process"] == pytest.approx(expected)


def test_the_spline_goes_on_straight_beyond_its_knots():
    x = np.linspace(0, 1, 20)
    beyond = smoothing_spline(x, np.sin(5 * x), np.array([1, 2, 3.0]), width=0.2)
    assert np.diff(beyond, 2) == pytest.approx(0, abs=1e-9)


def test_several_inputs_have_no_classical_smoother():
    assert "smoothers" not in scores(quick(wave(30).assign(z=np.arange(30) % 7), x=["x", "z"]))
