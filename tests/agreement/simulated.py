"""Varied tables for measuring false alarms. They are simulated with scikit-learn's kernels.

A seed decides everything: likelihood, solver, kernel, size, layout, repeats, noise and units. The
model that is fitted has default priors, and a quarter of the tables break its assumptions, as real
ones do.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.gaussian_process.kernels import (
    RBF,
    DotProduct,
    ExpSineSquared,
    Matern,
    RationalQuadratic,
)

from gpbayes.api.check import check
from gpbayes.spec.model import Model

ROWS = (8, 150)
FEW_ROWS, MANY_ROWS = (15, 80), (1_300, 2_000)
NOISE = (0.02, 1.0)  # As a share of the signal's sd.
LENGTHSCALE = (0.05, 0.6)  # As a share of the range of one input.
PERIOD = (0.12, 0.35)


@dataclass(frozen=True)
class Family:
    """A model to fit, and the covariance to simulate from, given a lengthscale and a period."""

    share: int  # Tables in each turn of them all. Common models come up most, and slow ones least.
    expression: str
    truth: object
    dimensions: tuple[int, ...] = (1,)
    known_errors: bool = False
    likelihood: str = "gaussian"
    solver: str = "auto"
    layout: str = ""  # If the solver needs one.
    rows: tuple[int, int] = ROWS
    transform: str | None = None


def _season(period):
    return ExpSineSquared(1.0, period)


def _matern(nu):
    return lambda ls, p: Matern(ls, nu=nu)


def _linked(share, likelihood, expression="matern52()", **more):
    return Family(share, expression, _matern(2.5), likelihood=likelihood, rows=FEW_ROWS, **more)


IN_SPACE_AND_TIME = "matern52('x2') * matern52('x1')"
FAMILIES = (
    Family(3, "matern52()", lambda ls, p: Matern(ls, nu=2.5)),
    Family(3, "rbf()", lambda ls, p: RBF(ls)),
    Family(2, "matern32()", lambda ls, p: Matern(ls, nu=1.5)),
    Family(2, "matern12()", lambda ls, p: Matern(ls, nu=0.5)),
    Family(2, "rational_quadratic()", lambda ls, p: RationalQuadratic(ls[0], 1.0)),
    Family(2, "periodic(period={period})", lambda ls, p: _season(p)),
    Family(1, "periodic()", lambda ls, p: _season(p)),
    Family(1, "periodic(period={period}) * rbf()", lambda ls, p: _season(p) * RBF(3 * ls)),
    Family(1, "rbf() + periodic(period={period})", lambda ls, p: RBF(2 * ls) + _season(p)),
    Family(2, "linear() + matern32()", lambda ls, p: 4 * DotProduct(0) + Matern(ls, nu=1.5)),
    Family(1, "rbf() + rbf()", lambda ls, p: RBF(2 * ls) + 0.2 * RBF(ls / 3)),
    Family(1, "matern52() + group('site')", lambda ls, p: Matern(ls, nu=2.5)),
    Family(2, "polynomial(degree=2)", lambda ls, p: 9 * DotProduct(0.5) ** 2, (1, 2)),
    Family(2, "spline()", lambda ls, p: Matern(ls, nu=1.5)),
    Family(2, "matern52()", lambda ls, p: Matern(ls, nu=2.5), known_errors=True),
    Family(2, "matern52()", lambda ls, p: Matern(ls, nu=2.5), (2, 3, 5)),
    Family(2, "rbf()", lambda ls, p: RBF(ls), (2, 3)),
    Family(2, "matern32(isotropic=True)", lambda ls, p: Matern(ls[0], nu=1.5), (2, 3)),
    Family(1, "matern52()", _matern(2.5), transform="log"),
    Family(1, "rbf()", _matern(2.5), solver="toeplitz", layout="grid"),
    Family(1, "matern32()", _matern(1.5), solver="state_space"),
    Family(
        1, "rbf() + group('site')", _matern(2.5), solver="repeats", layout="repeats", rows=(10, 150)
    ),
    Family(1, IN_SPACE_AND_TIME, _matern(2.5), (2,), solver="kronecker", layout="panel"),
    Family(1, IN_SPACE_AND_TIME, _matern(2.5), (2,), solver="basis", layout="panel"),
    Family(
        1,
        "matern32() + periodic(period={period})",
        lambda ls, p: Matern(ls, nu=1.5) + _season(p),
        solver="series",
    ),
    Family(1, "matern52() + matern52() * group('site')", _matern(2.5), solver="grouped"),
    Family(1, "matern32()", _matern(1.5), (2, 3), solver="vecchia", rows=(40, 150)),
    Family(1, "matern32(rotated=True)", _matern(1.5), (2,)),
    Family(1, "rbf()", lambda ls, p: RBF(ls), layout="grid", rows=MANY_ROWS),
    Family(1, "matern12()", _matern(0.5), layout="grid", rows=MANY_ROWS),
    _linked(2, "poisson"),
    _linked(1, "negative_binomial"),
    _linked(1, "bernoulli", "rbf()"),
    _linked(1, "binomial"),
    _linked(1, "gamma", "matern32()"),
    _linked(1, "student_t"),
)
TURNS = [family for turn in range(5) for family in FAMILIES if turn < family.share]


def checked(seed, simulator=None):
    """The comparison that `gpbayes check` makes of one table."""
    model, table, description = (simulator or simulate)(seed)
    return check(model, table, seed=seed, jobs=1, solver=description["solver"]).comparison


def simulate(seed):
    """A model, its table, and a description of both."""
    rng = np.random.default_rng([seed, 1])
    family = TURNS[seed % len(TURNS)]

    def log_uniform(bounds, size=None):
        return np.exp(rng.uniform(*np.log(bounds), size))

    rows, dimensions = round(log_uniform(family.rows)), int(rng.choice(family.dimensions))
    layout = family.layout or str(rng.choice(["uniform", "grid", "gap", "repeats"]))
    x = _inputs(layout, rows, dimensions, rng)
    rows = len(x)
    lengthscales = log_uniform(LENGTHSCALE, dimensions) * dimensions
    period, noise = log_uniform(PERIOD), log_uniform(NOISE)
    covariance = family.truth(lengthscales, period)(x)
    signal = rng.multivariate_normal(np.zeros(rows), covariance, method="eigh")

    flaw = str(rng.choice(["none", "outliers", "step", "growing noise"], p=[0.75, 0.1, 0.05, 0.1]))
    sd = noise * (log_uniform((0.5, 2), rows) if family.known_errors else np.ones(rows))
    heavy = flaw == "outliers" or family.likelihood == "student_t"
    errors = sd * (rng.standard_t(3, rows) if heavy else rng.normal(size=rows))
    if flaw == "growing noise":
        errors *= 0.3 + 2 * x[:, 0]
    if flaw == "step":
        signal += 2.0 * (x[:, 0] > 0.6)
    sites = rng.integers(4, size=rows)
    if family.layout == "repeats":  # Its solver needs each input to recur at other sites.
        inputs = len(np.unique(x, axis=0))
        sites = (sites[np.arange(rows) % inputs] + np.arange(rows) // inputs) % 4
    if "group" in family.expression:
        signal += rng.normal(0, 0.7, 4)[sites]

    x_unit = log_uniform((1e-3, 1e5), 1 if "isotropic" in family.expression else dimensions)
    y_unit = log_uniform((1e-5, 1e6))
    x_offset, y_offset = rng.choice([0, 50]), rng.choice([0, 300])
    names = [f"x{column + 1}" for column in range(dimensions)]
    table = pd.DataFrame((x + x_offset) * x_unit, columns=names).assign(
        y=(signal + errors + y_offset) * y_unit,
        error=sd * y_unit,
        site=[f"site {site}" for site in sites],
    )
    if family.transform:
        table["y"] = np.exp(signal + errors) * y_unit
    table, settings = _observed(family.likelihood, table, signal, noise, rng)
    model = Model(
        x=names,
        y="y",
        kernel=family.expression.format(period=float(period * x_unit[0])),
        y_error="error" if family.known_errors else None,
        likelihood=family.likelihood,
        transform=family.transform,
        **settings,
    )
    description = {
        "kernel": family.expression.format(period="known") + " with errors" * family.known_errors,
        "likelihood": family.likelihood,
        "solver": family.solver,
        "rows": rows,
        "dimensions": dimensions,
        "layout": layout,
        "noise": round(float(noise), 3),
        "flaw": flaw,
    }
    return model, table, description


def _observed(likelihood, table, signal, noise, rng):
    """The table with y drawn under a link, and the model's further settings."""
    rate = np.exp(signal + rng.uniform(-1, 4))
    chance = 1 / (1 + np.exp(-rng.uniform(0.5, 2) * signal - rng.normal()))
    trials = rng.integers(1, 30, len(table))
    draw = {
        "poisson": lambda: rng.poisson(rate),
        "negative_binomial": lambda: rng.poisson(rng.gamma(4, rate / 4)),
        "bernoulli": lambda: np.append([0, 1], rng.binomial(1, chance[2:])),
        "binomial": lambda: rng.binomial(trials, chance),
        "gamma": lambda: rng.gamma(noise**-2, rate * noise**2),
    }.get(likelihood, lambda: table["y"])
    settings = {"trials": "trials"} if likelihood == "binomial" else {}
    return table.assign(y=draw(), trials=trials), settings


def _inputs(layout, rows, dimensions, rng):
    """Points in the unit cube. The first column has the layout, and repeats are of whole rows."""
    x = rng.uniform(size=(rows, dimensions))
    if layout == "grid":
        x[:, 0] = np.linspace(0, 1, rows)
    elif layout == "gap":
        x[:, 0] = 0.7 * x[:, 0] + 0.3 * (x[:, 0] > 0.5)
    elif layout == "panel":
        times, sites = np.meshgrid(np.linspace(0, 1, max(rows // 5, 6)), rng.uniform(size=5))
        x = np.column_stack([times.ravel(), sites.ravel()])
    elif layout == "repeats":
        x = x[np.arange(rows) % max(5, rows // 3)]
    return x
