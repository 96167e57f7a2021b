"""A slice of the reliability benchmark: its first table for each Matérn kernel."""

import pytest

from gpbayes.records.comparison import Status
from tests.agreement.simulated import checked


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_sound_engines_pass_on_a_table_that_nobody_tuned_for(seed):
    comparison = checked(seed)
    assert comparison.verdict is Status.PASS, comparison.reasons
