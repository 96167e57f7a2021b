"""Places and distances along an input, in the user's labels and units."""

from dataclasses import dataclass, field
from typing import Self

from gpbayes.auto.axis import Axis
from gpbayes.records.units import distance_unit, measured
from gpbayes.spec.wording import Wording


@dataclass(frozen=True)
class WordedAxis(Axis):
    """An axis for sentences. Advice to paste takes its `name`, which is still the column's."""

    wording: Wording = field(default_factory=Wording)

    @classmethod
    def worded(cls, axis: Axis, wording: Wording) -> Self:
        """The same axis, with the user's words."""
        return cls(axis.column, axis.input, axis.values, wording)

    @property
    def label(self) -> str:
        """What to call the input."""
        return self.wording.label(self.name)

    @property
    def unit(self) -> str:
        """What distances along the axis are counted in."""
        return distance_unit(self.input, self.wording) or f"units of {self.label}"

    def place(self, x: float, digits: int = 4) -> str:
        """One value in words: "time = 8.8 ms" or "2012-01-01"."""
        plain = super().place(x, digits)
        if self.dated:
            return plain
        return f"{self.label}{plain.removeprefix(self.name)} {self.wording.unit(self.name)}".strip()

    def distance(self, amount: float, digits: int = 3) -> str:
        """A distance along the axis in words: "18 months" or "2.5 units of depth"."""
        plain = super().distance(amount, digits)
        if self.dated:
            return plain
        return measured(plain, self.unit).replace("1 units of", "1 unit of", int(plain == "1"))
