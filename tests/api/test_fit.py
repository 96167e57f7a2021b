import numpy as np
import pytest

import gpbayes as gb

WAVE = {"t": np.arange(8), "v": np.sin(np.arange(8))}


@pytest.mark.parametrize("kernel", ["linear()", "rbf(lengthscale=100, amplitude=1)"])
def test_jitter_does_not_stand_in_for_a_noise_that_is_fixed_at_zero(kernel):
    with pytest.raises(gb.InputError, match="cannot pass through every row"):
        gb.fit(gb.Model("t", "v", kernel, noise=0), WAVE, method="map")


def test_a_fit_without_noise_passes_through_every_row():
    fit = gb.fit(gb.Model("t", "v", "rbf()", noise=0), WAVE, method="map")
    assert fit.predictions["mean"].to_numpy() == pytest.approx(WAVE["v"], abs=1e-3)
