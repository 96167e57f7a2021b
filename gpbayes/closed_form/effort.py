"""How much work a problem gets: every decision that trades statistical output for time.

Each rests on the size of the problem, as the operations in one likelihood. None reads the clock
or a solver's `cost`, so neither a busy machine nor a retuned solver changes a result. As a guide,
one core does 4e10 operations a second, and dense Cholesky of 1,000 rows takes 4e8.
"""

from dataclasses import dataclass

OVERHEAD = 2e6  # Python's share of any likelihood, in operations.
SMALL, MEDIUM, LARGE = 4e8, 4e9, 2e10  # Sizes of problem, as the operations in one likelihood.
# The budget of each task, in operations.
SEARCH, SHORT_SEARCH = 1.2e11, 8e9
SAMPLING, STUBBORN_SAMPLING, NUTS = 1.2e12, 1.2e13, 1.4e14
PLOTS, FOLDS = 2.4e9, 2e10

MIN_ESS = 100  # It fixes each posterior mean to a tenth of its sd.
AMPLE_ESS = 400  # Many hyperparameters alone never bring it lower (Vehtari and others 2021).
EASY_PARAMETERS = (
    7  # Past so many, importance sampling's waste grows as the square of their number.
)
GRADIENT = 3  # A gradient is the work of this many likelihoods.
# NUTS takes about 30 gradients for each effective draw, and its warm-up as many as 800 draws.
NUTS_GRADIENTS, NUTS_WARM_UP = 30, 800
TRIAL_FACTOR = 10  # How many times larger than the fitted model an alternative may be.


def waste(parameters: int) -> float:
    """How many times more likelihoods an effective draw takes than with few hyperparameters."""
    return max(1, parameters / EASY_PARAMETERS) ** 2


@dataclass(frozen=True)
class Effort:
    """What can be afforded when one likelihood takes so many `operations`."""

    operations: float

    @property
    def importance_draws(self) -> int:
        """The draws after which importance sampling gives up on a difficult posterior."""
        return int(STUBBORN_SAMPLING / self.operations)

    @property
    def plotted_draws(self) -> int:
        """The draws that a curve in a figure may be averaged over."""
        return int(PLOTS / self.operations)

    @property
    def folds(self) -> int:
        """The folds of a cross-validation, each of which conditions on the data once."""
        return 1 + int(FOLDS / self.operations)

    @property
    def allows_refits(self) -> bool:
        """Whether the hyperparameters may be searched for again, on every row."""
        return self.operations <= SMALL

    @property
    def allows_averaged_diagnostics(self) -> bool:
        """Whether diagnostics may condition on the data for many draws, and not only the MAP."""
        return self.operations <= MEDIUM

    @property
    def allows_thorough_polish(self) -> bool:
        """Whether every rival mode is optimised, and far more finely than its uncertainty needs."""
        return self.operations <= MEDIUM

    @property
    def allows_strict_settling(self) -> bool:
        """Whether an approximation may be made this fine though a coarser one would do."""
        return self.operations <= LARGE

    def ess(self, parameters: int) -> int:
        """The effective draws to ask for, at most."""
        draws = SAMPLING / self.operations
        return int(max(MIN_ESS, min(draws, AMPLE_ESS), draws / waste(parameters)))

    def allows_trial(self, alternative: "Effort") -> bool:
        """Whether another model may be fitted to every row, for comparison with this one."""
        return alternative.operations <= max(LARGE, TRIAL_FACTOR * self.operations)

    def allows_nuts(self, ess: int) -> bool:
        """Whether NUTS may take over from importance sampling."""
        return GRADIENT * NUTS_GRADIENTS * (ess + NUTS_WARM_UP) * self.operations <= NUTS

    def optimisations(self, parameters: int, *, thorough: bool) -> int:
        """The runs of the optimiser in one stage of a search."""
        gradients = 10 + 5 * parameters
        budget = SEARCH if thorough else SHORT_SEARCH
        return int(budget / (GRADIENT * gradients * self.operations))
