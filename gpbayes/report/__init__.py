"""Records become figures and pages. Nothing here fits or predicts."""

from gpbayes.report.drawing import draw
from gpbayes.report.html import render

__all__ = ["draw", "render"]
