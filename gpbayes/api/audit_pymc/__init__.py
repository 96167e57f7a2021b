"""Audit a PyMC model that the user wrote, by running copies of its own graph."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpbayes.agreement import Advice, Evidence, conclude, examine
from gpbayes.agreement.monte_carlo import MATERIAL
from gpbayes.agreement.plan import Pair
from gpbayes.agreement.probes import probe_values
from gpbayes.agreement.procedure import at_points
from gpbayes.agreement.rounding import Rounding
from gpbayes.agreement.user_models import exactly, material
from gpbayes.api.audit_pymc.binding import Binding
from gpbayes.api.audit_pymc.predictions import hold_predictions
from gpbayes.api.audit_pymc.shortcuts import NEGLIGIBLE, Shortcuts
from gpbayes.api.audit_pymc.spectra import spectrum_causes
from gpbayes.api.audit_pymc.structure import likely_causes, obstacle, prior_causes
from gpbayes.api.fit import completed
from gpbayes.api.options import Options, Running, as_study
from gpbayes.api.prepare import Prepared, prepare
from gpbayes.api.results import CheckResult
from gpbayes.api.runs import PYMC_LIBRARIES, closed_form, finish
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.closed_form.priors import JointPrior
from gpbayes.external.draws import GivenDraws
from gpbayes.external.engine import OutsideEngine
from gpbayes.external.pymc.matching import in_words
from gpbayes.external.pymc.units import in_precision_of
from gpbayes.external.renames import Rename, Renames, parse_renames
from gpbayes.pymc_engine.settings import contained
from gpbayes.pymc_engine.user_models.copies import fitted_data
from gpbayes.pymc_engine.user_models.reader import Reader
from gpbayes.records.assessment import Assessment, Finding
from gpbayes.records.capabilities import Operation, Quantity
from gpbayes.records.charts import Formula, TextTable
from gpbayes.records.comparison import Level, Status
from gpbayes.records.engine import Approximation, Densities, Values
from gpbayes.records.run import draws_to_predict_over
from gpbayes.report.model import model_section
from gpbayes.spec.errors import InputError
from gpbayes.spec.reading import NO_CODES, ReadOptions
from gpbayes.spec.study import Study
from gpbayes.tables.encoding import Rows

NAME = "user_model"
MAX_ROWS = 4_000  # The audit factors the whole covariance some hundreds of times.
MAX_DRAWS = 120  # For measuring a basis. Both models share them, so few are needed.
ROWS_MEASURED = 40  # Of the data, and of each prediction.
PREDICTION_POINTS = 3
NOTICEABLE = 0.1  # In posterior sds. A shortcut that moves results further is a finding.
AT_EQUAL_VALUES = "Predictions are compared at equal hyperparameters."
NEEDS_DRAWS = " To have your posterior compared too, pass draws=."
ADD_NOISE = "Give the model some noise, or a prior that keeps its noise from zero."


@dataclass(frozen=True)
class UserModel:
    """A `pm.Model`, and what else the user gave; see `gpbayes.audit`."""

    model: Any
    gps: Sequence[Any] = ()
    rename: Renames = ()
    draws: Any = None
    predictions: Any = None


class PymcAudit(CheckResult):
    """The audit of a PyMC model. Printing it gives the verdict and the model as it was read."""

    def __str__(self) -> str:
        findings = [f"Finding: {each.message} {each.remedy}" for each in self.findings]
        lines = [*self.comparison.reasons, *self.run.notes, *findings]
        model = []
        for exhibit in model_section(self.run, self._views).exhibits:
            if isinstance(exhibit, Formula):
                model += [f"{a} {b}" + f"   ({c})" * bool(c) for a, b, c in exhibit.lines]
            elif isinstance(exhibit, TextTable):
                for row in exhibit.rows:  # A fixed parameter has its value in place of a prior.
                    prior = dict(zip(exhibit.header, row, strict=True)).get("Prior")
                    model.append(f"{row[0]}: {prior or row[1]}")
        return "\n".join(["\n  ".join([self.run.headline, *lines]), "\n  ".join(["Model", *model])])


def audit_as_written(user: UserModel, running: Running, options: Options) -> PymcAudit:
    """Read the model from its GPs, and hold it to that reading."""
    if not user.gps:
        raise InputError(
            "Pass the model's GP too: audit(pm_model, gp=gp). If it has none, hold it to the model "
            "that you meant: audit(model, data, engine=pm_model)."
        )
    if user.rename:
        raise InputError("The names are read from the PyMC model, so there is nothing to rename.")
    as_fitted = ReadOptions(missing=(NO_CODES,))  # The model takes every number for data.
    titled: Options = {"title": "A PyMC model", "reading": as_fitted, **options}

    def prepared(jitter: float = 0.0) -> Prepared:
        model, table = reader.model(jitter)
        bound = prepare(as_study(model, table, titled))
        return replace(bound, problem=reader.exact(bound.problem))

    with contained():
        reader = Reader(user.model, user.gps)
        plain = prepared()
        renames = [
            Rename(link.label, name, 1 / link.power, link.factor ** (-1 / link.power), link.logged)
            for name, link in reader.links(plain.problem).items()
        ]
        audit = _Audit(user, plain, running, renames, meant=False)
        if audit.jitter > NOTICEABLE and plain.problem.likelihood.spec.conjugate:
            return audit.result(prepared(audit.binding.graph.jitter))  # It is part of their model.
        return audit.result(plain)


def audit_as_meant(study: Study, user: UserModel, running: Running) -> PymcAudit:
    """Hold the model to a study's."""
    with contained():
        prepared = prepare(study)
        prepared = replace(
            prepared, problem=in_precision_of(prepared.problem, fitted_data(user.model))
        )
        return _Audit(user, prepared, running, parse_renames(user.rename), True).result(prepared)


