"""Effective draws a second on models/surveillance.toml: `gpbayes fit` against plain LatentKron.

    python benchmarks/counts_speed.py [--draws 500]

Each side has one core, and is credited with the smallest ESS of its hyperparameters. gpbayes is
timed as a whole process, with its search, predictions, findings and report. The baseline is one
chain of nutpie's NUTS with its defaults. In its favour, it starts at the true scales, and neither
compiling nor warming up is counted.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import arviz
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from surveillance import DATA, PERIOD, TRUTH
from threadpoolctl import threadpool_limits
from whole import run

from gpbayes.api.prepare import prepare
from gpbayes.spec.model_file import read_study

MODEL = DATA.parent / "models" / "surveillance.toml"
NAMES = ["space", "periodic", "long term", "amplitude", "baseline sd", "intercept", "dispersion"]


def latent_kron() -> pm.Model:
    """The same model with the same priors, as PyMC's documentation would write it."""
    sites = pd.read_csv(DATA / "surveillance_sites.csv", index_col="site")
    cases = pd.read_csv(DATA / "surveillance.csv").pivot(index="site", columns="week")["cases"]
    y = cases.loc[sites.index].to_numpy()
    seen = np.nonzero(~np.isnan(y))
    priors = [parameter.prior for parameter in prepare(read_study(MODEL)).problem.free]
    starts = TRUTH | {"amplitude": 1.0, "baseline sd": 0.5, "intercept": 3.7}
    with pm.Model() as model:
        space, periodic, long_term, amplitude, baseline_sd, intercept, dispersion = (
            getattr(pm, type(prior).__name__)(name, prior.mu, prior.sigma, initval=starts[name])
            for name, prior in zip(NAMES, priors, strict=True)
        )
        in_space = amplitude**2 * pm.gp.cov.ExpQuad(2, ls=space)
        in_time = pm.gp.cov.Periodic(1, PERIOD, ls=periodic / 2) * pm.gp.cov.ExpQuad(1, long_term)
        inputs = [sites.to_numpy(), cases.columns.to_numpy(float)[:, None]]
        field = pm.gp.LatentKron(cov_funcs=[in_space, in_time]).prior("field", Xs=inputs)
        baseline = intercept + baseline_sd * pm.Normal("baseline", shape=len(sites))
        log_rate = field.reshape(y.shape) + baseline[:, None]
        pm.NegativeBinomial("y", mu=pm.math.exp(log_rate[seen]), alpha=dispersion, observed=y[seen])
    return model


def baseline(draws: int) -> tuple[float, float, float]:
    """The smallest ESS, the seconds after the warm-up, and the gradients for each draw."""
    compiled = nutpie.compile_pymc_model(latent_kron(), jitter_rvs=set(), var_names=NAMES)
    start = time.process_time()
    trace = nutpie.sample(compiled, draws=draws, chains=1, seed=1, progress_bar=False)
    seconds = time.process_time() - start
    steps, warming = (
        float(trace[group]["n_steps"].sum()) for group in ("sample_stats", "warmup_sample_stats")
    )
    ess = min(float(arviz.ess(trace.posterior[name].to_numpy())) for name in NAMES)
    return ess, seconds * steps / (steps + warming), steps / draws


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    draws = parser.parse_args().draws
    with threadpool_limits(1):
        ess, seconds, gradients = baseline(draws)
    plain = ess / seconds
    print("| Fit | Smallest ESS | Seconds | Effective draws a second | Ratio |")
    print("|---|---|---|---|---|")
    name = f"`LatentKron`: {draws} draws of {gradients:.0f} gradients"
    print(f"| {name} | {ess:.0f} | {seconds:.0f} | {plain:.2f} | 1 |", flush=True)
    with TemporaryDirectory() as out:
        done = run(["fit", MODEL, "--jobs", "1"], Path(out))
    rate = done.ess / done.seconds
    print(
        f"| `gpbayes fit` | {done.ess:.0f} | {done.seconds:.0f} | {rate:.0f} | {rate / plain:.0f} |"
    )


if __name__ == "__main__":
    main()
