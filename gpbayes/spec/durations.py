"""Lengths of time, such as ``'18 months'``."""

import re
from dataclasses import dataclass
from typing import Self

from gpbayes.spec.errors import InputError, did_you_mean, listed

_DAY = 86_400.0
_YEAR = 365.25 * _DAY  # The Julian year, which keeps in step with leap years from 1901 to 2099.
SECONDS = {
    "year": _YEAR,
    "quarter": _YEAR / 4,
    "month": _YEAR / 12,
    "week": 7 * _DAY,
    "day": _DAY,
    "hour": 3_600.0,
    "minute": 60.0,
    "second": 1.0,
    "millisecond": 1e-3,
}


def time_unit(word: str) -> str:
    """The name of a unit of time, given it in the singular or the plural."""
    unit = word.strip().lower().removesuffix("s")
    if unit not in SECONDS:
        raise InputError(
            f'"{word}" is not a unit of time.{did_you_mean(word, SECONDS)} '
            f"The units are {listed(SECONDS)}."
        )
    return unit


@dataclass(frozen=True)
class Duration:
    """A positive amount of a unit of time."""

    amount: float
    unit: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read ``'1 year'`` or ``'2.5 days'``."""
        found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?(?:e-\d\d?)?) *([a-z]+)", text.strip().lower())
        if not found or float(found[1]) == 0:
            raise InputError(f"\"{text[:60]}\" is not a length of time, such as '18 months'.")
        return cls(float(found[1]), time_unit(found[2]))

    def __str__(self) -> str:
        return f"{self.amount:.15g} {self.unit}{'' if self.amount == 1 else 's'}"

    def in_unit(self, unit: str) -> float:
        """The same length as a number of `unit`."""
        return self.amount * SECONDS[self.unit] / SECONDS[unit]
