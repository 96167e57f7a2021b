"""Find the posterior's modes in unconstrained space, and the MAP in the natural parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pymc as pm
from scipy.optimize import minimize

from gpbayes.pymc_engine.compat.linker import MODE
from gpbayes.pymc_engine.model.posterior import Posterior
from gpbayes.pymc_engine.parallel import SMALL, thread_map, threads_for
from gpbayes.pymc_engine.sampling.periods import period_starts
from gpbayes.pymc_engine.sampling.starts import StartValues
from gpbayes.records.engine import Optimum
from gpbayes.spec.errors import InputError
from gpbayes.spec.quiet import ignoring
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.problem import Role

type LogDensity = Callable[[Vector], tuple[float, Vector]]  # A log density and its gradient.
type Maximum = tuple[float, Vector]  # A log density, and the point that has it.

STARTS, STARTS_WHEN_SMALL = 10, 32
RESTARTS, MAX_ROUNDS = 8, 4  # In a round. Terms that trade their scales may take several rounds.
MIN_GAIN = 0.1  # In log density. Less is the same maximum, found more closely.
MIN_RESTART_DISTANCE = 0.7  # A factor of two in a lengthscale.
# A mode whose log density is this far below the best holds no mass, however wide it may be.
MAX_MODE_DEPTH = 15.0
# Each mode that is sampled costs a gradient at every step. One with a thousandth of the mass would
# get a single draw of a usual run.
MIN_MODE_MASS = 1e-3
MAX_MODES, MAX_MODES_WHEN_SMALL = 3, 8
SHELF_DISTANCE = 4.0  # In sds. Chains reach a nearer shelf by themselves.
DIFFERENCE_STEP = 1e-3  # For the Hessian; large enough for gradients that have lost many digits.
MAX_SD = 3.0  # Given to a flat direction: a factor of 20 either way.
CONVERGED_WITHIN = 0.02  # The Newton step that is left, in posterior sds.
# A parameter is at a limit if a push of this size farther out loses less than this log density.
BOUNDARY_PUSH, BOUNDARY_LOSS = 3.0, 1e-3


@dataclass(frozen=True)
class PosteriorMode:
    """A mode of the posterior, with its Laplace approximation."""

    point: Vector
    logp: float
    factor: Matrix  # The covariance is factor @ factor.T.

    @property
    def log_mass(self) -> float:
        """The log of the mode's mass by Laplace's method, up to a constant."""
        return self.logp + float(np.linalg.slogdet(self.factor)[1])

    def distance(self, point: Vector) -> float:
        """How many sds away a point is."""
        return float(np.linalg.norm(np.linalg.solve(self.factor, point - self.point)))


def worth_sampling(modes: Sequence[PosteriorMode], size: int) -> list[PosteriorMode]:
    """The modes that are worth sampling, for matrices of this order. The first stays first."""
    floor = modes[0].log_mass + np.log(MIN_MODE_MASS)
    count = MAX_MODES_WHEN_SMALL if size < SMALL else MAX_MODES
    return [mode for mode in modes if mode.log_mass > floor][:count]


def maximise(log_density: LogDensity, start: Vector, axes: Matrix, ftol: float) -> Maximum:
    """Run L-BFGS in the coordinates `start + axes @ shift`, to a relative tolerance."""
    base = -np.inf

    def loss(shift: Vector) -> tuple[float, Vector]:
        nonlocal base
        logp, gradient = log_density(start + axes @ shift)
        base = base if shift.any() else logp
        # An infinite loss would end the line search; one worse than the start shortens the step.
        return (-logp, -gradient @ axes) if np.isfinite(logp) else (100 - base, 0 * shift)

    options = {"maxcor": 30, "maxfun": 400, "ftol": ftol, "gtol": 1e4 * ftol}
    result = minimize(loss, np.zeros(axes.shape[1]), jac=True, method="L-BFGS-B", options=options)
    return (-result.fun, start + axes @ result.x) if np.isfinite(base) else (-np.inf, start)


def laplace_approximation(log_density: LogDensity, point: Vector, steps: Vector) -> PosteriorMode:
    """Laplace's approximation, with the Hessian from central differences of the gradient."""
    shifts = np.diag(DIFFERENCE_STEP * steps)
    rows = [log_density(point - shift)[1] - log_density(point + shift)[1] for shift in shifts]
    negative_hessian = np.array(rows) / (2 * shifts.diagonal()[:, None])
    precisions, directions = np.linalg.eigh((negative_hessian + negative_hessian.T) / 2)
    covariance = (directions / np.maximum(abs(precisions), MAX_SD**-2)) @ directions.T
    return PosteriorMode(point, log_density(point)[0], symmetric_root(covariance))


