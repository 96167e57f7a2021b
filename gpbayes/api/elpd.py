"""Leave-one-out scores in ArviZ's form."""

from typing import Any

import xarray as xr
from arviz_stats.utils import ELPDDataLOO
from scipy.special import logsumexp

from gpbayes.assess.ranking import pointwise_elpd
from gpbayes.assess.scoring import total
from gpbayes.records.run import Run


def elpd_data(run: Run) -> Any:
    """A run's leave-one-out scores as ArviZ's ``ELPDData``, which ``arviz.compare`` takes."""
    assert run.assessment
    elpd, by_draw = pointwise_elpd(run), run.assessment.pointwise["log_likelihood"]["y"]
    whole, error = total(elpd)
    within_sample = logsumexp(by_draw, axis=0, b=1 / len(by_draw))
    return ELPDDataLOO(
        elpd=whole,
        se=error,
        p=float((within_sample - elpd).sum()),
        n_samples=len(by_draw),
        n_data_points=len(elpd),
        scale="log",
        warning=False,
        good_k=None,
        elpd_i=xr.DataArray(elpd, dims="row"),
    )
