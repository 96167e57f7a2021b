"""Reports as their readers meet them: offline, in Chromium."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from gpbayes.records.charts import Cell, Section, TextTable
from gpbayes.report import render, run_page
from tests.report.fits import SMOOTH, against, fitted, viewed, wave

X = '<img src="x.png" onerror="document.title=1"> $a_{'
Y = "</title></script><script>document.title=1</script>{{ 7 * 7 }}" + "W" * 60
LABEL = '"><b id="injected">東京 $\\frac$'
FORMULA = "=1+1"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "This test needs Chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def opened(browser, tmp_path):
    """Open a page. It must ask for no other file, and raise no error."""
    path, troubles = tmp_path / "report.html", []

    def open_page(html, **options):
        path.write_text(html, encoding="utf-8")
        tab = browser.new_page(offline=True, **options)
        tab.on(
            "request", lambda r: r.url.startswith(("data:", path.as_uri())) or troubles.append(r)
        )
        tab.on("pageerror", lambda error: troubles.append(error))
        tab.on("console", lambda message: troubles.append(message.text))
        tab.goto(path.as_uri())
        if options.get("java_script_enabled", True):
            tab.locator("figure[data-readings]:not(.ready)").first.wait_for(state="detached")
        return tab

    yield open_page
    assert not troubles


@pytest.fixture(scope="module")
def hostile():
    """Two series under awkward names. The one called `LABEL` lies higher, and so comes first."""
    y = wave()["y"] + np.tile([5, 0], 15)
    data = {X: wave()["x"], Y: y, "group": np.tile([LABEL, FORMULA], 15)}
    options = {"title": Y, "units": {Y: "<i>"}}
    fit = fitted(data, "bayes", options, x=X, y=Y, kernel="rbf() + group('group')")
    page = run_page(*against(fit, fit.engine))
    links = Section("Links", (TextTable(("link",), ((Cell("go", link="javascript:alert(1)"),),)),))
    return fit, render(replace(page, sections=(*page.sections, links)))


@pytest.fixture(scope="module")
def forecast():
    data = {"day": pd.date_range("2024-01-01", periods=30), "y": 50 + wave()["y"]}
    options = {"horizon": "10 days", "labels": {"y": "depth"}, "units": {"y": "cm"}}
    fit = fitted(data, "map", options, x="day", kernel="rbf(lengthscale='4 days')")
    return fit, render(run_page(*against(fit, fit.engine)))


def point(tab, area, across, down, tap=False):
    """Point at shares of an element's size, and give the lines of the reading."""
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    place = box["x"] + across * box["width"], box["y"] + down * box["height"]
    (tab.touchscreen.tap if tap else tab.mouse.move)(*place)
    words = area.locator(".tip:visible > *").all_inner_texts()
    return dict(zip(words[::2], words[1::2], strict=True))


def numbers(text):
    return [float(word) for word in text.replace("−", "-").split(" to ")]


def test_a_report_works_on_a_phone_and_on_paper_whatever_its_names(opened, hostile):
    tab = opened(hostile[1], **PHONE)
    assert tab.title() == tab.inner_text("h1") == Y
    assert X in tab.inner_text(".formula")
    assert LABEL in tab.locator(".title").all_inner_texts()
    assert X in point(tab, tab.locator(".u-over"), 0.5, 0.5, tap=True)
    assert tab.locator("#injected, img:not([src^='data:']), .answer i").count() == 0
    assert tab.locator("script").count() == 1
    assert tab.locator("td a").evaluate("link => link.protocol") == "file:"
    pictures = tab.locator("img").evaluate_all("all => all.map(i => [i.naturalWidth, i.alt])")
    assert len(pictures) > 5
    assert all(width and alt for width, alt in pictures)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390

    table = tab.locator("#hyperparameters .scroll").first
    assert table.evaluate("table => (table.scrollLeft = 999, table.scrollLeft)") > 0
    assert table.locator("td").first.bounding_box()["x"] == pytest.approx(
        table.bounding_box()["x"], abs=1
    )

    folded, still = tab.locator("details table"), tab.locator(".replaced img")
    assert not folded.evaluate("table => table.checkVisibility()")
    assert not still.is_visible()
    tab.emulate_media(media="print")
    assert folded.evaluate("table => table.checkVisibility()")
    assert still.is_visible()
    assert not tab.locator(".live").is_visible()


