import json
from pathlib import Path

import pytest

import gpbayes as gb
from tests.cli.test_commands import gpbayes  # noqa: F401
from tests.external.textbook import DATA, FIXED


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
