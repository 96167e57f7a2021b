"""Time each kind of model through the command and through Python, on a small and a large table.

    python benchmarks/features.py [--limit SECONDS] [--cpu] [--warm] [--seed N] [WORD...]

Each figure is one whole process, as in interfaces.py: a full-Bayes fit with its predictions and its
report. The cold run comes first, with empty caches. A WORD keeps the rows whose names hold it.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from interfaces import Bench, arguments, gpbayes, heading, python, show
from scipy.special import expit

SIZES = {"small": 150, "large": 5_000}
# The keys of each model file: under [data], [model] and [predict].
MODELS = {
    "automatic forecast": ("x = 'date'\ny = 'sales'", "", "horizon = '28 days'"),
    "covariates and a slope": (
        "x = 'date'\ny = 'sales'",
        "kernel = 'matern32()'\ncovariates = ['price', 'offer']",
        "slope = 'date'",
    ),
    "varying noise": ("x = 'date'\ny = 'sales'", "noise = 'varying()'", ""),
    "outliers": ("x = 'date'\ny = 'wild'", "likelihood = 'student_t'", ""),
    "counts": ("x = 'date'\ny = 'calls'", "likelihood = 'negative_binomial'", ""),
    "labels": ("x = 'price'\ny = 'sold_out'", "likelihood = 'bernoulli'", ""),
    "groups": ("y = 'score'", "kernel = \"matern52('price') + group('shop')\"", ""),
    "map on a grid": ("x = ['east', 'north']\ny = 'depth'", "", "grid = 60"),
}
ESTIMATOR = (
    "import pandas as pd; from gpbayes.estimators import GPRegressor; "
    "table = pd.read_csv('{size}.csv'); X = table[['east', 'north']]; "
    "GPRegressor().fit(X, table['depth']).predict(X, return_std=True)"
)


def table(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Days with a tenth missing, and a response for each model."""
    day = np.sort(rng.choice(rows * 11 // 10, rows, replace=False))
    slow = np.sin(day / 23) + np.sin(day / 61 + 1) / 2
    price, offer = rng.uniform(2, 6, rows).round(2), rng.random(rows) < 0.2
    shop, (east, north) = rng.integers(rows // 8, size=rows), rng.uniform(0, 10, (2, rows))
    noise = rng.normal(size=(3, rows))
    return pd.DataFrame(
        {
            "date": pd.Timestamp("2009-03-02") + pd.to_timedelta(day, "D"),
            "price": price,
            "offer": offer.astype(int),
            "shop": [f"shop {each}" for each in shop],
            "east": east,
            "north": north,
            "sales": 60 + 8 * slow + 4 * (day % 7 > 4) - 2 * price + 5 * offer + 2 * noise[0],
            "wild": slow + 0.2 * rng.standard_t(3, rows),
            "calls": rng.negative_binomial(10, 10 / (10 + np.exp(2 + slow / 2))),
            "sold_out": (rng.random(rows) < expit(2 * np.sin(2 * price))).astype(int),
            "score": np.sin(price) + rng.normal(size=rows // 8)[shop] + noise[1] / 2,
            "depth": np.sin(east) * np.cos(north / 1.5) + np.sin(east * north / 9) + noise[2] / 4,
        }
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    with TemporaryDirectory() as name:
        bench = Bench(folder := Path(name), options)
        heading("Seconds", "Rows", "Command, cold", "warm", "Python, warm")
        for size, rows in SIZES.items():
            table(rows, rng).to_csv(folder / f"{size}.csv", index=False)
            for feature in [*MODELS, "scikit-learn"]:
                if not any(word in f"{feature} {size}" for word in options.words):
                    continue
                caches = bench.empty_caches()
                if feature in MODELS:
                    data, model, predict = MODELS[feature]
                    (folder / "model.toml").write_text(
                        f"[data]\nfile = '{size}.csv'\n{data}\n"
                        f"[model]\n{model}\n[predict]\n{predict}\n"
                    )
                    cells = bench.cold_and_warm(gpbayes("fit model.toml --out OUT"), caches)
                    cells.append(bench.run(python("gb.fit('model.toml').save('OUT')"), caches)[0])
                else:
                    script = python(ESTIMATOR.format(size=size))
                    cold, warm = bench.cold_and_warm(script, caches)
                    cells = [cold, "", warm]
                show(feature, f"{rows:,}", *cells)


if __name__ == "__main__":
    main()
