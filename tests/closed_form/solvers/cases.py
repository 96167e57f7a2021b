"""The covariances on which every solver is held to the dense one."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gpbayes.closed_form.solvers.basis import Accuracy
from gpbayes.closed_form.solvers.choice import choose_solver
from gpbayes.closed_form.solvers.protocol import Structure, TargetPoints
from gpbayes.closed_form.solvers.vecchia import Vecchia
from gpbayes.closed_form.solvers.vecchia.layout import Closeness
from gpbayes.closed_form.workers import Workers
from gpbayes.spec.model import Model
from gpbayes.tables.bind import bind


@dataclass(eq=False)
class Case:
    """A kernel with every parameter fixed, its rows, and the rows to predict at."""

    solver_name: str
    kernel: str
    columns: dict = field(repr=False)
    asked: dict = field(repr=False)
    noise: float = 0.3
    spread: float = 0.0  # The sd of the log of each row's variance.
    tolerance: float = 1e-9  # Relative to the largest entry of each output.
    accuracy: Accuracy | None = None  # For the basis solver, in place of its usual one.

    @cached_property
    def problem(self):
        rows = len(next(iter(self.columns.values())))
        model = Model(x=next(iter(self.columns)), y="y", kernel=self.kernel, noise=1.0)
        return bind(model, {**self.columns, "y": np.arange(rows, dtype=float)})

    @cached_property
    def structure(self):
        x = np.unique(self.problem.rows.x, axis=0)
        return Structure(self.problem.terms, x, equal_variances=not self.spread)

    @cached_property
    def named(self):
        return self.problem.named(np.empty(0))

    @cached_property
    def variance(self):
        normals = np.random.default_rng(1).normal(size=len(self.structure.x))
        return self.noise**2 * np.exp(self.spread * normals)

    @cached_property
    def y(self):
        """Drawn from the model, so that the weights have the size that they have in a fit."""
        rng, x = np.random.default_rng(2), self.structure.x
        function = self.dense.prior_draws(self.named, self.targets(x), 1, rng)[0]
        return function + rng.normal(0, np.sqrt(self.variance))

    @cached_property
    def solver(self):
        solver = choose_solver(self.structure, self.solver_name)
        if isinstance(solver, Vecchia):  # Every earlier row is a neighbour, so it is exact.
            exact = Closeness(len(self.structure.x), jitter=1e-14, precision=1e-12, negligible=0)
            return solver.with_accuracy(exact).tuned(None, lambda _: self.variance, Workers(1))
        if self.accuracy:
            getattr(solver, "base", solver).accuracy = self.accuracy
        return solver

    @cached_property
    def dense(self):
        return choose_solver(self.structure, "dense")

    @cached_property
    def factors(self):
        """The solver's and the dense one's."""
        return [each.factorise(self.named, self.variance) for each in (self.solver, self.dense)]

    @cached_property
    def new_rows(self):
        return np.column_stack([self.asked[name] for name in self.problem.encoding.names])

    def targets(self, x, component=None):
        return TargetPoints(self.problem.terms_of(component), x, self.structure.x)


def series(times, **others):
    """Rows at some times; and targets between them, on them and beyond both ends, out of order."""
    rng, span = np.random.default_rng(3), np.ptp(times)
    asked = rng.uniform(times.min() - span / 4, times.max() + span / 4, 40)
    asked[:5] = times[[0, -1, 3, 3, 7 % len(times)]]
    labels = {name: rng.integers(0, column.max() + 2, 40) for name, column in others.items()}
    return {"t": times, **others}, {"t": asked, **labels}


def panel(sites, weeks, missing=0.0):
    """Sites on a square, of which two share a position; and targets at old and new sites."""
    rng = np.random.default_rng(6)
    places = rng.uniform(0, 5, (sites + 3, 2))
    places[1] = places[0]
    site, week = np.indices((sites, weeks)).reshape(2, -1)
    kept = rng.random(len(site)) >= missing
    site, week = site[kept], week[kept]
    asked, moved = rng.integers(0, sites + 3, (2, 40))
    moved[:30] = asked[:30]  # The last ten have one site's label and another's position.

    def columns(label, place, week):
        east, north = places[place].T
        rain = np.sin(week * (1.0 + label))
        return {"week": week + 0.0, "east": east, "north": north, "site": label, "rain": rain}

    return columns(site, site, week), columns(asked, moved, rng.uniform(-3, weeks + 6, 40).round(1))


def points(count):
    """Scattered points in space and time, with a label; and targets among and around them."""
    rng = np.random.default_rng(7)

    def columns(size, reach):
        east, north, week = rng.uniform(-reach, 5 + reach, (3, size))
        return {"east": east, "north": north, "t": week, "g": rng.integers(0, 3 + reach, size)}

    return columns(count, 0), columns(40, 1)


GRID = np.arange(120) / 16  # Exact, so that both solvers are given the very same matrix.
GAPPED = np.delete(GRID, [2, 3, 40, 41, 42, 43, 44, 45, 46, 47, 90])
MONTHS = 1958 + GAPPED * 16 / 12
IRREGULAR = np.sort(np.random.default_rng(4).uniform(0, 10, 150))
CLUSTERED = np.concatenate([IRREGULAR[:60], 50 + IRREGULAR[:30], 50 + IRREGULAR[:30] + 1e-7])
LABELS = np.random.default_rng(5).integers(0, 4, 150)
PUPILS = np.random.default_rng(7).integers(0, 30, 150)

CURVES = "matern32(lengthscale=2, amplitude=0.6) * group('g')"
SEASONAL = (
    "rbf(lengthscale=4, amplitude=2) + "
    "periodic(period=1, lengthscale=0.8, amplitude=1) * matern32(lengthscale=6)"
)
SEASON = "periodic(period=1.1, lengthscale=0.9, amplitude=1)"
SMOOTH = "rbf(lengthscale=1.5, amplitude=1)"
MATERN52 = "matern52(lengthscale=1.3, amplitude=2)"
TWO_MATERNS = "matern32(lengthscale=3, amplitude=2) + matern12(lengthscale=0.4, amplitude=0.5)"
FINITE = (
    "constant(amplitude=3) + polynomial(degree=2, amplitude=0.7) + "
    "group('g', amplitude=1.2) * linear('t')"
)
FIELD = (
    "rbf('east', 'north', lengthscale=2, isotropic=True, amplitude=1.3) * "
    "periodic('week', period=13, lengthscale=1.1) * rbf('week', lengthscale=40)"
)
FLEETING = (
    "rbf('east', 'north', lengthscale=2, isotropic=True, amplitude=1) * "
    "rbf('week', lengthscale=0.6)"
)
WAVE = "matern32('east', lengthscale=2, amplitude=1) * cosine('week', period=12)"
SITES = "group('site', amplitude=0.8)"
MAIN_EFFECTS = "matern32('week', lengthscale=9, amplitude=0.5) + linear('east', amplitude=0.4)"
# The noise of a model that has none. The condition number is then about 1e11, and Cholesky
# itself keeps about five digits.
JITTER = {"noise": 1e-9**0.5, "tolerance": 1e-4}
UNTRUNCATED = {"spread": 1, "accuracy": Accuracy(threshold=1e-12)}

CASES = {
    "toeplitz": Case("toeplitz", SEASONAL, *series(GRID)),
    "toeplitz, gaps": Case("toeplitz", SEASONAL, *series(MONTHS)),
    "toeplitz, cosines": Case(
        "toeplitz",
        f"cosine(period=0.25, amplitude=1) + cosine(period=1.7) * {SMOOTH}",
        *series(GAPPED),
    ),
    "toeplitz, rough": Case("toeplitz", TWO_MATERNS, *series(GAPPED)),
    "toeplitz, sharper than a step": Case(
        "toeplitz", "rbf(lengthscale=0.003, amplitude=1)", *series(GAPPED)
    ),
    "toeplitz, finite terms": Case(
        "toeplitz", f"{SEASONAL} + {FINITE}", *series(GAPPED, g=LABELS[: len(GAPPED)])
    ),
    "toeplitz, no noise": Case("toeplitz", SMOOTH, *series(GRID), **JITTER),
    "toeplitz, gaps and no noise": Case("toeplitz", SMOOTH, *series(GAPPED), **JITTER),
    "toeplitz, periodic and no noise": Case(
        "toeplitz", "periodic(period=1.1, lengthscale=1, amplitude=1)", *series(GAPPED), **JITTER
    ),
    "toeplitz, few cycles and no noise": Case(
        "toeplitz", "periodic(period=2.3, lengthscale=1, amplitude=1)", *series(GAPPED), **JITTER
    ),
    "state space": Case("state_space", MATERN52, *series(IRREGULAR), spread=1),
    "state space, a sum": Case("state_space", TWO_MATERNS, *series(IRREGULAR), spread=1),
    "state space, finite terms and repeated times": Case(
        "state_space", f"{FINITE} + {MATERN52}", *series(IRREGULAR.round(1), g=LABELS), spread=1
    ),
    "state space, a diffuse line": Case(
        "state_space", f"{MATERN52} + linear(amplitude=1e3)", *series(IRREGULAR), tolerance=1e-6
    ),
    "state space, no noise": Case("state_space", MATERN52, *series(CLUSTERED), **JITTER),
    "state space, a sum and no noise": Case(
        "state_space", TWO_MATERNS, *series(CLUSTERED), **JITTER
    ),
    "state space, nearly constant": Case(
        "state_space", "matern52(lengthscale=1e4, amplitude=1)", *series(IRREGULAR), **JITTER
    ),
    "series": Case("series", f"{MATERN52} + {SEASON}", *series(IRREGULAR), spread=1),
    "series, a drifting season": Case("series", SEASONAL, *series(IRREGULAR), spread=1),
    "series, finite terms and repeated times": Case(
        "series",
        f"{FINITE} + {SEASON} * rbf(lengthscale=7)",
        *series(IRREGULAR.round(1), g=LABELS),
        spread=1,
    ),
    "series, short memories": Case(
        "series",
        "matern52(lengthscale=0.05, amplitude=1) * cosine(period=0.3) + "
        "rbf(lengthscale=0.02, amplitude=1) + matern12(lengthscale=0.01, amplitude=1)",
        *series(CLUSTERED),
    ),
    "series, a faint and fleeting term": Case(
        "series", f"{SEASON} + matern52(lengthscale=0.02, amplitude=0.01)", *series(IRREGULAR)
    ),
    "series, two periods": Case(
        "series",
        "periodic(period=0.7, lengthscale=3, amplitude=1) * periodic(period=4.9, lengthscale=2) + "
        "rational_quadratic(lengthscale=2, alpha=0.7, amplitude=1)",
        *series(IRREGULAR),
    ),
    "series, curves for groups and a growing season": Case(
        "series",
        f"matern32(lengthscale=2, amplitude=1) * group('g') + {SEASON} * linear('t')",
        *series(IRREGULAR.round(1), g=LABELS),
        spread=1,
    ),
    "series, a sharp season on a grid": Case(
        "series", "periodic(period=1.1, lengthscale=0.004, amplitude=1)", *series(GAPPED)
    ),
    "series, no noise": Case("series", f"{MATERN52} + {SEASON}", *series(CLUSTERED), **JITTER),
    "series, no noise or season": Case("series", MATERN52, *series(CLUSTERED), **JITTER),
    "series, an rbf and little noise": Case(
        "series", SMOOTH, *series(IRREGULAR), noise=1e-3, tolerance=1e-4
    ),
    "kronecker": Case("kronecker", f"{FIELD} + {SITES}", *panel(7, 30)),
    "kronecker, gaps": Case("kronecker", f"{SITES} + {FIELD}", *panel(7, 30, missing=0.15)),
    "kronecker, one kernel on all inputs": Case(
        "kronecker", "rbf('week', 'east', lengthscale=[5, 1], amplitude=1)", *panel(7, 30, 0.05)
    ),
    "kronecker, a cosine": Case("kronecker", WAVE, *panel(7, 30, missing=0.15)),
    "kronecker, gaps and no noise": Case(
        "kronecker", f"{FIELD} + {SITES}", *panel(7, 30, missing=0.15), **JITTER
    ),
    "basis": Case("basis", f"{FIELD} + {SITES}", *panel(7, 30, missing=0.3), **UNTRUNCATED),
    "basis, a cosine": Case("basis", f"{WAVE} + {SITES}", *panel(7, 30, 0.3), **UNTRUNCATED),
    "basis, no site effects": Case("basis", FIELD, *panel(7, 30, missing=0.3), **UNTRUNCATED),
    "basis, a sum and a covariate": Case(
        "basis",
        f"{MAIN_EFFECTS} + linear('rain', amplitude=1) + {SITES} + {FIELD}",
        *panel(5, 20, missing=0.3),
        **UNTRUNCATED,
    ),
    "basis, little noise": Case(
        "basis",
        f"{FIELD} + {SITES}",
        *panel(7, 30, missing=0.15),
        noise=1e-3,
        tolerance=1e-5,
        accuracy=Accuracy(threshold=1e-12),
    ),
    "basis, in windows": Case(
        "basis",
        f"{SITES} + linear('week', amplitude=1) + {FLEETING}",
        *panel(3, 110, missing=0.3),
        spread=1,
        tolerance=1e-7,  # The inverse converges only as the square root of what is lost.
        accuracy=Accuracy(threshold=1e-12, quick_rank=0, lost=1e-15),
    ),
    "grouped": Case(
        "grouped",
        f"{MATERN52} + {CURVES} + group('g', amplitude=0.7)",
        *series(IRREGULAR.round(1), g=PUPILS),
        spread=1,
    ),
    "grouped, nothing shared": Case("grouped", CURVES, *series(IRREGULAR, g=PUPILS), spread=1),
    "grouped, two groupings and finite terms": Case(
        "grouped",
        f"{FINITE} + {SMOOTH} * group('h') + {CURVES}",
        *series(IRREGULAR.round(), g=PUPILS, h=LABELS),
        spread=1,
    ),
    "grouped, little noise": Case(
        "grouped",
        f"{SMOOTH} + group('g', amplitude=1)",
        *series(IRREGULAR, g=PUPILS),
        noise=1e-3,
        tolerance=1e-5,
    ),
    "grouped, interpolated": Case(
        "grouped",
        f"matern52(lengthscale=6, amplitude=1) + {CURVES}",
        *series(np.linspace(0, 3, 500) ** 2, g=np.arange(500) % 61),
        spread=1,
        tolerance=1e-5,
    ),
    "repeats": Case(
        "repeats", f"{SEASONAL} + {FINITE}", *series(IRREGULAR.round(), g=LABELS), spread=1
    ),
    "vecchia": Case(
        "vecchia", "matern32('east', 'north', lengthscale=[1, 3], amplitude=2)", *points(50)
    ),
    "vecchia, a sum and finite terms": Case(
        "vecchia",
        f"{FINITE} + matern12('east', 'north', 't', lengthscale=2, isotropic=True, amplitude=1) + "
        "rbf('east', 'north', lengthscale=[1, 2], amplitude=0.6) * cosine('t', period=4)",
        *points(45),
        spread=1,
    ),
    "finite rank": Case("finite_rank", FINITE, *series(IRREGULAR, g=LABELS), spread=1),
}
