"""Find an objective's modes by optimising from many starts."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from gpbayes.closed_form.effort import Effort
from gpbayes.closed_form.inference.objective import Criterion
from gpbayes.closed_form.inference.optimiser import Mode, Optimiser
from gpbayes.closed_form.inference.period_scan import scanned_periods
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Matrix, Vector

MIN_STARTS = 2
MAX_RESTART_ROUNDS = 3
# On so few distinct inputs, a fit without noise can hold some of the posterior mass.
FEW_INPUTS = 50
LIKELIHOODS_PER_OPTIMISATION = 100  # Roughly, for a kernel with a period.
# A term whose loss costs more log density than this, before the rest is refitted, is needed.
NEEDED = 10.0
NEW_MODE = 0.01  # A smaller gain in log density is the same mode, found more precisely.
SAME_MODE = 0.05  # In units of `Starts.scales`, along every coordinate.


def find_modes(
    optimiser: Optimiser, effort: Effort, seed: int, known: Sequence[Vector], *, thorough: bool
) -> list[Mode]:
    """The distinct modes, highest first, from `known` values and from random starts.

    A thorough search then restarts from changes to the highest mode, for as long as that finds a
    higher one: basin hopping (Wales and Doye 1997).
    """
    objective, starts = optimiser.objective, optimiser.starts
    rng = np.random.default_rng([seed, objective.criterion.value])
    affordable = effort.optimisations(len(optimiser.lower), thorough=thorough)
    count = min(max(affordable, MIN_STARTS - len(known) if thorough else 0), starts.wanted)
    batches = [values[None] for values in known] + [starts.candidates(rng) for _ in range(count)]
    if not (modes := modes_from(optimiser, batches)):
        raise InputError(
            "The covariance is singular at every start that was tried. Let the noise be "
            "fitted or give it a larger value, and check the scale of any fixed amplitude."
        )
    if objective.criterion is Criterion.UNCONSTRAINED:
        peaks = scanned_periods(optimiser, modes[0], LIKELIHOODS_PER_OPTIMISATION * affordable)
        modes = modes_from(optimiser, islice(peaks, affordable), modes)
    if objective.criterion is Criterion.POSTERIOR or len(objective.marginal.x) <= FEW_INPUTS:
        noiseless = starts.without_noise(objective.values(modes[0].point))
        modes = modes_from(optimiser, islice(noiseless, affordable), modes)
    if objective.criterion is Criterion.POSTERIOR:
        modes = modes_from(optimiser, islice(_spare_terms(optimiser, modes[0]), affordable), modes)
    for _ in range(MAX_RESTART_ROUNDS if thorough else 0):
        best = modes[0]
        restarts = starts.restarts(objective.values(best.point), rng)
        modes = modes_from(optimiser, islice(restarts, affordable), modes)
        if modes[0].log_density < best.log_density + NEW_MODE:
            break
    return modes


def _spare_terms(optimiser: Optimiser, best: Mode) -> Iterator[Matrix]:
    """A start without each term that the fit could do without."""
    objective = optimiser.objective
    for batch in optimiser.starts.without_term(objective.values(best.point)):
        log_densities = objective.log_densities(objective.points(batch))
        if log_densities.max() > best.log_density - NEEDED:
            yield batch[[log_densities.argmax()]]


def modes_from(
    optimiser: Optimiser, batches: Iterable[Matrix], found: Sequence[Mode] = ()
) -> list[Mode]:
    """Optimise from the best start of each batch. The best starts overall tend to lie in one basin.

    The modes, with any already `found`, come once each, highest first, with twin terms in order.
    """
    objective = optimiser.objective
    reached = [*found, *objective.gradient_workers.map(optimiser.maximise, batches)]
    kept: list[Mode] = []
    for mode in sorted(reached, key=lambda mode: -mode.log_density):
        if mode.log_density == -np.inf:
            break
        values = objective.values(mode.point)
        ordered = objective.marginal.problem.ordered(values)
        if (ordered != values).any():
            mode = optimiser.at(objective.points(ordered))
        near = SAME_MODE * optimiser.scales(mode.point)
        if not any((abs(mode.point - other.point) < near).all() for other in kept):
            kept.append(mode)
    return kept
