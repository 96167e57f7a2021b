"""Hide runs of a series, as real gaps do, and fill them in.

Leave-one-out keeps both neighbours of a row, so it flatters a model whose job is to bridge gaps.
"""

from typing import Any

import numpy as np

from gpbayes.assess.fitted_model import FittedModel, engine_for
from gpbayes.assess.scoring import randomised_pit
from gpbayes.auto.axis import Axis
from gpbayes.records.charts import Section, TextTable
from gpbayes.records.engine import Draws
from gpbayes.records.formatting import percent
from gpbayes.tables.arrays import Indices
from gpbayes.tables.panel import Panel
from gpbayes.tables.problem import Problem
from gpbayes.tables.subsets import scattered

RUN = 8  # A run has this many steps, which is two months of weekly reports.
FOLDS = 10  # One run in so many is hidden at a time, at different times for different sites.
MIN_SERIES_STEPS = 3 * RUN
ENOUGH_ROWS = 2_000  # So many rows measure a coverage of 95% to about one point.
LEVELS = (0.5, 0.8)  # Shown beside the level asked for.


def folds(problem: Problem, axis: Axis, seed: int) -> Indices:
    """The fold of each row. A site's runs take turns, from a random start."""
    site = Panel.along(problem, axis.column).site
    start = np.random.default_rng(seed).integers(RUN * FOLDS, size=site.max() + 1)
    steps = np.round((axis.of(problem.rows) - axis.values[0]) / axis.step).astype(np.intp)
    return np.asarray((steps + start[site]) // RUN % FOLDS)


def held_out_runs(fitted: FittedModel) -> tuple[Section, dict[str, Any]] | None:
    """Coverage and log score on hidden runs of counts or labels, with the optimum held fixed."""
    problem, axis = fitted.problem, fitted.axis
    if not (fitted.discrete and axis and axis.like_time) or len(axis.values) < MIN_SERIES_STEPS:
        return None
    fold, rng = folds(problem, axis, fitted.seed), np.random.default_rng(fitted.seed)
    pits, densities = [], []
    for done, number in enumerate(np.unique(fold), start=1):
        hidden = np.flatnonzero(fold == number)
        if len(hidden) == len(problem):
            return None
        scored = problem.take(hidden[scattered(len(hidden), ENOUGH_ROWS)])
        engine = engine_for(problem.take(np.flatnonzero(fold != number)))
        scores = engine.score(Draws.point(fitted.values), scored.rows, scored.y)
        pits.append(randomised_pit(scores, rng.random(len(scored))))
        densities.append(scores.log_density)
        if sum(map(len, pits)) >= ENOUGH_ROWS or done >= engine.effort.folds:
            break
    pit, log_score = np.concatenate(pits), float(np.concatenate(densities).mean())
    levels = sorted({*LEVELS, fitted.level})
    coverage = {level: float(np.mean(abs(pit - 0.5) <= level / 2)) for level in levels}
    grid = TextTable(
        ("Rows hidden", *(f"Coverage of {percent(level)}" for level in levels), "Mean log score"),
        ((len(pit), *map(percent, coverage.values()), log_score),),
        f"Stretches of {axis.distance(RUN * axis.step, 2)} were hidden, a tenth of them at a time, "
        "and predicted from the rest, with the hyperparameters of the whole table. Coverage is by "
        "randomised PIT, so a right model attains each level although the data are whole numbers.",
    )
    summary = {
        "rows": len(pit),
        "run": RUN,
        "coverage": coverage[fitted.level],
        "log_score": log_score,
    }
    return Section("Held-out runs", (grid,)), summary
