import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from gpbayes.records.chains import bulk_ess, mean_ess, r_hat, tail_ess

AXES = {"chain_axis": 0, "draw_axis": 1}


@given(st.integers(2, 4), st.integers(8, 400), st.floats(-0.9, 0.99), st.integers(0, 1000))
def test_every_diagnostic_is_arvizs(count, length, memory, seed):
    x = lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(count, length)))
    chains = np.stack([x, np.exp(x), x.round(), x + np.arange(count)[:, None]], axis=-1)
    assert mean_ess(chains) == pytest.approx(array_stats.ess(chains, method="mean", **AXES))
    assert bulk_ess(chains) == pytest.approx(array_stats.ess(chains, method="bulk", **AXES))
    tail = array_stats.ess(chains, method="tail", prob=(0.05, 0.95), **AXES)
    assert tail_ess(chains) == pytest.approx(tail)
    assert r_hat(chains) == pytest.approx(array_stats.rhat(chains, **AXES))


def test_a_lone_chain_that_drifts_has_a_high_r_hat():
    noise = np.random.default_rng(0).normal(size=(1, 1000, 1))
    assert r_hat(noise) < 1.01 < r_hat(noise + np.linspace(0, 1, 1000)[:, None])


@pytest.mark.parametrize("diagnostic", [mean_ess, bulk_ess, r_hat])
def test_short_or_broken_chains_give_no_figure(diagnostic):
    chains = np.random.default_rng(0).normal(size=(2, 50, 1))
    assert np.isnan(diagnostic(chains[:, :7]))
    chains[0, 3] = np.nan
    assert np.isnan(diagnostic(chains))


def test_chains_that_never_move_have_no_r_hat():
    assert np.isnan(r_hat(np.ones((2, 50, 1))))
