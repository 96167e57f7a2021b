"""Time and peak memory of `gpbayes fit` on large tables of counts, as a whole process.

    python benchmarks/counts_large.py [sites] [measles] [--method bayes|map]

"sites" is the simulation of surveillance.py at 1,000 sites × 260 weeks. "measles" is the model of
models/measles.toml on all 30 towns × 1,108 weeks. The fit includes a prediction of every cell, the
findings and the report.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from surveillance import DATA, simulate
from whole import run

from gpbayes.spec.model_file import read_study

MODELS = DATA.parent / "models"
CASES = {"sites": MODELS / "surveillance.toml", "measles": MODELS / "measles.toml"}


def tables(case: str, folder: Path) -> tuple[Path, Path]:
    """The counts and their sites."""
    counts, sites = folder / "counts.csv", folder / "sites.csv"
    if case == "measles":
        return DATA / "measles_uk.csv", DATA / "measles_uk_sites.csv"
    table = simulate(1, 1_000, 260)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="sites|measles")
    parser.add_argument("--method", default="bayes")
    asked = parser.parse_args()
    print("| Table | Rows | Seconds | Peak GB | Smallest ESS | Report, MB |")
    print("|---" * 6 + "|")
    for case in asked.cases:
        with TemporaryDirectory() as folder:
            timed(case, Path(folder), asked.method)


if __name__ == "__main__":
    main()
