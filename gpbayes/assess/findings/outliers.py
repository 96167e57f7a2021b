"""Rows that the others cannot account for."""

import numpy as np
from scipy.special import ndtri

from gpbayes.assess.evidence import FALSE_ALARM, Evidence
from gpbayes.records.assessment import Finding
from gpbayes.records.exhibits import Figure

MOST_NAMED = 3
# If this share of the rows is far out, the fault is in the intervals, which has its own finding.
TOO_COMMON = 0.1


def outliers(evidence: Evidence) -> Finding | None:
    """Leave-one-out misses past a Bonferroni limit, which holds however they are correlated."""
    subject, z = evidence.subject, evidence.left_out.z
    limit = -ndtri(FALSE_ALARM / 2 / len(z))
    far = np.flatnonzero(abs(z) > limit)
    if not 0 < len(far) <= max(MOST_NAMED, TOO_COMMON * len(z)):
        return None
    problem = subject.problem
    worst = far[np.argsort(-abs(z[far]))[:MOST_NAMED]]
    named = "; ".join(
        f"{subject.table.where(int(problem.positions[row]))} has "
        f"{problem.response.inverse(problem.y[row]):.6g} where the others predict "
        f"{problem.response.inverse(evidence.left_out.mean[row]):.4g} ({abs(z[row]):.1f} sd)"
        for row in worst
    )
    count = "1 row is" if len(far) == 1 else f"{len(far):,} rows are"
    chart = subject.row_chart(z, "miss, in predictive sds", flagged=far)
    return Finding(
        "outliers",
        f"{count} further from the rest than the model allows: {named}.",
        "Check those rows, the worst first, since one bad value drags its neighbours out too; "
        "correct or blank what is mistaken, and model what is real, such as holidays with group().",
        Figure((chart,), f"Leave-one-out misses. Those past {limit:.1f} sd are marked."),
    )
