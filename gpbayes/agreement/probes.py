"""Where the engines are compared: at which rows, and at which hyperparameters."""

from dataclasses import replace

import numpy as np

from gpbayes.records.engine import Draws, Values
from gpbayes.records.summary import moments
from gpbayes.tables.arrays import Array, Matrix
from gpbayes.tables.encoding import Rows
from gpbayes.tables.inputs import LabelInput
from gpbayes.tables.problem import Problem

ON_DATA = 2  # Rows of the table itself, where noise put in the wrong place shows most.
BETWEEN = 12  # Points between two rows of the table.
BEYOND = (0.02, 0.1)  # Past each end of an input, as shares of its range.
MAX_ASKED_ROWS = 12
WITHIN_POSTERIOR = 3  # Hyperparameters drawn from the posterior, and as many again beyond it.
STRETCH = 3.0  # Points beyond the posterior stand this many times as far from its centre.
SCATTER = 0.3  # The sd of a further shift in their logs, so that a narrow posterior hides nothing.


def unconstrained(problem: Problem, values: Array) -> Array:
    """The scale on which hyperparameters are compared: logs, but for those that can be negative."""
    positive = np.array([parameter.positive for parameter in problem.free], dtype=bool)
    return np.log(values, where=positive, out=np.array(values, dtype=float))


def natural(problem: Problem, coordinates: Array) -> Array:
    """The inverse of `unconstrained`."""
    positive = np.array([parameter.positive for parameter in problem.free], dtype=bool)
    return np.exp(coordinates, where=positive, out=np.array(coordinates, dtype=float))


def gradient_in_logs(problem: Problem, values: Values, gradient: Array) -> Array:
    """A gradient in the natural parameters as one in the `unconstrained` ones."""
    return gradient * np.where([parameter.positive for parameter in problem.free], values, 1)


def probe_values(
    problem: Problem, mode: Values, draws: Draws, rng: np.random.Generator
) -> list[Values]:
    """The mode, then hyperparameters beyond the posterior and within it by turns."""
    if not problem.free:
        return [mode]
    centre = moments(draws, unconstrained(problem, draws.flat))[0]
    lower, upper = np.array([p.prior.support for p in problem.free if p.prior]).T
    points = [mode]
    for within in draws.flat[draws.spaced(WITHIN_POSTERIOR)]:
        offset = STRETCH * (unconstrained(problem, within) - centre)
        beyond = natural(problem, centre + offset + rng.normal(0, SCATTER, len(centre)))
        points += [np.where((lower < beyond) & (beyond < upper), beyond, within), within]
    return points


def probe_rows(problem: Problem, asked: Rows | None, rng: np.random.Generator) -> Rows:
    """A few rows on, between and beyond the data, and some of those asked for."""
    moving = list(problem.encoding.continuous)
    x = problem.rows.x[:, moving]
    near = rng.integers(len(x), size=BETWEEN + ON_DATA)
    moved = x[near]
    if moving:
        moved[:BETWEEN] = _between(x, moved[:BETWEEN], rng)
        columns = rng.permutation(len(moving))
        for turn, share in enumerate(BEYOND):
            column = columns[turn % len(columns)]
            ends = np.array([x[:, column].argmin(), x[:, column].argmax()])
            beyond = x[ends]
            beyond[:, column] += np.array([-share, share]) * np.ptp(x[:, column])
            near, moved = np.concatenate([near, ends]), np.vstack([moved, beyond])
    origin = problem.rows.take(near)
    origin.x[:, moving] = moved
    rows = problem.encoding.rows(origin.x, origin.error, origin.exposure)
    if asked is None or not len(asked):
        return rows
    some = asked.take(np.unique(np.linspace(0, len(asked) - 1, MAX_ASKED_ROWS).astype(int)))
    if some.error is not None:  # Any known error will do, and NaN would hide the observation.
        some = replace(some, error=np.nan_to_num(some.error))
    return Rows.join([rows, some.take(np.isfinite(some.x).all(axis=1))])


def place(problem: Problem, rows: Rows, row: int) -> str:
    """One of the rows, as it reads in a message: "times = 12.5". Labels serve if that is all."""
    cells, labels = [], []
    for each, encoded in zip(problem.encoding.inputs, rows.x[row], strict=False):
        value = each.decode(np.array([encoded]))[0]
        if isinstance(each, LabelInput):
            labels.append(f"a new {each.name}" if value is None else f"{each.name} = {value}")
            continue
        shown = f"{value:.6g}" if isinstance(value, float) else str(value.astype("datetime64[s]"))
        cells.append(f"{each.name} = {shown.removesuffix('T00:00:00')}")
    return ", ".join(cells or labels) or f"row {row + 1} of those tried"


def _between(x: Matrix, starts: Matrix, rng: np.random.Generator) -> Matrix:
    """Points part of the way to other rows. These fall in a gap as often as the gap is wide."""
    ends = x[rng.integers(len(x), size=len(starts))]
    return starts + rng.uniform(0.1, 0.9, (len(starts), 1)) * (ends - starts)
