"""How far a model's basis, jitter and arithmetic put it from the exact GP."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpbayes.agreement.monte_carlo import MATERIAL
from gpbayes.agreement.user_models import AtDraws, Departure
from gpbayes.api.audit_pymc.binding import Binding
from gpbayes.closed_form.hsgp import BasisGP
from gpbayes.records.bases import Basis, Sines
from gpbayes.records.charts import Chart, Figure, Line
from gpbayes.tables.arrays import Matrix, Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.problem import Term

NEGLIGIBLE = 0.01  # In posterior sds. No feasible number of draws could show it.
GOOD_ENOUGH = 0.1  # What a suggested basis must reach, well within the limit.
SCREENING_DRAWS = 12
WIDER = (1, 1.25, 1.6, 2, 3, 5)  # Multiples of the model's own c, and of its highest frequency.
FINER = (1, 1.5, 2, 3, 4, 6, 8, 12, 16, 32)
MAX_FUNCTIONS = 2_500  # Beyond it the exact GP is the cheaper one, at the sizes that are audited.


@dataclass(frozen=True)
class Shortcuts:
    """Measures a model at some `draws` from the exact posterior, and at some `rows`."""

    binding: Binding
    draws: Matrix
    rows: Rows

    def of_basis(self) -> tuple[Departure, str]:
        """The error of the model's HSGP, and a sentence on it."""
        bases = self.binding.bases
        found = self._departure(bases)
        said = f"Against the exact GP, your HSGP ({_listed(bases)}) moves {found}."
        if found.size <= GOOD_ENOUGH:
            return found, f"{said} These values will do."
        for wider, larger in self._larger(bases):
            if self._departure(larger, SCREENING_DRAWS).size > GOOD_ENOUGH:
                continue
            if (better := self._departure(larger)).size <= GOOD_ENOUGH:
                box, few = "The box is too small", "There are too few basis functions"
                cause = f"{box if wider > 1 else few} for the fitted lengthscale. "
                advice = f"With {_listed(larger)} it would be within {better.size:.2f} sd."
                return found, f"{said} {cause * (found.size > MATERIAL)}{advice}"
        return (
            found,
            f"{said} No basis of up to {MAX_FUNCTIONS:,} functions does. Use the exact GP.",
        )

    def of_jitter(self) -> tuple[float, bool]:
        """How far the model's jitter moves its results, and whether it is a variance of each row.

        A small number may instead be scaled by the amplitude, or be added to a hyperparameter.
        """
        binding, few = self.binding, self.draws[:SCREENING_DRAWS]
        variance = binding.graph.jitter * binding.y.scale**2
        jittered = self._at(BasisGP(binding.problem, {}, variance), few)
        errors = self._errors("jitter")
        unexplained = errors - (jittered.log_likelihoods - self._few.log_likelihoods)
        if _distance(unexplained) >= NEGLIGIBLE * max(1, _distance(errors)):
            return _distance(errors), False
        return Departure.of(binding.problem, few, self.rows, self._few, jittered).size, True

    def of_distances(self) -> float:
        """How far rounding in the model's squared distances moves the posterior."""
        return _distance(self._errors("distances")) if self.binding.graph.expands_distances else 0.0

    def jitter_figure(self) -> Figure:
        """The predictive sd with the jitter and without it."""
        binding, lines = self.binding, []
        variance, named = (
            binding.graph.jitter * binding.y.scale**2,
            binding.problem.named(binding.mode),
        )
        x = self.rows.x[np.argsort(self.rows.x[:, 0])]
        for jitter, label, tone in ((0, "without jitter", "first"), (variance, "with it", "alert")):
            fit = BasisGP(binding.problem, {}, jitter).given(named)
            sd = np.sqrt(abs(fit.predict(x, binding.problem.terms)[1]))
            lines.append(Line(x[:, 0], sd, label, tone))  # type: ignore[arg-type]
        chart = Chart(tuple(lines), binding.problem.encoding.names[0], "sd of the function")
        return Figure((chart,), "The posterior sd at the best hyperparameters without jitter.")

    def _errors(self, as_written: str) -> Vector:
        """What leaving one shortcut in the graph adds to the log likelihood, at a few draws."""
        of = self.binding.log_likelihood
        return np.array([of(v, as_written) - of(v) for v in self.draws[:SCREENING_DRAWS]])

    def _larger(self, bases: dict[Term, Basis]) -> Iterator[tuple[float, dict[Term, Basis]]]:
        """Larger bases, the smallest first. A box that is too small for any m is passed over."""
        trials = []
        for wider in WIDER if any(isinstance(each, Sines) for each in bases.values()) else (1,):
            grown = [{t: b.grown(wider, finer) for t, b in bases.items()} for finer in FINER]
            grown = [each for each in grown if _size(each) <= MAX_FUNCTIONS]
            if grown and self._departure(grown[-1], SCREENING_DRAWS).size <= GOOD_ENOUGH:
                trials += [(wider, each) for each in grown]
                if len({wider for wider, _ in trials}) > (wider > 1):
                    break
        return iter(sorted(trials, key=lambda trial: _size(trial[1])))

    def _departure(self, bases: dict[Term, Basis], count: int | None = None) -> Departure:
        draws, problem = self.draws[:count], self.binding.problem
        exact = self._few if count else self._all
        other = self._at(BasisGP(problem, bases), draws)
        return Departure.of(problem, draws, self.rows, exact, other)

    def _at(self, gp: BasisGP, draws: Matrix) -> AtDraws:
        return AtDraws.of(gp.problem, (gp.given(gp.problem.named(v)) for v in draws), self.rows)

    @cached_property
    def _few(self) -> AtDraws:
        return self._at(BasisGP(self.binding.problem, {}), self.draws[:SCREENING_DRAWS])

    @cached_property
    def _all(self) -> AtDraws:
        return self._at(BasisGP(self.binding.problem, {}), self.draws)


def _distance(log_ratios: Vector) -> float:
    """If two posteriors are δ sds apart, their log ratio has an sd of δ over the draws."""
    if not np.isfinite(log_ratios).all():
        return math.inf
    return float(log_ratios.std() if len(log_ratios) > 1 else abs(log_ratios[0]))


def _size(bases: dict[Term, Basis]) -> int:
    return sum(basis.size for basis in set(bases.values()))


def _listed(bases: dict[Term, Basis]) -> str:
    return " and ".join(map(str, dict.fromkeys(bases.values())))
