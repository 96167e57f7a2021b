"""Time and peak memory of `gpbayes fit` on large tables of counts, as a whole process.

    python benchmarks/counts_large.py [sites] [measles] [--method bayes|map] [--error]

"sites" is the simulation of surveillance.py at 1,000 sites × 260 weeks. "measles" is the model of
models/measles.toml on all 30 towns × 1,108 weeks. The fit includes a prediction of every cell, the
findings and the report.

With --error nothing is timed. The solver that those tables use is held to dense Cholesky on a part
of each that is small enough for it, at that part's MAP.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from surveillance import DATA, simulate
from whole import run

from gpbayes.api.prepare import prepare
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.engine import Draws, Query
from gpbayes.spec.model_file import read_study

MODELS = DATA.parent / "models"
CASES = {"sites": MODELS / "surveillance.toml", "measles": MODELS / "measles.toml"}
COSTS = ("Seconds", "Peak GB", "Smallest ESS", "Report, MB")
ERRORS = ("Error of the log likelihood", "Of a rate, in sds", "Of its sd")


def tables(case: str, folder: Path, small: bool = False) -> tuple[Path, Path]:
    """The counts and their sites."""
    counts, sites = folder / "counts.csv", folder / "sites.csv"
    if case == "measles":
        table = pd.read_csv(DATA / "measles_uk.csv")
        table[table["date"] < ("1946" if small else "2000")].to_csv(counts, index=False)
        return counts, DATA / "measles_uk_sites.csv"
    table = simulate(1, *((30, 104) if small else (1_000, 260)))
    table[["site", "week", "cases"]].to_csv(counts, index=False)
    table[["site", "lon", "lat"]].drop_duplicates().to_csv(sites, index=False)
    return counts, sites


def timed(case: str, folder: Path, method: str) -> None:
    counts, sites = tables(case, folder)
    study, out = read_study(CASES[case]), folder / "out"
    command = ["fit", counts, "--sites", sites, "--y", "cases"]
    command += ["--kernel", str(study.model.kernel), "--likelihood", "negative_binomial"]
    command += ["--exposure", study.model.exposure] if study.model.exposure else []
    done = run([*command, "--method", method], out)
    megabytes = (out / "report.html").stat().st_size / 1e6
    print(
        f"| {case} | {done.result['rows']:,} | {done.seconds:.0f} | {done.gigabytes:.2f} "
        f"| {done.ess:.0f} | {megabytes:.1f} |",
        flush=True,
    )


def error(case: str, folder: Path) -> None:
    counts, sites = tables(case, folder, small=True)
    problem = prepare(replace(read_study(CASES[case]), data=counts, sites=sites)).problem
    engines = [ClosedFormEngine(problem, solver, jobs=1) for solver in ("basis", "dense")]
    mode, query = engines[0].optimise(0).values, Query(problem.rows.take(slice(None, None, 7)))
    heights = [engine.log_likelihoods(mode[None])[0] for engine in engines]
    basis, dense = (engine.predict(Draws.point(mode), query).function for engine in engines)
    print(
        f"| {case} | {len(problem):,} | {abs(np.diff(heights)[0]):.2g} "
        f"| {abs((basis.mean - dense.mean) / dense.sd).max():.2g} "
        f"| {abs(basis.sd / dense.sd - 1).max():.2%} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="sites|measles")
    parser.add_argument("--method", default="bayes")
    parser.add_argument("--error", action="store_true")
    asked = parser.parse_args()
    columns = ["Table", "Rows", *(ERRORS if asked.error else COSTS)]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    for case in asked.cases:
        with TemporaryDirectory() as folder:
            if asked.error:
                error(case, Path(folder))
            else:
                timed(case, Path(folder), asked.method)


if __name__ == "__main__":
    main()
