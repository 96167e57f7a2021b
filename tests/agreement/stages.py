"""The small problems that faults are planted in, each with its two sound engines."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from gpbayes.closed_form import ClosedFormEngine
from gpbayes.pymc_engine import PymcEngine
from gpbayes.spec.model import Model
from gpbayes.tables.bind import bind
from gpbayes.tables.problem import Problem
from tests.agreement.wrappers import remembering

ENGINES = {"closed_form": ClosedFormEngine, "pymc": PymcEngine}


def build(name, problem):
    return ENGINES[name](problem, jobs=1)


@dataclass(frozen=True)
class Stage:
    problem: Problem
    closed_form: object
    pymc: object

    @classmethod
    def of(cls, model, **table):
        problem = bind(model, table)
        return cls(problem, *(remembering(build(name, problem)) for name in ENGINES))


@cache
def rich(seed=0):
    """Two inputs, a season, a rate in a prior, and a small y that is not centred."""
    rng = np.random.default_rng([seed, 2])
    east, north, time = rng.uniform(0, [[10], [3], [6]], (3, 40))
    y = 4 + np.sin(east / 2) + np.cos(north) + np.sin(np.pi * time) + rng.normal(0, 0.3, 40)
    kernel = {
        "field": "matern12('east', 'north', lengthscale=Gamma(3, 0.4))",
        "season": "periodic('time', period=2)",
    }
    return Stage.of(Model(y="y", kernel=kernel), east=east, north=north, time=time, y=y * 1e-3)


@cache
def plain(seed=0):
    """The default model on a smooth curve."""
    rng = np.random.default_rng([seed, 3])
    x = rng.uniform(0, 40, 70)
    return Stage.of(Model(x="x", y="y"), x=x, y=50 + 5 * np.sin(x) + rng.normal(0, 1.5, 70))


@cache
def aliased(seed=0):
    """Whole-number times cannot tell a period of 12/5 from 12/7, so the posterior has two modes."""
    time = np.arange(16.0)
    y = np.sin(np.pi * time / 1.2) + np.random.default_rng([seed, 4]).normal(0, 0.4, 16)
    kernel = "periodic(period=LogNormal(0.75, 0.15), lengthscale=4, amplitude=3)"
    return Stage.of(Model(x="time", y="y", kernel=kernel, noise=0.4), time=time, y=y)
