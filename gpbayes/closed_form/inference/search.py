"""The modes of the hyperparameters' posterior, and the optima and draws that start from them."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpbayes.closed_form.effort import OVERHEAD, Effort
from gpbayes.closed_form.inference.importance import ImportanceSampler
from gpbayes.closed_form.inference.multistart import find_modes, modes_from
from gpbayes.closed_form.inference.objective import Criterion, Objective
from gpbayes.closed_form.inference.optimiser import CONVERGED, DIFFERENCE, Mode, Optimiser
from gpbayes.closed_form.inference.settling import measured, refined
from gpbayes.closed_form.inference.starts import Starts
from gpbayes.closed_form.marginal.base import Marginal
from gpbayes.closed_form.priors import JointPrior
from gpbayes.closed_form.solvers.choice import least_operations
from gpbayes.closed_form.solvers.protocol import TunableSolver
from gpbayes.closed_form.workers import Workers
from gpbayes.records.engine import Approximation, Draws, Optimum, Values
from gpbayes.tables.arrays import Matrix

RIVAL = 10.0  # A mode within this log density of the best may win once the prior is dropped.
MAX_RIVALS = 3
TUNING_SEED = 0  # A solver is tuned alike under every seed, so a stored fit finds it again.
MAX_MEASURED_ROWS = 300_000  # On more, a finer solver would take gigabytes, so the pilot stands in.
NUTS_STARTS = 100  # Importance draws, resampled, among which the chains pick their starts.


@dataclass(frozen=True, eq=False)
class PosteriorModes:
    """What a search found: the modes of the posterior in unconstrained coordinates."""

    objective: Objective  # Its likelihood is tuned to be quick near the highest mode.
    modes: tuple[Mode, ...]  # Highest first.
    negative_hessian: Matrix | None  # At the highest, on a table large enough to have a pilot.

    @property
    def highest(self) -> Values:
        """The natural parameters at the highest mode."""
        return self.objective.values(self.modes[0].point)

    @property
    def rivals(self) -> list[Values]:
        """The natural parameters at the highest few modes."""
        floor = self.modes[0].log_density - RIVAL
        high = [mode for mode in self.modes[:MAX_RIVALS] if mode.log_density > floor]
        return [self.objective.values(mode.point) for mode in high]

    def outsiders(self, objective: Objective) -> list[Values]:
        """The same at the few of the other high modes that another objective likes best."""
        floor = self.modes[0].log_density - RIVAL
        high = [mode.point for mode in self.modes[MAX_RIVALS:] if mode.log_density > floor]
        if not high:
            return []
        values = self.objective.values(np.array(high))
        order = np.argsort(-objective.log_densities(objective.points(values)))
        return list(values[order[:MAX_RIVALS]])


@dataclass(frozen=True, eq=False)
class Search:
    """Inference about one model's hyperparameters. Each result depends on its arguments alone."""

    marginal: Marginal
    prior: JointPrior
    workers: Workers
    solver_named: bool  # Whether the solver was asked for by name.
    # What has been worked out: the pilot, which any tuning of the solver shares, and the modes.
    _pilots: list["Search | None"] = field(default_factory=list)
    _found: dict[int, PosteriorModes] = field(default_factory=dict, init=False)
    _tuned_by: "Search | None" = None  # The search whose mode the solver was tuned at.
    is_pilot: bool = False

    @cached_property
    def effort(self) -> Effort:
        """How much work the problem gets."""
        solver = self.marginal.solver
        operations = solver.operations if self.solver_named else least_operations(solver)
        return Effort(self.marginal.factorings * (OVERHEAD + operations))

    def objective(self, criterion: Criterion) -> Objective:
        """One of the three log densities."""
        return Objective(self.marginal, self.prior, criterion, self.workers)

    def tuned(self) -> "Search":
        """The same, with a tunable solver set for the pilot's mode and refined until it settles."""
        solver = self.marginal.solver
        if not isinstance(solver, TunableSolver):
            return self
        given = self.marginal.rough_variance, self.workers
        rough = replace(self, marginal=self.marginal.under(solver.tuned(None, *given)))
        if self.is_pilot and not self._pilot:
            return rough
        guide = self._pilot or rough
        values = guide.modes(TUNING_SEED).highest
        named = self.marginal.problem.named(values)
        solver = solver.tuned(named, *given)
        search = replace(self, marginal=self.marginal.under(solver), _tuned_by=guide)
        marginal = search.marginal
        if solver.may_refine and not self.is_pilot:
            objective = search.objective(Criterion.UNCONSTRAINED)
            marginal = refined(objective, values, search._rough_hessian)
        with suppress(np.linalg.LinAlgError):
            marginal = marginal.near(named)
        return replace(search, marginal=marginal)

    def approximation_at(self, values: Values) -> Approximation:
        """That of a tuned solver, with its error measured."""
        rows, pilot = len(self.marginal.x), self._pilot
        if pilot and rows > MAX_MEASURED_ROWS:
            part = pilot.approximation_at(values)
            return replace(part, detail=f"{part.detail}, on a part of the {rows:,} rows")
        objective = self.objective(Criterion.UNCONSTRAINED)
        return measured(objective, values, self._rough_hessian)

    @cached_property
    def _rough_hessian(self) -> Matrix:
        """The negative Hessian at the mode of the search that the solver was tuned by."""
        guide = self._tuned_by
        assert guide
        if not self.marginal.problem.free:
            return np.empty((0, 0))
        found = guide.modes(TUNING_SEED)
        objective = self.objective(Criterion.UNCONSTRAINED)
        return np.asarray(self._guided(objective, guide, found.highest, found).guide)

    def modes(self, seed: int) -> PosteriorModes:
        """Search for the modes, or raise `InputError` if the covariance is singular everywhere."""
        if seed not in self._found:
            self._found[seed] = self._modes(seed)
        return self._found[seed]

    def _modes(self, seed: int) -> PosteriorModes:
        objective = self.objective(Criterion.UNCONSTRAINED)
        plain, hessian = Optimiser(objective, self._starts), None
        if self._pilot is None:
            modes = find_modes(plain, self.effort, seed, [], thorough=True)
            if self.is_pilot:  # It can afford few restarts, and all the rows inherit its mode.
                exchanges = self._starts.exchanges(objective.values(modes[0].point))
                modes = modes_from(plain, exchanges, modes)
        else:
            pilot = self._pilot.modes(seed)
            guided = self._guided(objective, self._pilot, pilot.highest, pilot)
            modes = self._from_known(guided, pilot.rivals, seed)
            # Fewer rows can hide fine detail, so one start is fresh. Not so under a truncated
            # basis, where a random start can have a hundred times the rank and cost of the fit.
            # A pilot that keeps the detail needs the fresh start only where that costs little.
            solver, cheap = self.marginal.solver, self.effort.allows_refits
            if solver.exact and (cheap or not solver.pilot_keeps_detail):
                fresh = self._starts.candidates(np.random.default_rng(seed))
                modes = modes_from(plain, [fresh], modes)
            hessian = plain.negative_hessian(modes[0])
            modes[0] = Optimiser(objective, self._starts, hessian).polish(modes[0])[0]
        nearby = self.marginal.near(self.marginal.problem.named(objective.values(modes[0].point)))
        return PosteriorModes(replace(objective, marginal=nearby), tuple(modes), hessian)

    def optimum(self, criterion: Criterion, found: PosteriorModes, seed: int) -> Optimum:
        """The highest point that the modes and some fresh starts lead to."""
        optimiser = self.optimiser(criterion, found)
        known = found.rivals + found.outsiders(optimiser.objective)
        return self._finished(optimiser, self._from_known(optimiser, known, seed)[0])

    def local_optimum(
        self, criterion: Criterion, start: Values, seed: int, found: PosteriorModes | None = None
    ) -> Optimum:
        """The optimum uphill of one start. The modes, if they are known, make it quicker."""
        optimiser, starts = self.optimiser(criterion, found), [np.asarray(start, dtype=float)]
        if self._pilot and not found:
            starts.append(self._pilot.local_optimum(criterion, start, seed).values)
            optimiser = self._guided(optimiser.objective, self._pilot, starts[-1])
        mode = optimiser.maximise(np.array(starts))
        if mode.log_density == -np.inf:
            return self.optimum(criterion, found or self.modes(seed), seed)
        return self._finished(optimiser, mode)

    def sample(
        self, found: PosteriorModes, ess: int, seed: int, target: Objective | None = None
    ) -> Draws:
        """By importance sampling, or by NUTS where that cannot be trusted.

        A `target` is a better density without a gradient, which only the former can use.
        """
        highest = found.modes[0]
        if not self.marginal.problem.free:
            evidence = highest.log_density
            stats = {"log_likelihood": np.array([[evidence]]), "log_prior": np.zeros((1, 1))}
            point = Draws.point(np.empty(0))
            return replace(point, log_evidence=evidence, log_evidence_error=0.0, stats=stats)
        optimiser = self.optimiser(Criterion.UNCONSTRAINED, found)
        sampler = ImportanceSampler(optimiser, found.modes, self.effort, target)
        sample = sampler.run(ess, np.random.default_rng([seed, ess]))
        if sample.suffices(ess):
            return sampler.draws(sample)
        shortfall = (
            f"Importance sampling reached {sample.ess:,.0f} effective draws of {ess:,}, with k-hat "
            f"{sample.psis[1]:.2f}"
        )
        if not self.effort.allows_nuts(ess):
            note = f"{shortfall}, and NUTS would take too long on a table of this size."
            return replace(sampler.draws(sample), note=note)
        if self._starts.spans.any() and sampler.multimodal and len(sample.points):
            note = f"{shortfall}, and NUTS could not move between the modes of a period."
            return replace(sampler.draws(sample), note=note)

        from gpbayes.closed_form.inference import nuts  # Importing nutpie takes seconds.

        starts = highest.point[None]
        if len(sample.points):
            starts = sample.points[sampler.draws(sample).spaced(NUTS_STARTS)]
        note = f"{shortfall}, so the closed form was sampled by NUTS on its own gradient."
        root = max(sample.proposal.components, key=lambda component: component.share).core.root
        return replace(nuts.sample(found.objective, starts, root, ess, seed), note=note)

    def _from_known(self, optimiser: Optimiser, known: list[Values], seed: int) -> list[Mode]:
        """The modes of an objective that is like one whose modes are `known`."""
        if optimiser.guide is None:
            # The MAP's objective lacks only a Jacobian, so it needs no thorough search.
            thorough = optimiser.objective.criterion is not Criterion.POSTERIOR
            return find_modes(optimiser, self.effort, seed, known, thorough=thorough)
        # A frugal search has already followed each rival on all the rows, so the best will do.
        once = optimiser.frugal and optimiser.objective.criterion is not Criterion.UNCONSTRAINED
        if modes := modes_from(optimiser, [np.array(known)] if once else [v[None] for v in known]):
            return modes
        plain = Optimiser(optimiser.objective, self._starts)
        return find_modes(plain, self.effort, seed, [], thorough=True)

    def _finished(self, optimiser: Optimiser, mode: Mode) -> Optimum:
        objective, problem = optimiser.objective, self.marginal.problem
        mode, gain = optimiser.polish(mode)
        values = objective.values(mode.point)
        ordered, ended = problem.ordered(values), values[optimiser.at_limits(mode)]
        return Optimum(
            ordered,
            mode.log_density - float(objective.log_prior_and_jacobian(mode.point)),
            float(self.prior.log_density(values)[0]),
            converged=gain < CONVERGED,
            message="" if gain < CONVERGED else _stopped_early(gain),
            on_boundary=tuple(np.array(problem.names)[np.isin(ordered, ended)].tolist()),
        )

    @property
    def _pilot(self) -> "Search | None":
        """The same search on the part of a large table that the solver proposes, if it does."""
        if not self._pilots:
            self._pilots.append(self._new_pilot())
        return self._pilots[0]

    def _new_pilot(self) -> "Search | None":
        marginal = self.marginal
        if not marginal.problem.free or (chosen := marginal.solver.pilot()) is None:
            return None
        part = marginal.problem.take(np.flatnonzero(chosen[marginal.inputs.index]))
        smaller = type(marginal)(part, marginal.solver.name)
        smaller = smaller.under(smaller.solver.for_pilot)
        return Search(smaller, self.prior, self.workers, solver_named=True, is_pilot=True).tuned()

    def _guided(
        self,
        objective: Objective,
        pilot: "Search",
        values: Values,
        found: PosteriorModes | None = None,
    ) -> Optimiser:
        """An optimiser that takes the pilot's Hessian at `values`, scaled up to all the rows."""
        small = pilot.optimiser(objective.criterion, found)
        hessian = small.negative_hessian(small.at(small.objective.points(values)))
        share = len(pilot.marginal.problem) / len(self.marginal.problem)
        return Optimiser(objective, self._starts, hessian / share)

    def optimiser(self, criterion: Criterion, found: PosteriorModes | None) -> Optimiser:
        """An optimiser of one criterion, guided by the Hessian at the modes if they have one."""
        if found is None:
            return Optimiser(self.objective(criterion), self._starts)
        objective = replace(found.objective, criterion=criterion)
        if found.negative_hessian is None:
            return Optimiser(objective, self._starts)
        # A parameter with a bounded prior has another coordinate when it is unconstrained.
        around = found.modes[0].point + np.array([[-1], [1]]) * DIFFERENCE
        moved = np.ptp(objective.points(found.objective.values(around)), axis=0)
        stretch = 2 * DIFFERENCE / moved.clip(min=DIFFERENCE**2)
        hessian = found.negative_hessian * np.outer(stretch, stretch)
        return Optimiser(objective, self._starts, hessian)

    @cached_property
    def _starts(self) -> Starts:
        return Starts(self.marginal, self.prior)


def _stopped_early(gain: float) -> str:
    return (
        f"The optimiser stopped about {gain:.2g} below the top in log density. The covariance may "
        "be nearly singular there; fix the parameters that the data cannot settle, or give them "
        "narrower priors."
    )
