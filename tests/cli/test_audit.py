import json
from pathlib import Path

import pytest

from tests.cli.test_commands import FILES, gpbayes  # noqa: F401
from tests.external.textbook import DATA, FIXED, FREE, posterior, predictions

AUDIT = ["audit", "table.csv", "--x", "day", "--y", "visits", "--out", "run"]


@pytest.fixture
def run(gpbayes, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("table.csv", index=False)
    return lambda model, *more: gpbayes(
        *AUDIT, "--kernel", str(model.kernel), "--noise", str(model.noise), *more
    )


def test_files_from_a_shell_pattern_are_chains(run):
    for chain in range(4):
        posterior()[chain::4].to_csv(f"chain_{chain}.csv", index=False)
    names = ["rho=lengthscale", "alpha=amplitude", "sigma=noise**2"]
    files = [f"chain_{chain}.csv" for chain in range(4)]
    status, out, _ = run(FREE, "--draws", *files, *(f"--rename={name}" for name in names))
    assert (status, out[:4]) == (0, "PASS")
    assert {path.name for path in Path("run").iterdir()} == FILES
    result = json.loads(Path("run/result.json").read_text())
    assert result["engines"]["outside"]["sampling"]["draws"] == 4_000


def test_wrong_predictions_exit_with_1_and_a_report(run):
    predictions()[["day", "mean"]].add([0, 0.1]).to_csv("theirs.csv")
    status, out, _ = run(FIXED, "--predictions", "theirs.csv")
    assert (status, out[:4]) == (1, "FAIL")
    assert "outside" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"), [((), "nothing to audit"), (["a.csv"], "Say what a.csv holds")]
)
def test_bad_input_exits_with_2_and_writes_nothing(run, arguments, message):
    status, _, errors = run(FREE, *arguments)
    assert status == 2
    assert message in errors
    assert not Path("run").exists()
