"""Time and memory as tables grow. It prints a line of JSON as each case ends.

    python benchmarks/scaling.py               each solver at 1, 10 and 100 times the size
    python benchmarks/scaling.py CASE...       whole full-Bayes fits: million, sites20, sites1000,
                                               epidemic; whole checks: births, check100000

The first form times one likelihood, and one with its gradient, on one core. Its memory is the peak
of the arrays that the gradient allocates. An exponent is the slope of the logarithm of time or
memory against that of the rows, over the last tenfold step.

The second runs the command on every core, report included, and gives the process's peak memory.
"""

import json
import math
import os
import subprocess
import sys
import time
import timeit
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import large_tables
import numpy as np
from large_tables import COUNTS, EPIDEMIC, SEASONAL, SMOOTH, panel, series

import gpbayes as gb
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.tables.bind import bind

ON_SERIES = [5.0, 3.0, 0.5]
ON_COUNTS = [1.0, 0.5, math.log(40), large_tables.DISPERSION]
# The solver, the table at a multiple of the smallest size, the model and its hyperparameters.
GROWING = {
    "dense": ("dense", lambda k: series(50 * k), gb.Model("t", "y", "rbf()"), ON_SERIES),
    "toeplitz": (
        "toeplitz",
        lambda k: series(1000 * k, regular=True),
        gb.Model("t", "y", "rbf()"),
        ON_SERIES,
    ),
    "state_space": ("state_space", lambda k: series(10_000 * k), gb.Model("t", "y"), ON_SERIES),
    "finite_rank": (
        "finite_rank",
        lambda k: series(10_000 * k),
        gb.Model("t", "y", "polynomial(degree=3)"),
        ON_SERIES[1:],
    ),
    "kronecker, more sites": (
        "kronecker",
        lambda k: panel(20 * k, 260, gaps=False),
        gb.Model(y="y", kernel=SEASONAL),
        [*SMOOTH, 50.0, 20.0],
    ),
    "basis, more sites": ("basis", lambda k: panel(10 * k, 260), COUNTS, [*SMOOTH, *ON_COUNTS]),
    "basis at high rank, more weeks": (
        "basis",
        lambda k: panel(30, 30 * k, EPIDEMIC),
        COUNTS,
        [*EPIDEMIC, *ON_COUNTS],
    ),
}
OF_COUNTS = ["--kernel", str(COUNTS.kernel), "--likelihood", "negative_binomial"]
BIRTHS = Path(__file__).parent.parent / "models" / "births.toml"
# The command, a model file or what makes a table, and the options.
RUNS = {
    "million": ("fit", lambda: series(1_000_000), ["--x", "t"]),
    "sites20": ("fit", lambda: panel(20, 156), OF_COUNTS),
    "sites1000": ("fit", lambda: panel(1000, 260), OF_COUNTS),
    "epidemic": ("fit", lambda: panel(30, 1108, EPIDEMIC), OF_COUNTS),
    "births": ("check", BIRTHS, []),
    "check100000": ("check", lambda: series(100_000), ["--x", "t"]),
}


def measure(solver, table, model, values):
    problem = bind(model, table)
    engine = ClosedFormEngine(problem, solver, jobs=1)
    engine.evaluate(np.array(values))
    nearby = (np.array(values) * (1 + step / 1000) for step in range(1, 100))  # Never a cached one.

    def best(function):
        first = timeit.timeit(function, number=1)
        return min([first, *timeit.repeat(function, number=1, repeat=min(10, int(1 / first)))])

    seconds = best(lambda: engine.log_likelihoods(next(nearby)[None]))
    with_gradient = best(lambda: engine.evaluate(next(nearby)))
    tracemalloc.start()
    ClosedFormEngine(problem, solver, jobs=1).evaluate(next(nearby))
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return {
        "rows": len(problem),
        "seconds": seconds,
        "seconds_with_gradient": with_gradient,
        "megabytes": megabytes,
    }


def grow(solver, table, model, values):
    sizes = [measure(solver, table(multiple), model, values) for multiple in (1, 10, 100)]
    growth = {key: math.log(sizes[2][key] / sizes[1][key]) for key in sizes[0]}
    exponents = {key: round(each / growth["rows"], 2) for key, each in growth.items()}
    return {"sizes": sizes, "exponents": exponents}


def run(verb, source, options):
    with TemporaryDirectory() as folder:
        file, out = source, Path(folder, "out")
        if callable(source):
            file, options = Path(folder, "table.csv"), ["--y", "y", *options]
            source().to_csv(file, index=False)
        command = [Path(sys.executable).with_name("gpbayes"), verb, file, "--out", out, *options]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=sys.stderr)
        usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - start
        if not (out / "result.json").exists():
            return {"error": f"gpbayes {verb} wrote no result."}
        result = json.loads((out / "result.json").read_text())
    engine = result["engines"]["closed_form"]
    return {
        **{key: result[key] for key in ("rows", "rows_checked", "verdict") if key in result},
        "solver": engine["solver"],
        "seconds": seconds,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "megabytes": usage.ru_maxrss * 1024 / 1e6,  # Linux counts it in units of 1,024 bytes.
        "effective_draws": min(each["ess"] for each in engine["posterior"].values()),
    }


if __name__ == "__main__":
    for name in sys.argv[1:] or GROWING:
        figures = run(*RUNS[name]) if name in RUNS else grow(*GROWING[name])
        print(json.dumps({name: figures}), flush=True)
