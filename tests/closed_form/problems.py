"""Problems that several test files use."""

from functools import cache
from pathlib import Path

import numpy as np

from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.engine import Draws, Query
from gpbayes.spec.model import Model
from gpbayes.tables.bind import bind

DATA = Path(__file__).parents[2] / "data"
NONE_FREE = np.empty(0)
UNIT_RBF = "rbf(lengthscale=1, amplitude=1)"
CO2_KERNEL = {"trend": "rbf()", "season": "periodic(period=1) * rbf()", "wiggle": "rbf()"}


def engine_for(table, kernel=None, *, x="x", solver="dense", jobs=1, **model):
    return ClosedFormEngine(bind(Model(x, "y", kernel, **model), table), solver, jobs)


def query(engine, x, **options):
    inputs = np.asarray(x, dtype=float).reshape(len(x), len(engine.problem.encoding.inputs))
    return Query(engine.problem.encoding.rows(inputs), **options)


def predict(engine, x, values=NONE_FREE, **options):
    return engine.predict(Draws.point(values), query(engine, x, **options))


def wave(rows=40, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, rows))
    return {"x": x, "y": np.sin(x) + noise * rng.standard_normal(rows)}


def slopes_by_differences(engine, values, step=1e-5):
    def height(point):
        densities = engine.evaluate(point)
        return densities.log_likelihood + densities.log_prior

    return np.array(
        [height(values + h) - height(values - h) for h in step * np.eye(len(values))]
    ) / (2 * step)


@cache
def motorcycle():
    kernel = "matern52(lengthscale=Gamma(2, 0.2), amplitude=HalfNormal(60))"
    model = Model("times", "accel", kernel, "HalfNormal(30)")
    return ClosedFormEngine(bind(model, DATA / "mcycle.csv"), jobs=1)


@cache
def co2(**extra):
    model = Model("year", "co2", CO2_KERNEL | extra)
    return ClosedFormEngine(bind(model, DATA / "co2.csv"), jobs=1)
