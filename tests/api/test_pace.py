"""Long work is announced before it starts, and short work is silent."""

import numpy as np
import pytest

import gpbayes as gb
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.tables.bind import bind


class Started(Exception):
    pass


def start(*_):
    raise Started


@pytest.mark.parametrize(
    ("rows", "method", "words"),
    [(50, "bayes", ""), (5000, "bayes", "--method map"), (5000, "map", "Fewer rows")],
)
def test_a_long_fit_is_announced_before_its_search(monkeypatch, caplog, rows, method, words):
    monkeypatch.setattr(ClosedFormEngine, "modes", start)
    a, b, y = np.random.default_rng(0).normal(size=(3, rows))
    model, table = gb.Model(["a", "b"], "y", "rbf()"), {"a": a, "b": b, "y": y}
    with pytest.raises(Started):
        gb.fit(model, table, method=method, solver="dense", jobs=1)
    assert len(caplog.messages) == bool(words)
    assert all("5,000 rows with the dense solver: about" in each for each in caplog.messages)
    assert words in caplog.text


@pytest.mark.parametrize(
    ("asked", "announced"), [({"slope": "t"}, False), ({"minus": {"t": [0.5]}}, True)]
)
def test_a_solve_for_each_row_of_a_long_series_is_announced(monkeypatch, caplog, asked, announced):
    monkeypatch.setattr(ClosedFormEngine, "modes", start)
    t, y = np.random.default_rng(0).normal(size=(2, 20_000))
    with pytest.raises(Started):
        gb.fit(gb.Model("t", "y", "matern32()"), {"t": t, "y": y}, jobs=1, **asked)
    assert ("Fitting 20,000 rows" in caplog.text) == announced


@pytest.mark.parametrize(("in_time", "smooth"), [("rbf", True), ("matern12", False)])
def test_a_smooth_panel_of_counts_is_not_charged_in_full_for_each_newton_step(in_time, smooth):
    rng = np.random.default_rng(0)
    place, week = (each.ravel() for each in np.meshgrid(rng.normal(size=40), np.arange(100.0)))
    table = {"place": place, "week": week, "y": rng.poisson(5, len(week))}
    kernel = f"rbf('place') * {in_time}('week')"
    model = gb.Model(["place", "week"], "y", kernel, likelihood="poisson")
    counts, gaussian = (
        ClosedFormEngine(bind(each, table), "basis").cost
        for each in (model, gb.Model(["place", "week"], "y", kernel))
    )
    assert counts > gaussian
    assert (counts < 3 * gaussian) == smooth


@pytest.mark.parametrize(("log_rate", "announced"), [(-1, True), (4, False)])
def test_the_skewed_predictions_of_sparse_counts_are_announced(
    monkeypatch, caplog, log_rate, announced
):
    monkeypatch.setattr("gpbayes.api.runs.prediction_table", start)
    rng = np.random.default_rng(0)
    table = {"t": np.arange(6000), "y": rng.poisson(np.exp(rng.normal(log_rate, 0.7, 6000)))}
    model = gb.Model("t", "y", "matern12(lengthscale=1)", likelihood="poisson", mean=log_rate)
    with pytest.raises(Started):
        gb.fit(model, table, jobs=1)
    assert ("Predicting 6,000 rows: about" in caplog.text) == announced
