"""Test the known mistakes against numbers that differ at equal hyperparameters."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from gpbayes.agreement.hints.mistakes import (
    Misreading,
    Variant,
    misreadings,
    prior_variants,
    variants,
)
from gpbayes.agreement.identity import Probe, Reading, numbers
from gpbayes.agreement.participant import EngineError, Participant
from gpbayes.agreement.plan import Pair
from gpbayes.agreement.probes import natural, unconstrained
from gpbayes.records.capabilities import Quantity
from gpbayes.records.engine import Values
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Array
from gpbayes.tables.encoding import Rows
from gpbayes.tables.problem import Problem

LEFT_OVER = 1e-4  # A cause explains a difference if it leaves no more than this share of it.
CLEAR = 10.0  # Times the limit. Any change at all can remove a difference that is barely over it.
CONFIRMING_POINTS = 2  # So that no coincidence at one point becomes a hint.
STEP = 1e-4  # Of a central difference in the log of a parameter.


def identity_hints(pair: Pair, probes: Sequence[Probe], rows: Rows) -> list[str]:
    """What would explain the differences: at most one cause for the model and one for the prior."""
    case = _Case(pair, probes, rows)
    found = (next(causes, None) for causes in (case.in_model(), case.in_prior()))
    return [cause for cause in found if cause]


@dataclass(frozen=True)
class _Case:
    pair: Pair
    probes: Sequence[Probe]
    rows: Rows

    def differing(self, name: str) -> list[tuple[Probe, Reading]]:
        """The points where a quantity differs and both engines gave a number."""
        readings = [(probe, probe.readings.get(name)) for probe in self.probes]
        return [
            (probe, r) for probe, r in readings if r and not r.holds and np.isfinite(r.excess).all()
        ]

    def culprits(self) -> Iterator[tuple[Participant, Participant, int]]:
        """Each engine as the one at fault, with the sound one and the sign of their difference."""
        yield self.pair.other, self.pair.reference, 1
        yield self.pair.reference, self.pair.other, -1

    def in_model(self) -> Iterator[str]:
        """Causes, for the first quantity that differs in the order that they are computed."""
        if self.differing(Quantity.LOG_LIKELIHOOD):
            yield from self.constant_in_likelihood()
            yield from self.mistakes(Quantity.LOG_LIKELIHOOD)
        elif self.differing(Quantity.MEAN):
            yield from self.mean_not_restored()
            yield from self.mistakes(Quantity.MEAN)
        elif self.differing(Quantity.VARIANCE) or self.differing(Quantity.OBSERVATION_VARIANCE):
            yield from self.wrong_variance()
            yield from self.mistakes(Quantity.VARIANCE)
        elif any(self.differing(f"mixture_{quantity}") for quantity in Quantity):
            yield from self.wrong_mixture()
        elif self.differing(Quantity.GRADIENT) and not self.differing(Quantity.LOG_PRIOR):
            yield self.wrong_gradient()

    def in_prior(self) -> Iterator[str]:
        differing = self.differing(Quantity.LOG_PRIOR)
        if not differing:
            return
        problem = self.pair.problem
        differences = np.array(
            [reading.other[0] - reading.reference[0] for _, reading in differing]
        )
        positive = [parameter.positive for parameter in problem.free]
        logs = np.array([unconstrained(problem, p.values)[positive].sum() for p, _ in differing])
        for culprit, _, sign in self.culprits():
            if _same(sign * differences, logs):
                yield (
                    f"The log prior of {culprit.said} includes the Jacobian of the log transform. "
                    "It should be a density in the natural parameters."
                )
        if len(differences) > 1 and _same(differences, differences.mean()):
            yield "The log priors differ by a constant: one engine leaves out a normalising term."
        yield from self.tested(Quantity.LOG_PRIOR, prior_variants(problem, problem.names))

    def mistakes(self, quantity: Quantity) -> Iterator[str]:
        problem = self.pair.problem
        return self.tested(quantity, [*variants(problem), *misreadings(problem)])

    def tested(self, quantity: Quantity, mistakes: Iterable[Misreading | Variant]) -> Iterator[str]:
        """Make each mistake in each engine, and see whether it gives the other's numbers."""
        points, problem = self.differing(quantity)[:CONFIRMING_POINTS], self.pair.problem

        def cost(trial: tuple[Misreading | Variant, tuple[Participant, Participant, int]]) -> int:
            """The engines at hand come first, and a new reference is cheaper than a new other."""
            mistake, (_, sound, _) = trial
            rebuilt = mistake.made(problem, points[0][0].values)[0] is not problem
            return rebuilt * (1 if sound is self.pair.reference else 2)

        trials = product(mistakes, self.culprits()) if points else ()
        for mistake, (culprit, sound, sign) in sorted(trials, key=cost):
            if sound.capabilities.values is None and all(
                self.reproduces(
                    quantity, sound, *mistake.made(problem, probe.values), reading, sign
                )
                for probe, reading in points
            ):
                yield f"{sound.subject} matches {culprit.said} if {mistake.claim}."

    def reproduces(
        self,
        quantity: Quantity,
        side: Participant,
        problem: Problem,
        values: Values,
        reading: Reading,
        sign: int,
    ) -> bool:
        try:
            altered = side if problem is side.problem else side.on(problem)
            found = numbers(altered, values, self.rows, frozenset({quantity}))[0][quantity]
        except (EngineError, InputError):  # Not every engine can make every mistake.
            return False
        sound, culprit = (reading.reference, reading.other)[::sign]
        difference = abs(culprit - sound)
        removed = abs(found - culprit) <= LEFT_OVER * difference + reading.limit
        return bool(removed.all() and (difference > CLEAR * reading.limit).any())

    def constant_in_likelihood(self) -> Iterator[str]:
        readings = [reading for _, reading in self.differing(Quantity.LOG_LIKELIHOOD)]
        first, second = np.array([[r.reference[0], r.other[0]] for r in readings]).T
        rows = len(self.pair.problem)
        for culprit, _, sign in self.culprits():
            sound, wrong = (first, second)[::sign]
            if _same(wrong - sound, rows * math.log(math.tau) / 2):
                yield f"The log likelihood of {culprit.said} leaves out its 2π term."
            if _same(wrong, sound / rows):
                yield f"The log likelihood of {culprit.said} is a mean over rows, not a total."
        if len(readings) > 1 and _same(second - first, (second - first).mean()):
            yield (
                "The log likelihoods differ by a constant, as when one engine rescales y and "
                "leaves out the Jacobian."
            )

    def mean_not_restored(self) -> Iterator[str]:
        reading = self.differing(Quantity.MEAN)[0][1]
        for culprit, _, sign in self.culprits():
            if _same(sign * (reading.reference - reading.other), self.pair.problem.mean):
                yield f"The predictions of {culprit.said} leave out the mean."

    def wrong_variance(self) -> Iterator[str]:
        probe, reading = (
            self.differing(Quantity.VARIANCE) or self.differing(Quantity.OBSERVATION_VARIANCE)
        )[0]
        noise = self.pair.problem.named(probe.values).get("noise", 0.0)
        of_function = reading.name == Quantity.VARIANCE
        for culprit, _, sign in self.culprits():
            sound, wrong = (reading.reference, reading.other)[::sign]
            name = culprit.subject
            if _same(wrong**2, sound):
                yield f"The variance in {culprit.said} is the other's sd, so one is misread."
            if of_function and _same(wrong - sound, noise**2):
                yield f"{name} adds the noise to the function's variance, as for an observation."
            if not of_function and _same(sound - wrong, noise**2):
                yield f"{name} leaves the noise out of the variance of a new observation."
            if not of_function and _same(wrong - sound, noise - noise**2):
                yield f"{name} adds the noise sd, not its square, to the predictive variance."

    def wrong_mixture(self) -> Iterator[str]:
        mixture = self.probes[-1]
        parts = [probe.readings for probe in self.probes[: len(mixture.draws.flat)]]
        mean = mixture.readings[f"mixture_{Quantity.MEAN}"]
        means = np.array([part[Quantity.MEAN].reference for part in parts])
        for culprit, _, sign in self.culprits():
            if not mean.holds:
                sound, wrong = (mean.reference, mean.other)[::sign]
                if _same(wrong - sound, means.mean(axis=0) - sound):
                    yield f"{culprit.subject} ignores the weights of the draws."
            elif variance := mixture.readings.get(f"mixture_{Quantity.VARIANCE}"):
                spread = mixture.draws.weights @ (means - mean.reference) ** 2
                if _same(sign * (variance.reference - variance.other), spread):
                    yield (
                        f"{culprit.subject} averages the draws' variances and leaves out the "
                        "spread of their means."
                    )
        yield "The engines agree on each draw alone, so they average over draws differently."

    def wrong_gradient(self) -> str:
        """Both agree on the log density, so its finite differences say whose gradient is wrong."""
        probe, reading = self.differing(Quantity.GRADIENT)[-1]
        problem, entry = self.pair.problem, int(reading.excess.argmax())
        step = np.zeros(len(problem.free))
        step[entry] = STEP / probe.rounding.cycles[entry]
        centre = unconstrained(problem, probe.values)
        ends = [self.pair.reference.evaluate(natural(problem, centre + s)) for s in (step, -step)]
        up, down = (end.log_likelihood + end.log_prior for end in ends)
        gradient = (up - down) / (2 * step[entry])
        nearer = abs(reading.reference[entry] - gradient) < abs(reading.other[entry] - gradient)
        culprit = self.pair.other if nearer else self.pair.reference
        return (
            f"The densities agree, and their finite differences say that the gradient of "
            f"{culprit.said} in {problem.names[entry]} is wrong."
        )


def _same(found: Array, expected: Array | float) -> bool:
    scale = np.max(np.abs(expected))
    return bool(scale > 0 and np.max(np.abs(found - expected)) <= LEFT_OVER * scale)
