"""The plain answers of a run, held to numbers that are known from outside."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpbayes.records.answers import answers
from gpbayes.records.assessment import TITLES, Assessment, Finding
from gpbayes.records.comparison import Status
from gpbayes.records.formatting import interval
from tests.report.fits import SMOOTH, against, fitted, wave


def figures(sentence):
    """The estimate and the ends of its interval."""
    found = re.search(r"([−\d.,]+)[^\d(]* \(95% interval ([−\d.,]+)%? to ([−\d.,]+)", sentence)
    return [float(each.replace("−", "-").replace(",", "")) for each in found.groups()]


@pytest.fixture(scope="module")
def small():
    return fitted(wave(), x="x", kernel=SMOOTH, noise=0.2)


def test_a_forecast_is_stated_with_its_unit_and_the_interval_of_an_observation():
    x, options = np.arange(30.0), {"until": 40, "labels": {"y": "depth"}, "units": {"y": "cm"}}
    fit = fitted(
        {"x": x, "y": 2 * x}, "map", options, x="x", kernel="linear(amplitude=999)", noise=1
    )
    lead = answers(fit.run)["found"].lead
    assert lead.startswith("The forecast of depth for x = 40 is 80.0 cm")
    half = 1.96 * np.sqrt(1 + 25.5**2 / (30 * x.var()))  # Least squares, through a known mean.
    assert figures(lead) == pytest.approx([80, 80 - half, 80 + half], abs=0.06)


def test_a_rate_with_an_exposure_is_stated_as_a_count():
    people = np.tile([1e5, 4e5], 15)
    data = {"x": np.arange(30), "people": people, "y": people / 100}
    fit = fitted(data, x="x", kernel=SMOOTH, likelihood="poisson", exposure="people")
    found = answers(fit.run)["found"]
    assert figures(found.lead)[0] == pytest.approx(4_000, rel=0.02)
    assert figures(found.details[0])[0] == pytest.approx(1_000, rel=0.02)


def test_effects_are_given_for_a_switch_a_label_and_a_rise_of_a_tenth():
    rng = np.random.default_rng(0)
    data = {"on": rng.integers(2, size=60), "kind": rng.choice(["a", "b"], 60)}
    data["price"] = rng.uniform(1, 9, 60)
    data["y"] = 0.5 ** data["on"] * 3.0 ** (data["kind"] == "b") * data["price"] ** 2
    model = {"covariates": ["on", "kind", "log(price)"], "transform": "log", "noise": 0.01}
    found = answers(fitted(data, kernel="constant(amplitude=1)", **model).run)["found"]
    on, kind, price = found.lead, *found.details[:2]
    assert on.startswith("Where on is 1 rather than 0")
    assert price.startswith("For each 10% rise in price")
    ratio = 3 if "b rather than a" in kind else 1 / 3
    assert [figures(each)[0] for each in (on, kind, price)] == pytest.approx(
        [0.5, ratio, 1.1**2], rel=0.002
    )


def test_binned_events_are_a_rate_per_bin():
    events = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=701, freq="6h")})
    model = {"x": "t", "y": "events", "exposure": "bins", "likelihood": "poisson"}
    lead = answers(fitted(events, "map", {"bin_width": "1 week"}, **model).run)["found"].lead
    assert "events per week" in lead
    assert figures(lead)[0] == pytest.approx(28, abs=1)


@pytest.mark.parametrize("verdict", Status)
@pytest.mark.parametrize("name", [None, "outliers", "forecast_miss", "one_without_a_title"])
def test_nothing_is_green_beside_a_finding_or_a_doubtful_computation(small, verdict, name):
    findings = (Finding(name, "Seen.", "Try.", None),) if name else ()
    run = replace(against(small, small.engine, verdict)[0], assessment=Assessment(findings))
    said = answers(run)
    clean = verdict is Status.PASS and not name
    assert any(answer.mood == "good" for answer in said.values()) == clean
    unsafe = verdict is Status.FAIL or name == "forecast_miss"
    assert said["found"].details[0].startswith("Do not rely") == unsafe


@pytest.mark.parametrize(("scores", "warned"), [({}, True), ({"later": {}}, False)])
def test_a_doubt_about_a_forecast_is_voiced_unless_later_data_tested_it(scores, warned):
    run = fitted(wave(), "map", {"until": 12}, x="x", kernel=SMOOTH, noise=0.2).run
    assessment = Assessment((Finding("missing_trend", "Seen.", "Try.", None),), scores=scores)
    found = answers(replace(run, assessment=assessment))["found"]
    assert found.details[0].startswith("Treat this with caution: the data have a trend") == warned
    assert (found.mood == "doubtful") == warned


def test_a_finding_stands_beside_the_score_that_shows_it(small):
    scores = {
        "backtest": {"overall": {"this model": {"coverage": 0.95}}},
        "leave_one_out": {"coverage": 0.6, "rmse": 1.0},
    }
    finding = Finding("miscalibrated_intervals", "Seen.", "Try.", None)
    run = replace(small.run, assessment=Assessment((finding,), scores=scores))
    assert "held 60% of the values" in answers(run)["model"].details[0]


@pytest.mark.parametrize(("coverage", "mood"), [(0.9, "good"), (0.77, "neutral")])
def test_a_model_whose_past_forecasts_fell_short_is_not_green(small, coverage, mood):
    scores = {"backtest": {"overall": {"this model": {"coverage": coverage}}}}
    assert answers(replace(small.run, assessment=Assessment(scores=scores)))["model"].mood == mood


def test_every_finding_has_a_plain_title():
    sources = (Path(__file__).parents[2] / "gpbayes/assess/findings").glob("*.py")
    names = {n for path in sources for n in re.findall(r'Finding\(\s*"(\w+)"', path.read_text())}
    assert names
    assert names <= set(TITLES)


@given(st.floats(-1e6, 1e6), st.floats(0.01, 1e4), st.floats(0.01, 1e4))
def test_an_interval_as_text_keeps_its_order_and_its_width(centre, below, above):
    exact = centre, centre - below, centre + above
    middle, low, high = (float(t.replace("−", "-").replace(",", "")) for t in interval(*exact))
    assert low < middle < high
    assert high - low == pytest.approx(below + above, rel=0.1)
