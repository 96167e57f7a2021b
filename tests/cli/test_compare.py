import subprocess
import sys
from pathlib import Path

from tests.assess.cases import MODELS, wave


def gpbayes(folder, *arguments):
    command = [Path(sys.executable).with_name("gpbayes"), *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_compare_prints_the_ranking_and_writes_one_report(tmp_path):
    wave(30).to_csv(tmp_path / "wave.csv", index=False)
    for name, kernel in {"line": "linear()", "curve": "rbf()"}.items():
        text = f'[data]\nfile = "wave.csv"\nx = "x"\ny = "y"\n[model]\nkernel = "{kernel}"'
        (tmp_path / f"{name}.toml").write_text(text)
    done = gpbayes(tmp_path, "compare", "line.toml", "curve.toml", "--horizon", "1")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("curve predicts left-out rows best")
    assert "Backtest CRPS" in done.stdout
    assert (tmp_path / "reports" / "compare_line_curve" / "report.html").exists()


def test_compare_refuses_models_of_different_tables(tmp_path):
    done = gpbayes(tmp_path, "compare", MODELS / "mcycle.toml", MODELS / "co2.toml")
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "different rows" in done.stderr
