from tests.assess.cases import found, judged, wave


def test_a_prior_in_conflict_with_the_data_is_named():
    findings = found(judged(wave(noise=0.2), "bayes", noise="LogNormal(-3, 0.1)"))
    assert "noise (" in findings["prior_sensitivity"].message


def test_a_parameter_that_the_data_cannot_see_is_named():
    kernel = "rbf() + rbf(amplitude=0.001).named('faint')"
    findings = found(judged(wave(), "bayes", kernel=kernel))
    assert "nothing about faint.lengthscale:" in findings["uninformed_parameters"].message
    assert "prior_sensitivity" not in findings
