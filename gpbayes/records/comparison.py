"""What comparing two engines gives: checks and a verdict."""

from dataclasses import dataclass
from enum import StrEnum

from gpbayes.records.engine import Approximation, Draws, Optimum, Values
from gpbayes.tables.arrays import Vector
from gpbayes.tables.encoding import Rows


class Status(StrEnum):
    """The outcome of a check, or of them all."""

    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


class Level(StrEnum):
    """What a check compares, from the most basic up."""

    IDENTITY = "identity"
    OPTIMUM = "optimum"
    POSTERIOR = "posterior"
    PREDICTION = "prediction"
    SAMPLING = "sampling"


class Quantity(StrEnum):
    """What `Engine.evaluate` and `Engine.predict` return, number by number."""

    LOG_LIKELIHOOD = "log_marginal_likelihood"
    LOG_PRIOR = "log_prior"
    GRADIENT = "gradient"
    MEAN = "predictive_mean"
    VARIANCE = "predictive_variance"
    OBSERVATION_MEAN = "observation_mean"
    OBSERVATION_VARIANCE = "observation_variance"


@dataclass(frozen=True, eq=False)
class Restrictions:
    """What an outside engine cannot do with the methods it has: its attribute `restrictions`.

    They are declared before the run, so that a NaN is never mistaken for a missing ability.
    """

    lacks: frozenset[Quantity] = frozenset()  # Whatever it returns for these is ignored.
    fixed_draws: bool = False  # `sample` returns the same draws whatever it is asked.
    values: Values | None = None  # It evaluates and predicts at these hyperparameters only.
    rows: Rows | None = None  # It predicts at these rows only.
    averaged: bool = False  # Whatever it is given, it predicts the average over its own draws.
    # How far its predictive means and sds were rounded in a file: one number, or one for each row.
    mean_rounding: float | Vector = 0.0
    sd_rounding: float | Vector = 0.0
    on_link: bool = False  # It heeds `Query.on_link`. Others are compared on their rates alone.


@dataclass(frozen=True)
class Check:
    """One measurement and its limit. The value is NaN where it could not be measured."""

    level: Level
    name: str
    status: Status
    value: float
    limit: float
    message: str = ""


@dataclass(frozen=True)
class EngineFit:
    """What one engine computed."""

    solver: str
    approximation: Approximation | None = None
    ml: Optimum | None = None
    map: Optimum | None = None
    draws: Draws | None = None


@dataclass(frozen=True)
class Comparison:
    """Every check, and what follows from them."""

    verdict: Status
    headline: str  # One sentence: "The implementations agree."
    reasons: tuple[str, ...]  # Why, the most useful first.
    checks: tuple[Check, ...]
    levels: tuple[Level, ...]  # Those that were planned; after a failure some may have no checks.
    rows_checked: int
    fits: dict[str, EngineFit]  # By engine, the reference first, on the rows checked.
