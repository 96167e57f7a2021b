import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gpbayes.closed_form.pairs import Pairs


def all_pairs(x):
    return Pairs(x[:, None, None], x[None, :, None])


def test_months_as_decimal_years_have_few_distinct_lags():
    pairs = all_pairs(1958 + np.arange(120) / 12)
    distinct, index = pairs.distinct((0,))
    assert 120 <= len(distinct) <= 2 * 120
    assert_allclose(distinct.lag(0)[index], pairs.lag(0), rtol=0, atol=2e-12)


def test_a_large_offset_does_not_merge_lags_that_differ():
    pairs = all_pairs(1.7e9 + np.arange(30) + np.random.default_rng(0).uniform(0, 1e-6, 30))
    distinct, index = pairs.distinct((0,))
    assert_array_equal(distinct.lag(0)[index], pairs.lag(0))


def test_lags_that_never_repeat_are_not_tabulated():
    left, right = np.random.default_rng(0).normal(size=(2, 50, 1))
    assert Pairs(left[:, None], right[None]).distinct((0,))[1] is None