class _Audit:
    """Compares densities and predictions when it is built. `result` adds any draws."""

    def __init__(
        self,
        user: UserModel,
        prepared: Prepared,
        running: Running,
        renames: list[Rename],
        meant: bool,
    ) -> None:
        if len(prepared.problem) > MAX_ROWS:
            raise InputError(
                f"A PyMC model is audited on at most {MAX_ROWS:,} rows, and this one has "
                f"{len(prepared.problem):,}. Build it on some of the rows, with the same code."
            )
        self.user, self.prepared, self.running, self.meant = user, prepared, running, meant
        self.engine = engine = closed_form(prepared, running)
        free = engine.problem.free
        mode = engine.optimise(running.seed).values if free else np.empty(0)
        self.binding = binding = Binding(user.model, engine, mode, renames, user.gps)
        self.findings: list[Finding] = []
        self.jitter = self.error = 0.0  # How far the jitter, and any shortcut, move the results.
        self.evidence = evidence = self._examine(
            prepared, engine, OutsideEngine(NAME, engine.problem, {})
        )
        evidence.start(Level.IDENTITY, "Comparing at equal hyperparameters")
        if said := obstacle(binding):
            evidence.steps["structure"] = [exactly("structure", 1, 0, said)]
            evidence.hints = list(likely_causes(binding))
            return
        binding.match()
        assert evidence.pair.reference.draws
        points = probe_values(engine.problem, mode, evidence.pair.reference.draws, evidence.rng)
        self._densities(points)
        self._describe(len(binding.given) == len(free))
        if evidence.status is Status.PASS:
            few, wanted = points[:PREDICTION_POINTS], user.predictions
            predicted = hold_predictions(evidence, binding, few, user.gps, wanted, prepared.asked)
            self._shortcuts(predicted)

    def result(self, prepared: Prepared) -> PymcAudit:
        """The verdict, with the closed form's fit of `prepared`."""
        running, engine, evidence, user = self.running, self.engine, self.evidence, self.user
        sampled = user.draws is not None and evidence.status is not Status.FAIL
        other = OutsideEngine(NAME, engine.problem, {})
        if sampled or prepared is not self.prepared:
            if prepared is not self.prepared:
                engine, self.error = closed_form(prepared, running), 0.0
            if sampled:
                renames = self.binding.matching.renames
                reading = prepared.study.reading.for_other_files()
                given = GivenDraws.read(engine.problem, user.draws, renames, reading)
                shortcuts = Approximation("shortcuts", f"measured at {self.error:.2f} sd")
                other = OutsideEngine(
                    NAME,
                    engine.problem,
                    {Operation.SAMPLE: given.sample},
                    approximation=shortcuts if self.error > NEGLIGIBLE else None,
                    fixed_draws=True,
                )
            earlier, evidence = evidence, self._examine(prepared, engine, other)
            evidence.steps, evidence.notes = earlier.steps | evidence.steps, earlier.notes
            evidence.hints = earlier.hints or evidence.hints
        comparison = conclude(evidence)
        own = completed(engine, running, comparison.fits[engine.name])
        fits = {**comparison.fits, engine.name: own}
        run = finish(prepared, running, engine, fits, checked=True, libraries=PYMC_LIBRARIES)
        found = run.assessment or Assessment()
        assessment = replace(found, findings=(*self.findings, *found.findings))
        return PymcAudit(replace(run, comparison=comparison, assessment=assessment), engine, other)

    def _examine(
        self, prepared: Prepared, engine: ClosedFormEngine, other: OutsideEngine
    ) -> Evidence:
        evidence = examine(
            engine.problem,
            engine,
            other,
            seed=self.running.seed,
            asked=prepared.asked,
            advice=Advice(
                if_singular=ADD_NOISE,
                missing=AT_EQUAL_VALUES + NEEDS_DRAWS * (self.user.draws is None),
            ),
            progress=self.running.progress,
        )
        evidence.levels = (Level.IDENTITY, *evidence.levels)
        return evidence

    def _densities(self, points: Sequence[Values]) -> None:
        binding, evidence = self.binding, self.evidence
        problem, prior, basis_gp = (
            binding.problem,
            JointPrior(binding.meant.free),
            binding.reference,
        )

        def in_same_basis(values: Values) -> Densities:
            log_likelihood = basis_gp.given(problem.named(values)).log_likelihood
            return Densities(log_likelihood, float(prior.log_density(values)[0]), values * np.nan)

        lacks = frozenset([] if binding.has_gradient else [Quantity.GRADIENT])
        theirs = OutsideEngine(NAME, problem, {Operation.EVALUATE: binding.evaluate}, lacks=lacks)
        ours: Any = ClosedFormEngine(problem, "dense")
        if binding.bases:
            ours = OutsideEngine(ours.name, problem, {Operation.EVALUATE: in_same_basis})
        pair = Pair.of(problem, ours, theirs)
        pair.reference.rebuild = None if binding.bases else ClosedFormEngine
        with evidence.guarded():
            at_points(evidence, pair, points, evidence.rows)
        if evidence.status is Status.FAIL:
            causes = (
                []
                if binding.fits
                else [*likely_causes(binding), *spectrum_causes(binding, points[:2])]
            )
            forms, priors = prior_causes(binding)
            evidence.hints = [*causes, *forms, *evidence.hints, *priors]
        if problem is not binding.meant:
            (found, meant), y = binding.given_latent(), abs(binding.meant.y)
            said = (
                f"Given the latent function, the log likelihood is {found:.10g} in your model and "
                f"{meant:.10g} in the closed form. The distribution's other parameters are not "
                "those that were meant, or they vary with its mean."
            )
            # The log probability of a count is a small difference of terms as large as y log y.
            terms = float(y @ np.log1p(y)) * binding.meant.likelihood.spec.support.discrete
            limit = Rounding.at(problem, binding.mode, 1.0).log_likelihood(abs(meant) + terms)
            evidence.steps["likelihood"] = [exactly("likelihood", abs(found - meant), limit, said)]

    def _describe(self, named: bool) -> None:
        binding, notes = self.binding, self.evidence.notes
        if forms := "; ".join(in_words(each, binding.meant) for each in binding.matching.renames):
            how = (
                "This matching of names fits"
                if binding.fits
                else "No matching of names fits. The likeliest"
            )
            notes.append(f"{'In the conventions of gpbayes' if named else how}: your {forms}.")
        factors = (factor for term in binding.meant.terms for factor in term.factors)
        if not self.meant and any(each.kind.spec.inputs == "standardised" for each in factors):
            notes.append("In a dot product, s is the input as your model has it, not standardised.")
        label = binding.meant.response.label
        if binding.y.of(label) != label:
            notes.append(f"Your model observes {binding.y.of(label)}.")

    def _shortcuts(self, predicted: Sequence[Any]) -> None:
        binding, evidence, problem = self.binding, self.evidence, self.binding.problem
        assert evidence.pair.reference.draws
        draws = evidence.pair.reference.draws.thin(
            min(MAX_DRAWS, draws_to_predict_over(len(problem)))
        )
        asked = [] if self.prepared.asked is None else [self.prepared.asked.x]
        blocks = [x[np.isfinite(x).all(axis=1)] for x in (problem.rows.x, *predicted, *asked)]
        rows = Rows(np.vstack([_spread(x) for x in blocks]))
        shortcuts = Shortcuts(binding, evidence.rng.permutation(draws.flat), rows)
        if binding.bases:
            found, said = shortcuts.of_basis()
            self._record("hsgp", found.size, said)
        if binding.graph.jitter:
            self._jitter(shortcuts)
        if (size := shortcuts.of_distances()) > NEGLIGIBLE:
            effect = (
                f"moves the posterior by {size:.2g} sd"
                if math.isfinite(size)
                else "breaks the covariance"
            )
            said = (
                f"PyMC expands squared distances as a² + b² - 2ab, and rounding there {effect}. "
                "Inputs that are far from zero, such as Unix times, cancel. Centre them."
            )
            self._record("distances", size, said)

    def _jitter(self, shortcuts: Shortcuts) -> None:
        size, of_each_row = shortcuts.of_jitter()
        moves = f"by {size:.2f}" if size >= NEGLIGIBLE else f"by under {NEGLIGIBLE}"
        effect = f"moves its results {moves} posterior sd"
        effect = effect if math.isfinite(size) else "is too small for its covariance to be factored"
        said = f"Your model's jitter of {self.binding.graph.jitter:g} {effect}."
        if size > NOTICEABLE and of_each_row:
            self.jitter = size
            said += " Jitter is an absolute variance, and it swamps a y as small as this one."
            remedy = "Rescale y to an sd near 1, or pass a smaller jitter."
            self.findings.append(Finding("jitter", said, remedy, shortcuts.jitter_figure()))
        elif NOTICEABLE < size < math.inf:
            said += (
                " It is not simply a variance of each row. Look for a small number that is added "
                "to a hyperparameter, or to a matrix that is then scaled."
            )
        self._record("jitter", size, said, checked=self.meant or not of_each_row)

    def _record(self, name: str, size: float, said: str, checked: bool = True) -> None:
        self.error = max(self.error, size)
        if checked:
            self.evidence.steps[name] = [material(name, size, said)]
        if size <= MATERIAL or not checked:
            self.evidence.notes.append(said)


def _spread(x: Any) -> Any:
    """A few of some rows, with the ends of every column, where a box does most harm."""
    ends = [*x.argmin(axis=0), *x.argmax(axis=0)]
    return x[np.unique([*ends, *np.linspace(0, len(x) - 1, ROWS_MEASURED).astype(int)])]
