import numpy as np
import pandas as pd

from tests.assess.cases import found, judged


def test_a_kernel_too_smooth_for_a_random_walk_fails_its_backtests():
    steps = np.random.default_rng(0).standard_normal(120)
    table = pd.DataFrame({"x": np.arange(120), "y": steps.cumsum()})
    assert "overconfident_forecast" in found(judged(table, asked=127, kernel="polynomial()"))
    assert "overconfident_forecast" not in found(judged(table, asked=127, kernel="matern12()"))
