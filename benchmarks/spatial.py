"""Maps from scattered points, beside GPBoost with the same neighbours and threads.

    python benchmarks/spatial.py satellite PATH [--peer PYTHON]
    python benchmarks/spatial.py jason3 PATH [--peer PYTHON]
    python benchmarks/spatial.py hemlock PATH [--peer PYTHON]
    python benchmarks/spatial.py million

The tables are not shipped. `satellite` is the test of Heaton and others (2019), with the columns
lon, lat, temp and true_temp. `jason3` is from the R package GpGp and `hemlock` from spNNGP; a
random tenth of each is held out. PYTHON is an interpreter that has GPBoost, by default this one.
Maximum likelihood is timed from a table in memory to the estimate, with the loops compiled.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from whole import run

NEIGHBOURS, PREDICTING, THREADS = 20, 60, 2
HELD_OUT, LEVEL = 0.1, 0.95
# It has the least mean CRPS on gaps cut from the training rows, by the clouds turned, flipped and
# shifted. A rotated or a Matérn 3/2 long term is within 0.003, and one term alone far worse.
SATELLITE_KERNEL = (
    "matern32(rotated=True, lengthscale=LogNormal(-3.7, 0.5)) + "
    "matern12(isotropic=True, lengthscale=LogNormal(-0.7, 1))"
)


@dataclass(frozen=True)
class Case:
    """One model, as each library writes it."""

    x: tuple[str, ...]
    y: str
    kernel: str
    peer: dict
    covariates: tuple[str, ...] = ()
    labels: bool = False


EXPONENTIAL = "matern12(isotropic=True)", {"cov_function": "exponential"}
CASES = {
    "satellite": Case(("lon", "lat"), "temp", *EXPONENTIAL, ("lon", "lat")),
    "jason3": Case(
        ("lon", "lat", "time"),
        "windspeed",
        "matern32()",
        {"cov_function": "matern_ard", "cov_fct_shape": 1.5},
    ),
    "hemlock": Case(
        ("lat", "long"), "TSCA", *EXPONENTIAL, ("MIN", "MAX", "SUP", "WIP", "AET", "DEF"), True
    ),
}


def split(name, path):
    """The rows to fit, and the rows to score."""
    table = pd.read_csv(path)
    if name == "satellite":
        hidden = table[table.temp.isna() & table.true_temp.notna()]
        return table.dropna(subset="temp"), hidden.assign(temp=hidden.true_temp)
    held = np.random.default_rng(0).random(len(table)) < HELD_OUT
    return table[~held], table[held]


def scores(y, mean, sd):
    """Those of Heaton and others, which take each prediction to be Normal."""
    z, half = (y - mean) / sd, norm.ppf((1 + LEVEL) / 2)
    each = {
        "MAE": abs(y - mean),
        "CRPS": sd * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5),
        "interval score": sd * (2 * half + 2 / (1 - LEVEL) * np.maximum(abs(z) - half, 0)),
        "coverage": abs(z) < half,
    }
    return {"RMSE": np.mean((y - mean) ** 2) ** 0.5} | {k: v.mean() for k, v in each.items()}


def label_scores(y, chance):
    log_loss = -np.log(np.where(y, chance, 1 - chance)).mean()
    return {"log loss": log_loss, "Brier score": np.mean((y - chance) ** 2)}


def by_gpboost(case):
    import gpboost

    def design(table):
        return np.column_stack([np.ones(len(table)), table[list(case.covariates)]])

    def fit(table):
        model = gpboost.GPModel(
            gp_coords=table[list(case.x)].to_numpy(),
            likelihood="bernoulli_logit" if case.labels else "gaussian",
            gp_approx="vecchia",
            num_neighbors=NEIGHBOURS,
            num_parallel_threads=THREADS,
            **case.peer,
        )
        model.fit(y=table[case.y].to_numpy(), X=design(table))

        def predict(new):
            model.set_prediction_data(num_neighbors_pred=PREDICTING)
            places = new[list(case.x)].to_numpy()
            answer = model.predict(gp_coords_pred=places, X_pred=design(new), predict_var=True)
            return answer["mu"], np.sqrt(answer["var"])

        return predict

    return fit


def by_gpbayes(case):
    from gpbayes.closed_form import ClosedFormEngine
    from gpbayes.records.engine import Draws, Query
    from gpbayes.spec.model import Model
    from gpbayes.tables.bind import bind

    likelihood = "bernoulli" if case.labels else "gaussian"
    model = Model(
        list(case.x), case.y, case.kernel, likelihood=likelihood, covariates=case.covariates
    )

    def fit(table):
        problem = bind(model, table)
        engine = ClosedFormEngine(problem, f"vecchia:{NEIGHBOURS}", THREADS)
        estimate = Draws.point(engine.maximum_likelihood(0).values)

        def predict(new):
            columns = [variable.name for variable in problem.encoding.variables]
            rows = problem.encoding.rows(new[columns].to_numpy())
            answer = engine.predict(estimate, Query(rows)).observation
            return answer.mean, answer.sd

        return predict

    return fit


FITTERS = {"gpbayes": by_gpbayes, "GPBoost": by_gpboost}


def maximum_likelihood(library, name, path):
    """It runs in a process of its own, and prints its figures for the parent."""
    case, (fitted, hidden) = CASES[name], split(name, path)
    fit = FITTERS[library](case)
    start, used = time.perf_counter(), time.process_time()
    predict = fit(fitted)
    times = {"seconds": time.perf_counter() - start, "CPU seconds": time.process_time() - used}
    y, (mean, sd) = hidden[case.y].to_numpy(), predict(hidden)
    print(json.dumps(times | (label_scores(y, mean) if case.labels else scores(y, mean, sd))))


def show(title, figures):
    print(f"- {title}: " + ", ".join(f"{k} {v:.4g}" for k, v in figures.items()), flush=True)


def whole_fit(table, folder, arguments):
    """The command, from the file to the report. Blank values of y are predicted."""
    table.to_csv(folder / "table.csv", index=False)
    done = run(["fit", folder / "table.csv", *arguments, "--jobs", str(THREADS)], folder / "fit")
    predictions = pd.read_csv(folder / "fit" / "predictions.csv")
    print(f"- {done.result['engines']['closed_form']['approximation']}")
    return {"seconds": done.seconds, "GB": done.gigabytes, "ESS": done.ess}, predictions


def satellite_in_full(path, folder):
    table = pd.read_csv(path).dropna(subset="true_temp")
    arguments = ["--x", "lon", "--x", "lat", "--y", "temp", "--kernel", SATELLITE_KERNEL]
    arguments += ["--covariate", "lon", "--covariate", "lat", "--solver", f"vecchia:{NEIGHBOURS}"]
    figures, predictions = whole_fit(table.drop(columns="true_temp"), folder, arguments)
    hidden = table[table.temp.isna()].merge(predictions, on=["lon", "lat"], validate="1:1")
    assert len(hidden) == table.temp.isna().sum()
    show("gpbayes, full Bayes", figures | scores(hidden.true_temp, hidden.obs_mean, hidden.obs_sd))


def million(folder):
    """A Matérn 3/2 field, from 500 random waves, with noise; 10,000 more rows are predicted."""
    rng, rows = np.random.default_rng(0), 1_010_000
    x, f = rng.uniform(0, 100, (rows, 2)), np.zeros(rows)
    for _ in range(500):
        frequency = rng.normal(size=2) / np.sqrt(rng.chisquare(3) / 3) / 2
        f += np.cos((x @ frequency).astype(np.float32) + rng.uniform(0, 2 * np.pi)) / 250**0.5
    y = f + rng.normal(0, 0.3, rows)
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y}).round(6)
    hidden = table[1_000_000:].copy()
    table.loc[hidden.index, "y"] = np.nan
    arguments = ["--x", "a", "--x", "b", "--y", "y", "--kernel", "matern32()", "--method", "map"]
    figures, predictions = whole_fit(table, folder, arguments)
    hidden = hidden.merge(predictions[["a", "b", "obs_mean", "obs_sd"]], on=["a", "b"])
    show("a million points", figures | scores(hidden.y, hidden.obs_mean, hidden.obs_sd))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("case", choices=[*CASES, "million"])
    parser.add_argument("path", nargs="?")
    parser.add_argument("--peer", default=sys.executable)
    parser.add_argument("--only", choices=[*FITTERS, "ml", "bayes"], help="Run one part alone.")
    given = parser.parse_args()
    if given.case != "million" and not given.path:
        parser.error(f"{given.case} needs the path of its table")
    if given.only in FITTERS:
        return maximum_likelihood(given.only, given.case, given.path)
    with tempfile.TemporaryDirectory() as folder:
        if given.case == "million":
            return million(Path(folder))
        seconds = []
        for library, python in zip(
            () if given.only == "bayes" else FITTERS, (sys.executable, given.peer), strict=False
        ):
            command = [python, __file__, given.case, given.path, "--only", library]
            printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            figures = json.loads(printed.splitlines()[-1])
            seconds.append(figures["seconds"])
            show(f"{library}, maximum likelihood", figures)
        if seconds:
            print(f"- gpbayes is {seconds[1] / seconds[0]:.1f} times as fast", flush=True)
        in_full = given.case == "satellite" and given.only != "ml"
        return satellite_in_full(given.path, Path(folder)) if in_full else None


if __name__ == "__main__":
    main()
