"""What assessing a model gives: findings, and the evidence for them."""

from dataclasses import dataclass, field
from typing import Any

from gpbayes.records.exhibits import Figure, Section
from gpbayes.tables.arrays import Vector


@dataclass(frozen=True)
class Finding:
    """Something wrong with the model itself, whichever engine fits it."""

    name: str
    message: str  # What was seen.
    remedy: str  # One sentence on what to try.
    figure: Figure
    paste: str = ""  # An option or a kernel, ready to paste.


@dataclass(frozen=True)
class Assessment:
    """How good the model is."""

    findings: tuple[Finding, ...] = ()
    sections: tuple[Section, ...] = ()  # For the report, whether or not anything was found.
    scores: dict[str, Any] = field(default_factory=dict)  # Plain JSON, for ``result.json``.
    # By group of ``fit.nc`` and then by name. An array is (draw, row), with a draw for each of the
    # stored ones, or (row,).
    pointwise: dict[str, dict[str, Vector]] = field(default_factory=dict)
