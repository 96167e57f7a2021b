"""Choose the scale of y and the kind of noise, where the user has left them open."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from gpbayes.auto.axis import Axis
from gpbayes.auto.trials import MAX_TRIAL_ROWS, Candidate
from gpbayes.spec.likelihoods import Likelihood
from gpbayes.spec.model import Model, Transform
from gpbayes.spec.noise import Varying
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.problem import Problem

MIN_LOG_RANGE = 1.2  # Within this ratio the log is nearly straight, and forecasts alike on M1.
MAX_STEP_FROM_ZERO = 10.0  # Past this first positive value, log1p sets the zeros far apart.
MAX_REACH = 20.0  # Times the largest y. In M1, 999 series of 1,001 stay under 7.
MAX_LOG_SPREAD = 1.0  # At this sd on the log scale, a 95% interval spans a factor of 50.
# The log compounds growth, and growth of over a tenth a step seldom lasts. On the series that set
# the priors, the log then has several times the error, unless the growth has been steady: the sd of
# the logs about their line is under this share of their whole sd.
MAX_GROWTH, STEADY = 0.1, 0.1
# The log is kept on a series unless it loses this much in log likelihood. Nearer than that, it has
# forecast those series better.
LOG_ALLOWANCE = 2.0
MAX_COUNT_MEAN = 10.0  # Above this mean, a Normal on y or on its log describes counts well.
# With a smaller share of zeros among large numbers, the negative binomial's median is far too low.
MIN_ZEROS = 0.5
MAX_ZEROS = 1 / 3  # Past this share, Student's t closes in on the zeros and discounts the rest.
# So many rows in a row, each this many robust sds to one side, come by chance about once in
# 50,000 times under Student's t with 3 degrees of freedom.
SHIFT_TIMES, SHIFTED = 3, 3.0
COSINES = 4  # Half cosines along an input: a slope, a hump, and two finer shapes.
MIN_NOISE_ROWS = 40  # Fewer cannot tell an outlier or a noisy stretch from chance.
# Both richer kinds of noise make the fit and its check several times slower, so the residuals must
# first show them plainly: at this level of a test, or by a miss of this many robust sds.
NOISE_LEVEL, OUTLYING = 1e-4, 6.0


def log_transform(y: Vector) -> Transform | None:
    """The log that suits these values, if one does. Between 0 and 1, log1p is nearly straight."""
    if y.min() > 0:
        return Transform.LOG if y.max() > MIN_LOG_RANGE * y.min() else None
    return Transform.LOG1P if y.min() == 0 and y.max() > 1 else None


def log_overreaches(y: Vector) -> bool:
    """Whether values at or near zero stretch the log so far that intervals would be absurd.

    The likelihood cannot tell, because a log scale gives such values a very high density.
    """
    zeros = y.min() == 0
    logs = np.log1p(y) if zeros else np.log(y)
    reach = logs.mean() + 2 * logs.std() - logs.max()
    return bool(reach > np.log(MAX_REACH) or (zeros and y[y > 0].min() > MAX_STEP_FROM_ZERO))


def log_compounds(steps: Vector, y: Vector) -> bool:
    """Whether a series has grown so steeply and unevenly that its log would forecast far too high.

    The likelihood cannot tell, because it favours the log for the growing size of the changes.
    """
    logs = np.log1p(y) if y.min() == 0 else np.log(y)
    centred = steps - steps.mean()
    growth = centred @ logs / (centred @ centred)
    return bool(growth > MAX_GROWTH and (logs - growth * centred).std() > STEADY * logs.std())


def open_transform(model: Model, problem: Problem) -> Transform | None:
    """The log to try, unless the user has said anything in the units of y."""
    noise = model.noise.level if isinstance(model.noise, Varying) else model.noise
    free = "transform" in model.unset and noise is None
    in_units = model.mean is not None or model.y_error or model.covariates
    suited = "transform" in model.likelihood.spec.settings
    return log_transform(problem.y) if free and suited and not in_units else None


def count_likelihood(model: Model, problem: Problem, *, large: bool = False) -> Likelihood | None:
    """The one for whole numbers that reach zero, below which Gaussian intervals would go.

    The numbers are small, or else `large` ones among mostly zeros.
    """
    y, untouched = problem.y, {"likelihood", "transform", "noise"} <= {*model.unset}
    if not untouched or model.y_error or model.mean is not None or model.covariates:
        return None
    sized = np.mean(y == 0) >= MIN_ZEROS if large else y.mean() < MAX_COUNT_MEAN
    if y.min() != 0 or not sized or (y % 1).any():
        return None
    return Likelihood.BERNOULLI if y.max() == 1 else Likelihood.NEGATIVE_BINOMIAL


def position(x: Vector) -> Vector:
    """Each value's rank as a share, in (0, 1); ties share one."""
    return np.asarray((pd.Series(x).rank().to_numpy() - 0.5) / len(x))


