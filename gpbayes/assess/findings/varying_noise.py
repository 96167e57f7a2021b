"""Noise that is larger in some places than the model says, and smaller in others."""

import numpy as np
import pandas as pd

from gpbayes.assess.alternatives import option
from gpbayes.assess.axis import Axis
from gpbayes.assess.evidence import FALSE_ALARM, Evidence
from gpbayes.assess.residuals import contrasts, p_value
from gpbayes.assess.subject import Subject
from gpbayes.records.assessment import Finding
from gpbayes.records.exhibits import Chart, Figure, Line, Points
from gpbayes.spec.noise import MOST_FUNCTIONS, Varying, varying
from gpbayes.tables.arrays import Matrix, Vector

FEWEST_ROWS = 20
WAVES = 4  # Half cosines along an input: a slope, a hump, and two finer shapes.
STRETCHES = 6  # Of an input, in which the spread is measured.
ROWS_IN_STRETCH = 10
SMALLEST_RATIO = 1.5  # Of the largest spread to the smallest. At less, a 95% interval covers 90%.


def varying_noise(evidence: Evidence) -> Finding | None:
    """Regress the ranks of the absolute residuals on each input. Ranks ignore lone outliers."""
    subject, residuals = evidence.subject, evidence.residuals
    if not (residuals and subject.noisy) or len(residuals.problem) < FEWEST_ROWS:
        return None
    problem = residuals.problem
    axes = [a for c in problem.encoding.continuous if (a := Axis.at(problem, c)).span]
    if not axes:
        return None
    ranks = abs(residuals.tables).argsort(axis=1).argsort(axis=1).astype(float)
    explained = np.column_stack(
        [(contrasts(ranks @ _waves(a.of(problem.rows))) ** 2).mean(axis=1) for a in axes]
    )
    if p_value(explained.max(axis=1)) > FALSE_ALARM:
        return None

    axis = axes[explained[0].argmax()]
    rows = pd.DataFrame({"x": axis.of(problem.rows), "square": residuals.real**2})
    count = min(STRETCHES, len(rows) // ROWS_IN_STRETCH)
    stretches = rows.groupby(np.floor(count * _position(rows.x.to_numpy())))
    middle = stretches.x.quantile(interpolation="nearest").to_numpy()
    spread = np.sqrt(stretches.square.mean().to_numpy())
    if spread.max() < SMALLEST_RATIO * spread.min():
        return None
    layers = (
        Points(axis.shown(rows.x.to_numpy()), residuals.real),
        Line(axis.shown(middle), 2 * spread, "twice the local sd", "alert"),
        Line(axis.shown(middle), -2 * spread, tone="alert"),
    )
    remedy, paste = _remedy(subject, axis)
    return Finding(
        "varying_noise",
        f"The noise changes along {axis.name}: the misses are {spread.max():.2g} times the size "
        f"that the model expects around {axis.place(middle[spread.argmax()], 2)}, and "
        f"{spread.min():.2g} times around {axis.place(middle[spread.argmin()], 2)}. Its intervals "
        "are too narrow in one place and too wide in the other.",
        remedy,
        Figure(
            (Chart(layers, axis.name, "miss, in predictive sds"),),
            "With the right noise the scatter would be equally wide everywhere, mostly within ±2."
            + subject.on_subset(len(problem)),
        ),
        paste,
    )


def _position(x: Vector) -> Vector:
    """Each value's rank as a share, in (0, 1); ties share one."""
    return np.asarray((pd.Series(x).rank().to_numpy() - 0.5) / len(x))


def _waves(x: Vector) -> Matrix:
    waves = np.cos(np.pi * np.outer(_position(x), np.arange(1, WAVES + 1)))
    return np.asarray(waves - waves.mean(axis=0))


def _remedy(subject: Subject, axis: Axis) -> tuple[str, str]:
    encoding = subject.problem.encoding
    columns = (axis.name,) if len(encoding.continuous) > 1 else ()
    if isinstance(subject.model.noise, Varying) and (basis := encoding.noise_basis):
        if axis.column not in basis.columns:
            both = varying(*(encoding.names[column] for column in basis.columns), axis.name)
            return f"Let the noise vary along {axis.name} too.", option("noise", both)
        finer = varying(*columns, functions=min(MOST_FUNCTIONS, 2 * basis.functions))
        return "Let the noise vary in finer detail.", option("noise", finer)
    positive = (subject.problem.y > 0).all() and not (subject.model.transform or encoding.error)
    logs = ", or use --transform log if it grows with the level" if positive else ""
    return f"Let the noise vary{logs}.", option("noise", varying(*columns))
