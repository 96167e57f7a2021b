"""Are the intervals for counts honest? Simulations of surveillance.py, with the truth known.

    python benchmarks/counts.py [--simulations 30] [--method bayes|map] [--log FILE]

Each table is fitted twice in closed form, with one kernel and default priors: as negative binomial
counts, and as a Gaussian on log(1 + y). All scores are of the missing cells. Nothing is timed.
"bayes" is what `gpbayes fit` does, and takes about half an hour. "map" is one climb from the
priors' medians, and takes a few minutes. A log keeps each fit's figures, and resumes a run.

The Gaussian gives a count the probability of the values that round to it, and zero all below ½.
Its rate is the mean of its own lognormal, exp(f + noise²/2) - 1.
"""

import argparse
import json
import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from surveillance import BUSY, QUIET, TRUTH, simulate
from threadpoolctl import threadpool_limits

from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.engine import Draws, Query
from gpbayes.records.summary import quantiles
from gpbayes.spec.model import Model
from gpbayes.tables.bind import bind
from gpbayes.tables.reading import read_table

KERNEL = (
    "rbf('lon', 'lat', isotropic=True) * periodic('week', period=52) * rbf('week') + group('site')"
)
MODELS = {
    "negative binomial": Model(y="cases", kernel=KERNEL, likelihood="negative_binomial"),
    "Gaussian on log(1 + y)": Model(y="cases", kernel=KERNEL, transform="log1p"),
}
PARAMETERS = {
    "space": "term1.rbf_lon_lat.lengthscale",
    "periodic": "term1.periodic.lengthscale",
    "long term": "term1.rbf_week.lengthscale",
    "dispersion": "dispersion",
}
SETTINGS = {"busy": BUSY, "quiet": QUIET}
LEVEL = 0.95
ESS, PREDICTED_OVER = 100, 16  # The error that these leave averages out over the simulations.


def scores(model: Model, table: pd.DataFrame, seed: int, method: str) -> dict[str, float]:
    """Fit the reported cells, and judge the fit on the others."""
    problem = bind(model, table)
    engine = ClosedFormEngine(problem, jobs=1)
    if method == "map":
        start = np.array([np.exp(p.prior.mu) if p.positive else p.prior.mu for p in problem.free])
        draws = Draws.point(engine.optimise(seed, start=start).values)
    else:
        draws = engine.sample(ESS, seed)
    medians, few = problem.named(quantiles(draws, draws.flat, [0.5])[0]), draws.thin(PREDICTED_OVER)
    gaps = table[table["cases"].isna()]
    rows = problem.encoding.encode(read_table(gaps))
    count, rate = gaps["count"].to_numpy(float), gaps["rate"].to_numpy()
    function = engine.predict(few, Query(rows, level=LEVEL)).function
    centre, lower, upper = function.mean, function.lower, function.upper
    if model.transform:
        shift = medians["noise"] ** 2 / 2
        centre, lower, upper = (np.expm1(each + shift) for each in (centre, lower, upper))
        below, at_most = (engine.score(few, rows, np.log(count + h)).at_most for h in (0.5, 1.5))
        below = np.where(count > 0, below, 0)
        log_score = np.log(at_most - below)
    else:
        scored = engine.score(few, rows, count)
        below, at_most, log_score = scored.below, scored.at_most, scored.log_density
    pit, tail = np.random.default_rng(seed).uniform(below, at_most), (1 - LEVEL) / 2
    return {
        "coverage by randomised PIT": np.mean(abs(pit - 0.5) <= LEVEL / 2),
        "coverage of whole counts": np.mean((at_most >= tail) & (below <= 1 - tail)),
        "coverage of the true rate": np.mean((lower <= rate) & (rate <= upper)),
        "log score": log_score.mean(),
        "correlation with the true rate": np.corrcoef(centre, rate)[0, 1],
    } | {scale: medians[name] for scale, name in PARAMETERS.items() if name in medians}


def report(results: pd.DataFrame) -> None:
    """Means with their standard errors over the simulations; for the scales, medians."""
    for setting, fits in results.groupby("baselines", sort=False):
        by_model = fits.drop(columns="baselines").set_index(["model", "seed"])
        both = ours, gaussian = [by_model.loc[name] for name in MODELS]
        print(f"\nBaselines {SETTINGS[setting]}, {len(ours)} simulations\n")
        print("| | " + " | ".join(MODELS) + " |\n|---|---|---|")
        for figure in ours:
            if figure in TRUTH:
                label = f"median {figure} (truth {TRUTH[figure]:g})"
                cells = [f"{each[figure].median():.3g}" for each in both]
            else:
                label = figure
                cells = [f"{e[figure].mean():.3f} ± {e[figure].sem():.3f}" for e in both]
            print(f"| {label} | {' | '.join(cells).replace('nan', '')} |")
        gain = ours["log score"] - gaussian["log score"]
        print(
            f"\nThe log score is higher by {gain.mean():.4f} ± {gain.sem():.4f} a cell, "
            f"and higher in {(gain > 0).sum()} of {len(gain)}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=30)
    parser.add_argument("--method", choices=("bayes", "map"), default="bayes")
    parser.add_argument("--log", type=Path, default=Path(os.devnull))
    asked, results = parser.parse_args(), []
    done = list(map(json.loads, asked.log.read_text().splitlines())) if asked.log.exists() else []
    for seed, setting, name in product(range(1, asked.simulations + 1), SETTINGS, MODELS):
        labels = {"baselines": setting, "model": name, "seed": seed, "method": asked.method}
        figures = next((each for each in done if labels.items() <= each.items()), None)
        if figures is None:
            table = simulate(seed, baselines=SETTINGS[setting])
            figures = labels | scores(MODELS[name], table, seed, asked.method)
            with asked.log.open("a") as log:
                print(json.dumps(figures), file=log)
        results.append(figures)
    report(pd.DataFrame(results).drop(columns="method"))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
