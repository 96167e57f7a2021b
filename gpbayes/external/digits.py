"""How far numbers may have been rounded, judging by the digits that they show."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Self

import numpy as np

from gpbayes.tables.arrays import Array

MAX_VALUES_READ = 2_000  # Nine numbers in ten show all the digits of their format.


@dataclass(frozen=True)
class Digits:
    """The most decimals, and the most significant digits, that any of some numbers shows."""

    decimals: int
    significant: int

    @classmethod
    def of(cls, values: Array) -> Self:
        """Read the shortest spelling of each number, which is how it was written."""
        some = np.ravel(values)[:: 1 + np.size(values) // MAX_VALUES_READ]
        spelled = [Decimal(repr(value)).normalize().as_tuple() for value in some.tolist() if value]
        return cls(
            max((-int(each.exponent) for each in spelled), default=0),
            max((len(each.digits) for each in spelled), default=1),
        )

    def half_step(self, values: Array) -> Array:
        """The most that rounding moved each value, whether to decimals or to significant digits.

        Under either format the other gives a step that is no larger, so the larger is the true one.
        """
        with np.errstate(divide="ignore"):
            last = np.floor(np.log10(abs(values))) + 1 - self.significant
        return np.asarray(0.5 * 10.0 ** np.maximum(last, -self.decimals))
