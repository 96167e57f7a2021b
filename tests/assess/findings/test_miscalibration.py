import pytest

from tests.assess.cases import elpd, found, judged, pasted, wave


@pytest.mark.parametrize(
    ("model", "fault"),
    [({"noise": 0.1}, "narrow"), ({"noise": 0.5}, "wide"), ({"y_error": "sd"}, "narrow")],
)
def test_the_wrong_noise_is_found_and_fitting_it_helps(model, fault):
    table = wave(noise=0.2).assign(sd=0.1)
    plain = judged(table, **model)
    finding = found(plain)["miscalibrated_intervals"]
    assert f"too {fault}" in finding.message
    better = judged(table, **model | pasted(finding))
    assert elpd(better) > elpd(plain) + 10
    assert found(better) == {}


def test_one_row_says_nothing_about_the_intervals():
    table = wave(1)
    assert found(judged(table, kernel="rbf(lengthscale=1, amplitude=1)", noise=0.1)) == {}
