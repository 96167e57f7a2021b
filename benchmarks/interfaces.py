"""Time every command and its Python call, and `fit` and `check` on tables that nobody tuned for.

    python benchmarks/interfaces.py [--limit SECONDS] [--cpu] [--warm] [WORD...]

Each figure is one whole process, from start-up to the saved report. A cold run starts with empty
caches of Numba, PyTensor and Matplotlib's fonts, and the warm run follows it. A WORD keeps the rows
whose names hold it; "commands" and "tables" keep a whole table.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pandas as pd

MCYCLE = "models/mcycle.toml"
SAVED = "saved"  # A fit of MCYCLE, to predict from and to audit.
# For each row: the command's arguments, and the same work in Python. OUT is an empty folder.
COMMANDS = {
    "--help": ("--help", "pass"),
    "examples": ("examples OUT", None),
    "check": (f"check {MCYCLE} --out OUT", f"gb.check('{MCYCLE}').save('OUT')"),
    **{
        f"fit {method}": (
            f"fit {MCYCLE} --method {method} --out OUT",
            f"gb.fit('{MCYCLE}', method='{method}').save('OUT')",
        )
        for method in ("bayes", "map", "ml")
    },
    "predict": (
        f"predict {SAVED} data/mcycle.csv --out OUT/new.csv",
        f"gb.load('{SAVED}').predict('data/mcycle.csv').to_csv('OUT/new.csv')",
    ),
    "audit": (
        f"audit {MCYCLE} --draws {SAVED}/fit.nc --out OUT",
        f"gb.audit('{MCYCLE}', draws='{SAVED}/fit.nc').save('OUT')",
    ),
    "script": (
        f"script {SAVED} --out OUT/model.py",
        f"gb.write_pymc(gb.load('{SAVED}'), 'OUT/model.py')",
    ),
    "compare": (
        f"compare {MCYCLE} models/rbf.toml --out OUT",
        f"gb.compare(['{MCYCLE}', 'models/rbf.toml']).save('OUT')",
    ),
    "sbc, 2 replicates": (
        f"sbc {MCYCLE} --replicates 2 --out OUT",
        f"gb.sbc('{MCYCLE}', replicates=2).save('OUT')",
    ),
}
FINISHED = {0: "pass", 1: "fail", 3: "inconclusive"}  # By exit status.


def tables() -> dict[str, pd.DataFrame]:
    """Each has its inputs first, and y last."""
    rng = np.random.default_rng(0)

    def noisy(signal, sd, **inputs):
        return pd.DataFrame({**inputs, "y": signal + rng.normal(0, sd, len(signal))})

    wide = dict(zip("abcdefgh", rng.normal(size=(8, 200)), strict=True))
    dose = rng.choice(np.geomspace(0.1, 50, 15), 2_000)
    hours = np.sort(rng.choice(24 * 900, 250, replace=False))
    dates = pd.Timestamp("2021-01-01") + pd.to_timedelta(hours, "h")
    few, many = rng.uniform(0, 10, 80), rng.uniform(0, 60, 1_330)
    return {
        "many inputs": noisy(np.sin(wide["a"]) + wide["b"] * wide["c"] / 2, 0.3, **wide),
        "heavy repeats": noisy(dose / (dose + 4), 0.1, dose=dose),
        "irregular dates": noisy(np.sin(hours / 1_400) + hours / 15_000, 0.3, date=dates),
        "almost no noise": noisy(np.sin(few) * np.exp(-few / 8), 1e-5, x=few),
        "ten times the rows": noisy(np.sin(many / 3) * np.sqrt(many), 1.0, x=many),
    }


class Bench:
    """Runs processes in a copy of the examples."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        self.run(gpbayes("examples ."))
        model = (folder / MCYCLE).read_text().replace("matern52", "rbf")
        (folder / "models/rbf.toml").write_text(model)

    def run(self, arguments: list[str], caches: dict[str, str] | None = None) -> tuple[str, str]:
        """The seconds that a process takes, and how it ends."""
        clock = (lambda: sum(os.times()[2:4])) if self.options.cpu else time.perf_counter
        with TemporaryDirectory(dir=self.folder) as out:
            arguments = [each.replace("OUT", Path(out).name) for each in arguments]
            start = clock()
            try:
                done = subprocess.run(
                    [sys.executable, *arguments],
                    cwd=self.folder,
                    env=os.environ | (caches or {}),
                    capture_output=True,
                    text=True,
                    timeout=self.options.limit,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                return f"over {self.options.limit:g}", "stopped"
            seconds = clock() - start
        if done.returncode not in FINISHED or "Traceback" in done.stderr:
            print(done.stderr, file=sys.stderr)
            return "error", "error"
        return f"{seconds:.1f}", FINISHED[done.returncode]

    def empty_caches(self) -> dict[str, str]:
        """The environment of a first run on a new machine."""
        if self.options.warm:
            return {}
        cache = mkdtemp(dir=self.folder)
        names = ("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME")
        return dict.fromkeys(names, cache) | {"PYTENSOR_FLAGS": f"base_compiledir={cache}"}

    def cold_and_warm(self, arguments: list[str], caches: dict[str, str]) -> list[str]:
        cold = "" if self.options.warm else self.run(arguments, caches)[0]
        return [cold, self.run(arguments, caches)[0]]

    def command(self, name: str) -> list[str]:
        words, call = COMMANDS[name]
        if SAVED in words and not (self.folder / SAVED).exists():
            self.run(gpbayes(f"fit {MCYCLE} --out {SAVED}"))
        cells = self.cold_and_warm(gpbayes(words), self.empty_caches())
        if call is None:
            return [*cells, "", ""]
        return cells + self.cold_and_warm(python(call), self.empty_caches())

    def table(self, table: pd.DataFrame) -> list[str]:
        table.to_csv(self.folder / "table.csv", index=False)
        model = " ".join(["table.csv --y y --out OUT", *(f"--x {x}" for x in table.columns[:-1])])
        caches = self.empty_caches()
        fitted = self.cold_and_warm(gpbayes(f"fit {model}"), caches)
        return [f"{len(table):,}", *fitted, *self.run(gpbayes(f"check {model}"), caches)]


def gpbayes(words: str) -> list[str]:
    return ["-m", "gpbayes", *shlex.split(words)]


def python(call: str) -> list[str]:
    return ["-c", f"import gpbayes as gb; {call}"]


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells: str) -> None:
    print()
    show(*cells)
    show(*["---"] * len(cells))


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", default=[""], metavar="WORD")
    parser.add_argument("--limit", type=float, default=60, help="seconds for any one process")
    parser.add_argument("--cpu", action="store_true", help="give CPU time, for a busy machine")
    parser.add_argument("--warm", action="store_true", help="leave out the cold runs")
    return parser


def main() -> None:
    options = arguments(__doc__).parse_args()

    def chosen(group: str, names) -> list[str]:
        return [n for n in names if any(word == group or word in n for word in options.words)]

    with TemporaryDirectory() as folder:
        bench, simulated = Bench(Path(folder), options), tables()
        if names := chosen("commands", COMMANDS):
            heading("Seconds, on mcycle", "Command, cold", "warm", "Python, cold", "warm")
        for name in names:
            show(name, *bench.command(name))
        if names := chosen("tables", simulated):
            heading("Seconds, default model", "Rows", "fit, cold", "warm", "check", "Verdict")
        for name in names:
            show(name, *bench.table(simulated[name]))


if __name__ == "__main__":
    main()
