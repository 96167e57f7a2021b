import numpy as np
import pandas as pd

from gpbayes.suites.changes import changes, with_changes
from gpbayes.suites.outcomes import Ending, Outcome, Suite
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


def test_a_spread_that_moved_is_reported_though_the_mean_stayed():
    before, after = result(), result()
    for run, spread in ((before, 0.2), (after, 0.3)):
        run["engines"]["closed_form"]["posterior"]["noise"].update(spread=spread, spread_mcse=0.005)
    (said,) = changes({"a": (before, after)})["a"]
    assert "spread of noise went from 0.2 to 0.3, by 14.1" in said  # 0.1 / (0.005 √2)


def predicting(**columns):
    return result() | {"predictions": pd.DataFrame(columns, dtype=str), "predicted_over": 400}


def test_predictions_are_compared_at_the_rows_that_both_runs_have():
    before = predicting(t=[1, 2, 3, 3, ""], mean=[5, 6, 7, 7, ""], sd=[1, 1, 1, 1, ""])
    same = predicting(t=[9, 3, 2], mean=[0, 7.1, 6], sd=[1, 1, 1.1])
    moved = predicting(t=[9, 3, 2], mean=[0, 7.5, 6], sd=[1, 1, 2])
    assert changes({"same": (before, same), "moved": (before, moved)}) == {
        "same": (),
        "moved": (
            "The predictive mean moved at 1 of 2 rows, most at t = 3: from 7 to 7.5.",
            "The predictive sd moved at 1 of 2 rows, most at t = 2: from 1 to 2.",
        ),
    }


def test_predictions_are_compared_though_one_release_wrote_more_figures():
    before = predicting(t=[1], mean=[5], sd=[1])
    after = predicting(t=[1], mean=[9], sd=[1], obs_upper=[12])
    (said,) = changes({"a": (before, after)})["a"]
    assert "from 5 to 9" in said


def test_a_probability_of_exceeding_does_not_tell_rows_apart():
    before = predicting(t=[1], mean=[5], sd=[1], p_exceeds=[0.1])
    after = predicting(t=[1], mean=[9], sd=[1], p_exceeds=[0.9])
    (said,) = changes({"a": (before, after)})["a"]
    assert "most at t = 1: from 5 to 9" in said


def test_changed_code_is_named_as_a_cause_though_no_version_changed(tmp_path):
    before, after = (result(mean=m) | {"resume": {"software": str(m)}} for m in (7.0, 7.3))
    suite = Suite((Outcome("a", "a", Ending.PASS, ""),))
    (outcome,) = with_changes(suite, tmp_path, {"a": before}, {"a": after}).outcomes
    assert outcome.moved[-1] == "The two runs differ in the installed code."
