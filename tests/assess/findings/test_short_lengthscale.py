import numpy as np
import pytest

from tests.assess.cases import found, judged, wave


@pytest.mark.parametrize(("lengthscale", "short"), [(1.9, True), (2.1, False)])
def test_a_lengthscale_is_short_if_under_the_gap_between_distinct_inputs(lengthscale, short):
    table = wave(40).assign(x=2 * (np.arange(40) // 2))
    findings = found(judged(table, kernel=f"rbf(lengthscale={lengthscale})"))
    assert ("short_lengthscale" in findings) == short


def test_a_short_lengthscale_on_dates_is_given_in_the_plural():
    table = wave(20, noise=1).assign(x=np.datetime64("2024-01-01") + 5 * np.arange(20))
    finding = found(judged(table, kernel="rbf(lengthscale='1.3 days')"))["short_lengthscale"]
    assert "is 1.3 days," in finding.message
