import numpy as np

from tests.assess.cases import found, judged, monthly, wave


def test_a_prior_in_conflict_with_the_data_is_named():
    findings = found(judged(wave(noise=0.2), "bayes", noise="LogNormal(-3, 0.1)"))
    assert "noise (" in findings["prior_sensitivity"].message


def test_a_parameter_that_the_data_cannot_see_is_named():
    kernel = "rbf() + rbf(amplitude=0.001).named('faint')"
    findings = found(judged(wave(), "bayes", kernel=kernel))
    assert "nothing about faint.lengthscale:" in findings["uninformed_parameters"].message
    assert "prior_sensitivity" not in findings


def test_a_default_prior_in_conflict_with_the_data_is_named():
    """A line is far smoother than any function that the default expects."""
    table = wave(30).assign(y=lambda table: table.x + 1e-3 * np.cos(99 * table.x))
    assert "prior_sensitivity" in found(judged(table, "bayes"))


def test_a_drift_that_a_steady_season_bounds_on_one_side_is_no_conflict():
    evidence = judged(
        monthly(96), "bayes", x="month", kernel="linear() + periodic(period=12) * rbf()"
    )
    (drift,) = (e for e in evidence.sensitivities if e.parameter.name == "term2.rbf.lengthscale")
    assert drift.influence.prior_sensitivity > 0.2
    assert "prior_sensitivity" not in found(evidence)
