import io
import shutil

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

from gpbayes.report.compact import compact
from gpbayes.report.theme import themed
from tests.report.test_browser import OFFLINE


def test_a_browser_shows_the_same_picture_from_under_half_the_bytes():
    x, picture = np.linspace(0, 1, 200), io.BytesIO()
    with themed():
        drawing = Figure()
        left, right = drawing.subplots(1, 2)
        left.fill_between(x, np.where(abs(x - 0.5) < 0.1, np.nan, x), 2 * x, alpha=0.3)
        left.plot(x, np.sin(20 * x), "--")
        left.plot(x, x * 77 % 1 - 2, "o", markersize=4, markeredgewidth=0, alpha=0.75)
        left.set(xlabel="<b> & 東京", ylabel="two\nlines")
        right.imshow(np.add.outer(x, x).round(1))
        drawing.savefig(picture, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    whole, shown = picture.getvalue(), []
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        tab = playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()
        for svg in (whole, compact(whole)):
            tab.set_content(svg.decode())
            screen = Image.open(io.BytesIO(tab.locator("svg").screenshot()))
            shown.append(np.array(screen.reduce(2), int))  # Edges are smoothed in coarse steps.
    assert len(compact(whole)) < len(whole) / 2
    assert abs(shown[0] - shown[1]).max() < 64  # Of 255. A lost marker would make it 170.
