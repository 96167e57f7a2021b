"""Integrate over the hyperparameters by adaptive importance sampling.

The proposal starts as a Student-t at each mode. Each round fits a transport map to the log
densities of all the draws so far, refits the mixture by importance-weighted EM (Cappé, Douc,
Guillin, Marin and Robert 2008), and adds a Student-t where the weights are largest (Hoogerheide,
Opschoor and van Dijk 2012). Once the proposal is good it is frozen, and only draws from the frozen
proposal are reported. They are independent, so their errors and k-hat can be trusted.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from gpbayes.closed_form.effort import Effort
from gpbayes.closed_form.inference.objective import Objective
from gpbayes.closed_form.inference.optimiser import Mode, Optimiser
from gpbayes.closed_form.inference.proposal import Proposal
from gpbayes.closed_form.inference.psis import RELIABLE_K_HAT, smoothed
from gpbayes.closed_form.inference.student_t import StudentT
from gpbayes.closed_form.inference.transport import TransportProposal
from gpbayes.records.engine import Draws
from gpbayes.tables.arrays import Matrix, Vector

MAX_ROUNDS = 12
# Likelihoods for each effective draw. Past BUDGET, NUTS is the cheaper way. MIN_BUDGET is allowed
# however large the table is.
BUDGET, MIN_BUDGET = 40, 6
GOOD_EFFICIENCY = 0.6  # Effective draws for each draw. The defensive components cap it near 0.8.
ADAPTING_SHARE = 0.25  # Adapting stops once it has cost this much of the draws still to come.
GROWTH = 1.3  # Each round has this many times the draws of the last, while the proposal is poor.
NEGLIGIBLE = 12.0  # A mode this far below the highest in log mass holds 6 millionths as much.
EM_STEPS, NEW_COMPONENTS = 6, 2  # In each round.
# Plain EM would ignore a thin tail, though its few large weights are what spoil the sample. So
# draws count by this power of their ratio too, which minimises Rényi's divergence of order 1.5.
TAIL_POWER = 0.5
# Points beyond OUTLYING sds are drawn up to MAX_LEVERAGE times as often as the posterior has them.
OUTLYING, MAX_LEVERAGE = 2.5, 6.0
RESTART = 1.3  # A frozen proposal is given up if going on would cost this many fresh starts.
FAINT = 1e-3  # A draw with this share of the mean weight is left out of the fit, for speed.
MAX_MODES = 40  # An unknown period can have dozens that hold mass.
MAX_COMPONENTS, NEW_SHARE = 10, 0.1  # Or one for each mode, and `NEW_COMPONENTS` more.
MINOR = 0.01  # A mode with less of the heaviest one's mass may go unvisited by a chain.
# With d parameters the transport map has O(d²) coefficients, and its fit takes O(d⁴) time a draw.
# It is fitted to the latest draws whose log density is within MAX_DROP + 1.5 d of the highest.
MAX_TRANSPORT_SIZE, MAX_MATCHED_DRAWS, MAX_DROP = 20, 3000, 10.0
# Two defensive components (Hesterberg 1995) guard against a proposal that is too narrow: a wider
# copy of it with heavy tails, and one with the prior's shape.
WIDE_SHARE, WIDE_DEGREES, PRIOR_SHARE = 0.15, 3.0, 0.03


@dataclass(frozen=True, eq=False)
class ImportanceSample:
    """Draws from one proposal, without those at which the posterior is zero."""

    proposal: Proposal
    points: Matrix
    log_densities: Vector
    log_ratios: Vector
    attempts: int  # Including the draws left out.

    def __add__(self, other: Self) -> Self:
        return replace(
            self,
            points=np.vstack([self.points, other.points]),
            log_densities=np.append(self.log_densities, other.log_densities),
            log_ratios=np.append(self.log_ratios, other.log_ratios),
            attempts=self.attempts + other.attempts,
        )

    @cached_property
    def psis(self) -> tuple[Vector, float]:
        """The smoothed log weights and k-hat."""
        return smoothed(self.log_ratios)

    @cached_property
    def ess(self) -> float:
        """The smallest of Kish's effective size and that of each coordinate's mean."""
        if len(self.points) < 2:
            return 0.0
        weights = softmax(self.psis[0])
        squares = (self.points - weights @ self.points) ** 2
        of_means = weights @ squares / np.maximum(weights**2 @ squares, np.finfo(float).tiny)
        return float(min(_kish(weights), of_means.min()))

    @property
    def efficiency(self) -> float:
        """Effective draws for each likelihood."""
        return self.ess / max(1, len(self.points))

    def suffices(self, ess: int) -> bool:
        """Whether the draws are many enough, and their weights can be trusted."""
        return self.ess >= ess and self.psis[1] < RELIABLE_K_HAT


class ImportanceSampler:
    """Samples the posterior in unconstrained coordinates, starting from its modes."""

    def __init__(
        self,
        optimiser: Optimiser,
        modes: Sequence[Mode],
        effort: Effort,
        target: Objective | None = None,
    ) -> None:
        objective = target or optimiser.objective
        self.objective, self.problem = objective, objective.marginal.problem
        self.size, self.effort = len(self.problem.free), effort
        self.degrees = 6.0 + self.size  # In many dimensions, heavy tails waste most of the draws.
        low, centre, high = (
            objective.points(objective.prior.quantiles(ndtr(z))) for z in (-1, 0, 1)
        )
        self.widths = np.maximum((high - low) / 2, np.finfo(float).eps)
        self.prior = StudentT(PRIOR_SHARE, centre, np.diag(self.widths**2), self.degrees)
        self.modes = self._at_modes(optimiser, modes)

    @property
    def multimodal(self) -> bool:
        """Whether a second mode holds some of the mass, by Laplace's method."""
        masses = np.square([each.share for each in self.modes.components])
        return bool(np.count_nonzero(masses > MINOR * masses.max()) > 1)

    def run(self, ess: int, rng: np.random.Generator) -> ImportanceSample:
        """Adapt and draw until the sample suffices, or the budget is spent."""
        usual = np.clip(ess / 4, 40 * self.size + 60, 120 * self.size + 300)
        batch = int(min(usual, max(1.5 * ess, 20 * self.size + 30)))
        affordable = max(self.effort.importance_draws, MIN_BUDGET * max(ess, batch))
        budget = int(min(BUDGET * max(ess, 2 * batch), affordable))
        fitted, spent = self.modes, 0
        history: list[ImportanceSample] = []
        for remaining in reversed(range(MAX_ROUNDS)):
            sample = self._draw(self._defensive(fitted), batch, rng)
            efficiency = sample.efficiency
            settled = efficiency > 3 / BUDGET and spent >= ADAPTING_SHARE * ess / efficiency
            # On a table so large that one batch is most of the work, going on beats starting anew.
            nearly = batch >= ess and (ess - sample.ess) * GOOD_EFFICIENCY < ess * efficiency
            if efficiency > GOOD_EFFICIENCY or settled or nearly or not remaining:
                sample = self._extend(sample, ess, budget - spent, patient=not remaining, rng=rng)
            history.append(sample)
            spent += len(sample.points)
            if sample.suffices(ess) or spent >= budget:
                break
            if efficiency < GOOD_EFFICIENCY / 2:
                batch = int(GROWTH * batch)
            fitted = self._adapt(fitted, history)
        return max(history, key=lambda each: (each.suffices(ess), each.ess))

    def draws(self, sample: ImportanceSample) -> Draws:
        """A sample as the record that engines share."""
        values, (log_weights, k_hat) = self.objective.values(sample.points), sample.psis
        # Each order of twin terms holds the same mass, and only one order was sampled.
        orders = sum(math.lgamma(len(twins) + 1) for twins in self.problem.twins)
        log_likelihood = sample.log_densities - self.objective.log_prior_and_jacobian(sample.points)
        return Draws(
            values[None],
            "importance",
            log_weights - logsumexp(log_weights),
            k_hat,
            log_evidence=float(logsumexp(log_weights)) - math.log(sample.attempts) + orders,
            log_evidence_error=math.sqrt(
                max(0, 1 / _kish(softmax(log_weights)) - 1 / sample.attempts)
            ),
            stats={
                "log_likelihood": log_likelihood[None],
                "log_prior": self.objective.prior.log_density(values)[0][None],
            },
        )

    def _at_modes(self, optimiser: Optimiser, modes: Sequence[Mode]) -> Proposal:
        """Laplace's approximation at each mode, no wider than twice the prior."""
        components, masses = [], []
        for mode in modes[:MAX_MODES]:
            if mode.log_density < modes[0].log_density - 2 * NEGLIGIBLE:
                break
            curvatures, axes = np.linalg.eigh(
                optimiser.negative_hessian(mode) * np.outer(self.widths, self.widths)
            )
            root = self.widths[:, None] * axes / np.sqrt(curvatures.clip(0.25, 1e14))
            components.append(StudentT(1.0, mode.point, root @ root.T, self.degrees))
            masses.append(mode.log_density + np.linalg.slogdet(root)[1])
        # Square roots give minor modes enough draws for their mass to be measured.
        return Proposal.of(
            [
                replace(component, share=math.exp((mass - max(masses)) / 2))
                for component, mass in zip(components, masses, strict=True)
                if mass > max(masses) - NEGLIGIBLE
            ]
        )

    def _defensive(self, fitted: Proposal) -> Proposal:
        widening = 1 + 3 / math.sqrt(self.size)
        wide = [each.widened(widening, WIDE_DEGREES) for each in fitted.scaled(WIDE_SHARE)]
        return Proposal.of([*fitted.scaled(1 - WIDE_SHARE - PRIOR_SHARE), *wide, self.prior])

    def _draw(self, proposal: Proposal, count: int, rng: np.random.Generator) -> ImportanceSample:
        points = proposal.draw(count, rng)
        values = self.objective.values(points)
        points = points[(self.problem.ordered(values) == values).all(axis=1)]
        target = self.objective.log_densities(points)
        points, target = points[target > -np.inf], target[target > -np.inf]
        return ImportanceSample(
            proposal, points, target, target - proposal.log_density(points), count
        )

    def _extend(
        self,
        sample: ImportanceSample,
        ess: int,
        budget: int,
        patient: bool,
        rng: np.random.Generator,
    ) -> ImportanceSample:
        """Draw on from a frozen proposal, unless more draws show that it was not good after all."""
        promised = sample.efficiency
        while sample.ess < ess and sample.attempts < budget:
            if (ess - sample.ess) * promised > ess * sample.efficiency * RESTART and not patient:
                break
            wanted = sample.attempts * (1.03 * ess / max(sample.ess, 1) - 1)
            count = min(wanted, 2 * sample.attempts, budget - sample.attempts)
            sample += self._draw(sample.proposal, math.ceil(count), rng)
        return sample

    def _adapt(self, fitted: Proposal, history: Sequence[ImportanceSample]) -> Proposal:
        """Refit to every draw so far, taken as draws from the mixture of all the proposals.

        These are the deterministic mixture weights of Cornuet, Marin, Mira and Robert (2012).
        """
        points = np.vstack([each.points for each in history])
        if len(points) < 10 * self.size:
            return fitted
        proposed = [math.log(s.attempts) + s.proposal.log_density(points) for s in history]
        target = np.concatenate([each.log_densities for each in history])
        enough = 5 * self.size + 10  # Effective draws from which a scatter can be estimated.
        density = np.logaddexp.reduce(proposed)
        target += _leverage(points, _truncated(target - density, enough))
        pooled = target - density
        if self.size <= MAX_TRANSPORT_SIZE:
            fitted = self._with_transport(fitted, points, target, pooled)
        weights = _truncated(pooled, enough)
        room = max(MAX_COMPONENTS, len(self.modes.components) + NEW_COMPONENTS)
        most = min(room, _kish(weights) / (3 * enough))
        kept = weights > FAINT / len(weights)
        points, target, log_weights = points[kept], target[kept], np.log(weights[kept])
        for step in range(EM_STEPS):
            log_ratios = target - self._defensive(fitted).log_density(points)
            if step < NEW_COMPONENTS and len(fitted.components) < most:
                fitted = fitted.with_component_at(
                    points[(log_weights + log_ratios).argmax()], NEW_SHARE
                )
                log_ratios = target - self._defensive(fitted).log_density(points)
            fitted = fitted.refitted(
                points, _truncated(log_weights + TAIL_POWER * log_ratios, enough)
            )
        return fitted

    def _with_transport(
        self, fitted: Proposal, points: Matrix, target: Vector, log_weights: Vector
    ) -> Proposal:
        """Fit the transport map to the part of the posterior around the heaviest mode."""
        main = max(self.modes.components, key=lambda each: each.share).core
        own = target + main.log_density(points) - self.modes.log_density(points)
        near = np.flatnonzero(own > own.max() - MAX_DROP - 1.5 * self.size)[-MAX_MATCHED_DRAWS:]
        transport = next(
            (c for c in fitted.components if isinstance(c, TransportProposal)),
            TransportProposal.like(main),
        )
        transport = transport.matched(
            points[near], own[near], (log_weights + own - target)[near] / 2
        )
        others = [each for each in fitted.scaled(0.5) if not isinstance(each, TransportProposal)]
        return Proposal.of([replace(transport, share=max(0.5, transport.share)), *others])


def _kish(weights: Vector) -> float:
    return float(1 / (weights @ weights))


def _leverage(points: Matrix, weights: Vector) -> Vector:
    """The log of the factor by which the proposal should oversample each point.

    A draw adds its weight times its distance to the error of a mean, so the best proposal for
    means has more draws far out than the posterior has.
    """
    squares = (points - weights @ points) ** 2
    outlying = squares / np.maximum(weights @ squares, np.finfo(float).tiny) / OUTLYING**2
    logs: Vector = np.log1p((outlying**2).sum(axis=1)) / 2
    return logs.clip(max=math.log(MAX_LEVERAGE))


def _truncated(log_weights: Vector, ess: int) -> Vector:
    """Normalised weights, their largest truncated so that at least `ess` draws count."""
    weights: Vector = softmax(log_weights)
    if _kish(weights) < ess:
        weights = softmax(np.minimum(log_weights, np.sort(log_weights)[-min(ess, len(weights))]))
    return weights
