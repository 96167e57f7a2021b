"""Why each solver stays: its time on a table that suits it, beside the next best solver's.

    python benchmarks/rival_solvers.py

The rival is the other solver of least estimated cost. Each figure is the CPU time of one likelihood
with its gradient on one core, the best of three, at the hyperparameters in the kernel.
"""

import time
from contextlib import suppress

import numpy as np

import gpbayes as gb
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.closed_form.solvers.choice import SOLVERS
from gpbayes.tables.bind import bind

MAX_TIMED = 0.5  # Estimated seconds a likelihood. A slower rival is not run.


def cases(rng):
    """For each solver: what the table is, its inputs, and the kernel."""
    trend, season = "matern32('t', lengthscale=300, amplitude=1)", "periodic('t', period=365.25"
    stamps = {"t": rng.uniform(0, 20_000, 20_000)}
    yield "state_space", "irregular stamps", stamps, trend
    yield "series", "irregular stamps", stamps, f"{trend} + {season}, lengthscale=1, amplitude=1)"
    product = f"{trend} * rbf('t', lengthscale=900)"
    yield "toeplitz", "days, and two decaying factors", {"t": np.arange(2_500.0)}, product
    visits = {"t": rng.uniform(0, 700, 3_000), "g": rng.integers(0, 600, 3_000)}
    yield "grouped", "600 curves", visits, f"{trend} + {trend} * group('g')"
    a, b, z = rng.uniform(0, 10, (3, 3_000))
    line, field = "linear('z', amplitude=1)", "matern32('a', 'b', lengthscale=[2, 2], amplitude=1)"
    yield "finite_rank", "a line", {"z": z}, line
    village = rng.integers(0, 100, 3_000)
    children = {"a": a[village], "b": b[village], "z": z}
    yield "repeats", "100 places, and a covariate", children, f"{field} + {line}"
    yield "vecchia", "scattered points", {"a": a, "b": b}, field
    site, t = np.divmod(np.arange(60 * 200), 200)
    panel = {"a": a[site], "b": b[site], "t": 7.0 * t}
    smooth = "rbf('a', 'b', lengthscale=[4, 4], amplitude=1) * rbf('t', lengthscale=100)"
    yield "kronecker", "a panel", panel, smooth
    kept = rng.random(len(t)) < 0.7
    yield "basis", "a panel with gaps", {name: x[kept] for name, x in panel.items()}, smooth


def milliseconds(engine):
    times = []
    for _ in range(3):
        start = time.process_time()
        engine.evaluate(np.empty(0))
        times.append(time.process_time() - start)
    return f"{1000 * min(times):,.1f}"


def main():
    rng = np.random.default_rng(0)
    print("| Solver | Table | Rows | Milliseconds | Rival | Milliseconds |")
    print("|---|---|---|---|---|---|")
    for name, about, inputs, kernel in cases(rng):
        y = rng.normal(size=len(next(iter(inputs.values()))))
        problem = bind(gb.Model(y="y", kernel=kernel, noise=0.5), {**inputs, "y": y})
        engines = {}
        for each in SOLVERS:
            with suppress(gb.InputError):
                engines[each] = ClosedFormEngine(problem, each)
        own, rival = engines.pop(name), min(engines.values(), key=lambda e: e.cost, default=None)
        if rival is None or rival.cost > MAX_TIMED:
            other = f"`{rival.solver}` | not run" if rival else "none |"
        else:
            other = f"`{rival.solver}` | {milliseconds(rival)}"
        print(f"| `{name}` | {about} | {len(y):,} | {milliseconds(own)} | {other} |", flush=True)


if __name__ == "__main__":
    main()
