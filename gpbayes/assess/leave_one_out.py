"""Predict each row from the others, with the hyperparameters integrated out.

At fixed hyperparameters the closed form is exact. Across draws of them, a row's own pull on the
posterior is undone by importance weights 1 / p(y_i | the others, θ), as in ArviZ's ``loo``
(Bürkner, Gabry and Vehtari, 2021).
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri, ndtri_exp

from gpbayes.assess.classification import classification_exhibits, classification_scores
from gpbayes.assess.fitted_model import FittedModel
from gpbayes.assess.scoring import point_prediction, randomised_pit, total
from gpbayes.records.charts import Band, Chart, Figure, Line, Section, TextTable
from gpbayes.records.engine import Values
from gpbayes.records.formatting import number, percent
from gpbayes.tables.arrays import Array, Mask, Matrix, Vector
from gpbayes.tables.groups import Groups

PIT_POINTS = 99
BAND_SDS = 2.0
REPEATS = " Rows that repeat an input are left out together."
CAVITIES = " The predictions are approximate: they come from expectation propagation."
DISCRETE = (
    " Whole numbers cannot fill an interval exactly, so coverage and the misses come from a PIT "
    "that is drawn at random within each number's step."
)


@dataclass(frozen=True, eq=False)
class LeftOut:
    """What the other rows say of each row. Densities are of y on the table's own scale."""

    log_likelihood: Matrix  # (draw, row)
    elpd: Vector
    z: Vector  # The Normal score of the PIT value, so standard Normal if the model is right.
    pit: Vector  # Randomised within the step of a discrete distribution.
    predicted: Vector  # On the table's scale. It is a median wherever the distribution is skewed.
    mean: Vector  # On the fitted scale. For a count, a long tail may rule it and the variance.
    variance: Vector

    @classmethod
    def of(cls, fitted: FittedModel, together: Groups | None = None) -> Self:
        """For every row of the problem. Rows that repeat an input are left out together.

        A Gaussian model can be told to leave out only the smaller groups in `together`.
        """
        problem = fitted.problem
        share = np.random.default_rng(fitted.seed).random(len(problem))
        passes = [
            _normal(fitted, values, together) if fitted.gaussian else _scored(fitted, values, share)
            for values in fitted.few_draws.flat
        ]
        centres, means, variances, density, below, above = map(np.array, zip(*passes, strict=True))
        weights = _truncated(-density)
        lower, upper = (logsumexp(weights + tail, axis=0).clip(max=0) for tail in (below, above))
        jacobian = problem.response.log_jacobian(problem.y)
        mean = (np.exp(weights) * means).sum(axis=0)
        return cls(
            density + jacobian,
            logsumexp(weights + density, axis=0) + jacobian,
            np.where(lower < upper, ndtri_exp(lower), -ndtri_exp(upper)),
            np.exp(lower),
            problem.response.inverse((np.exp(weights) * centres).sum(axis=0)),
            mean,
            (np.exp(weights) * (variances + (means - mean) ** 2)).sum(axis=0),
        )

    def covered(self, level: float) -> Mask:
        """Which rows lie in their equal-tailed interval."""
        inside: Mask = abs(self.z) <= ndtri((1 + level) / 2)
        return inside

    @property
    def pointwise(self) -> dict[str, dict[str, Array]]:
        """The groups of ``fit.nc``."""
        return {
            "log_likelihood": {"y": self.log_likelihood},
            "leave_one_out": {"elpd": self.elpd, "pit": self.pit},
        }

    @property
    def pit_inside(self) -> float:
        """The share of the PIT curve that lies within the band of chance."""
        _, excess, chance = self._pit_curve()
        return float(np.mean((abs(excess) <= chance)[1:-1]))

    def _pit_curve(self) -> tuple[Vector, Vector, Vector]:
        levels = np.linspace(0, 1, PIT_POINTS + 2)
        excess = np.searchsorted(np.sort(self.pit), levels) / len(self.pit) - levels
        excess[-1] = 0
        return levels, excess, BAND_SDS * np.sqrt(levels * (1 - levels) / len(self.pit))

    def pit_chart(self) -> Chart:
        """The distribution of the PIT values, less the uniform one that they should have."""
        levels, excess, chance = self._pit_curve()
        layers = Band(levels, -chance, chance, "by chance", "reference"), Line(levels, excess)
        return Chart(layers, "PIT value", "share below it, less the share expected")


