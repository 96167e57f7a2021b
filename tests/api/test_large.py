"""Checks of tables that are too large for PyMC's exact model, with its limits scaled down."""

import numpy as np
import pandas as pd
import pytest

import gpbayes as gb
from gpbayes.api import pairing
from gpbayes.api.engines import builder
from gpbayes.api.options import Running, as_study
from gpbayes.api.prepare import prepare
from gpbayes.closed_form import ClosedFormEngine, effort
from gpbayes.pymc_engine import engine
from gpbayes.pymc_engine.hsgp import adapt


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(pairing, "WITNESS_ROWS", 60)
    monkeypatch.setattr(engine, "SUBSET_ROWS", 60)
    monkeypatch.setattr(adapt, "PILOT_ROWS", 40)
    monkeypatch.setattr(adapt, "SURVEY_FUNCTIONS", 100)


def test_a_long_series_of_days_is_checked_on_every_row_against_hsgp(monkeypatch):
    monkeypatch.setattr(effort, "PLOTS", 0)
    day = np.arange(1300)
    y = np.sin(day / 150) + np.sin(2 * np.pi * day / 7) + np.random.default_rng(0).normal(size=1300)
    table = pd.DataFrame({"date": pd.date_range("2001-01-01", periods=len(day)), "y": y})
    model = gb.Model("date", "y", "rbf() + periodic(period='1 week', lengthscale=1)")
    result = gb.check(model, table, jobs=1)
    record = result.to_dict()
    assert (record["verdict"], record["scope"]) == ("pass", "full"), record["reasons"]
    assert [each["solver"] for each in record["engines"].values()] == ["toeplitz", "hsgp"]
    assert any("untuned gp.Marginal on 60 rows" in check.name for check in result.checks)
    page = result.to_html()
    assert "Its largest error in a mean or median is" in page
    assert "average the same few draws" in page


def test_detail_too_fine_for_hsgp_to_notice_is_checked_on_a_subset():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 4000, 4000))
    y = np.sin(t / 400) + np.sin(t / 2) / 2 + rng.normal(0, 0.3, len(t))
    result = gb.check(gb.Model("t", "y"), {"t": t, "y": y}, jobs=1)
    record = result.to_dict()
    assert (record["verdict"], record["scope"], record["rows_checked"]) == ("pass", "subset", 60)
    ours, theirs = record["engines"]["closed_form"]["on_subset"], record["engines"]["pymc"]
    assert ours["map"]["parameters"] == pytest.approx(theirs["map"]["parameters"], rel=0.01)
    assert "too coarse" in " ".join(record["reasons"])
    assert "on a subset, 60 of 4,000 rows" in result.to_html()


@pytest.mark.parametrize(("require_full", "rows"), [(False, 60), (True, 1300)])
def test_a_slow_hsgp_gives_way_to_a_subset_unless_every_row_is_required(
    monkeypatch, require_full, rows
):
    monkeypatch.setattr(pairing, "MAX_SAMPLING_SECONDS", 0)
    t = np.arange(1300)
    table = {"t": t, "y": np.sin(t / 150) + np.random.default_rng(0).normal(size=len(t))}
    prepared = prepare(as_study(gb.Model("t", "y", "rbf()"), table, {"require_full": require_full}))
    with builder(1) as build:
        plan = pairing.pairing(prepared, ClosedFormEngine(prepared.problem), Running(0, 1), build)
    assert len(plan.reference.problem) == rows
    assert ("HSGP would take about" in plan.obstacle) != require_full
