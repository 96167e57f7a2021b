"""Rows that the others cannot account for."""

import numpy as np
from scipy.special import ndtri

from gpbayes.assess.alternatives import option
from gpbayes.assess.diagnostics import FALSE_ALARM, Diagnostics
from gpbayes.assess.fitted_model import FittedModel
from gpbayes.records.assessment import Finding
from gpbayes.records.charts import Figure
from gpbayes.records.formatting import number, to_error
from gpbayes.spec.likelihoods import Likelihood

MAX_NAMED_ROWS = 3
HEAVY_TAILS = " If such rows are to be expected, Student-t noise keeps them from pulling the fit."


def outliers(diagnostics: Diagnostics) -> Finding | None:
    """Leave-one-out misses past a Bonferroni limit, which holds however they are correlated."""
    fitted, z = diagnostics.fitted, diagnostics.left_out.z
    # If most rows miss widely, the fault is in the intervals, which has its own finding.
    spread = max(1, np.median(abs(z)) / ndtri(0.75))
    limit = -ndtri(FALSE_ALARM / 2 / len(z)) * spread
    # A label of 0 or 1 is never an outlier, and unlikely zero counts have their own finding.
    judged = not fitted.discrete or (fitted.counted & (fitted.problem.y > 0))
    far = np.flatnonzero((abs(z) > limit) & judged)
    if not len(far):
        return None
    problem = fitted.problem
    worst = far[np.argsort(-abs(z[far]))[:MAX_NAMED_ROWS]]
    observed, predicted = problem.response.inverse(problem.y), diagnostics.left_out.predicted
    named = "; ".join(
        f"{fitted.where(row)} has {fitted.amount(number(observed[row], 6))} where the others "
        f"predict {_beside(predicted[row], observed[row])} ({abs(z[row]):.1f} sd)"
        for row in worst
    )
    count = "1 row is" if len(far) == 1 else f"{len(far):,} rows are"
    which = f". The worst {len(worst)}" * (len(worst) < len(far))
    chart = fitted.row_chart(z, "miss, in predictive sds", flagged=far)
    advice = (
        "Check those rows, the worst first, since one bad value drags its neighbours out too; "
        "correct or blank what is mistaken, and give what is real a covariate or a term."
    )
    offered = _could_have_heavy_tails(fitted)
    return Finding(
        "outliers",
        f"{count} further from the rest than the model allows{which}: {named}.",
        advice + (HEAVY_TAILS if offered else ""),
        Figure((chart,), f"Leave-one-out misses. Those past {limit:.1f} sd are marked."),
        option("likelihood", Likelihood.STUDENT_T) if offered else "",
    )


def _beside(predicted: float, observed: float) -> str:
    """A prediction, to the digits that its miss makes meaningful."""
    return to_error(predicted, min(abs(observed - predicted), abs(predicted)))


def _could_have_heavy_tails(fitted: FittedModel) -> bool:
    """Whether the likelihood alone can be changed, so that every term and prior is kept."""
    problem = fitted.problem
    plain = problem.rows.error is None and problem.rows.noise_basis is None
    return fitted.gaussian and plain and problem.parameter("noise").value != 0
