"""Real checks, from the command line."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from tests.suites.tasks import wait_until


def test_a_cluster_that_loses_a_worker_gives_the_results_of_a_local_run(cluster, tmp_path):
    rng = np.random.default_rng(0)
    t = np.arange(25.0)
    table = pd.DataFrame(
        {"t": t, "y": np.sin(t / 3) + rng.normal(0, 0.2, 25), "site": "north/west"}
    )
    table.loc[25] = [0, 1, "one row"]
    table.to_csv(tmp_path / "long.csv", index=False)
    command = [Path(sys.executable).with_name("gpbayes"), "check", "long.csv", "--by", "site"]
    command += ["--x", "t", "--y", "y", "--kernel", "rbf(lengthscale=5, amplitude=1)"]

    def start(*more):
        # The paths are relative to a folder that the workers do not start in.
        return subprocess.Popen([*command, *more], cwd=tmp_path, stdout=subprocess.PIPE, text=True)

    def finish(process):
        said, _ = process.communicate(timeout=600)
        assert process.returncode == 2, said
        assert "2 models: 1 bad input, 1 pass." in said
        return said

    finish(start("--out", "here", "--jobs", "1"))
    assert finish(start("--out", "here")).count("(unchanged)") == 1

    remote = start("--out", "there", "--scheduler", cluster.address, "--against", "here")
    wait_until(cluster.mortal.children)
    cluster.mortal.kill()
    assert "Of 1 compared with here, 0 moved." in finish(remote)
    here, there = (tmp_path / place / "north_west" for place in ("here", "there"))
    assert (here / "predictions.csv").read_text() == (there / "predictions.csv").read_text()
    first, second = (json.loads((f / "result.json").read_text()) for f in (here, there))
    assert (first["engines"], first["rows"]) == (second["engines"], 25)
    assert ElementTree.parse(tmp_path / "there/junit.xml").getroot().get("errors") == "1"
