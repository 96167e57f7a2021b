"""Engine two for counts and labels: NUTS on the latent function itself, with no approximation."""

from gpbayes.pymc_engine.latent.engine import LatentEngine

__all__ = ["LatentEngine"]