def symmetric_root(covariance: Matrix) -> Matrix:
    """The symmetric square root. It rotates least, so the axes of different modes correspond."""
    variances, directions = np.linalg.eigh(covariance)
    root: Matrix = (directions * np.sqrt(abs(variances))) @ directions.T
    return root


class ModeSearch:
    """Optimises from many starts, and restarts from the best maximum with its scales changed."""

    def __init__(self, posterior: Posterior, start_values: StartValues, jobs: int) -> None:
        self.posterior, self.start_values = posterior, start_values
        self._threads = threads_for(posterior.size, jobs)
        self._small = posterior.size < SMALL
        self._starts = list(start_values.starts(STARTS_WHEN_SMALL if self._small else STARTS))

    def modes(
        self, starts: Sequence[Vector] | None = None, explore: bool = True
    ) -> list[PosteriorMode]:
        """The distinct modes, the heaviest first. Without `explore` there are no restarts."""
        log_density, steps = self.posterior.log_density, self.start_values.steps
        maxima = self._maximise_from(log_density, self._starts if starts is None else starts)
        if explore and self._small:
            maxima += self._maximise_from(log_density, period_starts(self.posterior, *maxima[0]))
            maxima.sort(key=lambda maximum: -maximum[0])
        maxima = self._explore(log_density, maxima) if explore else maxima
        modes: list[PosteriorMode] = []
        for logp, point in maxima:
            if not logp > maxima[0][0] - MAX_MODE_DEPTH:
                break
            if all(mode.distance(point) > 1 for mode in modes):
                point = maximise(log_density, point, np.diag(steps), ftol=1e-11)[1]
                point = self.posterior.ordered(point)
                if all(mode.distance(point) > 1 for mode in modes):
                    modes.append(laplace_approximation(log_density, point, steps))
        if not modes:
            raise InputError(
                "The covariance has no Cholesky factor at any start that PyMC tried. "
                "Give the noise a prior or a larger value."
            )
        return sorted(modes, key=lambda mode: -mode.log_mass)

    def shelves(self, modes: Sequence[PosteriorMode]) -> list[PosteriorMode]:
        """Where the function nearly interpolates, and the noise follows its prior.

        On a small table such a shelf can hold a few percent of the mass without having a maximum.
        The way to it is narrow, so chains that mix well around the mode seldom find it.
        """
        roles, best = [parameter.role for parameter in self.posterior.problem.free], modes[0].point
        if not self._small or Role.NOISE not in roles or len(roles) == 1:
            return []
        log_density, steps = self.posterior.log_density, self.start_values.steps
        noise = np.array([role is Role.NOISE for role in roles])
        start = np.where(noise, np.minimum(np.median(self.start_values.prior, axis=0), best), best)
        logp, point = maximise(log_density, start, np.diag(steps)[:, ~noise], ftol=1e-7)
        point = self.posterior.ordered(point)
        apart = all(mode.distance(point) > SHELF_DISTANCE for mode in modes)
        found = apart and logp > modes[0].logp - MAX_MODE_DEPTH
        return [laplace_approximation(log_density, point, steps)] if found else []

    def maximum(self, modes: Sequence[PosteriorMode]) -> Optimum:
        """The MAP, which `pm.find_MAP` finishes from the highest point that the search reaches."""
        posterior, log_density = self.posterior, self.posterior.natural_log_density
        maxima = [maximise(log_density, mode.point, mode.factor, ftol=1e-13) for mode in modes]
        if self._small:  # With few rows, dropping the Jacobian can make a mode where none was.
            maxima += self._explore(log_density, self._maximise_from(log_density, self._starts))[:1]
        point = _find_map(posterior, max(maxima, key=lambda maximum: maximum[0])[1])
        nearest = min(modes, key=lambda mode: mode.distance(point))
        logp, gradient = log_density(point)
        outwards = np.diag(BOUNDARY_PUSH * np.sign(point - nearest.point))
        at_limit = np.array(
            [
                abs(point - nearest.point)[i] > BOUNDARY_PUSH
                and not -np.inf < log_density(point + push)[0] < logp - BOUNDARY_LOSS
                for i, push in enumerate(outwards)
            ]
        )
        left = np.linalg.norm(np.where(at_limit, 0, gradient) @ nearest.factor)
        converged = bool(np.isfinite(logp) and left < CONVERGED_WITHIN)
        values = posterior.to_values(point)
        densities = posterior.evaluate(values)
        return Optimum(
            values,
            densities.log_likelihood,
            densities.log_prior,
            converged,
            "" if converged else f"find_MAP stopped {left:.2g} posterior sd short of a mode.",
            tuple(np.array(posterior.problem.names)[at_limit].tolist()),
        )

    def _explore(self, log_density: LogDensity, maxima: list[Maximum]) -> list[Maximum]:
        """Add the maxima that restarts from the best one reach, until none of them is higher."""
        for _ in range(MAX_ROUNDS):
            logp, point = maxima[0]
            more = self._maximise_from(log_density, self._restarts(point)[:RESTARTS])
            maxima = sorted(maxima + more, key=lambda maximum: -maximum[0])
            if not maxima[0][0] > logp + MIN_GAIN:
                break
        return maxima

    def _restarts(self, point: Vector) -> list[Vector]:
        """The point with all its lengthscales changed, or a period, or a single lengthscale."""
        roles = np.array([parameter.role.value for parameter in self.posterior.problem.free])
        # A smoother function leaves more to the noise.
        smoother = (roles == Role.LENGTHSCALE) + 0.3 * (roles == Role.NOISE)
        restarts = [(-1.0, point + way * smoother) for way in (-1, 1)]
        for position in np.flatnonzero((roles == Role.PERIOD) | (roles == Role.LENGTHSCALE)):
            for option in self.start_values.options[position]:
                gap = abs(option - point[position]) / self.start_values.steps[position]
                if gap > MIN_RESTART_DISTANCE:
                    restart = np.where(np.arange(len(point)) == position, option, point)
                    restarts.append((0.0 if roles[position] == Role.PERIOD else gap, restart))
        return [restart for _, restart in sorted(restarts, key=lambda ranked: ranked[0])]

    def _maximise_from(self, log_density: LogDensity, starts: Sequence[Vector]) -> list[Maximum]:
        optimiser = partial(maximise, log_density, axes=np.diag(self.start_values.steps), ftol=1e-7)
        maxima = thread_map(optimiser, starts, self._threads)
        ordered = [(logp, self.posterior.ordered(point)) for logp, point in maxima]
        return sorted(ordered, key=lambda maximum: -maximum[0])


def _find_map(posterior: Posterior, start: Vector) -> Vector:
    model = posterior.model
    names = [variable.name for variable in model.value_vars]
    try:
        with ignoring("The optimizer did not converge"):  # The caller judges that.
            found = pm.find_MAP(
                model=model,
                initvals=dict(zip(names, start, strict=True)),
                jitter=False,
                progressbar=False,
                return_inferencedata=True,
                compile_kwargs={"mode": MODE},
                ftol=1e-14,
                maxiter=200,
            )
    except pm.exceptions.SamplingError:  # The start is so near a limit that it rounds onto it.
        return start
    point = posterior.ordered(found["fit"]["mean_vector"].to_numpy())
    return max(point, start, key=lambda each: posterior.natural_log_density(each)[0])
