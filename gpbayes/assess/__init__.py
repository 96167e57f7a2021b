"""Is the model any good? Findings, backtests and the ranking of models."""

from gpbayes.assess.assessment import assess

__all__ = ["assess"]
