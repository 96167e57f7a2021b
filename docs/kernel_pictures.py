"""Draw the pictures of kernels.md: ``python docs/kernel_pictures.py``."""

import io
import re
from dataclasses import replace
from pathlib import Path

from PIL import Image

from gpbayes.api.prior import prior_figure
from gpbayes.report import draw

PAGE = Path(__file__).with_name("kernels.md")
DPI = 80
COLOURS = 128  # A palette makes a picture less than half the size.
PICTURE = re.compile(r"!\[(.+)\]\((kernels/\w+\.png)\)")  # Its alternative text is the kernel.


def main() -> None:
    for expression, path in PICTURE.findall(PAGE.read_text(encoding="utf-8")):
        figure = prior_figure(expression)
        charts = tuple(replace(chart, height=0.8) for chart in figure.charts)
        picture = io.BytesIO()
        draw(replace(figure, charts=charts)).savefig(picture, dpi=DPI)
        small = Image.open(picture).convert("RGB").quantize(COLOURS)
        small.save(PAGE.parent / path, optimize=True)


if __name__ == "__main__":
    main()
