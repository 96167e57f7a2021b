"""How much work each stage gets. It follows from sizes alone, so no result depends on a clock."""

from dataclasses import dataclass

GROUPS = 32  # Independent groups of chains and of draws, from which Monte Carlo errors come.
MIN_ESS = 400  # In the bulk and in the tails (Vehtari and others 2021).
USUAL_DRAWS = 1.3 * MIN_ESS  # A good proposal reaches `MIN_ESS` with so many.
USUAL_UPDATES = 4  # Of the guide at a draw, where they are allowed.

# Rough CPU seconds, measured on one core of a server of 2025.
FLOP = 2e-11  # In Cholesky factors and triangular solves.
MATRIX_ENTRY = 1.2e-8  # To build an entry of a covariance, and to copy it.
LIKELIHOOD = 4e-8  # Of one latent value.
SITE = 2e-6  # To match one row's.
PYTHON = 5e-4  # Around a regression.


@dataclass(frozen=True)
class WorkPlan:
    """For a table, its free hyperparameters other than the intercept, and the ESS asked for."""

    rows: int
    variables: int = 0
    ess: int = 1_000

    @property
    def updates(self) -> int:
        """The most for the guide at a draw. A small table has a wide posterior, and needs many."""
        return _affordable(0.04, self._regression(2), 0, 25)

    @property
    def pilot(self) -> list[int]:
        """The points in each round of the pilot."""
        each = _affordable(10, self.variables * self._adapted(1), 15, 120)
        rounds = min(each // 15, 3)
        return [each * self.variables // rounds] * rounds

    @property
    def anchors(self) -> int:
        return _affordable(10, self._anchor, 8, 24)

    @property
    def moves(self) -> int:
        """Of each chain at an anchor."""
        each = self._latent(GROUPS * self.anchors * (self.anchors + 4))
        return _affordable(20, each, 8, max(self.ess // 125, 8))

    @property
    def batch(self) -> int:
        """The latent functions from each group that stand behind one weight."""
        return _affordable(self._adapted(2) / 6, self._latent(GROUPS), 1, 4)

    @property
    def wanted_draws(self) -> int:
        """After so many, `MIN_ESS` is enough, whatever was asked for."""
        return _affordable(40, self._draw, 0, 2 * self.ess)

    @property
    def max_draws(self) -> int:
        return _affordable(200, self._draw, 2 * MIN_ESS, 16 * max(self.ess, MIN_ESS))

    @property
    def joint_draws(self) -> int:
        """The hyperparameters that stand for the posterior in joint draws."""
        return 2 * GROUPS * _affordable(10, 2 * GROUPS * self._chains, 1, 2)

    @property
    def predicted_draws(self) -> int:
        """The same in a prediction."""
        return _affordable(2, self._chains, 8, 64)

    @property
    def seconds(self) -> float:
        """Of a usual run, with the search before it and one set of joint draws."""
        if not self.variables:
            return 1 + 20 * self._regression(2) + self._latent(12 * self.ess + 16_000)
        search = 2 + 60 * self._regression(3)
        pilot = sum(self.pilot) * self._adapted(1) + self.anchors * self._anchor
        return search + pilot + USUAL_DRAWS * self._draw + self.joint_draws * self._chains

    @property
    def further_seconds(self) -> float:
        """What a run adds to the usual if it takes all the draws that it may."""
        return (self.max_draws - USUAL_DRAWS) * self._draw if self.variables else 0.0

    @property
    def _draw(self) -> float:
        return self._adapted(2) + self._latent(GROUPS * self.batch)

    @property
    def _anchor(self) -> float:
        return 2 * self._adapted(2) + self._latent(4_000)

    @property
    def _chains(self) -> float:
        return self._adapted(2) + self._latent(500)

    def _adapted(self, factors: int) -> float:
        return min(self.updates, USUAL_UPDATES) * self._regression(2) + self._regression(factors)

    def _regression(self, factors: int) -> float:
        """Match the sites, build the covariance, and make some factors or inverses of it."""
        rows = self.rows
        return PYTHON + rows * SITE + rows**2 * MATRIX_ENTRY + factors * rows**3 / 3 * FLOP

    def _latent(self, draws: int) -> float:
        """Map coordinates to latent functions, and find their likelihoods."""
        return draws * (3 * self.rows**2 * FLOP + self.rows * LIKELIHOOD)


def _affordable(seconds: float, each: float, least: int, most: int) -> int:
    """How many steps fit into the time, within limits."""
    return max(min(int(seconds / each), most), least)
