"""`gpbayes check` and the closed form's sampler against a plain PyMC script, side by side.

    python benchmarks/full_bayes.py [mcycle] [co2]

co2 is not run unless it is named, because its baseline takes over twenty core-minutes. Both sides
are whole processes on the same cores, and each runs once untimed to warm its caches.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from whole import run

from gpbayes.api.options import Running
from gpbayes.api.prepare import prepare
from gpbayes.api.runs import STORED_DRAWS
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.summary import summarise
from gpbayes.spec.model_file import read_study

HERE = Path(__file__).parent
SEEDS = {"mcycle": (1, 2, 3), "co2": (1,)}
BASELINE_DRAWS = {"mcycle": 800, "co2": 450}  # For each chain. Those past the ESS are not charged.


def plain(case: str, *options: str) -> dict:
    command = [sys.executable, HERE / "plain_pymc.py", case, *options]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def check_seconds(model: Path, seed: int) -> float:
    """A whole process, which must pass."""
    with TemporaryDirectory() as out:
        done = run(["check", model, "--seed", str(seed)], Path(out))
    if done.result["verdict"] != "pass":
        sys.exit(f"The check of {model.stem} did not pass.")
    return done.seconds


def draws_per_second(model: Path, seed: int) -> float:
    """The smallest ESS, over the time to build the engine, find its modes and sample."""
    problem = prepare(read_study(model)).problem
    start = time.perf_counter()
    draws = ClosedFormEngine(problem, jobs=Running().cores).sample(STORED_DRAWS, seed)
    seconds = time.perf_counter() - start
    return min(summary.ess for summary in summarise(draws, problem.names).values()) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["mcycle"], metavar="mcycle|co2")
    print("| Model | Measure | Plain PyMC | gpbayes | Ratio |\n|---|---|---|---|---|")
    for case in parser.parse_args().cases:
        model = HERE.parent / "models" / f"{case}.toml"
        plain(case, "--warm-cache")
        check_seconds(model, 0)
        draws_per_second(model, 0)

        ours = statistics.median(check_seconds(model, seed) for seed in SEEDS[case])
        rate = statistics.median(draws_per_second(model, seed) for seed in SEEDS[case])
        baseline = plain(case, "--draws", str(BASELINE_DRAWS[case]))
        print(json.dumps(baseline), file=sys.stderr)
        theirs = baseline["seconds_to_ess"]
        their_rate = baseline["ess_per_second"]
        print(f"| {case} | Whole process, s | {theirs:.1f} | {ours:.1f} | {theirs / ours:.1f} |")
        print(
            f"| {case} | Effective draws a second | {their_rate:.3g} | {rate:.0f} "
            f"| {rate / their_rate:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
