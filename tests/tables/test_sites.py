"""Sites followed through time: their positions, exposures and names."""

import numpy as np
import pandas as pd
import pytest

import gpbayes as gb
from gpbayes.api.predictor import Predictor
from gpbayes.api.prepare import prepare
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.engine import Draws
from gpbayes.spec.errors import InputError
from gpbayes.spec.study import Study

SITES = pd.DataFrame(
    {
        "site": ["a", "b", "c"],
        "lon": [179.0, -179.0, -179.0],
        "lat": [-16.0, -17.0, -17.0],
        "people": [100.0, 200.0, 400.0],
        "district": ["east", "west", "west"],
    }
)
CASES = pd.DataFrame({"site": np.repeat(SITES["site"].to_numpy(), 12), "week": [*range(12)] * 3})
CASES["cases"] = np.where(CASES.index == 5, np.nan, CASES.index % 7)
KERNEL = "rbf('lon', 'lat', geographic=True, lengthscale=300) * rbf('week') + group('site')"
MODEL = gb.Model(y="cases", kernel=KERNEL, likelihood="poisson", exposure="people")


@pytest.fixture(scope="module")
def fit():
    problem = prepare(Study(MODEL, CASES, sites=SITES)).problem
    return Predictor(ClosedFormEngine(problem), Draws.point(np.array([3, 0.5, 0.5, -4])), 0.95)


def test_a_fitted_site_keeps_its_position_and_its_constant_exposure(fit):
    found = fit.predict({"site": ["c", "a"], "week": [13, 13]})
    assert found["lon"].tolist() == [-179, 179]
    assert (found["obs_mean"] / found["mean"]).tolist() == pytest.approx([400, 100])


def test_a_table_of_new_sites_need_not_repeat_the_fitted_ones(fit):
    new = {"site": ["d"], "lon": [180.0], "lat": [-16.5], "people": [50.0]}
    found = fit.predict({"site": ["a", "d"], "week": [3, 3]}, sites=new)
    assert found["lon"].tolist() == [179, 180]
    assert (found["obs_mean"] / found["mean"]).tolist() == pytest.approx([100, 50])


def test_a_new_site_that_brings_its_position_lacks_only_its_count(fit):
    found = fit.predict({"site": ["a", "d"], "lon": [179, 180], "lat": [-16] * 2, "week": [3, 3]})
    assert found[["mean", "obs_mean"]].notna().to_numpy().tolist() == [[True, True], [True, False]]


def test_totals_take_their_column_from_the_table_of_sites(fit):
    totals = fit.predict(CASES, sites=SITES, sum_by="district").set_index("district")["mean"]
    each = fit.predict(CASES)["obs_mean"].to_numpy()
    assert totals.to_dict() == pytest.approx({"east": sum(each[:12]), "west": sum(each[12:])}, 0.02)


def test_the_date_line_is_no_edge_of_the_data(fit):
    rows = {"site": ["a"] * 2, "lon": [180, 0], "lat": [-16.5] * 2, "week": [3, 3]}
    assert fit.predict(rows)["extrapolated"].tolist() == [False, True]


def test_a_kernel_can_group_by_a_column_of_the_table_of_sites():
    model = gb.Model(y="cases", kernel=f"{KERNEL} + group('district')", likelihood="poisson")
    inputs = prepare(Study(model, CASES, sites=SITES)).targets.inputs
    assert inputs["district"].tolist() == ["east"] * 12 + ["west"] * 24


@pytest.mark.parametrize("row", [3, 5, 36], ids=["counted", "blank", "repeated week"])
def test_a_site_with_two_positions_is_refused_by_its_row(row):
    table = pd.concat([CASES, CASES[:1]], ignore_index=True).merge(SITES, how="left")
    table.loc[row, "lat"] = -15
    with pytest.raises(InputError, match=rf'row {row}: site "a" has lat -15, but -16'):
        prepare(Study(MODEL, table))
