"""A lengthscale shorter than the gaps between the inputs."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from gpbayes.assess.diagnostics import Diagnostics
from gpbayes.records.assessment import Finding
from gpbayes.records.charts import Chart, Figure, Line, Rule
from gpbayes.records.formatting import duration
from gpbayes.records.units import measured, parameter_unit
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.subsets import patches

MAX_SEARCHED_ROWS = 2_000
SHARES = np.linspace(0.02, 0.98, 49)


def short_lengthscale(diagnostics: Diagnostics) -> Finding | None:
    """Find a kernel under which the typical input is over a lengthscale from any other."""
    fitted, problem = diagnostics.fitted, diagnostics.fitted.problem
    typical = problem.named(np.median(fitted.draws.flat, axis=0))
    radial = dict.fromkeys(f for term in problem.terms for f in term.factors if f.kind.spec.radial)
    for factor in radial:
        lengths = np.array([typical[name] for name in factor.lengthscales])
        x = problem.rows.x[:, list(factor.columns)]
        gaps = _gaps(x / lengths)
        if not len(gaps) or (gap := np.median(gaps)) <= 1 + 1e-9:
            continue
        name = factor.lengthscales[np.argmax(x.std(axis=0) / lengths)]
        layers = Line(np.quantile(gaps, SHARES), SHARES), Rule(x=1, label="one lengthscale")
        chart = Chart(
            layers, "distance to the nearest input, in lengthscales", "share of inputs closer"
        )
        parameter = problem.parameter(name)
        length = duration(float(f"{typical[name]:.3g}"), parameter.unit)
        if not parameter.unit:
            length = measured(length, parameter_unit(parameter, problem, fitted.wording))
        return Finding(
            "short_lengthscale",
            f"{name} is {length}, below the spacing of the inputs: the typical one is {gap:.1f} "
            "lengthscales from its nearest neighbour. That term is hard to tell from noise, and "
            "says little between the rows.",
            "Give it a prior above the spacing, drop the term, or sample more densely.",
            Figure((chart,), "How far apart the inputs are, as that kernel sees them."),
        )
    return None


def _gaps(x: Matrix) -> Vector:
    """The distance from each distinct input to the nearest other."""
    distinct = pd.DataFrame(x).drop_duplicates().to_numpy()
    if len(distinct) < 2:
        return np.empty(0)
    near = distinct[patches(distinct, MAX_SEARCHED_ROWS)]
    distances, _ = KDTree(near).query(near, 2)
    return np.asarray(distances[:, 1])
