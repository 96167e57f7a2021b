"""A page speaks in its user's labels and units, and shows what was asked for."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import gpbayes as gb
from gpbayes.assess.findings.varying_noise import _contrast
from gpbayes.report import run_page
from gpbayes.report.glossary import _texts
from tests.report.fits import SMOOTH, charts, fitted, section, site_counts, viewed, wave


def test_outside_the_formulas_no_column_is_named_if_it_has_a_label():
    x, rng = np.arange(60.0), np.random.default_rng(0)
    y = 0.2 * x + rng.normal(0, 0.02 + x / 60) + 9 * (x == 40)
    table = pd.DataFrame({"qx": x, "qy": y})
    words = {"labels": {"qx": "depth", "qy": "warmth"}, "units": {"qx": "cm", "qy": "K"}}
    model = gb.Model("qx", "qy", "rbf()")
    fit = gb.fit(model, table, until=99, slope="qx", method="map", jobs=1, **words)
    said = {each.name: each.message for each in fit.findings}
    assert "(depth = 40 cm) has" in said["outliers"]
    assert "40 cm beyond the last row" in said["unverified_horizon"]
    sections = [each for each in run_page(fit.run, viewed(fit)).sections if each.title != "Model"]
    text = "\n".join(t for each in sections for exhibit in each.exhibits for t in _texts(exhibit))
    assert not re.search(r"\bq[xy]\b", text)
    assert {"lengthscale (cm)", "noise (K)", "RMSE (K)"} <= set(text.splitlines())


@pytest.mark.parametrize(
    ("most", "least", "widths"),
    [
        (1.5, 0.2, "too narrow in the first place and too wide in the second"),
        (1.5, 0.97, "too narrow in the first place and about right in the second"),
        (0.7, 0.3, "too wide in both places"),
    ],
)
def test_the_widths_of_intervals_are_judged_by_the_sizes_of_the_misses(most, least, widths):
    assert _contrast(most, "a", least, "b").endswith(f"{widths}.")


def test_slopes_are_listed_and_can_be_downloaded():
    x = np.arange(30.0)
    model = {"x": "x", "kernel": "linear(amplitude=999)", "noise": 0.01}
    fit = fitted({"x": x, "y": 2 * x}, "map", {"slope": "x"}, **model)
    _, table, file = section(fit.run, viewed(fit), "Terms, contrasts or slopes").exhibits
    assert [float(row[1]) for row in table.rows] == pytest.approx([2] * 12, abs=0.001)
    assert file.name == "effects.csv"
    assert pd.read_csv(io.BytesIO(file.content))["mean"].tolist() == pytest.approx([2] * 30, 0.001)


def test_a_term_of_few_groups_is_shown_for_each_and_says_which():
    data = pd.DataFrame(wave(20)).merge(pd.DataFrame({"diet": ["oats", "rice"]}), how="cross")
    data["y"] += np.where(data["diet"] == "oats", 1, -1)
    kernel = {"all": SMOOTH, "own": "rbf(lengthscale=50, amplitude=1) * group('diet')"}
    fit = fitted(data, x="x", kernel=kernel, noise=0.2)
    _, oats, rice = charts(section(fit.run, viewed(fit), "Components").exhibits)
    assert (oats.title, rice.title) == ("own, at oats", "own, at rice")
    assert oats.layers[1].y - rice.layers[1].y == pytest.approx(2, abs=0.1)


def test_numbered_labels_stand_in_order_with_their_own_data():
    herd = np.repeat(np.arange(1, 13), 3)
    data = {"herd": herd, "y": herd + np.tile([-0.01, 0, 0.01], 12)}
    fit = fitted(data, kernel="group('herd', amplitude=9)", noise=0.01)
    chart = charts(section(fit.run, viewed(fit), "Data and fit").exhibits)[0]
    assert chart.x_names == tuple(map(str, range(1, 13)))
    assert chart.layers[-1].y == pytest.approx(chart.layers[-1].x + 1, abs=0.05)


def test_a_panel_lists_the_last_forecast_of_each_series():
    model = {"x": "week", "kernel": f"{SMOOTH} + group('site', amplitude=2)"}
    fit = fitted(site_counts(3), "map", {"horizon": 2}, likelihood="poisson", **model)
    table = section(fit.run, viewed(fit), "Data and fit").exhibits[-1]
    assert table.header[1] == "Forecast of y for week 21"
    assert [row[0] for row in table.rows] == ["site s2", "site s1", "site s0"]
