"""A maximum-likelihood fit from one start: gpbayes against scikit-learn, GPy, george and tinygp.

    python benchmarks/peers.py [co2] [concrete] [plane]

All run in this process on one core, from the same start, with analytic or automatic gradients. A
peer's own objective is driven by SciPy's L-BFGS-B at its default tolerances, as the first two do
inside and the documentation of the other two advises. Times are CPU seconds. They include building
the model, but not imports or compiling. Once one peer has reached the same optimum, the others
are stopped when they are far behind gpbayes, and their times are then lower bounds.
"""

import argparse
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import george
import GPy
import jax
import numpy as np
import pandas as pd
import tinygp
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk
from threadpoolctl import threadpool_limits

from gpbayes.closed_form import ClosedFormEngine
from gpbayes.spec.model import Model
from gpbayes.tables.bind import bind

jax.config.update("jax_enable_x64", True)

DATA = Path(__file__).parents[1] / "data"
SAME_OPTIMUM = 0.05  # In log marginal likelihood.
ALWAYS_ALLOWED = 8.0  # Seconds before which no peer is stopped.
FAR_BEHIND = 2.5  # Times gpbayes's seconds.

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Case:
    """y is centred. The start is in gpbayes's order: each term's amplitude last, then the noise."""

    x: np.ndarray
    y: np.ndarray
    kernel: str
    start: np.ndarray


def co2() -> Case:
    table = pd.read_csv(DATA / "co2.csv")
    y = table["co2"].to_numpy()
    start = np.array([60, 55, 1.5, 120, 7, 1, 1, 0.22])
    kernel = "rbf() + periodic(period=1) * rbf() + rbf()"
    return Case(table[["year"]].to_numpy(), y - y.mean(), kernel, start)


def concrete() -> Case:
    table = pd.read_csv(DATA / "concrete.csv").to_numpy()
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    return Case(table[:, :-1], table[:, -1], "matern52()", np.r_[np.ones(9), 0.3])


def plane() -> Case:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (3000, 2))
    y = np.sin(x[:, 0]) * np.cos(0.7 * x[:, 1]) + rng.normal(0, 0.2, len(x))
    return Case(x, y - y.mean(), "matern52()", np.array([1, 1, 1, 0.3]))


def with_scikit_learn(case: Case) -> tuple[Objective, np.ndarray]:
    *v, noise = case.start
    if "periodic" in case.kernel:
        season = sk.ExpSineSquared(v[2], 1, periodicity_bounds="fixed") * sk.RBF(v[3])
        kernel = v[1] ** 2 * sk.RBF(v[0]) + v[4] ** 2 * season + v[6] ** 2 * sk.RBF(v[5])
    else:
        kernel = v[-1] ** 2 * sk.Matern(v[:-1], nu=2.5)
    kernel += sk.WhiteKernel(noise**2)
    model = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(case.x, case.y)

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        height, slope = model.log_marginal_likelihood(theta, True, clone_kernel=False)
        return -height, -slope

    return objective, kernel.theta


def with_gpy(case: Case) -> tuple[Objective, np.ndarray]:
    *v, noise = case.start
    if "periodic" in case.kernel:
        cycle, drift = GPy.kern.StdPeriodic(1, v[4] ** 2, 1, v[2] / 2), GPy.kern.RBF(1, 1, v[3])
        cycle.period.fix()
        drift.variance.fix()
        kernel = GPy.kern.RBF(1, v[1] ** 2, v[0]) + cycle * drift + GPy.kern.RBF(1, v[6] ** 2, v[5])
    else:
        kernel = GPy.kern.Matern52(case.x.shape[1], v[-1] ** 2, v[:-1], ARD=True)
    model = GPy.models.GPRegression(case.x, case.y[:, None], kernel, noise_var=noise**2)
    return model._objective_grads, model.optimizer_array.copy()  # What `model.optimize` uses.


