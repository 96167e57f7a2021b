"""`gpbayes check` with default settings, as a whole process, on public tables.

    python benchmarks/public_tables.py [--out DIR] [--jobs N] [TABLE...]

The tables are those that statsmodels and scikit-learn install, and each has the options that a
user would type first: the columns, and the likelihood or the groups where the table calls for them.
Two slow ones, spector and diabetes, run only when named.
"""

import argparse
import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.datasets import load_diabetes, load_iris
from statsmodels import datasets


def shipped(name: str) -> pd.DataFrame:
    return getattr(datasets, name).load_pandas().data


def elnino() -> pd.DataFrame:
    months = shipped("elnino").set_index("YEAR").to_numpy().ravel()
    dates = pd.date_range("1950-01", periods=len(months), freq="MS")
    return pd.DataFrame({"month": dates, "temperature": months})


def macrodata() -> pd.DataFrame:
    table = shipped("macrodata")
    return table.assign(date=pd.date_range("1959-01", periods=len(table), freq="QS"))


def diabetes() -> pd.DataFrame:
    return load_diabetes(as_frame=True, scaled=False).frame


def iris() -> pd.DataFrame:
    table = load_iris(as_frame=True).frame
    return table.assign(virginica=1 * (table.target == 2))


def inputs(*names: str) -> str:
    return " ".join(f"--x {shlex.quote(name)}" for name in names)


RESHAPED: dict[str, Callable[[], pd.DataFrame]] = {
    make.__name__: make for make in (elnino, macrodata, diabetes, iris)
}
OPTIONS = {
    "nile": "--x year --y volume",
    "sunspots": "--x YEAR --y SUNACTIVITY",
    "elnino": "--x month --y temperature",
    "macrodata": "--x date --y realgdp --horizon '2 years'",
    "engel": "--x income --y foodexp",
    "stackloss": "--y STACKLOSS " + inputs("AIRFLOW", "WATERTEMP", "ACIDCONC"),
    "longley": "--y TOTEMP " + inputs("GNPDEFL", "GNP", "UNEMP", "ARMED", "POP", "YEAR"),
    "diabetes": "--y target " + inputs("age", "sex", "bmi", "bp", *(f"s{i}" for i in range(1, 7))),
    "grunfeld": """--x year --y invest --kernel "group('firm') * matern52()" """,
    "cpunish": "--y EXECUTIONS --likelihood poisson " + inputs("INCOME", "PERPOVERTY", "SOUTH"),
    "spector": "--y GRADE --likelihood bernoulli " + inputs("GPA", "TUCE", "PSI"),
    "iris": "--y virginica --likelihood bernoulli "
    + inputs("petal length (cm)", "petal width (cm)"),
}
SLOW = ("spector", "diabetes")


def check(name: str, folder: Path, jobs: int | None) -> str:
    table = RESHAPED[name]() if name in RESHAPED else shipped(name)
    table.to_csv(folder / f"{name}.csv", index=False)
    options = [*shlex.split(OPTIONS[name]), *(["--jobs", str(jobs)] if jobs else [])]
    command = [sys.executable, "-m", "gpbayes", "check", f"{name}.csv", *options, "--out", name]
    start = time.perf_counter()
    status = subprocess.run(command, cwd=folder, stdout=sys.stderr, check=False).returncode
    seconds = time.perf_counter() - start
    if status not in (0, 1, 3):
        return f"| {name} | {len(table):,} | | exit status {status} | | {seconds:.0f} |"
    result = json.loads((folder / name / "result.json").read_text())
    subset = f" on {result['rows_checked']:,} rows" * (result["rows_checked"] < result["rows"])
    findings = ", ".join(f"`{finding['name']}`" for finding in result["findings"])
    columns = options.count("--x") + OPTIONS[name].count("group(")
    return (
        f"| {name} | {result['rows']:,} | {columns} | {result['verdict']}{subset} | {findings} "
        f"| {seconds:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(OPTIONS))
    parser.add_argument("--out", type=Path, help="keep the tables and their reports here")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    print("| Table | Rows | Inputs | Verdict | Findings | Seconds |\n|---|---|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.tables or [name for name in OPTIONS if name not in SLOW]:
            print(check(name, folder, arguments.jobs), flush=True)


if __name__ == "__main__":
    main()
