"""What the engine asks about the hyperparameters: an optimum, or draws from their posterior."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gpbayes.closed_form.inference.guided import Guided
from gpbayes.closed_form.inference.importance import ImportanceSampler
from gpbayes.closed_form.inference.optimiser import DIFFERENCE, HANDFUL, NEAR_TOP, Climber, Peak
from gpbayes.closed_form.inference.starts import Starts
from gpbayes.closed_form.inference.surface import Height, Surface
from gpbayes.closed_form.marginal import Marginal
from gpbayes.closed_form.priors import JointPrior
from gpbayes.closed_form.workers import Workers
from gpbayes.records.engine import Approximation, Draws, Optimum, Values
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Matrix
from gpbayes.tables.problem import JITTER

RIVAL = 10.0  # A mode within this log density of the best may win once the prior is dropped.
MOST_RIVALS = 3
# NUTS takes about 30 gradients, or 90 likelihoods, for each effective draw, and its warm-up costs
# as much as 800 of those. It is not tried where the solver's cost formula makes that an hour.
NUTS_COST, NUTS_WARM_UP, NUTS_SECONDS = 90, 800, 3600.0
NUTS_STARTS = 100  # Importance draws, resampled, among which the chains pick their starts.


class Search:
    """Everything starts from the modes of the posterior mass, which are found once for a seed."""

    def __init__(self, marginal: Marginal, prior: JointPrior, workers: Workers) -> None:
        self.marginal, self.prior, self.workers = marginal, prior, workers
        self.problem, self._nearby = marginal.problem, marginal
        self.solver_error: Approximation | None = None
        self._curvature: Matrix | None = None  # At the highest mode, after a pilot.
        self._top = np.empty(0)  # Where it was measured.
        self._modes: dict[int, list[Peak]] = {}

    def surface(self, height: Height) -> Surface:
        """One of the three surfaces."""
        return Surface(self._nearby, self.prior, height, self.workers)

    def optimum(self, height: Height, seed: int, start: Values | None) -> Optimum:
        """The top of a surface, from the modes and fresh starts, or from one given start."""
        if start is None:
            self._modes_for(seed)
        climber = self._climber(height)
        surface = climber.surface
        if start is None:
            # The density differs from the mass only by a Jacobian, so its peaks are mostly known.
            peak = climber.search(seed, self._rivals(seed), thorough=height is Height.LIKELIHOOD)[0]
        else:
            starts = [np.asarray(start, dtype=float)]
            if self._pilot and self._curvature is None:
                starts.append(self._pilot.optimum(height, seed, start).values)
                climber = self._guided(surface, self._pilot, starts[-1])
            peak = climber.from_best_of(np.array(starts))
            if peak.height == -np.inf:
                return self.optimum(height, seed, None)
        peak, gain = climber.finish(peak)
        values = surface.values(peak.point)
        ordered = self.problem.ordered(values)
        ended = values[climber.at_limits(peak)]
        return Optimum(
            ordered,
            peak.height - float(surface.beyond_likelihood(peak.point)),
            float(self.prior.log_density(values)[0]),
            converged=gain < NEAR_TOP,
            message="" if gain < NEAR_TOP else _stopped_early(gain),
            on_boundary=tuple(np.array(self.problem.names)[np.isin(ordered, ended)].tolist()),
        )

    def collapses(self, seed: int) -> bool:
        """Whether some row's variance at the highest mode is below what jitter would add."""
        try:
            mode = self._modes_for(seed)[0]
        except InputError:  # Singular at every start.
            return True
        named = self.problem.named(self.surface(Height.MASS).values(mode.point))
        signal = sum(named[term.amplitude] ** 2 for term in self.problem.terms)
        return self.marginal.smallest_variance(self.marginal.condition(named)) < JITTER * signal

    def sample(self, ess: int, seed: int) -> Draws:
        """By importance sampling, or by NUTS where that cannot be trusted."""
        modes, mass = self._modes_for(seed), self.surface(Height.MASS)
        if not self.problem.free:
            stats = {"log_likelihood": np.array([[modes[0].height]]), "log_prior": np.zeros((1, 1))}
            return replace(
                Draws.point(np.empty(0)),
                log_evidence=modes[0].height,
                log_evidence_error=0.0,
                stats=stats,
            )
        sampler = ImportanceSampler(self._climber(Height.MASS), modes)
        sample = sampler.run(ess, np.random.default_rng([seed, ess]))
        if sample.suffices(ess):
            return sampler.draws(sample)
        shortfall = (
            f"Importance sampling reached {sample.ess:,.0f} effective draws of {ess:,}, with k-hat "
            f"{sample.pareto[1]:.2f}"
        )
        if NUTS_COST * (ess + NUTS_WARM_UP) * self.marginal.cost > NUTS_SECONDS:
            note = f"{shortfall}, and NUTS would take too long on a table of this size."
            return replace(sampler.draws(sample), note=note)

        from gpbayes.closed_form.inference import nuts  # Importing nutpie takes seconds.

        starts = modes[0].point[None]
        if len(sample.points):
            starts = sample.points[sampler.draws(sample).spaced(NUTS_STARTS)]
        note = f"{shortfall}, so the closed form was sampled by NUTS on its own gradient."
        root = max(sample.proposal.components, key=lambda component: component.share).core.root
        return replace(nuts.sample(mass, starts, root, ess, seed), note=note)

    def _modes_for(self, seed: int) -> list[Peak]:
        if seed not in self._modes:
            mass = replace(self.surface(Height.MASS), marginal=self.marginal)
            self._modes[seed] = modes = self._find_modes(mass, seed)
            named = self.problem.named(mass.values(modes[0].point))
            self._nearby = self.marginal.near(named)
            variance = self._nearby.condition(named).variance
            self.solver_error = self.marginal.solver.approximation(named, variance)
        return self._modes[seed]

    def _rivals(self, seed: int) -> list[Values]:
        """The highest few modes."""
        modes, mass = self._modes_for(seed), self.surface(Height.MASS)
        high = [mode for mode in modes[:MOST_RIVALS] if mode.height > modes[0].height - RIVAL]
        return [mass.values(mode.point) for mode in high]

    def _find_modes(self, mass: Surface, seed: int) -> list[Peak]:
        plain = Climber(mass, self._starts)
        if self._pilot is None:
            return plain.search(seed)
        known = self._pilot._rivals(seed)
        peaks = self._guided(mass, self._pilot, known[0]).search(seed, known)
        # Fewer rows can hide fine detail, so one start is fresh. Not so under a truncated basis,
        # where a random start can have a hundred times the rank, and the cost, of the fit.
        if self.marginal.solver.exact:
            fresh = self._starts.candidates(HANDFUL, np.random.default_rng(seed))
            peaks = plain.distinct([*peaks, plain.from_best_of(fresh)])
        self._top, self._curvature = peaks[0].point, plain.curvature(peaks[0])
        return [Guided(mass, self._starts, self._curvature).finish(peaks[0])[0], *peaks[1:]]

    @cached_property
    def _pilot(self) -> "Search | None":
        """The same search on the part of a large table that the solver proposes, if it does."""
        solver = self.marginal.solver
        if not self.problem.free or (chosen := solver.pilot()) is None:
            return None
        part = self.problem.take(np.flatnonzero(chosen[self.marginal.inputs.index]))
        return Search(type(self.marginal)(part, solver.name), self.prior, self.workers)

    def _guided(self, surface: Surface, pilot: "Search", values: Values) -> Guided:
        """A climber that takes the pilot's curvature at `values`, scaled up to all the rows."""
        small = pilot._climber(surface.height)
        point = small.surface.points(values)
        curvature = small.curvature(Peak(point, *small.surface.height_and_slope(point)))
        return Guided(surface, self._starts, curvature * len(self.problem) / len(pilot.problem))

    def _climber(self, height: Height) -> Climber:
        if self._curvature is None:
            return Climber(self.surface(height), self._starts)
        # A parameter with a bounded prior has another coordinate on the surface of mass.
        surface, around = self.surface(height), self._top + np.array([[-1], [1]]) * DIFFERENCE
        moved = np.ptp(surface.points(self.surface(Height.MASS).values(around)), axis=0)
        stretch = 2 * DIFFERENCE / moved.clip(min=DIFFERENCE**2)
        return Guided(surface, self._starts, self._curvature * np.outer(stretch, stretch))

    @cached_property
    def _starts(self) -> Starts:
        return Starts(self.marginal, self.prior)


def _stopped_early(gain: float) -> str:
    return (
        f"The optimiser stopped about {gain:.2g} below the top in log density. The covariance may "
        "be nearly singular there; fix the parameters that the data cannot settle, or give them "
        "narrower priors."
    )
