"""What a second worker gains: one suite, timed as a whole command, locally and on Dask.

    python benchmarks/workers.py [--groups 16] [--repeats 3]

The suite is `--by` on simulated series of 120 rows. Every run starts with an empty folder. The
cluster is on loopback and its start is not timed, but its children's imports are.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from distributed import LocalCluster

ROWS = 120


def simulate(path: Path, groups: int) -> None:
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 10, (groups, ROWS))
    y = np.sin(t * rng.uniform(0.5, 2, (groups, 1))) + rng.normal(0, 0.3, t.shape)
    series = np.repeat(np.arange(groups), ROWS)
    pd.DataFrame({"series": series, "t": t.ravel(), "y": y.ravel()}).to_csv(path, index=False)


def run(table: Path, place: list[str]) -> tuple[float, list[object]]:
    """Seconds for the command, and every member's figures."""
    with TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("gpbayes"), "check", table, "--out", out, *place]
        start = time.perf_counter()
        command += ["--x", "t", "--y", "y", "--by", "series"]
        done = subprocess.run(command, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if done.returncode not in (0, 3):  # An inconclusive member has still done its work.
            sys.exit(done.stdout + done.stderr)
        results = sorted(Path(out).glob("*/result.json"))
        return seconds, [json.loads(path.read_text())["engines"] for path in results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    figures = []
    print("| Where | One worker, s | Two workers, s | Gain |\n|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        table = Path(scratch, "series.csv")
        simulate(table, options.groups)
        run(table, ["--jobs", "2"])  # Fills the caches of Numba and Matplotlib.
        for where in ("local", "Dask"):
            medians = []
            for count in (1, 2):
                with cluster_of(count) if where == "Dask" else nullcontext() as cluster:
                    place = ["--scheduler", cluster.scheduler_address] if cluster else []
                    runs = [
                        run(table, place or ["--jobs", str(count)]) for _ in range(options.repeats)
                    ]
                medians.append(statistics.median(seconds for seconds, _ in runs))
                figures += [engines for _, engines in runs]
            one, two = medians
            print(f"| {where} | {one:.1f} | {two:.1f} | {one / two:.2f} |", flush=True)
    print(f"\nEvery run gave the same figures: {all(each == figures[0] for each in figures)}")


def cluster_of(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )


if __name__ == "__main__":
    main()
