"""The stopping rule: which engines draw again, as a function of the rounds so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpbayes.agreement.monte_carlo import Judgement, Sighting

DOUBLINGS = 2  # Each fresh set of draws is twice the last, up to four times the first.
MAX_SAMPLING_SECONDS = 300.0  # Of CPU time, by the engine's own estimate. No redraw may pass it.


@dataclass(frozen=True)
class Round:
    """What one set of draws from each engine showed. Engines are given by name."""

    judgements: tuple[Judgement, ...] = ()  # Empty if the draws were too poor to compare.
    unconverged: frozenset[str] = frozenset()
    exhausted: frozenset[str] = frozenset()  # More effort would not help these.


def affordable_doublings(seconds: float, *, exact: bool) -> int:
    """The budget for `to_redraw`, if the first set of draws takes so long.

    Exact engines may always confirm a difference, since that is how they fail.
    """
    within = [
        d for d in range(1, DOUBLINGS + 1) if seconds * (2 ** (d + 1) - 1) <= MAX_SAMPLING_SECONDS
    ]
    return max(within, default=0 if exact else -1)


def sightings(rounds: Sequence[Round]) -> frozenset[Sighting]:
    """The significant differences in the last round that compared anything."""
    latest = next((each.judgements for each in reversed(rounds) if each.judgements), ())
    return frozenset().union(*(judgement.sightings for judgement in latest))


def to_redraw(
    rounds: Sequence[Round], redrawable: frozenset[str], doublings: int = DOUBLINGS
) -> frozenset[str]:
    """The engines that draw afresh; none once there is an answer or the budget is spent.

    One round beyond the budget is allowed, to confirm a difference that the last one showed.
    """
    latest, spare = rounds[-1], doublings + 1 - len(rounds)
    if spare < 0 or any(judgement.refuted for judgement in latest.judgements):
        return frozenset()
    if any(judgement.sightings for judgement in latest.judgements):
        return redrawable
    if not spare or latest.unconverged & latest.exhausted:
        return frozenset()
    if latest.unconverged:
        return latest.unconverged
    return frozenset() if all(each.enough for each in latest.judgements) else redrawable
