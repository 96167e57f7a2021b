"""Two engines become checks, hints and a verdict."""

from gpbayes.agreement.plan import Witness
from gpbayes.agreement.procedure import compare

__all__ = ["Witness", "compare"]
