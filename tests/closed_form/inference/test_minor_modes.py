import numpy as np
import pytest

from gpbayes.closed_form import ClosedFormEngine
from gpbayes.tables.bind import bind
from tests.agreement.simulated import simulate


@pytest.mark.parametrize("seed", range(2))
def test_mass_where_one_column_explains_the_noise_is_found(seed):
    """On 22 noisy rows of three inputs, a very short third lengthscale is a second mode."""
    problem = bind(*simulate(136)[:2])
    draws = ClosedFormEngine(problem, jobs=1).sample(4000, seed)
    log_noise = np.log(draws.flat[:, -1])
    sd = np.sqrt(np.cov(log_noise, aweights=draws.weights))
    assert sd == pytest.approx(0.55, abs=0.15)  # As NUTS finds. The main mode alone gives 0.17.
