"""The steps that `fit`, `check` and `audit` share: start the closed form, and finish a run."""

from dataclasses import replace
from functools import cache
from importlib.metadata import version
from platform import python_version

import numpy as np

from gpbayes.api.chosen import chosen
from gpbayes.api.options import Running
from gpbayes.api.pace import fit_estimate, forewarn, prediction_estimate, workload
from gpbayes.api.predictions import prediction_table, why_blank
from gpbayes.api.prepare import Prepared
from gpbayes.assess import assess
from gpbayes.closed_form import ClosedFormEngine, settled_engine
from gpbayes.effects.coefficients import coefficient_table, covariate_notes
from gpbayes.effects.importance import importance_table, worth_ranking
from gpbayes.effects.slopes import scale_of
from gpbayes.records.anisotropy import anisotropy_notes
from gpbayes.records.comparison import EngineFit
from gpbayes.records.effects import EFFECTS, Effects
from gpbayes.records.engine import Draws
from gpbayes.records.run import Method, Provenance, Run, draws_to_predict_over
from gpbayes.records.thinning import shuffled
from gpbayes.spec.errors import listed
from gpbayes.spec.wording import Wording
from gpbayes.tables.bind import kernels_of
from gpbayes.tables.inputs import input_name
from gpbayes.tables.problem import Problem

STORED_DRAWS = 4_000
MAX_INPUTS_IN_TITLE = 3  # More names would not fit on the title's line.
LIBRARIES = ("gpbayes", "numpy", "scipy", "numba", "pandas", "arviz")
PYMC_LIBRARIES = ("pymc", "pytensor", "nutpie")


def closed_form(
    prepared: Prepared, running: Running, method: Method | None = None
) -> ClosedFormEngine:
    """The closed-form engine. Its `problem` is the one that any other engine must be given.

    Only a plain fit has a `method`; other verbs use full Bayes.
    """

    def trying(engine: ClosedFormEngine, again: bool) -> None:
        if again:
            running.progress(f"Optimising again, with the {engine.solver} solver")
        targets = workload(engine, len(prepared.targets), prepared.derived)
        forewarn(running, fit_estimate(engine, method, targets, engine.jobs))

    given = prepared.problem, prepared.study.solver, running.cores, running.seed
    return settled_engine(*given, without_priors=method == "ml", trying=trying)


def finish(
    prepared: Prepared,
    running: Running,
    engine: ClosedFormEngine,
    fits: dict[str, EngineFit],
    method: Method = "bayes",
    *,
    checked: bool = False,
    libraries: tuple[str, ...] = (),
) -> Run:
    """Predict from the closed form's fit, assess the model, and gather the record.

    It lists the versions of the usual libraries, and of any other `libraries` that were used.
    """
    study, problem, level = prepared.study, engine.problem, prepared.study.forecast.level
    draws = draws_of(problem, fits[engine.name], method, running.seed)
    running.progress("Predicting")
    thinned = draws.thin(draws_to_predict_over(len(problem)))
    if not checked:  # A check's own estimate covers more than these predictions.
        forewarn(running, prediction_estimate(engine, thinned, prepared.targets, prepared.derived))
    exceeds = None if prepared.derived else study.forecast.exceeds
    predictions = prediction_table(problem, engine, thinned, prepared.targets, level, None, exceeds)
    effects = Effects(coefficient_table(engine, draws, level))
    if worth_ranking(engine):
        effects = replace(effects, importance=importance_table(engine, draws, level, running.seed))
    if prepared.derived:
        effects = replace(effects, derived=prepared.derived.table(engine, thinned))
    running.progress("Assessing the model")
    assessment = assess(
        study.model,
        prepared.table,
        engine,
        fits["closed_form"],
        draws,
        asked=prepared.asked,
        later=prepared.later,
        level=level,
        seed=running.seed,
        wording=study.wording,
    )
    versions = dict(library_versions(*libraries))
    table = prepared.table
    notes = notes_on(prepared, engine, fits["closed_form"], checked)
    notes += tuple(anisotropy_notes(problem, draws, level))
    return Run(
        title=study.title or _title(problem, study.wording),
        formula=str(study.model.kernel),
        problem=problem,
        method=method,
        level=level,
        fits=fits,
        draws=draws,
        predicted_by=engine.name,
        predictions=predictions,
        asked=prepared.asked,
        provenance=Provenance(
            running.seed, table.name, table.digest, versions, running.command, running.index
        ),
        notes=(*notes, *filter(None, [why_blank(predictions)])),
        left_out=prepared.left_out,
        reading=study.reading.for_other_files(),
        assessment=assessment,
        effects=effects,
        chosen=chosen(prepared),
        wording=study.wording,
        bin_width=study.bin_width,
    )


