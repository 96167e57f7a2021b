"""Totals over groups of rows. Rows are correlated, so the intervals come from joint draws."""

import numpy as np
import pandas as pd

from gpbayes.api.predictions import framed
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.engine import Draws, Query
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Matrix
from gpbayes.tables.reading import Table
from gpbayes.tables.targets import Targets

JOINT_DRAWS = 4_000  # The ends of a 95% interval are then good to about 0.04 sd.
FEWEST_JOINT_DRAWS = 400  # For very many rows, where they are good to 0.13 sd.
MOST_VALUES = 50_000_000  # Draws times rows held at once: 400 MB a matrix.


def totals_table(
    engine: ClosedFormEngine,
    draws: Draws,
    targets: Targets,
    table: Table,
    column: str,
    level: float,
) -> pd.DataFrame:
    """One row for each label of `column`. Rates are multiplied by their exposure before adding."""
    problem, rows = engine.problem, targets.rows
    group, labels = pd.factorize(table.labels(column))
    if (group < 0).any():
        raise InputError(
            f'{table.name}, {table.where(int(group.argmin()))} has no "{column}" to be summed by.'
        )
    if rows.exposure is not None and np.isnan(rows.exposure).any():
        row = table.where(int(np.isnan(rows.exposure).argmax()))
        raise InputError(
            f'{table.name}, {row} has no "{problem.encoding.exposure}", which a total needs.'
        )
    count = min(JOINT_DRAWS, MOST_VALUES // max(len(rows), 1))
    if count < FEWEST_JOINT_DRAWS:
        raise InputError(
            f"Totals take at most {MOST_VALUES // FEWEST_JOINT_DRAWS:,} rows at once, and "
            f"{table.name} has {len(rows):,}. Split it by {column}."
        )

    def summary(values: Matrix) -> Matrix:
        totals = np.stack([np.bincount(group, draw, len(labels)) for draw in values])
        ends = np.quantile(totals, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return np.vstack([totals.mean(axis=0), totals.std(axis=0, ddof=1), ends])

    joint = engine.joint_draws(draws, Query(rows), count, seed=0)
    assert joint.observation is not None
    function, observed = map(problem.response.inverse, (joint.function, joint.observation))
    exposure = 1 if rows.exposure is None else rows.exposure
    return framed(
        pd.DataFrame({table.find(column): labels}),
        np.vstack([summary(function * exposure), summary(observed)]),
        np.bincount(group, targets.extrapolated(problem), len(labels)) > 0,
    )