def cosines(x: Vector) -> Matrix:
    """Smooth shapes along an input, each with mean zero, to regress the sizes of residuals on."""
    shapes = np.cos(np.pi * np.outer(position(x), np.arange(1, COSINES + 1)))
    return np.asarray(shapes - shapes.mean(axis=0))


def has_outliers(fitted: Candidate) -> bool:
    """Whether a leave-one-out miss is far beyond the median miss, which outliers do not move."""
    misses = _misses(fitted)
    if misses is None or len(fitted.whole) > MAX_TRIAL_ROWS:
        return False
    if np.mean(fitted.problem.y == 0) > MAX_ZEROS:
        return False
    return bool(misses.max() > OUTLYING * _robust_sd(misses))


def misreads_a_shift(fitted: Candidate, axis: Axis) -> bool:
    """Whether the likelihood that was chosen for a series would spoil its forecast.

    Counts that start from zero or stop there give the log rate huge swings, which the forecast
    repeats upwards. Student's t takes a new level in the latest rows for a few outliers.
    """
    problem, given = fitted.problem, fitted.model.chosen_for
    assert given
    if problem.likelihood == given.likelihood or problem.likelihood.spec.support.bounded:
        return False
    if problem.likelihood.spec.support.discrete:
        swings = (term for term in problem.kernel_terms if term.factors[0].kind.spec.radial)
        return any(fitted.curve(term.component).mean.std() > MAX_LOG_SPREAD for term in swings)
    return _ends_shifted(fitted, axis)


def _ends_shifted(fitted: Candidate, axis: Axis) -> bool:
    problem = fitted.problem
    residuals = problem.y - fitted.curve().mean
    latest = residuals[axis.of(problem.rows) >= axis.values[-SHIFT_TIMES:][0]]
    return bool(max(latest.min(), -latest.max()) > SHIFTED * _robust_sd(abs(residuals)))


def _robust_sd(misses: Vector) -> float:
    return float(np.median(misses) / ndtri(0.75))


def _misses(fitted: Candidate) -> Vector | None:
    """The sizes of the standardised leave-one-out residuals, under constant Gaussian noise."""
    problem, noise = fitted.problem, fitted.model.noise
    plain = problem.rows.error is None and not isinstance(noise, Varying) and noise != 0
    if not (plain and problem.likelihood.spec.conjugate and len(problem) >= MIN_NOISE_ROWS):
        return None
    if not fitted.conditioned:
        return None
    gp = fitted.conditioned[1]
    return np.asarray(abs(gp.weights) / np.sqrt(gp.factor.inverse_diagonal()))


def noisier_along(fitted: Candidate) -> str | None:
    """The input that best explains the ranks of the misses, by Glejser's (1969) test."""
    if (misses := _misses(fitted)) is None:
        return None
    problem = fitted.problem
    ranks, chances = position(misses) - 0.5, {}
    for column in problem.encoding.continuous:
        shapes = cosines(problem.rows.x[:, column])
        explained = (shapes @ np.linalg.lstsq(shapes, ranks)[0]) @ ranks
        chances[problem.encoding.names[column]] = chdtrc(COSINES, 12 * explained)
    likeliest = min(chances, key=chances.__getitem__, default=None)
    return likeliest if likeliest and chances[likeliest] < NOISE_LEVEL else None
