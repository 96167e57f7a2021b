"""What will be compared. It is fixed from the engines' abilities before any of them runs."""

from dataclasses import dataclass
from typing import Self

from gpbayes.agreement.participant import PREDICTIONS, Participant
from gpbayes.records.comparison import Level, Quantity
from gpbayes.tables.problem import Problem


@dataclass(frozen=True)
class Witness:
    """A further pair of engines, compared at the identity level only.

    Its problem has the same parameters as the main one, and may have fewer rows.
    """

    label: str  # Names `other` in messages, such as "untuned gp.Marginal".
    problem: Problem
    reference: object
    other: object


@dataclass(frozen=True)
class Pair:
    """Two engines on one problem."""

    reference: Participant
    other: Participant

    @classmethod
    def of(cls, problem: Problem, reference: object, other: object, label: str = "") -> Self:
        """Guard two engines, and give them different names."""
        first = getattr(reference, "name", "reference")
        second = label or getattr(other, "name", "other")
        return cls(
            Participant(problem, reference, first),
            Participant(problem, other, f"other {second}" if second == first else second),
        )

    @property
    def problem(self) -> Problem:
        """What both engines implement."""
        return self.reference.problem

    @property
    def sides(self) -> tuple[Participant, Participant]:
        """The reference, then the other."""
        return self.reference, self.other

    @property
    def approximate(self) -> bool:
        """Whether the engines differ by design."""
        return any(side.approximation for side in self.sides)

    @property
    def quantities(self) -> frozenset[Quantity]:
        """What both engines can compute at given hyperparameters."""
        return self.reference.quantities & self.other.quantities

    @property
    def identical(self) -> frozenset[Quantity]:
        """What must be equal to rounding error. An approximation leaves only the prior so."""
        if self.other.restrictions.averaged:
            return self.quantities.difference(PREDICTIONS)
        return self.quantities & {Quantity.LOG_PRIOR} if self.approximate else self.quantities

    def can(self, method: str) -> bool:
        """Whether both engines have a method."""
        return all(side.can(method) for side in self.sides)

    def levels(self, *, witnessed: bool) -> tuple[Level, ...]:
        """The levels that the two engines allow. With nothing free there is only one."""
        free = bool(self.problem.free)
        samples = free and self.can("sample")
        anywhere = self.other.restrictions.values is None
        planned = {
            Level.IDENTITY: witnessed or bool(self.identical) or self.can("joint_log_density"),
            Level.OPTIMUM: free and self.can("optimise"),
            Level.POSTERIOR: samples,
            # Without free parameters, an approximation's error shows in its predictions alone.
            Level.PREDICTION: Quantity.MEAN in self.quantities
            and (samples and anywhere if free else self.approximate),
            Level.SAMPLING: samples,
        }
        return tuple(level for level in Level if planned[level])
