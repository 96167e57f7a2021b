import numpy as np
import pandas as pd
from scipy.signal import lfilter

from tests.assess.cases import elpd, found, judged, pasted


def test_correlated_errors_are_found_and_the_pasted_term_absorbs_them():
    x, shocks = np.arange(150.0), np.random.default_rng(0).standard_normal(150)
    table = pd.DataFrame({"x": x, "y": 9 * np.sin(x / 20) + lfilter([1], [1, -0.6], shocks)})
    plain = judged(table, kernel="rbf(lengthscale=30)")
    finding = found(plain)["residual_structure"]
    better = judged(table, **pasted(finding))
    assert elpd(better) > elpd(plain) + 10
    assert "residual_structure" not in found(better)