def _normal(fitted: FittedModel, values: Values, together: Groups | None) -> tuple[Vector, ...]:
    """The centre, mean and variance; the log density; and the log chances below and above y."""
    prediction, _ = fitted.engine.leave_one_out(values)
    assert prediction.observation
    y, mean, variance = fitted.problem.y, prediction.function.mean, prediction.observation.variance
    if together:  # Rows at the same input that are kept in add to what is known of its function.
        latent = prediction.function.variance
        noise, inputs = variance - latent, Groups.of(fitted.problem.rows.x)
        looks = np.array([np.ones(len(y)), y - mean]) / noise
        precision, pull = (
            inputs.sums(looks)[:, inputs.index] - together.sums(looks)[:, together.index]
        )
        latent = latent / (1 + latent * precision)
        mean, variance = mean + latent * pull, latent + noise
    z = (y - mean) / np.sqrt(variance)
    density = -0.5 * (z**2 + np.log(2 * np.pi * variance))
    # Logs keep a 50-sd miss finite.
    return mean, mean, variance, density, log_ndtr(z), log_ndtr(-z)


def _scored(fitted: FittedModel, values: Values, share: Vector) -> tuple[Vector, ...]:
    """The same for other likelihoods, each y a `share` of the way up any step at it."""
    prediction, scores = fitted.engine.leave_one_out(values)
    assert prediction.observation
    observed, pit = prediction.observation, randomised_pit(scores, share)
    centre = point_prediction(fitted.problem, prediction.function, fitted.problem.rows)
    return centre, observed.mean, observed.variance, scores.log_density, np.log(pit), np.log1p(-pit)


def _truncated(log_ratios: Matrix) -> Matrix:
    """Normalised log weights, none over √draws times their mean (Ionides, 2008)."""
    cap = logsumexp(log_ratios, axis=0) - math.log(len(log_ratios)) / 2
    capped = np.minimum(log_ratios, cap)
    return np.asarray(capped - logsumexp(capped, axis=0))


def leave_one_out_section(fitted: FittedModel, left_out: LeftOut) -> tuple[Section, dict[str, Any]]:
    """The scores and their charts."""
    problem = fitted.problem
    elpd, error = total(left_out.elpd)
    coverage = float(left_out.covered(fitted.level).mean())
    rmse = float(np.sqrt(np.mean((problem.response.inverse(problem.y) - left_out.predicted) ** 2)))
    draws = len(left_out.log_likelihood)
    scores: dict[str, Any] = {
        "elpd": elpd,
        "se": error,
        "rmse": rmse,
        "coverage": coverage,
        "draws": draws,
    }
    over = f"averaged over {draws} draws" if draws > 1 else "at the one fitted value"
    remarks = "" if fitted.gaussian else CAVITIES + (DISCRETE if fitted.discrete else "")
    repeats = REPEATS * (len(Groups.of(problem.rows.x)) < len(problem))
    grid = TextTable(
        (
            "elpd",
            "Its standard error",
            fitted.heading("RMSE"),
            f"Coverage of {percent(fitted.level)} intervals",
        ),
        ((round(elpd, 1), round(error, 1), number(rmse, 3), percent(coverage)),),
        f"Each row is predicted from the others, {over} of the hyperparameters.{repeats}{remarks}",
    )
    if problem.labels:
        scores |= (own := classification_scores(left_out.predicted, problem.y))
        # Errors and intervals say little about a label, so only the elpd is shown beside these.
        exhibits = classification_exhibits(left_out.predicted, problem.y, own)
        lead = "How well each row's label is predicted when that row is left out of the fit:"
        grid = TextTable(grid.header[:2], (grid.rows[0][:2],), grid.caption.removesuffix(DISCRETE))
        return Section("Leave-one-out", (lead, *exhibits, grid)), scores
    figure = Figure(
        (fitted.row_chart(left_out.z, "miss, in predictive sds"), left_out.pit_chart()),
        "If the model is right, the misses scatter evenly about zero, and the PIT curve stays "
        f"mostly inside the band. Here {left_out.pit_inside:.0%} of the curve does.",
        columns=2,
    )
    return Section("Leave-one-out", (grid, figure)), scores
