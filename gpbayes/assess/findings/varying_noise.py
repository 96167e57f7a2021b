"""Noise that is larger in some places than the model says, and smaller in others."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpbayes.assess.alternatives import Trial, affordable, option
from gpbayes.assess.axis import WordedAxis
from gpbayes.assess.diagnostics import FALSE_ALARM, Diagnostics
from gpbayes.assess.fitted_model import FittedModel
from gpbayes.assess.residuals import Residuals, p_value, z_scores
from gpbayes.auto.axis import Axis
from gpbayes.auto.choice import STRONG_GAIN
from gpbayes.auto.noise import cosines, log_overreaches, log_transform, position
from gpbayes.records.assessment import Finding
from gpbayes.records.charts import Chart, Coordinates, Figure, Line, Points
from gpbayes.records.formatting import to_error
from gpbayes.spec.noise import MAX_NOISE_FUNCTIONS, Varying
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.problem import Role

MIN_TESTED_ROWS = 20
MAX_BINS = 6  # The spread is measured in bins of equal count.
MIN_BIN_ROWS = 10
MIN_SD_RATIO = 1.5  # If the spread varies by less, a 95% interval still covers 90%.
NEAR_ONE = 1.1  # Within this factor of the expected spread, a 95% interval covers 92% to 97%.


def varying_noise(diagnostics: Diagnostics) -> Finding | None:
    """Regress the ranks of the absolute residuals on the level of y, and then on each input.

    This is Glejser's (1969) test on ranks, which ignore lone outliers.
    """
    fitted, residuals = diagnostics.fitted, diagnostics.residuals
    if not (residuals and fitted.noisy) or len(residuals.problem) < MIN_TESTED_ROWS:
        return None
    ranks = abs(residuals.tables).argsort(axis=1).argsort(axis=1).astype(float)
    level = diagnostics.left_out.predicted[residuals.rows]
    return _with_level(fitted, residuals, ranks, level) or _along_input(fitted, residuals, ranks)


def _with_level(
    fitted: FittedModel, residuals: Residuals, ranks: Matrix, level: Vector
) -> Finding | None:
    """Noise that grows with y, if a fit to the log of y bears that out."""
    problem, model = fitted.problem, fitted.model
    scales = [p for p in problem.parameters if p.role in (Role.AMPLITUDE, Role.NOISE)]
    unitless = all(p.default for p in scales) and model.mean is None and not model.y_error
    if model.transform or not unitless or not (transform := log_transform(problem.y)):
        return None
    if log_overreaches(problem.y):
        return None
    middle, spread = _spreads(level, residuals.real)
    rising = p_value(ranks @ (position(level) - 0.5)) <= FALSE_ALARM
    if not rising or spread[-1] < MIN_SD_RATIO * spread[0]:
        return None
    trial = Trial.everywhere(fitted)
    better, name = trial.transformed(transform), fitted.response
    if not better or better.gain < STRONG_GAIN:
        return None
    high, low = (
        f"{name} = {fitted.amount(to_error(middle[end], abs(middle[end])))}"
        for end in (spread.argmax(), 0)
    )
    return Finding(
        "varying_noise",
        f"The noise grows with {name}: {_contrast(spread.max(), high, spread[0], low)}",
        f"Model its logarithm, which {trial.describe_gain(better)}.",
        _figure(fitted, residuals, f"predicted {name}", level, middle, spread),
        option("transform", transform),
    )


def _along_input(fitted: FittedModel, residuals: Residuals, ranks: Matrix) -> Finding | None:
    problem = residuals.problem
    axes = [a for c in problem.encoding.continuous if (a := Axis.at(problem, c)).span]
    if not axes:
        return None
    explained = np.column_stack(
        [(z_scores(ranks @ cosines(a.of(problem.rows))) ** 2).mean(axis=1) for a in axes]
    )
    axis = WordedAxis.worded(axes[explained[0].argmax()], fitted.wording)
    x = axis.of(problem.rows)
    middle, spread = _spreads(x, residuals.real)
    if p_value(explained.max(axis=1)) > FALSE_ALARM or spread.max() < MIN_SD_RATIO * spread.min():
        return None
    high, low = (axis.place(middle[end], 2) for end in (spread.argmax(), spread.argmin()))
    remedy, paste = _remedy(fitted, axis)
    if fitted.model.y_error and spread.max() < 1:  # They are too large, and noise adds to them.
        remedy, paste = f'Check the known errors in "{fitted.model.y_error}".', ""
    return Finding(
        "varying_noise",
        f"The noise changes along {axis.label}: {_contrast(spread.max(), high, spread.min(), low)}",
        remedy,
        _figure(fitted, residuals, axis.name, axis.shown(x), axis.shown(middle), spread),
        paste,
    )


def _spreads(x: Vector, misses: Vector) -> tuple[Vector, Vector]:
    """The middle of each bin of x, and the root mean square residual in it."""
    count = min(MAX_BINS, len(x) // MIN_BIN_ROWS)
    bins = pd.DataFrame({"x": x, "square": misses**2}).groupby(np.floor(count * position(x)))
    middle = bins.x.quantile(interpolation="nearest").to_numpy()
    return middle, np.sqrt(bins.square.mean().to_numpy())


def _contrast(most: float, there: str, least: float, here: str) -> str:
    first, second = (
        "too narrow" if size > NEAR_ONE else "too wide" if size < 1 / NEAR_ONE else "about right"
        for size in (most, least)
    )
    widths = f"{first} in the first place and {second} in the second"
    if first == second:
        widths = f"{first} in both places"
    return (
        f"the misses are {most:.2g} times the size that the model expects around {there}, and "
        f"{least:.2g} times around {here}. Its intervals are {widths}."
    )


def _figure(
    fitted: FittedModel,
    residuals: Residuals,
    name: str,
    x: Coordinates,
    middle: Coordinates,
    spread: Vector,
) -> Figure:
    layers = (
        Points(x, residuals.real),
        Line(middle, 2 * spread, "twice the local sd", "alert"),
        Line(middle, -2 * spread, tone="alert"),
    )
    return Figure(
        (Chart(layers, name, "miss, in predictive sds"),),
        "With the right noise the scatter would be equally wide everywhere, mostly within ±2."
        + fitted.on_subset(len(x)),
    )


def _remedy(fitted: FittedModel, axis: WordedAxis) -> tuple[str, str]:
    """What to do, and the option that does it if the whole table can be fitted that way."""
    encoding, noise = fitted.problem.encoding, fitted.model.noise
    if given := fitted.model.chosen_for:  # The next run scales its own prior to the noise.
        level = given.noise.level if isinstance(given.noise, Varying) else given.noise
        noise = replace(noise, level=level) if isinstance(noise, Varying) else level
    if not isinstance(noise, Varying):
        advice, several = "Let the noise vary.", len(encoding.continuous) > 1
        # With known errors the noise is 0 by default, which is no level to vary about.
        freer = Varying((axis.name,) if several else (), level=noise or None)
    elif (basis := encoding.noise_basis) and axis.column not in basis.columns:
        advice = f"Let the noise vary along {axis.label} too."
        columns = (*(encoding.names[column] for column in basis.columns), axis.name)
        functions = noise.functions and min(noise.functions, MAX_NOISE_FUNCTIONS // len(columns))
        freer = replace(noise, columns=columns, functions=functions)
    else:
        assert basis
        advice = "Let the noise vary in finer detail."
        most = MAX_NOISE_FUNCTIONS // len(basis.columns)
        if basis.functions >= most:
            return "The noise cannot vary in finer detail, so fit the stretches apart.", ""
        freer = replace(noise, functions=min(most, 2 * basis.functions))
    if not affordable(fitted, fitted.model.changed(noise=freer)):
        return (
            "This model is too large for more freedom in the noise, so fit the stretches apart; "
            "sums of trends and seasons on one input take varying noise at any size.",
            "",
        )
    return advice, option("noise", freer)
