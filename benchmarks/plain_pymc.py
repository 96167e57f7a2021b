"""The baseline: what a competent PyMC user would write. It does not import gpbayes.

    python benchmarks/plain_pymc.py mcycle|co2 [--cores N] [--draws N] [--seed N] [--warm-cache]

MAP, four chains of nutpie's NUTS at its defaults with one BLAS thread each, and a prediction, for
the models of models/mcycle.toml and models/co2.toml. It prints JSON; co2 takes about ten minutes.
`--warm-cache` compiles what the real run needs and takes only a few steps.

`pm.sample` cannot stop at an effective sample size. So "seconds_to_ess" is the whole run less the
time of the draws made after the smallest bulk ESS reached 1,000. If it fell short, the time of the
missing draws is added in proportion, and "smallest_bulk_ess" shows by how much.
"""

import time

STARTED = time.perf_counter()  # Imports are part of a script's time.

import argparse  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
from pathlib import Path  # noqa: E402

import arviz as az  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import pymc as pm  # noqa: E402
from threadpoolctl import threadpool_limits  # noqa: E402

DATA = Path(__file__).parent.parent / "data"
ESS, CHAINS = 1000, 4
PREDICTED_ROWS, PREDICTED_DRAWS = 200, 200


def mcycle():
    """The model, its GP and the range to predict over."""
    table = pd.read_csv(DATA / "mcycle.csv")
    x, y = table[["times"]].to_numpy(), table["accel"].to_numpy()
    with pm.Model() as model:
        lengthscale = pm.Gamma("lengthscale", 2, 0.2)
        amplitude = pm.HalfNormal("amplitude", 60)
        gp = pm.gp.Marginal(cov_func=amplitude**2 * pm.gp.cov.Matern52(1, ls=lengthscale))
        gp.marginal_likelihood("y", x, y - y.mean(), sigma=pm.HalfNormal("noise", 30))
    return model, gp, (x.min(), x.max())


def co2():
    """The model, its GP and the range to predict over, in years since 1980."""
    table = pd.read_csv(DATA / "co2.csv")
    x, y = table[["year"]].to_numpy() - 1980, table["co2"].to_numpy()
    with pm.Model() as model:

        def scale(name, log_median):
            return pm.LogNormal(name, log_median, 1)

        def rbf(name, log_median):
            return pm.gp.cov.ExpQuad(1, ls=scale(f"{name}.lengthscale", log_median))

        cycle = pm.gp.cov.Periodic(1, 1.0, ls=scale("season.periodic.lengthscale", 0.405) / 2)
        trend = scale("trend.amplitude", 4.007) ** 2 * rbf("trend", 4.094)
        season = scale("season.amplitude", 1.946) ** 2 * cycle * rbf("season.rbf", 4.787)
        wiggle = scale("wiggle.amplitude", 0.0) ** 2 * rbf("wiggle", 0.0)
        gp = pm.gp.Marginal(cov_func=trend + season + wiggle)
        gp.marginal_likelihood("y", x, y - y.mean(), sigma=scale("noise", -1.514))
    return model, gp, (x.min(), 2012 - 1980)


CASES = {"mcycle": mcycle, "co2": co2}
DRAWS = {"mcycle": 800, "co2": 500}  # For each chain.


def smallest_ess(posterior):
    return min(float(ess.min()) for ess in az.ess(posterior).data_vars.values())


def surplus_seconds(trace):
    """The time of the draws after the ESS was reached, by their share of the gradients."""
    posterior, steps = trace.posterior.to_dataset(), trace.sample_stats["n_steps"].to_numpy()
    gradients = steps.sum() + trace.warmup_sample_stats["n_steps"].to_numpy().sum()
    each = trace.posterior.attrs["sampling_time"] / gradients
    for draws in range(100, steps.shape[1] + 1, 10):
        if smallest_ess(posterior.isel(draw=slice(draws))) >= ESS:
            return each * steps[:, draws:].sum()
    return each * steps.sum() * (1 - ESS / smallest_ess(posterior))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--cores", type=int, default=min(CHAINS, os.cpu_count()))
    parser.add_argument("--draws", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--warm-cache", action="store_true")
    options = parser.parse_args()
    draws = options.draws or DRAWS[options.case]
    brief = {"tune": 5, "nuts": {"maxdepth": 2}} if options.warm_cache else {}
    draws = 5 if brief else draws
    marks = {"imports": time.perf_counter()}

    model, gp, span = CASES[options.case]()
    with model:
        optimum = pm.find_MAP(jitter=False, return_inferencedata=True, progressbar=False)
        marks["map"] = time.perf_counter()
        with threadpool_limits(1):
            trace = pm.sample(
                draws,
                chains=CHAINS,
                cores=options.cores,
                nuts_sampler="nutpie",
                random_seed=options.seed,
                discard_tuned_samples=False,
                progressbar=False,
                **brief,
            )
        marks["nuts"] = time.perf_counter()
        gp.conditional("new", np.linspace(*span, PREDICTED_ROWS)[:, None], pred_noise=True)
        every = max(CHAINS * draws // PREDICTED_DRAWS, 1)
        thinned = trace.posterior.to_dataset().isel(draw=slice(None, None, every))
        pm.sample_posterior_predictive(
            thinned, var_names=["new"], random_seed=options.seed, progressbar=False
        )
        marks["prediction"] = time.perf_counter()

    if brief:
        print(json.dumps({"case": options.case, "warmed": True}))
        return
    total, surplus = marks["prediction"] - STARTED, surplus_seconds(trace)
    ess, sampling = smallest_ess(trace.posterior), trace.posterior.attrs["sampling_time"]
    result = {
        "case": options.case,
        "cores": options.cores,
        "seconds": dict(zip(marks, np.diff([STARTED, *marks.values()]), strict=True)),
        "total_seconds": total,
        "seconds_to_ess": total - surplus,
        "smallest_bulk_ess": ess,
        "sampling_seconds": sampling,  # Warm-up and draws, without compiling.
        "ess_per_second": ess / sampling,
        "divergences": int(trace.sample_stats["diverging"].sum()),
        "map": {name: value.item() for name, value in optimum.posterior.data_vars.items()},
        "mean": {name: float(value.mean()) for name, value in trace.posterior.data_vars.items()},
    }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
