import json
from pathlib import Path

import pytest

import gpbayes as gb
from tests.cli.test_commands import gpbayes  # noqa: F401
from tests.external.textbook import DATA, FIXED
from tests.suites.conftest import cluster  # noqa: F401


def test_workers_give_the_ranks_of_one_process_and_few_replicates_exit_with_3(
    gpbayes,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("table.csv", index=False)
    model = ["--x", "day", "--y", "visits", "--kernel", str(FIXED.kernel)]
    status, out, _ = gpbayes("sbc", "table.csv", *model, "--replicates=2", "--jobs=1", "--seed=3")
    assert status == 3
    assert "Raise --replicates" in out
    (folder,) = Path("reports").glob("*_sbc")
    assert "ECDF" in (folder / "report.html").read_text()
    saved = json.loads((folder / "result.json").read_text())["engines"]
    here = gb.sbc(gb.Model("day", "visits", FIXED.kernel), DATA, replicates=2, seed=3).to_dict()
    for name, simulator in (("closed_form", "pymc"), ("pymc", "closed_form")):
        assert (saved[name]["simulator"], saved[name]["failed"]) == (simulator, {})
        assert saved[name]["ranks"] == here["engines"][name]["ranks"]


def test_a_large_table_is_refused_at_once():
    with pytest.raises(gb.InputError, match="at most 2,000 rows"):
        gb.sbc(gb.Model("x", "y"), {"x": range(2_001), "y": range(2_001)})


def calibrated(gpbayes, folder, *options):  # noqa: F811
    DATA.to_csv(table := folder / "table.csv", index=False)
    model = ["--x", "day", "--y", "visits", "--kernel", str(FIXED.kernel), "--replicates=1"]
    status, out, _ = gpbayes("sbc", str(table), *model, "--out", str(folder / "run"), *options)
    return status, out, json.loads((folder / "run" / "result.json").read_text())["engines"]


def test_replicates_past_the_time_limit_are_counted(gpbayes, tmp_path):  # noqa: F811
    status, out, engines = calibrated(gpbayes, tmp_path, "--jobs=1", "--time-limit=0.001")
    assert status == 3
    assert "replicates of the closed form failed" in " ".join(out.split())
    assert all("time limit" in engine["failed"]["1"] for engine in engines.values())


def test_replicates_run_on_a_cluster(gpbayes, tmp_path, cluster):  # noqa: F811
    _, _, engines = calibrated(gpbayes, tmp_path, "--scheduler", cluster.address)
    assert all(0 < engine["ranks"]["noise"][0] < 1 for engine in engines.values())