@cache
def library_versions(*others: str) -> dict[str, str]:
    """Those of Python, of the libraries that every fit uses, and of some `others`."""
    return {"python": python_version(), **{name: version(name) for name in (*LIBRARIES, *others)}}


def _title(problem: Problem, wording: Wording) -> str:
    response, *names = map(wording.label, (problem.response.name, *problem.encoding.names))
    inputs = listed(names) if len(names) <= MAX_INPUTS_IN_TITLE else f"{len(names)} inputs"
    return f"{response} by {inputs}" if names else response


def draws_of(problem: Problem, fit: EngineFit, method: Method, seed: int) -> Draws:
    """The draws that are stored and predicted from; for an estimate, that one."""
    if fit.draws is None:
        optimum = fit.ml if method == "ml" else fit.map
        assert optimum is not None
        return Draws.point(optimum.values)
    return stored_draws(problem, fit.draws, seed)


def stored_draws(problem: Problem, posterior: Draws, seed: int) -> Draws:
    """Equally weighted draws in random order, so that any stretch of them is a fair sample."""
    draws = posterior.thin(STORED_DRAWS)
    count = draws_to_predict_over(len(problem))
    return shuffled(draws, count, np.random.default_rng(seed))


def notes_on(
    prepared: Prepared, engine: ClosedFormEngine, fit: EngineFit, checked: bool
) -> tuple[str, ...]:
    """What a reader should know about the run that is neither a check nor a finding."""
    problem, left_out, model = engine.problem, prepared.left_out, prepared.study.model
    notes = []
    if count := left_out["missing_y"]:
        notes.append(
            f"Rows where {problem.response.name} is blank, predicted but not fitted: {count:,}."
        )
    if count := left_out["missing_input"]:
        notes.append(f"Rows with a missing input, left out: {count:,}.")
    notes += covariate_notes(problem, prepared.targets.rows)
    if prepared.derived:
        about = scale_of(problem, prepared.study.forecast.slope)
        notes.append(f"The terms, contrasts or slopes asked for are in {EFFECTS}. {about}")
    used = {input_name(prepared.table, name) for k in kernels_of(model) for name in k.columns}
    if not prepared.choice:  # A built model leaves an input out on purpose, and says so.
        unused = (name for name in problem.encoding.names if name not in used)
        notes += [f"No kernel uses the input {name}." for name in unused]
    if not problem.likelihood.spec.support.discrete and {*problem.y} == {0, 1}:
        notes.append(
            f"{problem.response.name} holds only 0 and 1, and is fitted as a measurement. "
            "--likelihood bernoulli fits its probability."
        )
    if problem.jitter > prepared.problem.jitter:
        notes.append(
            f"The data have almost no noise, so a jitter of {problem.jitter:g} times the "
            "kernel's variance keeps the covariance invertible."
        )
    if fit.ml and fit.ml.message:
        notes.append(
            fit.ml.message if fit.ml.converged else f"Maximum likelihood: {fit.ml.message}"
        )
    if checked:  # The verdict already covers approximations and convergence.
        return tuple(notes)
    if fit.approximation:
        doubt = "" if fit.approximation.settled else " and has not settled"
        notes.append(
            f"The fit is approximate{doubt} ({fit.approximation.name}: {fit.approximation.detail})."
            " Its error in this run is unmeasured; gpbayes check measures it."
        )
    if fit.draws and fit.draws.note:
        notes.append(fit.draws.note)
    if fit.map and not fit.map.converged:
        notes.append(f"The MAP estimate did not converge: {fit.map.message}")
    return tuple(notes)
