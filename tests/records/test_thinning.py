import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from gpbayes.records.engine import Draws
from gpbayes.records.thinning import representative, shuffled


def test_a_shuffle_keeps_every_draw_and_thins_to_a_far_steadier_mean():
    rng = np.random.default_rng(0)
    draws = Draws(rng.normal(size=(1, 4000, 2)), "importance")
    mixed = [shuffled(draws, 200, rng) for _ in range(10)]
    assert sorted(mixed[0].flat.tolist()) == sorted(draws.flat.tolist())
    errors = [each.thin(200).flat.mean(axis=0) - draws.flat.mean(axis=0) for each in mixed]
    assert np.sqrt(np.mean(np.square(errors))) < 200**-0.5 / 10


@pytest.mark.parametrize("seed", range(5))
def test_few_draws_give_the_interval_of_a_term_that_mirrors_the_intercept(seed):
    """Under a link, a term is the well-known function less the poorly known intercept."""
    rng, within = np.random.default_rng(seed), 0.5
    draws = Draws(rng.normal(size=(1, 4000, 6)), "importance")
    intercept = shuffled(draws, 48, rng).thin(48).flat[:, 4]
    exact = stats.norm(0, np.hypot(1, within))
    for probability in (0.025, 0.975):
        end = optimize.brentq(
            lambda f, p=probability: stats.norm.cdf(f, -intercept, within).mean() - p, -9, 9
        )
        assert abs(end - exact.ppf(probability)) < 0.15 * exact.std()


def test_weights_and_the_shares_of_two_modes_are_kept():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(4000, 2)) + 20 * (np.arange(4000) < 2000)[:, None]
    log_weights = np.log(np.where(values[:, 0] > 10, 3.0, 1.0))
    few = representative(Draws(values[None], "importance", log_weights), 32)
    assert (few.flat[:, 0] > 10).mean() == 0.75


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 60), st.integers(0, 4), st.integers(1, 70), st.integers(1, 5))
def test_the_choice_is_of_distinct_draws_whatever_ties_there_are(total, width, count, levels):
    values = np.random.default_rng(total).integers(0, levels, (1, total, width)).astype(float)
    draws = Draws(values, "nuts", stats={"number": np.arange(total)[None]})
    few = representative(draws, count)
    numbers = few.stats["number"].ravel()
    assert len(set(numbers)) == len(numbers) == min(count, total)
    assert (few.flat == draws.flat[numbers]).all()
