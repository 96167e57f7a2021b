"""Residuals that resemble their neighbours."""

import numpy as np
from scipy.spatial import KDTree

from gpbayes.assess.alternatives import MOST_ROWS, Trial
from gpbayes.assess.evidence import FALSE_ALARM, Evidence
from gpbayes.assess.residuals import contrasts, p_value
from gpbayes.assess.subject import Subject
from gpbayes.assess.subsets import patches, standardised
from gpbayes.records.assessment import Finding
from gpbayes.records.exhibits import Band, Chart, Figure, Line
from gpbayes.tables.arrays import Indices, Matrix

FEWEST_ROWS = 20
RINGS = 6  # Pairs of ever more distant neighbours. In an even series they are lags 1 to 6.
SMALLEST_EXCESS = 0.1  # Of correlation. Less explains under 1% of the residuals' variance.
SMALLEST_GAIN = 2.0  # Of log likelihood, for a kernel to be worth its two parameters (Akaike).


def residual_structure(evidence: Evidence) -> Finding | None:
    """Test the correlation between each residual and its neighbours', in either direction."""
    subject, residuals = evidence.subject, evidence.residuals
    if not residuals or not subject.noisy or len(residuals.problem) < FEWEST_ROWS:
        return None
    problem, tables = residuals.problem, residuals.tables
    if not problem.encoding.continuous or evidence.season:  # A season is the pattern, then.
        return None
    neighbours = _neighbours(problem.rows.x)
    products = np.column_stack([np.vecdot(tables, tables[:, rank]) for rank in neighbours.T])
    rings = products.reshape(len(tables), RINGS, 2).mean(axis=2)
    correlation = rings / np.vecdot(tables, tables)[:, None]
    departures = abs(contrasts(correlation))
    ring = int(departures[0].argmax())
    seen, expected = correlation[0, ring], correlation[1:, ring].mean()
    if p_value(departures.max(axis=1)) > FALSE_ALARM or abs(seen - expected) < SMALLEST_EXCESS:
        return None

    steps = np.arange(1.0, RINGS + 1)
    lower, upper = np.quantile(correlation[1:], [0.025, 0.975], axis=0)
    layers = (
        Band(steps, lower, upper, "95% of simulated tables", "reference"),
        Line(steps, correlation[0], "this table", "alert"),
    )
    which = "nearest neighbours" if ring == 0 else f"neighbours about {ring + 1} rows away"
    remedy, paste = _remedy(subject)
    return Finding(
        "residual_structure",
        f"The residuals hold a pattern that the kernel misses: their correlation with {which} is "
        f"{seen:.2f}, where the model expects {expected:.2f}.",
        remedy,
        Figure(
            (Chart(layers, "nearness of the neighbours (1 is nearest)", "correlation"),),
            "The correlation of leave-one-out residuals. It is not zero even for the right model."
            + subject.on_subset(len(problem)),
        ),
        paste,
    )


def _neighbours(x: Matrix) -> Indices:
    """The nearest other rows to each row, nearest first."""
    scaled = standardised(x)
    _, nearest = KDTree(scaled).query(scaled, 2 * RINGS + 1)
    # Among repeats of an input, a row need not be listed first, or at all.
    own_last = np.argsort(nearest == np.arange(len(x))[:, None], axis=1, kind="stable")
    return np.asarray(np.take_along_axis(nearest, own_last, axis=1)[:, :-1])


def _remedy(subject: Subject) -> tuple[str, str]:
    """A rough term along the series, if a fit bears it out."""
    if axis := subject.axis:
        trial = Trial(subject, patches(subject.problem.rows.x, MOST_ROWS // 2))
        better = trial.roughened(axis)
        if better and better.gain > SMALLEST_GAIN:
            remedy = f"Add a rough, short-range term, which {trial.evidence(better)}."
            return remedy, better.paste
    return (
        "Try a kernel of another smoothness, a second term, or an input that the model lacks.",
        "",
    )
