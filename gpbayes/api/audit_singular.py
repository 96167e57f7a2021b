"""Compare a fit whose covariance is close to singular, as scikit-learn's default `alpha` makes it.

The bound on rounding error then leaves no digits, but it is a worst case, and the actual error is
usually thousands of times smaller. So agreement to several digits is still evidence, though a
difference is none.
"""

from dataclasses import replace

from gpbayes.agreement.rounding import Rounding
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.comparison import Comparison, Status
from gpbayes.records.engine import Densities, Values

DIGITS = 4  # Two more than the identity level asks of the worst covariance that it accepts.


class HeldToDigits(ClosedFormEngine):
    """The closed form, owning to no more rounding error than leaves `DIGITS` digits."""

    def evaluate(self, values: Values) -> Densities:
        """The densities, with the condition number at which so many digits would be left."""
        condition = 10.0**-DIGITS / Rounding.at(self.problem, values, 1.0).relative
        return replace(super().evaluate(values), condition=condition)


def too_singular(comparison: Comparison) -> bool:
    """Whether the bound on rounding error kept a comparison from being made."""
    return any(check.name == "conditioning" for check in comparison.checks)


def settled(refused: Comparison, strict: Comparison) -> Comparison:
    """The comparison with `HeldToDigits` if it passed, and otherwise the cure for a regressor."""
    if strict.verdict is Status.PASS:
        note = (
            "The covariance is too close to singular for a bound on rounding error, so the "
            f"numbers were held to about {DIGITS} digits."
        )
        return replace(strict, reasons=(*strict.reasons, note))
    message = (
        f"The numbers do not agree to {DIGITS} digits, but the regressor's covariance is so close "
        "to singular that rounding may be the cause. Add a WhiteKernel, or for data without noise "
        "raise alpha to 1e-8 of the kernel's variance or more."
    )
    checks = tuple(replace(check, message=message) for check in refused.checks)
    return replace(refused, reasons=(message,), checks=checks)
