"""Records become figures and pages. Nothing here fits or predicts."""

from gpbayes.report.drawing import draw
from gpbayes.report.fit import fit_figure
from gpbayes.report.html import render
from gpbayes.report.prior import prior_figure
from gpbayes.report.run import run_page

__all__ = ["draw", "fit_figure", "prior_figure", "render", "run_page"]
