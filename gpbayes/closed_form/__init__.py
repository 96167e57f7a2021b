"""Engine one: the Gaussian process in closed form, on NumPy and SciPy."""

from gpbayes.closed_form.engine import ClosedFormEngine
from gpbayes.closed_form.kernels import correlation_at
from gpbayes.closed_form.marginal.base import Scores
from gpbayes.closed_form.settled import settled_engine

__all__ = ["ClosedFormEngine", "Scores", "correlation_at", "settled_engine"]
