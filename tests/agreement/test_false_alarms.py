"""A slice of the reliability benchmark: its first seeds."""

import pytest

from gpbayes.records.comparison import Status
from tests.agreement.simulated import checked


@pytest.mark.parametrize("seed", range(3))
def test_sound_engines_pass_on_a_table_that_nobody_tuned_for(seed):
    comparison = checked(seed)
    assert comparison.verdict is Status.PASS, comparison.reasons
