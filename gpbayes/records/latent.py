"""Draws that hold the latent function as well as the hyperparameters."""

from dataclasses import dataclass, replace
from typing import Self

from gpbayes.records.engine import Draws

LATENT = "latent"  # Among the `stats`: (chain, draw, row), with the intercept and no exposure.


@dataclass(frozen=True)
class LatentDraws(Draws):
    """What NUTS returns for counts and labels."""

    def thin(self, count: int) -> Self:
        """At most `count` draws, each with its latent values."""
        stats = dict(self.stats)
        latent = stats.pop(LATENT).reshape(len(self.flat), -1)
        thinned = Draws.thin(replace(self, stats=stats), count)
        kept = {**thinned.stats, LATENT: latent[None, self.spaced(len(thinned.flat))]}
        return replace(self, values=thinned.values, log_weights=None, stats=kept)
