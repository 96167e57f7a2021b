"""`gpbayes check` as a whole process on every core, and the part of it that findings take.

    python benchmarks/checks.py [--out DIR] [MODEL...]
    python benchmarks/checks.py --findings [MODEL...]

A MODEL is the name of a shipped one (by default, all), or "100000" for a simulated irregular series
of that many rows with the default kernel. Findings are timed once in this process, in the order
given, so the first model also pays for their imports.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from large_tables import series
from whole import ROOT, run

from gpbayes.api.fit import fit_study
from gpbayes.api.options import Running
from gpbayes.spec.model_file import read_study


def check(name: str, out: Path, scratch: Path) -> str:
    subject = [f"models/{name}.toml"]
    if name.isdigit():
        series(int(name)).to_csv(scratch / "series.csv", index=False)
        subject, out = [scratch / "series.csv", "--x", "t", "--y", "y"], scratch
    done = run(["check", *subject], out / name)
    result, seconds = done.result, done.seconds
    solvers = " and ".join(engine["solver"] for engine in result["engines"].values())
    return (
        f"| {name} | {result['rows']:,} | {result['rows_checked']:,} | {solvers} "
        f"| {result['verdict']} | {seconds:.0f} |"
    )


def findings(name: str) -> str:
    started = {}
    running = Running(progress=lambda stage: started.setdefault(stage, time.perf_counter()))
    fit_study(read_study(ROOT / "models" / f"{name}.toml"), running)
    return f"| {name} | {time.perf_counter() - started['Assessing the model']:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[p.stem for p in ROOT.glob("models/*.toml")])
    parser.add_argument("--out", type=Path, help="keep the reports, relative to the checkout")
    parser.add_argument("--findings", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in options.models:
            row = (
                findings(name) if options.findings else check(name, options.out or scratch, scratch)
            )
            print(row, flush=True)


if __name__ == "__main__":
    main()
