"""An approximate solver that has not settled at the estimate gives way to a better one."""

import numpy as np
import pytest

import gpbayes as gb
from gpbayes.api.options import Running, as_study
from gpbayes.api.prepare import prepare
from gpbayes.api.runs import closed_form
from gpbayes.closed_form.inference import search
from gpbayes.closed_form.solvers import grouped


def engine_for(model, table, solver):
    return closed_form(prepare(as_study(model, table, {"solver": solver})), Running(jobs=1), "map")


def in_groups(kernel):
    t = np.random.default_rng(0).uniform(0, 10, 2000)
    table = {"t": t, "g": np.arange(2000) % 997, "y": np.sin(t)}
    return gb.Model("t", "y", f"{kernel} + group('g', amplitude=1)", noise=0.3), table


@pytest.mark.parametrize(
    ("length", "solver", "exact"),
    [(3, "auto", False), (0.02, "auto", True), (0.02, "grouped:300", False)],
)
def test_an_exact_solver_takes_over_unless_a_fineness_was_named(length, solver, exact):
    model, table = in_groups(f"matern52(lengthscale={length}, amplitude=1)")
    assert engine_for(model, table, solver).exact_solver == exact


def test_knots_are_added_until_the_shared_terms_settle(monkeypatch):
    monkeypatch.setattr(grouped, "FINEST_KNOTS", 700)
    model, table = in_groups("matern52(lengthscale=0.11, amplitude=1)")
    engine, exact = (engine_for(model, table, name) for name in ("grouped", "dense"))
    assert engine.solver == "grouped:700"
    ours, theirs = (each.evaluate(np.empty(0)).log_likelihood for each in (engine, exact))
    assert ours == pytest.approx(theirs, abs=0.2)


def test_groups_whose_shared_terms_cannot_settle_are_refused(monkeypatch):
    monkeypatch.setattr(grouped, "FINEST_KNOTS", 400)
    model, table = in_groups("matern52(lengthscale=0.02, amplitude=1)")
    with pytest.raises(gb.InputError, match=r"matern52.*Round that input to at most 400"):
        engine_for(model, table, "grouped")


def test_too_few_knots_for_a_season_are_refused():
    with pytest.raises(gb.InputError, match="100 knots are too few"):
        engine_for(*in_groups("periodic(period=1)"), "grouped:100")


@pytest.mark.parametrize(("solver", "settled"), [("vecchia", True), ("vecchia:20", False)])
def test_neighbours_are_added_if_the_pilot_chose_too_few(monkeypatch, solver, settled):
    monkeypatch.setattr(search, "refined", lambda objective, *_: objective.marginal)
    a, b = np.random.default_rng(0).uniform(0, 10, (2, 300))
    model = gb.Model(["a", "b"], "y", "matern52(lengthscale=[5, 5], amplitude=1)", noise=0.12)
    engine = engine_for(model, {"a": a, "b": b, "y": np.sin(a) * np.cos(b)}, solver)
    assert engine.approximation_at(np.empty(0)).settled == settled
    assert ":" in engine.solver  # A stored fit finds its neighbours again by this name.
