import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpbayes.external.digits import Digits


@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from("fg"), st.integers(-1, 4))
def test_the_step_is_that_of_the_format(seed, digits, style, magnitude):
    exact = np.random.default_rng(seed).normal(size=200) * 10.0**magnitude
    saved = np.array([float(f"{value:.{digits}{style}}") for value in exact])
    used = abs(saved - exact) / Digits.of(saved).half_step(saved)
    assert 0.8 < used.max() < 1.01
