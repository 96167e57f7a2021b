"""One likelihood by a structured solver and by its peer, on one core. It prints JSON.

    python benchmarks/solvers.py

births: the shipped model at its mode, against this project's own dense Cholesky.
matern32: 1,000,000 irregular rows, against celerite2, whose Matérn 3/2 is an approximation. Its
eps is lowered from 0.01, which changes its log likelihood by 47 and costs it no time.

Each time is the best of several, and includes evaluating the kernel.
"""

import json
import timeit
from pathlib import Path

import celerite2
import large_tables
import numpy as np
from threadpoolctl import threadpool_limits

import gpbayes as gb
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.spec.model_file import read_study
from gpbayes.tables.bind import bind

MODELS = Path(__file__).parent.parent / "models"


def race(ours, peer, peer_repeats):
    heights = float(ours()), float(peer())  # This also loads whatever is compiled.
    seconds = min(timeit.repeat(ours, number=1, repeat=20))
    peer_seconds = min(timeit.repeat(peer, number=1, repeat=peer_repeats))
    return {
        "seconds": seconds,
        "peer_seconds": peer_seconds,
        "times_faster": peer_seconds / seconds,
        "log_likelihood": heights[0],
        "peer_log_likelihood": heights[1],
    }


def births():
    study = read_study(MODELS / "births.toml")
    problem = bind(study.model, study.data)
    engine, dense = (ClosedFormEngine(problem, name, jobs=1) for name in ("auto", "dense"))
    values = engine.optimise(0).values[None]
    return {"solver": engine.solver, "peer": "dense"} | race(
        lambda: engine.log_likelihoods(values)[0], lambda: dense.log_likelihoods(values)[0], 1
    )


def matern32():
    table = large_tables.series(1_000_000)
    problem = bind(gb.Model("t", "y", "matern32()"), table)
    engine, t, y = ClosedFormEngine(problem, jobs=1), table.t.to_numpy(), table.y.to_numpy()
    values = problem.vector({"lengthscale": 5.0, "amplitude": 3.0, "noise": 0.5})[None]
    process = celerite2.GaussianProcess(
        celerite2.terms.Matern32Term(sigma=3.0, rho=5.0, eps=1e-5), mean=problem.mean
    )
    variance = np.full(len(t), 0.5**2)

    def peer():
        process.compute(t, diag=variance, check_sorted=False)
        return process.log_likelihood(y)

    return {"solver": engine.solver, "peer": f"celerite2 {celerite2.__version__}"} | race(
        lambda: engine.log_likelihoods(values)[0], peer, 20
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        print(json.dumps({"births": births(), "matern32": matern32()}, indent=1))
