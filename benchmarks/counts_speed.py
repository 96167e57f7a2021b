"""Effective draws a second on models/surveillance.toml: `gpbayes fit` against plain LatentKron.

    python benchmarks/counts_speed.py [--seconds 60]

Each side has one core. gpbayes is timed as a whole process, with its search, predictions, findings
and report, and is credited with the smallest ESS of its hyperparameters.

The baseline would need hours, so its one chain of nutpie's NUTS starts at the true scales and is
stopped after `--seconds`, still warming up. Its rate is an estimate in its favour: compiling and
warming up are free, every draw counts as an effective one, and a draw costs only the median number
of gradients of the last quarter of the run.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from surveillance import DATA, PERIOD, TRUTH
from threadpoolctl import threadpool_limits

from gpbayes.api.prepare import prepare
from gpbayes.spec.model_file import read_study

MODEL = DATA.parent / "models" / "surveillance.toml"


def ours() -> tuple[float, float]:
    """The smallest ESS, and the seconds."""
    with TemporaryDirectory() as out:
        command = [sys.executable, "-m", "gpbayes", "fit", MODEL, "--out", out, "--jobs", "1"]
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        result = json.loads(Path(out, "result.json").read_text())
    return min(p["ess"] for p in result["engines"]["closed_form"]["posterior"].values()), seconds


def latent_kron() -> pm.Model:
    """The same model with the same priors, as PyMC's documentation would write it."""
    sites = pd.read_csv(DATA / "surveillance_sites.csv", index_col="site")
    cases = pd.read_csv(DATA / "surveillance.csv").pivot(index="site", columns="week")["cases"]
    y = cases.loc[sites.index].to_numpy()
    seen = np.nonzero(~np.isnan(y))
    priors = [parameter.prior for parameter in prepare(read_study(MODEL)).problem.free]
    starts = TRUTH | {"amplitude": 1.0, "baseline sd": 0.5, "intercept": 3.7}
    names = ("space", "periodic", "long term", "amplitude", "baseline sd", "intercept")
    with pm.Model() as model:
        space, periodic, long_term, amplitude, baseline_sd, intercept, dispersion = (
            getattr(pm, type(prior).__name__)(name, prior.mu, prior.sigma, initval=starts[name])
            for name, prior in zip((*names, "dispersion"), priors, strict=True)
        )
        in_space = amplitude**2 * pm.gp.cov.ExpQuad(2, ls=space)
        in_time = pm.gp.cov.Periodic(1, PERIOD, ls=periodic / 2) * pm.gp.cov.ExpQuad(1, long_term)
        inputs = [sites.to_numpy(), cases.columns.to_numpy(float)[:, None]]
        field = pm.gp.LatentKron(cov_funcs=[in_space, in_time]).prior("field", Xs=inputs)
        baseline = intercept + baseline_sd * pm.Normal("baseline", shape=len(sites))
        log_rate = field.reshape(y.shape) + baseline[:, None]
        pm.NegativeBinomial("y", mu=pm.math.exp(log_rate[seen]), alpha=dispersion, observed=y[seen])
    return model


def baseline(seconds: float) -> dict[str, float]:
    compiled = nutpie.compile_pymc_model(latent_kron(), jitter_rvs=set(), var_names=["space"])
    sampler = nutpie.sample(
        compiled, chains=1, seed=1, progress_bar=False, blocking=False, return_raw_trace=True
    )
    time.sleep(seconds)
    _, (statistics,) = sampler.inspect().get_arrow_trace()
    sampler.cancel()
    steps = statistics.column("n_steps").to_numpy()
    late, each = np.median(steps[-len(steps) // 4 :]), seconds / steps.sum()
    return {"draws": len(steps), "gradients": late, "ms": 1e3 * each, "rate": 1 / (late * each)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    with threadpool_limits(1):
        plain = baseline(parser.parse_args().seconds)
    print(
        f"LatentKron: {plain['draws']} draws, lately of {plain['gradients']:.0f} gradients at "
        f"{plain['ms']:.2f} ms: at most {plain['rate']:.2f} effective draws a second",
        flush=True,
    )
    ess, seconds = ours()
    print(f"gpbayes fit: ESS {ess:.0f} in {seconds:.1f} s: {ess / seconds:.1f} a second")
    print(f"Ratio: at least {ess / seconds / plain['rate']:.1f}")


if __name__ == "__main__":
    main()
