"""The shipped models against values from scikit-learn, plain PyMC and quadrature."""

import numpy as np
import pandas as pd
import pytest

import gpbayes as gb
from tests.api.conftest import MODELS

DATA = MODELS.parent / "data"


def test_the_motorcycle_passes_at_every_level(mcycle):
    assert mcycle.verdict == "pass"
    levels = {"identity", "optimum", "posterior", "prediction", "sampling"}
    assert {check.level for check in mcycle.checks} == levels


def test_the_motorcycles_maximum_likelihood_is_scikit_learns(mcycle):
    ml = mcycle.to_dict()["engines"]["closed_form"]["ml"]
    assert ml["log_marginal_likelihood"] == pytest.approx(-622.7212, abs=1e-4)
    assert list(ml["parameters"].values()) == pytest.approx([6.5546, 45.696, 22.578], rel=1e-4)


@pytest.mark.parametrize("engine", ["closed_form", "pymc"])
def test_both_engines_give_the_motorcycles_mode_and_posterior(mcycle, engine):
    found = mcycle.to_dict()["engines"][engine]
    mode = list(found["map"]["parameters"].values())
    assert mode == pytest.approx([6.268, 43.136, 22.527], rel=2e-4)
    by_quadrature = [(7.1655, 1.7230), (54.154, 17.332), (22.779, 1.4873)]
    for summary, (mean, sd) in zip(found["posterior"].values(), by_quadrature, strict=True):
        assert abs(summary["mean"] - mean) < 4 * summary["mcse"]
        assert summary["sd"] == pytest.approx(sd, rel=0.1)


def test_users_get_pymcs_model_and_its_four_chains(mcycle):
    assert {rv.name for rv in mcycle.pymc_model.free_RVs} == {"lengthscale", "amplitude", "noise"}
    assert mcycle.pymc_posterior.posterior.sizes["chain"] == 4


@pytest.mark.parametrize("name", ["hummingbird", "meuse", "mcycle_hsgp"])
def test_a_small_shipped_model_passes(name):
    result = gb.check(MODELS / f"{name}.toml", jobs=1)
    assert (result.verdict, result.to_dict()["scope"]) == ("pass", "full")


def test_co2_passes_with_its_known_optimum_posterior_season_and_forecast():
    result = gb.check(MODELS / "co2.toml", jobs=1)
    closed = result.to_dict()["engines"]["closed_form"]
    assert result.verdict == "pass"
    assert closed["ml"]["log_marginal_likelihood"] == pytest.approx(-140.881, abs=2e-3)
    means = [summary["mean"] for summary in closed["posterior"].values()]
    assert means == pytest.approx([51, 60, 1.70, 104, 3.9, 0.605, 0.487, 0.237], rel=0.06)
    season = result.predict({"year": np.linspace(2000, 2001, 200)}, term="season")["mean"]
    assert np.ptp(season) == pytest.approx(6.7, abs=0.3)
    assert "forecast_miss" in {finding.name for finding in result.findings}
    last = result.predictions.iloc[-1]
    assert (last["year"], last["extrapolated"]) == (2012, True)
    assert last["mean"] == pytest.approx(385.6, abs=0.7)


def test_co2_with_dates_equals_co2_with_decimal_years():
    years = pd.read_csv(DATA / "co2.csv").tail(120)
    months = np.round(years["year"] * 12).astype(int)
    dates = years.assign(year=[f"{month // 12}-{month % 12 + 1:02}" for month in months])

    def fitted(table, period, until):
        model = gb.Model("year", "co2", gb.rbf() + gb.periodic(period=period))
        return gb.fit(model, table, method="map", until=until).predictions

    plain, dated = fitted(years, 1, 2003), fitted(dates, "1 year", "2003-01")
    assert dated["year"].iloc[-1] == pd.Timestamp("2003-01-01")
    pd.testing.assert_frame_equal(dated.drop(columns="year"), plain.drop(columns="year"), rtol=1e-5)
