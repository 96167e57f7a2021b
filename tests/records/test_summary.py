import subprocess
import sys

import numpy as np
import pytest

from gpbayes.records.engine import Draws
from gpbayes.records.summary import effective_draws, summarise
from tests.agreement.toy import chains, weighted


def as_chains(rng):
    return Draws(5 + 2 * chains(rng, 2000, parameters=1), "nuts")


def as_weighted(rng):
    z, log_weights = weighted(rng, 2000, parameters=1)
    return Draws(5 + 2 * z, "importance", log_weights)


@pytest.mark.parametrize("make", [as_chains, as_weighted])
def test_a_normal_is_recovered_and_the_mcse_is_the_scatter_of_the_mean(make):
    rng = np.random.default_rng(0)
    found = [summarise(make(rng), ["a"], level=0.9)["a"] for _ in range(100)]
    averages = [np.mean([getattr(s, f) for s in found]) for f in ("sd", "lower", "median", "upper")]
    assert averages == pytest.approx([2, 5 - 3.290, 5, 5 + 3.290], abs=0.04)
    assert np.std([(s.mean - 5) / s.mcse for s in found]) == pytest.approx(1, abs=0.25)


def test_bulk_ess_of_a_chain_is_that_of_its_autocorrelation():
    summary = summarise(as_chains(np.random.default_rng(0)), ["a"])["a"]
    assert summary.ess == pytest.approx(2000, rel=0.15)
    assert summary.r_hat < 1.01


def test_a_lone_chain_that_drifts_has_a_high_r_hat():
    values = np.random.default_rng(0).normal(size=1000) + np.linspace(0, 3, 1000)
    assert summarise(Draws(values[None, :, None], "nuts"), ["a"])["a"].r_hat > 1.1


def test_tiny_units_do_not_change_the_relative_error():
    draws = as_chains(np.random.default_rng(0))
    plain = summarise(draws, ["a"])["a"]
    tiny = summarise(Draws(draws.values * 1e-20, "nuts"), ["a"])["a"]
    assert tiny.mcse / tiny.sd == pytest.approx(plain.mcse / plain.sd)


def test_a_point_has_no_spread():
    summary = summarise(Draws.point(np.array([3.0])), ["a"])["a"]
    assert (summary.mean, summary.sd, summary.mcse, summary.r_hat) == (3, 0, 0, None)


def test_weighted_draws_do_not_load_arviz():
    script = (
        "import sys, numpy as np; from gpbayes.records.summary import Draws, summarise;"
        "summarise(Draws(np.arange(9.0).reshape(1, 9, 1), 'importance', np.zeros(9)), ['a']);"
        "sys.exit('arviz_stats' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_jackknife_that_sees_no_error_in_a_tail_leaves_that_of_one_draw():
    values = np.arange(100.0)[None, :, None]
    draws = Draws(values, "importance", np.zeros(100), replicates=np.full((32, 100), 0.01))
    share_sd = np.sqrt(0.05 * 0.95)
    (ess,) = effective_draws(draws, 1.0 * (values[0] < 5))
    assert share_sd / np.sqrt(ess) == pytest.approx(0.95 / 100, rel=0.01)
