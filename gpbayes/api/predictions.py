"""Prediction tables: the engines' distributions as columns, on the table's own scale."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpbayes.records.engine import Draws, Engine, Predictive, Query
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.problem import Problem
from gpbayes.tables.response import Response
from gpbayes.tables.targets import Targets

FIGURES = ("mean", "sd", "lower", "upper")
COLUMNS = (*FIGURES, *(f"obs_{figure}" for figure in FIGURES))
LAST_COLUMNS = (*COLUMNS, "extrapolated")


def prediction_table(
    problem: Problem,
    engine: Engine,
    draws: Draws,
    targets: Targets,
    level: float,
    term: str | None = None,
) -> pd.DataFrame:
    """One row for each target, in order. What cannot be predicted is left blank."""
    figures = np.full((len(COLUMNS), len(targets)), np.nan)
    complete = targets.complete
    if complete.any():
        rows = targets.rows if complete.all() else targets.rows.take(complete)
        if rows.exposure is not None:
            rows = replace(rows, exposure=np.nan_to_num(rows.exposure, nan=1.0))
        prediction = engine.predict(draws, Query(rows, term, level))
        # Terms add up on the scale that is fitted, so one alone stays there.
        response = replace(problem.response, transform=None) if term else problem.response
        figures[:4, complete] = _figures(prediction.function, response)
        if prediction.observation:
            figures[4:, complete] = _figures(prediction.observation, response)
    if targets.rows.exposure is not None:
        figures[4:, np.isnan(targets.rows.exposure)] = np.nan
        figures[4:, targets.rows.exposure == 0] *= 0
    return framed(targets.inputs, figures, targets.extrapolated(problem))


def framed(inputs: pd.DataFrame, figures: Matrix, extrapolated: object) -> pd.DataFrame:
    """Put the inputs first, making way for the fixed names if one of them is taken."""
    table = inputs.rename(columns={name: f"{name} (input)" for name in LAST_COLUMNS})
    return table.assign(**dict(zip(COLUMNS, figures, strict=True)), extrapolated=extrapolated)


def _figures(predictive: Predictive, response: Response) -> list[Vector]:
    assert predictive.lower is not None
    assert predictive.upper is not None
    mean, sd = response.moments(predictive.mean, predictive.variance)
    return [mean, sd, response.inverse(predictive.lower), response.inverse(predictive.upper)]
