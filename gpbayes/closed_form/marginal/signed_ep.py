"""Expectation propagation under Student-t noise (Jylänki, Vanhatalo and Vehtari, 2011).

The likelihood is not log-concave. A row that may or may not be an outlier leaves the function less
certain than it was without that row, so its site has a negative precision, and keeps it here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gpbayes.closed_form.likelihoods.student_t import Convolved, StudentNoise
from gpbayes.closed_form.marginal.base import Conditioned
from gpbayes.closed_form.solvers.downdate import signed_factor
from gpbayes.closed_form.solvers.protocol import Factor
from gpbayes.tables.arrays import Vector
from gpbayes.tables.groups import Groups

# Each negative site costs a solve. Past this many, the weakest fade smoothly to 0.
MAX_NEGATIVE_SITES = 128
MIN_LEVERAGE = 1e-6  # A site with less says nothing, and its variance would swamp the others'.
DAMPING, BACKOFF, RECOVERY = 0.8, 0.6, 1.15  # The step shrinks after a swing, and then regrows.
MIN_DAMPING = 0.05
TOLERANCE = 0.01  # In posterior sds, of the move that an undamped sweep would make.
MAX_SWEEPS = 60
NEGATIVE_SHARES = 1.0, 0.5, 0.0  # Of each negative precision, in one attempt after another.


@dataclass(frozen=True, eq=False)
class RowSites:
    """A Gaussian for each row, exp(pull × f - precision × f² / 2), and the regression on them.

    Here y and f are less the prior mean.
    """

    student: StudentNoise
    y: Vector
    inputs: Groups
    factoring: Callable[[Vector], Factor]
    prior_mean: float
    precision: Vector
    pull: Vector

    @cached_property
    def posterior(self) -> Conditioned:
        """It raises `LinAlgError` if the negative sites outweigh the rest."""
        variance = 1 / self.inputs.sums(self.precision)
        residual = variance * self.inputs.sums(self.pull)
        factor = signed_factor(self.factoring, variance)
        return Conditioned.given(factor, self.prior_mean, residual, variance)

    @cached_property
    def marginals(self) -> tuple[Vector, Vector]:
        """The function's mean and variance at each row."""
        mean, variance = self.posterior.at_data
        variance = np.maximum(variance, np.finfo(float).eps * abs(self.posterior.variance))
        return mean[self.inputs.index], variance[self.inputs.index]

    @cached_property
    def squares(self) -> Vector:
        """The expected square of each row's residual."""
        mean, variance = self.marginals
        return (self.y - mean) ** 2 + variance

    @cached_property
    def tilted(self) -> Convolved:
        """Each y, as its cavity and the noise predict it."""
        mean, variance = self.marginals
        cavity = variance / np.maximum(1 - self.precision * variance, np.finfo(float).eps)
        return Convolved(self.student, self.y - mean + cavity * self.slopes, cavity)

    @cached_property
    def lower_bound(self) -> float:
        """The variational bound on the log marginal likelihood, for this posterior of f."""
        entropy = self.precision @ self.marginals[1] / 2
        return float(self.student.log_density(self.squares).sum() + self._log_mass + entropy)

    def log_evidence(self) -> float:
        """EP's log marginal likelihood (Rasmussen and Williams, equation 3.65)."""
        cavity = self.tilted.variance
        of_sites = (np.log(self.marginals[1] / cavity) - cavity * self.slopes**2) / 2
        return float(self._log_mass + (self.tilted.log_density - of_sites).sum())

    def mismatch(self) -> tuple[Vector, Vector]:
        """How far each row's likelihood would move its mean, in sds, and the log of its sd."""
        (mean, variance), tilted = self.marginals, self.tilted
        slope, _, ratio = tilted.site()
        shift = self.y - tilted.miss + tilted.variance * slope - mean
        return shift / np.sqrt(variance), np.log(ratio * tilted.variance / variance) / 2

    def changed(self, precision: Vector, pull: Vector) -> Self:
        """Other sites for the same rows."""
        given = self.student, self.y, self.inputs, self.factoring, self.prior_mean
        return type(self)(*given, precision, pull)

    def swept(self, damping: float, negative_share: float) -> Self:
        """Move every site towards the one that gives its marginal the tilted moments.

        It raises `LinAlgError` if that would leave the posterior or a cavity improper.
        """
        inputs, tilted = self.inputs, self.tilted
        slope, wanted, _ = tilted.site()
        mean = self.y - tilted.miss + tilted.variance * slope
        wanted = np.where(wanted < 0, negative_share * wanted, wanted)
        precision = self.precision + damping * (wanted - self.precision)
        pull = self.pull + damping * (slope + wanted * mean - self.pull)
        variance = self.marginals[1][inputs.first]
        leverage = inputs.sums(precision) * variance
        cut = -np.sort(leverage)[MAX_NEGATIVE_SITES:][:1].clip(max=0).sum()
        faded = leverage * (1 - (cut / np.maximum(-leverage, cut + MIN_LEVERAGE)) ** 4)
        negative = (leverage < -cut - MIN_LEVERAGE) & (faded < -MIN_LEVERAGE)
        kept = np.where(negative, faded, leverage.clip(MIN_LEVERAGE))
        extra = ((kept - leverage) / variance / inputs.counts)[inputs.index]
        swept = self.changed(precision + extra, pull + extra * mean)
        if not (swept.precision * swept.marginals[1] < 1).all():
            raise np.linalg.LinAlgError("A cavity has no positive variance.")
        return swept

    @property
    def slopes(self) -> Vector:
        """Those of the sites' logs, at the posterior mean."""
        return self.pull - self.precision * self.marginals[0]

    @property
    def _log_mass(self) -> float:
        """Of the prior times the sites, each scaled to be 1 at the posterior mean."""
        posterior = self.posterior
        log_det = posterior.factor.log_det - np.log(abs(posterior.variance)).sum()
        return -float(log_det + posterior.at_data[0] @ posterior.weights) / 2


def propagate(start: RowSites) -> RowSites:
    """Sweep until the marginals stop moving; if they never do, return the start itself.

    Between modes, negative sites can keep them swinging, or leave no proper Normal. The sweeps then
    start again with those sites weakened, and what that costs shows in the result's `mismatch`.
    """
    for negative_share in NEGATIVE_SHARES:
        if settled := _fixed_point(start, negative_share):
            return settled
    return start


def _fixed_point(sites: RowSites, negative_share: float) -> RowSites | None:
    damping, previous = DAMPING, np.zeros(2 * len(sites.y))
    for _ in range(MAX_SWEEPS):
        try:
            swept = sites.swept(damping, negative_share)
        except np.linalg.LinAlgError:
            if (damping := damping * BACKOFF) < MIN_DAMPING:
                break
            continue
        (mean, variance), (new_mean, new_variance) = sites.marginals, swept.marginals
        move = np.append((new_mean - mean) / variance**0.5, np.log(new_variance / variance) / 2)
        if abs(move).max() < TOLERANCE * damping:
            return swept
        swung = move @ previous < -previous @ previous / 2
        damping = float(np.clip(damping * (BACKOFF if swung else RECOVERY), MIN_DAMPING, DAMPING))
        sites, previous = swept, move
    return None
