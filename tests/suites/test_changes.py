import numpy as np

from gpbayes.suites.changes import changes
from tests.suites.tasks import result


def test_monte_carlo_noise_across_a_large_suite_is_not_reported():
    means = np.random.default_rng(0).normal(7, 0.03, (2000, 2))
    pairs = {str(i): (result(mean=a), result(mean=b)) for i, (a, b) in enumerate(means)}
    assert not any(changes(pairs).values())


def test_a_mean_that_moved_is_given_in_monte_carlo_errors():
    (said,) = changes({"a": (result(mean=7.0), result(mean=7.3))})["a"]
    assert "noise went from 7 to 7.3, by 7.1 Monte Carlo errors" in said  # 0.3 / (0.03 √2)


def test_a_new_verdict_finding_or_optimum_is_reported():
    later = result("fail", height=-620.0, findings=["outliers"])
    later["engines"]["closed_form"]["map"]["parameters"]["noise"] = 7.0
    verdict, finding, height, mode = changes({"a": (result(), later)})["a"]
    assert "pass to fail" in verdict
    assert "outliers is new" in finding
    assert "-622.720 to -620.000" in height
    assert "6.5 to 7" in mode
