"""The posterior level's Monte Carlo errors are the real scatter of its statistics."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpbayes.agreement.monte_carlo import Difference, judge
from gpbayes.agreement.posterior import LogDraws, posterior_differences
from gpbayes.records.comparison import Level, Status
from gpbayes.records.engine import Draws
from tests.agreement.toy import PROBLEM, chains, weighted

MIXING = np.linalg.cholesky([[1, 0.8, 0], [0.8, 1, -0.3], [0, -0.3, 1]]).T


def gaps_between(rng, change=lambda logs: logs, unit=1.0, ess=1000):
    def skewed(z):
        return z @ MIXING + 0.1 * z**2

    z, log_weights = weighted(rng, 2 * ess)
    first = Draws(unit * np.exp(skewed(z)), "importance", log_weights)
    second = Draws(unit * np.exp(change(skewed(chains(rng, ess)))), "nuts")
    return posterior_differences(
        PROBLEM, LogDraws.of(PROBLEM, "a", first), LogDraws.of(PROBLEM, "b", second)
    )


def test_every_statistic_scatters_by_its_own_error():
    rng = np.random.default_rng(0)
    z = np.array([[gap.size / gap.error for gap in gaps_between(rng)] for _ in range(80)])
    assert z.shape[1] == 3 * 4 + 3
    assert z.std(axis=0) == pytest.approx(1, abs=0.3)  # Four errors of an sd of 80 values.
    assert z.std() == pytest.approx(1, abs=0.1)


def test_a_clipped_tail_is_seen_by_its_own_check():
    differences = gaps_between(np.random.default_rng(0), lambda logs: logs.clip(min=[-9, -9, -1.1]))
    checks = judge(Level.POSTERIOR, differences, (), approximate=False).checks
    worst = max(checks, key=lambda check: check.value)
    assert (worst.name, worst.status) == ("noise: tails", Status.INCONCLUSIVE)


@pytest.mark.parametrize(("share", "noticed"), [(0.0005, False), (0.02, True)])
def test_a_distant_mode_counts_if_a_chain_could_have_visited_it(share, noticed):
    logs = np.random.default_rng(0).normal(0, 0.003, (2, 1, 20_000, 3))
    logs[0, 0, : int(20_000 * share), 0] += np.log(2)
    sides = (LogDraws.of(PROBLEM, "a", Draws(np.exp(each), "nuts")) for each in logs)
    spread = next(gap for gap in posterior_differences(PROBLEM, *sides) if gap.of_spreads)
    assert (abs(spread.size) > 0.03) == noticed


@settings(max_examples=8)
@given(st.floats(1e-12, 1e12))
def test_units_change_no_gap(unit):
    plain, scaled = (gaps_between(np.random.default_rng(0), unit=u, ess=100) for u in (1.0, unit))
    for first, second in zip(plain, scaled, strict=True):
        assert (second.size, second.error) == pytest.approx((first.size, first.error), abs=1e-8)


@given(st.floats(allow_nan=True), st.floats(min_value=0) | st.just(np.nan), st.booleans())
def test_no_pass_without_evidence(size, error, approximate):
    gap = Difference("mean", "the mean", size, error, of_means=True)
    checks = judge(Level.POSTERIOR, [gap], (), approximate=approximate).checks
    if all(check.status is Status.PASS for check in checks):
        assert abs(size) + 3 * error < 0.25


def test_the_limit_grows_with_the_number_of_tests():
    gap = Difference("mean", "the mean", 0, 1)
    assert (gap.limit(1), gap.limit(10)) == pytest.approx((3.2905, 3.8906), abs=1e-4)