def with_george(case: Case) -> tuple[Objective, np.ndarray]:
    *v, noise = case.start**2
    if "periodic" in case.kernel:
        rbf, cycle = george.kernels.ExpSquaredKernel, george.kernels.ExpSine2Kernel(2 / v[2], 0)
        cycle.freeze_parameter("log_period")
        kernel = v[1] * rbf(v[0]) + v[4] * rbf(v[3]) * cycle + v[6] * rbf(v[5])
    else:
        kernel = v[-1] * george.kernels.Matern52Kernel(v[:-1], ndim=case.x.shape[1])
    model = george.GP(kernel, white_noise=math.log(noise), fit_white_noise=True)
    model.compute(case.x)

    def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
        model.set_parameter_vector(vector)
        height = model.log_likelihood(case.y, quiet=True)
        return -height, -model.grad_log_likelihood(case.y, quiet=True)

    return objective, model.get_parameter_vector()


def compile_tinygp(case: Case) -> Callable[[Case], tuple[Objective, np.ndarray]]:
    def loss(logs: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        v, rbf = jax.numpy.exp(logs), tinygp.kernels.ExpSquared
        if "periodic" in case.kernel:
            season = tinygp.kernels.ExpSineSquared(scale=1.0, gamma=2 / v[2] ** 2) * rbf(v[3])
            kernel = v[1] ** 2 * rbf(v[0]) + v[4] ** 2 * season + v[6] ** 2 * rbf(v[5])
        else:
            matern = tinygp.kernels.Matern52(distance=tinygp.kernels.L2Distance())
            kernel, x = v[-2] ** 2 * matern, x / v[:-2]
        return -tinygp.GaussianProcess(kernel, x, diag=v[-1] ** 2).log_probability(y)

    start = np.log(case.start)
    compiled = jax.jit(jax.value_and_grad(loss)).lower(start, case.x, case.y).compile()
    return lambda case: (lambda logs: jax.device_get(compiled(logs, case.x, case.y)), start)


def time_gpbayes(case: Case) -> tuple[float, float, str]:
    """Seconds, the exact log marginal likelihood at the estimate, and the solver."""
    table = {f"x{number}": column for number, column in enumerate(case.x.T)}
    model = Model(list(table), "y", case.kernel, mean=0)
    begun = time.process_time()
    engine = ClosedFormEngine(bind(model, table | {"y": case.y}), jobs=1)
    best = engine.maximum_likelihood(seed=0, start=case.start)
    seconds, exact = time.process_time() - begun, ClosedFormEngine(engine.problem, "dense")
    return seconds, exact.evaluate(best.values).log_likelihood, engine.solver


def time_peer(
    build: Callable[[Case], tuple[Objective, np.ndarray]], case: Case, limit: float
) -> tuple[float, float | None]:
    """Seconds and the log marginal likelihood reached; None if it was stopped."""
    begun = time.process_time()

    def stop_if_late(_: np.ndarray) -> None:
        if time.process_time() - begun > limit:
            raise StopIteration

    result = minimize(*build(case), jac=True, method="L-BFGS-B", callback=stop_if_late)
    seconds = time.process_time() - begun
    return seconds, None if seconds > limit else -float(result.fun)


def compare(name: str, case: Case) -> None:
    time_gpbayes(case)  # Loads any compiled solver.
    ours, height, solver = time_gpbayes(case)
    print(f"| {name} | gpbayes ({solver}) | {ours:.3g} | {height:.3f} | 1 |", flush=True)
    peers = {
        "GPy": with_gpy,
        "george": with_george,
        "tinygp": compile_tinygp(case),
        "scikit-learn": with_scikit_learn,
    }
    limit = math.inf
    for peer, build in peers.items():
        seconds, reached = time_peer(build, case, limit)
        if reached is None:
            cells = f"more than {seconds:.3g} | stopped | more than {seconds / ours:.1f}"
        elif abs(reached - height) > SAME_OPTIMUM:
            cells = f"{seconds:.3g} | {reached:.3f}, another optimum | {seconds / ours:.1f}"
        else:
            cells = f"{seconds:.3g} | {reached:.3f} | {seconds / ours:.1f}"
            limit = max(ALWAYS_ALLOWED, FAR_BEHIND * ours)
        print(f"| {name} | {peer} | {cells} |", flush=True)


def main() -> None:
    cases = {"co2": co2, "concrete": concrete, "plane": plane}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", choices=cases)
    names = parser.parse_args().cases or cases
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # XLA sizes its threads by this.
    threadpool_limits(1)
    print("| Data | Library | Seconds | Log marginal likelihood | Times gpbayes |")
    print("|---|---|---|---|---|")
    for name in names:
        compare(name, cases[name]())


if __name__ == "__main__":
    main()
