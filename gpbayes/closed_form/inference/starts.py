"""Where the data suggest that each hyperparameter lies: starts and limits for the optimiser."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, product

import numpy as np

from gpbayes.closed_form.inference.periodogram import strongest_periods
from gpbayes.closed_form.kernels import prior_variance
from gpbayes.closed_form.marginal.base import Marginal
from gpbayes.closed_form.priors import JointPrior
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.problem import KernelFactor, Parameter, Role

BATCH = 12  # Candidates for one start. Screening them takes a tenth of an optimisation's time.
REACH = 1e4  # How far past the plausible range the optimiser may go; there the fit has settled.
SIGNED_REACH = 20.0  # The same for parameters that are already logs.
PRIOR_REACH = 1e12  # A very vague prior, such as Gamma(0.001, 0.001), is followed only this far.
BULK = 0.1, 0.9  # The quantiles of a prior between which it suggests starts.
FROM_PRIOR = 1 / 3  # The share of candidates that the priors suggest.
FROM_LINES = 8  # The candidates in a batch that take their periods from the periodogram.
RUNGS = 0.1, 0.8  # Where in its log range a lengthscale is restarted, best first.
NEARBY = 0.7  # In logs. A restart within a factor of two would return to the same mode.
GAPS = 2.0  # A lengthscale of two gaps between rows is about the shortest that they can show.
MULTIPLES = 2, 3  # The strongest line of a cycle with several bumps is one of its harmonics.
FAINT = 0.025  # The quantile of its prior at which a term all but vanishes.
NOISE_TAKES = 0, 0.1, 0.3, 0.6, 1  # The shares of the spread of y that such a term may leave.
SHORTER = 2.0  # A noise-free start is this many times below the plausible lengthscales and noise.


class Starts:
    """Plausible ranges, from the spacing and extent of the inputs and the spread of y."""

    def __init__(self, marginal: Marginal, prior: JointPrior) -> None:
        self.marginal, self.prior, self.problem = marginal, prior, marginal.problem
        self.positive = np.array([p.positive for p in self.problem.free], dtype=bool)
        self.spread = math.sqrt(np.mean(marginal.rough**2))
        # Neighbours differ by both noise and signal, so this is an upper bound on the noise.
        steps = np.diff(marginal.rough)
        self.roughness = min(
            self.spread, math.sqrt(np.mean(steps**2) / 2) if steps.any() else math.inf
        )
        bulk = np.array([prior.quantiles(p) for p in BULK])
        ranges = np.reshape([self._range(p) for p in self.problem.free], (-1, 2)).T
        # Where the data have no scale, as with a constant y, the prior stands in.
        self.low, self.high = np.where((ranges > 0).all(axis=0), ranges, bulk.clip(1e-50, 1e50))
        bounded = bulk.clip(self.low / PRIOR_REACH, self.high * PRIOR_REACH)
        self.bulk = np.where(self.positive, bounded, bulk)
        low, high = np.minimum(self.low, self.bulk[0]), np.maximum(self.high, self.bulk[1])
        self.lower = np.where(self.positive, low / REACH, low - SIGNED_REACH).clip(min=prior.lower)
        self.upper = np.where(self.positive, high * REACH, high + SIGNED_REACH).clip(
            max=prior.upper
        )
        self.spans = np.array([self._span(p) for p in self.problem.free])

    def candidates(self, rng: np.random.Generator) -> Matrix:
        """Random hyperparameters, log-uniform over the ranges or from the bulk of the prior."""
        shape = BATCH, len(self.low)
        of_prior = self.prior.quantiles(rng.uniform(*BULK, shape)).clip(*self.bulk)
        of_data = self.low * (self.high / self.low) ** rng.random(shape)
        values = np.where(rng.random((BATCH, 1)) < FROM_PRIOR, of_prior, of_data)
        values[:, ~self.positive] = self.prior.quantiles(0.5)[~self.positive]
        for position, (lines, power) in self._lines.items():
            if len(lines):
                values[:FROM_LINES, position] = rng.choice(lines, FROM_LINES, p=power / power.sum())
        allowed = (self.prior.lower < values) & (values < self.prior.upper)
        return np.where(allowed, values, of_prior)

    @property
    def wanted(self) -> int:
        """The number of random starts. It is lengthscales and periods that make many modes."""
        roles = [parameter.role for parameter in self.problem.free]
        return 2 + 2 * roles.count(Role.LENGTHSCALE) + 8 * roles.count(Role.PERIOD)

    def restarts(self, values: Vector, rng: np.random.Generator) -> Iterator[Matrix]:
        """Batches of candidates that keep a fit, but for one lengthscale or period.

        Random starts seldom get every term right at once. On the CO2 data with a quadratic term,
        one in twenty reaches the highest mode, and half of the restarts to a short lengthscale do.
        """
        yield from self._multiples(values)
        names = self.problem.names
        for rung, (position, parameter) in product(RUNGS, enumerate(self.problem.free)):
            if parameter.role not in (Role.LENGTHSCALE, Role.PERIOD):
                continue
            fresh, moved = self.candidates(rng), np.tile(values, (BATCH, 1))
            for term in self.problem.terms:
                if parameter.name in term.parameters and term.amplitude in names:
                    moved[1:, names.index(term.amplitude)] = fresh[1:, names.index(term.amplitude)]
            if parameter.role is Role.PERIOD:
                moved[:, position] = fresh[:, position]
                yield moved
                continue
            moved[:, position] = to = self.low[position] ** (1 - rung) * self.high[position] ** rung
            if (
                abs(math.log(to / values[position])) > NEARBY
                and self.lower[position] < to < self.upper[position]
            ):
                yield moved
        yield from self._along_one_column(values)

    def exchanges(self, values: Vector) -> Iterator[Matrix]:
        """Starts in which two terms on the same columns take each other's range and amplitude.

        No change to one lengthscale leads from one such mode to the other.
        """
        names, roles = self.problem.names, []
        for term in self.problem.terms:
            factor, own = term.factors[0], (*term.factors[0].lengthscales, term.amplitude)
            if len(term.factors) == 1 and factor.kind.spec.radial and {*own} <= {*names}:
                roles.append((factor, [names.index(name) for name in own]))
        for (first, left), (second, right) in combinations(roles, 2):
            if first.columns == second.columns:
                moved, shift = values.copy(), np.log(values[right[:-1]] / values[left[:-1]]).mean()
                moved[left[:-1]] *= math.exp(shift)
                moved[right[:-1]] /= math.exp(shift)
                moved[[left[-1], right[-1]]] = values[[right[-1], left[-1]]]
                if ((self.lower < moved) & (moved < self.upper)).all():
                    yield moved[None]

    def without_noise(self, values: Vector) -> Iterator[Matrix]:
        """A start in which short lengthscales explain all that a fit takes for noise.

        On few rows such a fit can have the highest density, and a little of the mass.
        """
        roles = np.array([parameter.role.value for parameter in self.problem.free])
        if Role.NOISE in roles and Role.LENGTHSCALE in roles:
            shrunk = np.isin(roles, [Role.NOISE, Role.LENGTHSCALE])
            yield np.where(shrunk, self.low / SHORTER, values)[None]

    def without_term(self, values: Vector) -> Iterator[Matrix]:
        """Starts in which one term all but vanishes, and the noise may take up what it explained.

        A wide prior has most density at a tiny amplitude, where the likelihood is flat. So where
        the data hardly need a term, the MAP may lie there, though the posterior has no mode.
        """
        roles = np.array([parameter.role.value for parameter in self.problem.free])
        faint = self.prior.quantiles(FAINT).clip(self.lower, self.upper)
        for position in np.flatnonzero(
            (roles == Role.AMPLITUDE) & (faint < values * math.exp(-NEARBY))
        ):
            moved = np.where(np.arange(len(values)) == position, faint, values)
            louder = [
                np.where(roles == Role.NOISE, np.hypot(moved, share * self.spread), moved)
                for share in NOISE_TAKES
            ]
            yield np.clip(louder, self.lower, self.upper)

    def _multiples(self, values: Vector) -> Iterator[Matrix]:
        """Starts in which a period's bumps are those of a longer cycle, or it holds several."""
        for position, times in product(np.flatnonzero(self.spans), MULTIPLES):
            shape = np.isin(
                self.problem.names, self.factor(self.problem.free[position]).lengthscales
            )
            powers = (np.arange(len(values)) == position) - shape.astype(float)
            for moved in (values * times**powers, values / times**powers):
                yield moved.clip(self.lower, self.upper)[None]

    def _along_one_column(self, values: Vector) -> Iterator[Matrix]:
        """Starts in which one of several columns explains what the fit takes for noise.

        Rows stand far closer along one column than in the whole space, so that lengthscale can be
        below its usual range. Such a mode is seldom the highest, but it can hold much of the mass.
        Each start is a batch of its own, because screening would favour a return to the old mode.
        """
        names, usual = self.problem.names, np.sqrt(abs(self.low * self.high))
        for term in self.problem.terms:
            reset = np.isin(names, [term.amplitude, "noise"])
            for factor in (f for f in term.factors if len(set(f.lengthscales)) > 1):
                for column, name in zip(factor.columns, factor.lengthscales, strict=True):
                    if name not in names:
                        continue
                    position, moved = names.index(name), np.where(reset, usual, values)
                    moved[position] = to = GAPS * self._geometry([column])[0]
                    inside = (self.lower < moved) & (moved < self.upper)
                    if inside[position] and to < values[position] * math.exp(-NEARBY):
                        yield np.where(inside, moved, values)[None]

    def scales(self, values: Vector) -> Vector:
        """A sensible first step in each log. A period's is small, as its error grows each cycle."""
        periods = (self.spans > 0) & (self.spans > values)
        steps: Vector = np.divide(values, self.spans, out=np.ones(len(values)), where=periods)
        return steps

    def _range(self, parameter: Parameter) -> tuple[float, float]:
        match parameter.role:
            case Role.LENGTHSCALE if not self.factor(parameter).kind.spec.radial:
                return 0.1, 3.0  # From a dozen bumps in a cycle to a plain sine.
            case Role.LENGTHSCALE:
                factor = self.factor(parameter)
                served = zip(factor.columns, factor.lengthscales, strict=True)
                spacing, extent = self._geometry(
                    [c for c, name in served if name == parameter.name]
                )
                dimensions = len(factor.columns)
                if dimensions > 1:
                    spacing = extent * len(self.marginal.x) ** (-1 / dimensions)
                return spacing, extent * math.sqrt(dimensions)
            case Role.PERIOD:
                spacing, extent = self._geometry(list(self.factor(parameter).columns))
                return 2 * spacing, extent
            case Role.AMPLITUDE:
                return self._amplitudes(parameter)
            case Role.NOISE:
                return self.roughness / 10, self.roughness
            case _:
                return 0.0, 0.0

    def _amplitudes(self, parameter: Parameter) -> tuple[float, float]:
        term = next(term for term in self.problem.terms if term.amplitude == parameter.name)
        unit = math.sqrt(
            prior_variance([term], dict.fromkeys(term.parameters, 1.0), self.marginal.x).mean()
        )
        whole = self.spread / unit if unit else 0.0
        if any(factor.kind.spec.diffuse_line for factor in term.factors):
            return whole / 3, 100 * whole  # The size of a curvature, large for a wiggly curve.
        if len(self.problem.terms) == 1:
            return whole / 2, 2 * whole
        least = min(whole / 10, whole * self.roughness / self.spread / 5) if whole else 0.0
        return least, 2 * whole

    def _geometry(self, columns: list[int]) -> tuple[float, float]:
        """The usual gap between distinct values, and the extent; zeros for a constant input."""
        x = self.marginal.x[:, columns]
        gaps = np.diff(np.unique(x[:, np.ptp(x, axis=0).argmax()]))
        return (float(np.median(gaps)), float(np.ptp(x, axis=0).max())) if len(gaps) else (0, 0)

    def factor(self, parameter: Parameter) -> KernelFactor:
        """The part of the kernel that a lengthscale or a period belongs to."""
        factors = (factor for term in self.problem.terms for factor in term.factors)
        return next(factor for factor in factors if parameter.name in factor.parameters)

    def _span(self, parameter: Parameter) -> float:
        """For a period, the extent of its input."""
        if parameter.role is not Role.PERIOD:
            return 0.0
        return float(np.ptp(self.marginal.x[:, self.factor(parameter).columns[0]]))

    @cached_property
    def _lines(self) -> dict[int, tuple[Vector, Vector]]:
        """For each free period, the periodogram's strongest lines within its limits."""
        lines, x, y = {}, self.marginal.x, self.marginal.rough
        for position, parameter in enumerate(self.problem.free):
            if parameter.role is Role.PERIOD:
                column = self.factor(parameter).columns[0]
                limits = self.lower[position], self.upper[position]
                lines[position] = strongest_periods(x[:, column], y, *limits)
        return lines
