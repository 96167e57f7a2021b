import pytest

from gpbayes.pymc_engine import PymcEngine
from gpbayes.tables.bind import bind
from tests.agreement.simulated import simulate


def test_the_search_finds_a_period_that_no_line_of_the_periodogram_leads_to():
    """On 25 noisy rows. The height is the one that the closed form's search reaches."""
    found = PymcEngine(bind(*simulate(11030)[:2])).optimise(0)
    assert found.log_posterior == pytest.approx(24.06, abs=0.01)
