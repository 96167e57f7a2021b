"""Scores of predictions, on the table's own scale."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpbayes.assess.fitted_model import FittedModel
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.closed_form.marginal.base import Scores
from gpbayes.records.engine import Draws, Predictive, Query
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.problem import Problem
from gpbayes.tables.response import Response

# Midpoints of equal slices of probability. With 200, a Normal's CRPS is right to 0.01% of its sd.
SLICES = (np.arange(200) + 0.5) / 200
MIN_TAIL = 1e-15  # As near to 1 as a probability can be told from it.
# A Normal's top 1% holds at most 2% of its CRPS. Past this share, the score is set by a tail that
# neither the slices nor the draws reach, and may be infinite.
MAX_TAIL_SHARE = 0.05
BLANK_SCORE = "A blank score is one that the forecast's long upper tail leaves undetermined."


def crps(quantiles: Matrix, y: Vector) -> dict[str, Vector]:
    """The continuous ranked probability score: twice the mean pinball loss over the `SLICES`.

    ``tail`` is the part of it that comes from the top 1% of the distribution.
    """
    miss = y[:, None] - quantiles
    loss = 2 * miss * (SLICES - (miss < 0)) / len(SLICES)
    return {"crps": loss.sum(axis=1), "tail": loss[:, SLICES > 0.99].sum(axis=1)}


def normal_scores(
    mean: Vector, sd: Vector, y: Vector, response: Response, level: float
) -> pd.DataFrame:
    """Score Normal predictions of `y`. All three are on the fitted scale.

    The columns are ``observed``, the median ``predicted``, ``lower``, ``upper`` and ``crps`` on the
    table's scale, and ``z`` in predictive sds.
    """
    sd = np.maximum(sd, np.spacing(abs(mean) + 1))  # A baseline may fit its rows exactly.
    reach = ndtri((1 + level) / 2) * sd
    observed = response.inverse(y)
    # A wild extrapolation on the log scale has no finite value on the table's.
    with np.errstate(over="ignore", invalid="ignore"):
        columns = {
            "observed": observed,
            "predicted": response.inverse(mean),
            "lower": response.inverse(mean - reach),
            "upper": response.inverse(mean + reach),
            **crps(response.inverse(mean[:, None] + sd[:, None] * ndtri(SLICES)), observed),
            "z": (y - mean) / sd,
        }
    return pd.DataFrame(columns)


def model_scores(
    fitted: FittedModel, engine: ClosedFormEngine, draws: Draws, rows: Rows, y: Vector
) -> pd.DataFrame:
    """Score an engine's predictions of new observations, in the columns of `normal_scores`."""
    prediction = engine.predict(draws, Query(rows, level=fitted.level))
    observation, response = prediction.observation, engine.problem.response
    assert observation
    inverse = response.inverse
    if fitted.gaussian:  # A mixture over draws is near Normal, but its own interval is judged.
        assert observation.lower is not None
        assert observation.upper is not None
        scores = normal_scores(observation.mean, observation.sd, y, response, fitted.level)
        return scores.assign(lower=inverse(observation.lower), upper=inverse(observation.upper))
    share = np.random.default_rng(fitted.seed).random(len(y))
    fitted_scale = {
        "observed": y,
        "predicted": point_prediction(engine.problem, prediction.function, rows),
        "lower": observation.lower,
        "upper": observation.upper,
    }
    with np.errstate(over="ignore", invalid="ignore"):
        scored = crps(inverse(np.sort(engine.stratified_draws(draws, rows, SLICES))), inverse(y))
    z = ndtri(randomised_pit(engine.score(draws, rows, y), share))
    return pd.DataFrame(fitted_scale).apply(inverse).assign(**scored, z=z)


def within_reach(response: Response, observed: Vector) -> Vector:
    """On the fitted scale. A value that a chosen log cannot reach is the furthest of misses."""
    with np.errstate(divide="ignore", invalid="ignore"):
        y = response.forward(observed)
    return np.where(np.isfinite(y), y, np.log(np.finfo(float).tiny))


def point_prediction(problem: Problem, function: Predictive, rows: Rows) -> Vector:
    """The exposure times the median of a rate, whose mean may not exist, or else times the mean."""
    centre = function.median if problem.likelihood.spec.link.skewed else function.mean
    assert centre is not None
    return centre if rows.exposure is None else centre * rows.exposure


def randomised_pit(scores: Scores, share: Vector) -> Vector:
    """A `share` of the way up the step of the distribution at y: uniform, if the shares are."""
    pit = scores.below + share * (scores.at_most - scores.below)
    return np.asarray(pit.clip(MIN_TAIL, 1 - MIN_TAIL))


def summary(scores: pd.DataFrame) -> dict[str, float | None]:
    """Root mean squared error, mean CRPS and coverage; None for one that is not determined."""
    with np.errstate(over="ignore", invalid="ignore"):
        tail = scores["tail"].sum()
        means = {
            "rmse": np.sqrt(np.mean((scores.observed - scores.predicted) ** 2)),
            "crps": scores.crps.mean() if tail <= MAX_TAIL_SHARE * scores.crps.sum() else np.nan,
            "coverage": scores.observed.between(scores.lower, scores.upper).mean(),
        }
    return {name: float(value) if np.isfinite(value) else None for name, value in means.items()}


def total(pointwise: Vector) -> tuple[float, float]:
    """A sum of pointwise scores and its standard error (Vehtari, Gelman and Gabry, 2017)."""
    return float(pointwise.sum()), float(np.sqrt(len(pointwise) * pointwise.var()))
