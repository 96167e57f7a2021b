"""`fit --by`: many series into one table."""

import json
import pickle
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gpbayes as gb
from gpbayes.cli import app
from gpbayes.spec.model_file import read_study
from gpbayes.suites import batches, many
from gpbayes.suites.isolation import WorkerDied
from gpbayes.suites.members import plan

MODEL = gb.Model("date", "y", "matern32()", transform="log")
CALENDARS = {
    "007": ("2020-01-01", "MS"),
    "=1+1": ("2021-03-01", "7D"),
    "../up": ("2019-01-01", "QS"),
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    parts = [
        pd.DataFrame(
            {
                "shop": label,
                "date": pd.date_range(start, periods=14, freq=step),
                "y": np.exp(rng.normal(0, 0.1, 14).cumsum()),
            }
        )
        for label, (start, step) in CALENDARS.items()
    ]
    negative = parts[0].assign(shop="negative", y=np.linspace(-1, 1, 14))
    return pd.concat([parts[0], negative, *parts[1:]], ignore_index=True)


@pytest.fixture
def sent(monkeypatch):
    """Fit in this process, and record the positions in each batch."""
    calls = []

    class Pool(ThreadPoolExecutor):
        def submit(self, function, members, work):
            calls.append([*members])
            if any(member.label == "fatal" for member in members.values()):
                (lost := Future()).set_exception(WorkerDied("Its process ended."))
                return lost
            return super().submit(function, members, work)

    monkeypatch.setattr(many, "executor", contextmanager(lambda *_: (yield Pool(1))))
    return calls


def command(table, folder, *options):
    table.to_csv(folder / "shops.csv", index=False)
    model = [
        "--x",
        "date",
        "--y",
        "y",
        "--kernel",
        "matern32()",
        "--transform",
        "log",
        "--method",
        "map",
        "--by",
        "shop",
    ]
    words = [str(folder / "shops.csv"), *model, "--horizon", "6 months", *options]
    return CliRunner().invoke(app, ["fit", *words, "--out", str(folder / "out")])


def test_each_series_gets_what_it_would_alone_on_its_own_calendar(table):
    with pytest.warns(UserWarning, match="3 fitted, 1 bad input"):
        fits = gb.fit(MODEL, table, by="shop", horizon="6 months", method="map", jobs=2)
    assert fits.summary["shop"].tolist() == ["007", "negative", "=1+1", "../up"]
    ((label, status, message),) = fits.failures.itertuples(index=False)
    assert (label, status) == ("negative", "bad input")
    assert "log" in message
    for label, (start, step) in CALENDARS.items():
        own = fits.predictions[fits.predictions["shop"] == label].drop(columns="shop")
        assert [*own["date"]] == [*pd.date_range(start, periods=14 + len(own), freq=step)[14:]]
    alone = gb.fit(MODEL, table[table["shop"] == label], horizon="6 months", method="map")
    np.testing.assert_allclose(own["obs_upper"], alone.predictions["obs_upper"][14:], rtol=1e-9)
    assert fits.summary["noise"].iloc[-1] == pytest.approx(alone.draws.flat[0, -1], rel=1e-9)
    assert pickle.loads(pickle.dumps(fits)).fit_of(label).scores == alone.scores


def test_a_lost_process_costs_only_the_series_that_ended_it(table, sent, monkeypatch):
    monkeypatch.setattr(batches, "MIN_BATCHES", 2)
    with pytest.warns(UserWarning, match="1 error"):
        fits = gb.fit(MODEL, table.replace("negative", "fatal"), by="shop", method="map")
    assert sent == [[0, 1], [2, 3], [0], [1]]
    assert fits.summary["status"].tolist() == ["fitted", "error", "fitted", "fitted"]
    assert fits.predictions["date"].tolist() == table["date"][table["shop"] != "negative"].tolist()


def test_other_tables_are_split_and_a_frame_keeps_its_own_labels(table, sent):
    numbered = table[table["shop"] != "negative"].assign(shop=np.repeat([30, 10, 20], 14))
    at = pd.DataFrame({"shop": [20, 30, 99], "date": pd.to_datetime(["2023-01-01"] * 3)})
    fits = gb.fit(MODEL, numbered, by="shop", at=at, later=at.assign(y=1.0), method="map")
    assert fits.predictions["shop"].tolist() == [30, 20]
    errors = abs(fits.predictions["obs_median"] - 1)
    np.testing.assert_allclose(fits.summary["later_rmse"], [errors[0], np.nan, errors[1]])
    assert "No row to predict" in fits.summary["message"][1]
    assert "99" in fits.notes[0]


def test_the_label_na_names_a_series_unless_it_is_declared_missing(table, sent):
    regions = table[table["shop"] != "negative"].assign(shop=np.repeat(["NA", "Asia", "EU"], 14))
    at = pd.DataFrame({"shop": ["NA", "Asia"], "date": pd.to_datetime(["2023-01-01"] * 2)})
    fits = gb.fit(MODEL, regions, by="shop", at=at, method="map")
    assert fits.predictions["shop"].tolist() == ["NA", "Asia"]
    fits = gb.fit(MODEL, regions, by="shop", method="map", reading=gb.ReadOptions(missing="NA"))
    assert fits.summary["shop"].tolist() == ["Asia", "EU"]


def test_a_fault_of_every_series_is_one_error(table, sent):
    with pytest.raises(gb.InputError, match='no column "y"'):
        gb.fit(MODEL, table.rename(columns={"y": "sales"}), by="shop")


def test_the_command_names_the_bad_series_and_keeps_labels_as_text(table, sent, tmp_path):
    outcome = command(table[:42], tmp_path, "--reports")
    assert outcome.exit_code == 2
    assert "negative (bad input)" in outcome.output
    out = tmp_path / "out"
    lines = (out / "predictions.csv").read_text().splitlines()
    assert {line.split(",")[0] for line in lines} == {"shop", '"007"', '"\'=1+1"'}
    assert sorted(path.parent.name for path in out.glob("series/*/report.html")) == ["007", "1_1"]
    assert json.loads((out / "result.json").read_text())["failures"][0]["label"] == "negative"


def test_a_stopped_run_carries_on_and_keeps_an_edited_table(table, sent, tmp_path, monkeypatch):
    command(table, tmp_path)
    predictions = tmp_path / "out/predictions.csv"
    whole = predictions.read_text()
    predictions.write_text("my notes")
    keep = many.Journal.keep

    def stop(journal, batch):
        keep(journal, batch)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(many.Journal, "keep", stop)
        command(table, tmp_path)
    assert predictions.read_text() == "my notes"
    sent.clear()
    command(table, tmp_path)
    assert sent == [[1], [2], [3]]
    assert predictions.read_text() == whole
    assert (tmp_path / "out/previous/1/predictions.csv").read_text() == "my notes"
    assert not list((tmp_path / "out").glob(".*"))


def test_a_model_file_can_name_the_column(table, sent, tmp_path):
    table[:14].to_csv(tmp_path / "shops.csv", index=False)
    path = tmp_path / "shops.toml"
    path.write_text('[data]\nfile = "shops.csv"\nx = "date"\ny = "y"\nby = "shop"\n')
    outcome = CliRunner().invoke(app, ["fit", str(path), "--method=map", f"--out={tmp_path}/out"])
    assert outcome.output.startswith("1 series: 1 fitted.")
    assert [member.label for member in plan([path], read_study)[0]] == ["007"]
