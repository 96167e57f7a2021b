import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gpbayes.records.assessment import Assessment, Finding
from gpbayes.records.charts import Chart, Code, Figure, Line, Points, Surface
from gpbayes.records.comparison import Status
from gpbayes.report import render, run_page
from tests.report.fits import SMOOTH, against, charts, fitted, section, site_counts, viewed, wave

RNG = np.random.default_rng(0)
X = wave()["x"]
SHAPES = {
    "one row": ({"x": [1.0], "y": [2.0]}, {"x": "x", "kernel": SMOOTH, "noise": 0.1}),
    "no input": (wave(), {"kernel": "constant()"}),
    "no noise": (wave(8), {"x": "x", "kernel": SMOOTH, "noise": 0}),
    "spline": (wave(), {"x": "x", "kernel": "spline() + constant()"}),
    "labels alone": ({**wave(), "g": list("abc") * 10}, {"kernel": "group('g')"}),
    "crossed labels": (
        {**wave(), "g": list("abc") * 10, "h": list("uvwxy") * 6},
        {"x": "x", "kernel": f"{SMOOTH} + group('g') + group('h')"},
    ),
    "timestamps": (
        {**wave(), "x": pd.date_range("2024-03-30", periods=30, freq="h", tz="Europe/Paris")},
        {"x": "x", "kernel": "rbf(lengthscale='4 hours')"},
    ),
    "sphere": (
        {**wave(), "lon": RNG.uniform(-180, 180, 30), "lat": RNG.uniform(-90, 90, 30)},
        {"kernel": "rbf('lon', 'lat', geographic=True)"},
    ),
    "yes or no": (
        {"x": X, "a": X**2, "b": np.cos(X), "y": 1 * (np.sin(X) > 0)},
        {"x": ["x", "a", "b"], "kernel": SMOOTH, "likelihood": "bernoulli"},
    ),
    "tiny units": ({"x": 1.7e9 + X, "y": 1e-12 * wave()["y"]}, {"x": "x"}),
}


@pytest.fixture(scope="module")
def small():
    return fitted(wave(), "bayes", x="x", kernel="rbf(lengthscale=Gamma(2, 1))")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", SHAPES)
def test_an_awkward_model_gets_a_report_with_its_fit_and_no_nan(shape):
    data, model = SHAPES[shape]
    fit = fitted(data, **model)
    views = viewed(fit)
    assert charts(section(fit.run, views, "Data and fit").exhibits)
    text = re.sub(r"""(["'])[^ ]{99,}\1""", "", render(run_page(fit.run, views)))
    assert not re.search(r"\b(nan|None)\b", text)


@pytest.mark.parametrize("method", ["bayes", "map", "ml"])
def test_a_fit_says_that_it_is_not_cross_checked_and_if_its_intervals_are_too_narrow(method):
    fit = fitted(wave(), method, x="x")
    _, answer, _ = run_page(fit.run, viewed(fit)).answers
    assert answer.lead.startswith("Not cross-checked")
    assert ("too narrow" in " ".join(answer.details)) == (method != "bayes")
    assert (answer.mood, answer.badge) == ("neutral", "")


def test_what_was_found_comes_first_then_the_findings_then_the_engines(small):
    run, views = against(small, small.engine)
    finding = Finding("odd_noise", "Seen.", "Try.", Figure((Chart((Line(X, X),)),), ""), "--x 1")
    page = run_page(replace(run, assessment=Assessment((finding,))), views)
    assert [each.title for each in page.sections if not each.folded] == [
        "Data and fit",
        "Findings about the model",
        "Model",
        "Hyperparameters",
        "Checks",
        "The two engines",
        "Sampling",
        "Repeating the run",
    ]
    evidence = [answer.section for answer in page.answers]
    assert evidence == ["Data and fit", "Checks", "Findings about the model"]
    (box,) = page.sections[1].exhibits
    assert box.exhibits == ("Seen.", "Try.", Code("--x 1"))
    assert box.figure.charts[0].layers == finding.figure.charts[0].layers


def test_a_failed_check_comes_first_with_its_value_and_limit(small):
    checks = run_page(*against(small, small.engine, Status.FAIL)).sections[0]
    _, reason, summary, _, failed = checks.exhibits
    assert reason == "The reason."
    assert [row[1].text for row in summary.rows] == ["fail", "not run"]
    assert failed.rows[1][2:] == ("0.125", "1e−9", "What was seen.")


def test_the_priors_say_which_are_defaults(small):
    priors = section(small.run, viewed(small), "Model").exhibits[1]
    sources = {row[0]: row[3] for row in priors.rows}
    assert sources == {"lengthscale": "given", "amplitude": "default", "noise": "default"}
    assert priors.rows[0][1:3] == ("0.242 to 5.57", "Gamma(2, 1)")


def test_known_errors_are_bars_on_dates_and_terms_of_the_formula():
    days = pd.date_range("2024-01-01", periods=30)
    data = {**wave(), "x": days, "se": np.full(30, 0.3)}
    fit = fitted(data, x="x", kernel="rbf(lengthscale='1 week')", y_error="se")
    views = viewed(fit)
    (chart,) = charts(section(fit.run, views, "Data and fit").exhibits)
    (points,) = (layer for layer in chart.layers if isinstance(layer, Points))
    assert (points.x == days).all()
    assert (points.error == 0.3).all()
    assert section(fit.run, views, "Model").exhibits[0].lines[0][1] == "~ Normal(f, se²)"


def test_the_same_run_gives_the_same_bytes(small):
    first, second = (render(run_page(*against(small, small.engine))) for _ in range(2))
    assert first == second


def test_a_thousand_sites_get_a_dozen_panels_and_a_small_report():
    kernel = (
        "rbf('lon', 'lat', isotropic=True, lengthscale=2, amplitude=9) * rbf('week', lengthscale=9)"
    )
    fit = fitted(site_counts(1_000, 12), kernel=kernel, noise=50)
    views = viewed(fit)
    _, *panels, heat, places = charts(section(fit.run, views, "Data and fit").exhibits)
    assert len(panels) == 12
    assert isinstance(heat.layers[0], Surface)
    assert len(places.layers[0].x) == 1_000
    assert len(render(run_page(fit.run, views))) < 2_000_000
