"""Plan a check from its cost: the rows and the solvers on which the two engines are compared."""

from dataclasses import dataclass
from typing import Any

from gpbayes.agreement import Witness
from gpbayes.agreement.approximate import too_coarse
from gpbayes.agreement.delivered import MAX_TABLE_SECONDS
from gpbayes.agreement.procedure import REFERENCE_ESS
from gpbayes.agreement.stopping import MAX_SAMPLING_SECONDS, affordable_doublings
from gpbayes.api.engines import Builder, pymc_engine, untuned_pymc_engine, whole_table_engine
from gpbayes.api.options import Running
from gpbayes.api.pace import after_search
from gpbayes.api.prepare import Prepared
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.closed_form.effort import waste
from gpbayes.records.progress import Estimate, rough
from gpbayes.records.run import draws_to_predict_over
from gpbayes.spec.errors import InputError
from gpbayes.tables.problem import Problem
from gpbayes.tables.subsets import subset

WITNESS_ROWS = 600  # The untuned gradient takes about a second there, and grows as the cube.
START_SECONDS = 5.0  # Of building graphs, searching and drawing the report, on any table.
WHOLE_TABLE_PASSES = 5  # Checking every row costs as much as conditioning on so many draws.


@dataclass(frozen=True)
class Pairing:
    """The two engines on the same rows, and a third computation on every row if one is needed."""

    reference: ClosedFormEngine
    pymc: Any  # A `PymcEngine` or a `LatentEngine`, perhaps in another process.
    whole: Any  # A `WholeTableEngine`, or None if `pymc` samples the function on every row.
    obstacle: str = ""  # Why PyMC cannot take every row, if these are a subset.
    witnesses: tuple[Witness, ...] = ()

    @property
    def doublings(self) -> int:
        """How often the draws may be doubled."""
        exact = self.reference.capabilities.exact and self.pymc.capabilities.exact
        return affordable_doublings(self.pymc.seconds, exact=exact)

    def estimate(self, engine: ClosedFormEngine, targets: int, cores: int) -> Estimate:
        """What will be compared, and how long that and the rest of the fit should take."""
        total_rows, fixed = len(engine.problem), after_search(engine, "bayes", targets, cores)
        seconds = sampling = self.pymc.seconds
        if self.reference is engine and (free := len(engine.problem.free)):
            # A comparison takes more draws than a large table's fit, at about a likelihood each.
            seconds += engine.cost * waste(free) * max(REFERENCE_ESS - engine.effort.ess(free), 0)
        if self.whole:
            each = self.whole.seconds
            table = each * draws_to_predict_over(total_rows)
            seconds += WHOLE_TABLE_PASSES * each + table * (table <= MAX_TABLE_SECONDS)
        redraws = sampling * max(2 ** (self.doublings + 1) - 2, 0)
        redraws = max(redraws, self.pymc.retry_seconds)
        usual, longest = (
            START_SECONDS + fixed + each / min(cores, 4) for each in (seconds, seconds + redraws)
        )
        rows = len(self.reference.problem)
        plan = f"Checking all {total_rows:,} rows"
        if rows < total_rows:
            plan = f"Checking the posterior on {rows:,} rows and the fit on all {total_rows:,}"
        return Estimate(plan, usual, longest)


def pairing(
    prepared: Prepared, engine: ClosedFormEngine, running: Running, build: Builder
) -> Pairing:
    """Every row if PyMC can afford them, and the solver of `engine` if those rows allow it."""
    problem, solver, cores = engine.problem, prepared.study.pymc_solver, running.cores
    pymc = build(pymc_engine, problem, cores, solver, prepared.asked)
    whole = build(whole_table_engine, problem, cores)
    checked = subset(problem, pymc.most_rows)
    if whole.in_blocks:
        whole.lay_out(engine.modes(running.seed).highest)
    obstacle = "" if checked is problem else pymc.obstacle
    unproven = solver == "auto" and not obstacle and not pymc.capabilities.exact
    if unproven and pymc.seconds > MAX_SAMPLING_SECONDS and not prepared.study.require_full:
        obstacle = f"HSGP would take about {rough(pymc.seconds)} of one core"
    elif unproven and too_coarse(pymc, engine, whole, running.seed):
        obstacle = "HSGP settled on a basis that is too coarse to show the best fit"
    if unproven and obstacle:
        checked = subset(problem, pymc.subset_rows)
    if obstacle:
        pymc = build(pymc_engine, checked, cores)
    reference = _same_solver(checked, engine, running)
    if not problem.likelihood.spec.conjugate:  # The latent engine's identity level is untuned.
        return Pairing(reference, pymc, whole if obstacle else None, obstacle)
    few = subset(checked, WITNESS_ROWS)
    label = "untuned gp.Marginal" + ("" if few is checked else f" on {len(few)} rows")
    exact = _same_solver(few, engine, running)
    if not exact.exact_solver:
        exact = ClosedFormEngine(few, "dense", cores)
    witness = Witness(label, few, exact, build(untuned_pymc_engine, few))
    return Pairing(reference, pymc, whole, obstacle, (witness,))


def _same_solver(part: Problem, engine: ClosedFormEngine, running: Running) -> ClosedFormEngine:
    """The engine for some of its rows, with the same solver wherever those rows allow it."""
    if part is engine.problem:
        return engine
    try:
        return ClosedFormEngine(part, engine.solver, running.cores)
    except InputError:
        return ClosedFormEngine(part, jobs=running.cores)
