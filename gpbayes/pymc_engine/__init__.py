"""Engine two: the model in PyMC, with its MAP, NUTS and predictions."""

from gpbayes.pymc_engine.engine import PymcEngine

__all__ = ["PymcEngine"]