def test_a_site_can_be_chosen(opened, hostile):
    fit, html = hostile
    tab = opened(html)
    for site in (FORMULA, LABEL):
        tab.select_option("select", label=site)
        last = fit.predictions[fit.predictions["group"] == site].iloc[-1]
        reading = point(tab, tab.locator(".u-over"), 0.999, 0.01)
        assert numbers(reading["fit"]) == pytest.approx([last["mean"]], abs=0.005)


def test_without_scripts_the_figures_show_and_the_predictions_download(opened, hostile):
    fit, html = hostile
    tab = opened(html, java_script_enabled=False)
    assert tab.locator("figure img").first.is_visible()
    with tab.expect_download() as download:
        tab.click("a[download]")
    table = pd.read_csv(download.value.path())
    assert download.value.suggested_filename == "predictions.csv"
    assert set(table["group"]) == {LABEL, f"'{FORMULA}"}
    assert table["upper"].to_numpy() == pytest.approx(fit.predictions["upper"], abs=1e-3)


def test_a_phones_first_screen_holds_the_three_answers(opened, forecast):
    tab = opened(forecast[1], **PHONE)
    found, computation, model = tab.locator(".answer").all()
    assert "depth for 2024-02-09 is " in found.inner_text()
    assert " cm (95% interval " in found.inner_text()
    assert "not for the model" in computation.inner_text()
    assert model.bounding_box()["y"] + model.bounding_box()["height"] < 844
    found.get_by_text("Details").click()
    assert tab.inner_text(":target h2") == "Data and fit"


def test_on_a_phone_a_date_stays_on_one_line_and_a_long_axis_title_is_whole(
    opened, forecast, hostile
):
    tab = opened(forecast[1], **PHONE)
    lines = tab.locator("time").evaluate_all("all => all.map(t => t.getClientRects().length)")
    assert set(lines) == {1}
    assert opened(hostile[1], **PHONE).inner_text(".u-title").startswith(Y)


def test_a_series_gives_its_values_and_zooms(opened, forecast):
    fit, html = forecast
    tab, last = opened(html), fit.predictions.iloc[-1]
    live = tab.locator(".live").first
    area = live.locator(".u-over")
    reading = point(tab, area, 0.9995, 0.01)
    assert reading["day"] == "2024-02-09"
    assert numbers(reading["95% for a new observation"]) == pytest.approx(
        [last["obs_lower"], last["obs_upper"]], abs=0.006
    )

    def shown():
        tab.evaluate("new Promise(requestAnimationFrame)")
        return [point(tab, area, across, 0.01)["day"] for across in (0.001, 0.999)]

    assert shown() == ["2024-01-01", "2024-02-09"]
    live.get_by_label("Zoom in").click()
    assert shown() == ["2024-01-13", "2024-01-28"]  # The middle 40% of 39 days.
    live.get_by_label("Show all").click()
    point(tab, area, 10 / 39, 0.5)
    tab.mouse.down()
    point(tab, area, 20 / 39, 0.5)
    tab.mouse.up()
    assert shown() == ["2024-01-11", "2024-01-21"]


def test_a_map_gives_the_value_under_the_pointer_and_none_for_unsampled_ground(opened):
    places = np.random.default_rng(0).uniform(0, 9, (200, 2))
    a, b = places[places.sum(axis=1) < 9].T
    kernel = f"{SMOOTH} + linear(amplitude=9)"
    fit = fitted({"a": a, "b": b, "y": a - 2 * b}, x=["a", "b"], kernel=kernel, noise=0.01)
    tab = opened(render(run_page(fit.run, viewed(fit))))
    picture = tab.locator("picture").first
    low, high = (point(tab, picture, 0.3, down) for down in (0.7, 0.4))
    for reading in (low, high):
        a, b, y = (numbers(reading[k] if k in reading else reading["observed"])[0] for k in "aby")
        assert y == pytest.approx(a - 2 * b, abs=0.1)
    assert numbers(high["b"])[0] > numbers(low["b"])[0] + 2
    assert not point(tab, picture, 0.7, 0.15)


def test_in_dark_mode_a_picture_has_light_text_on_dark_paper(opened, forecast):
    tab = opened(forecast[1], color_scheme="dark")
    picture = tab.locator("#the-two-engines img").first
    grey = np.array(Image.open(io.BytesIO(picture.screenshot())).convert("L"))
    assert np.median(grey) < 40
    assert grey[-14:].max() > 170  # The title of the horizontal axis.
