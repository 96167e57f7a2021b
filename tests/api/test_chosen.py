"""The kernel auto, from the table to the files of a run."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gpbayes as gb
from gpbayes.api.options import as_study
from gpbayes.api.prepare import prepare
from gpbayes.assess.backtest import MODEL, Backtest
from gpbayes.cli import app
from tests.assess.cases import fitted_model, found, judged, monthly, pasted


@pytest.mark.parametrize(
    ("kernel", "options", "automatic"),
    [
        (None, {"horizon": "1 year"}, True),
        (None, {"at": {"date": ["2030-01-01"]}}, True),
        (None, {"at": {"date": ["2016-01-01"]}}, False),
        (None, {}, False),
        ("matern52()", {"horizon": "1 year"}, False),
    ],
)
def test_a_forecast_without_a_kernel_builds_one(kernel, options, automatic):
    prepared = prepare(as_study(gb.Model("date", "y", kernel), monthly(36), options))
    assert (prepared.study.model.kernel != gb.matern52()) == automatic


def test_the_written_model_is_the_one_that_was_fitted(tmp_path):
    name = 'sales "net" €'
    table = monthly(48).rename(columns={"y": name}).assign(private="secret")
    options = {"horizon": "6 months", "later": table[42:], "method": "map", "jobs": 1}
    first = gb.fit(gb.Model("date", name), table[:42], **options)
    first.save(tmp_path)
    again = gb.fit(tmp_path / "model.toml", method="map", jobs=1)
    assert again.run.problem.parameters == first.run.problem.parameters
    assert again.predictions["mean"].tolist() == pytest.approx(first.predictions["mean"], rel=1e-4)
    assert again.run.chosen is None
    assert "secret" not in (tmp_path / "model_data.csv").read_text()
    result = json.loads((tmp_path / "result.json").read_text())
    assert any("every 1 year" in line for line in result["auto"]["found"])
    assert result["assessment"]["backtest"]["chosen_again"]
    # A result in the same folder would move the model away from under the command.
    refused = CliRunner().invoke(app, ["fit", str(tmp_path / "model.toml"), "--out", str(tmp_path)])
    assert "Choose another folder" in str(refused.exception)
    assert (tmp_path / "model.toml").exists()


def test_the_written_model_keeps_categories_and_names_no_absent_column(tmp_path):
    table = monthly(24).assign(shift=pd.Categorical(np.arange(24) % 3), shop="a")
    model = gb.Model("date", "y", "auto", covariates=["shift"])
    options = {"labels": {"shop": "Shop", "y": "Sales"}, "method": "map", "jobs": 1}
    first = gb.fit(model, table, **options)
    first.save(tmp_path)
    again = prepare(as_study(tmp_path / "model.toml", None, {}))
    assert len(again.problem.encoding.coefficients) == len(first.run.problem.encoding.coefficients)
    assert dict(again.study.labels) == {"y": "Sales"}


def test_a_backtest_knows_nothing_of_a_season_that_came_later():
    t, rng = np.arange(60), np.random.default_rng(0)
    table = pd.DataFrame({"x": t, "y": rng.normal(size=60) + 9 * (t > 24) * np.sin(np.pi * t / 2)})
    fitted = fitted_model(table, kernel="auto")
    assert "season" in fitted.problem.components
    backtest = Backtest.run(fitted, 4, None)
    origin, rows = backtest.origins[0], backtest.forecasts
    then = gb.fit(gb.Model("x", "y"), table[t <= origin], horizon=4, method="map", jobs=1)
    own = rows[(rows.method == MODEL) & (rows.origin == origin)]
    assert own.upper.tolist() == pytest.approx(then.predictions.obs_upper.tail(4), abs=1e-3)


def test_following_the_findings_from_the_default_kernel_reaches_the_built_model():
    advice = pasted(found(judged(monthly(48), x="date"))["missing_season"])
    assert advice == {"kernel": "auto"}
    assert not found(judged(monthly(48), x="date", **advice))
