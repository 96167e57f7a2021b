"""The report of one run: the verdict first, then the evidence."""

from gpbayes.records.comparison import Check, Comparison, Level, Status
from gpbayes.records.exhibits import Callout, Cell, Code, Exhibit, Grid, Mood, Page, Section
from gpbayes.records.run import Run
from gpbayes.records.views import Views
from gpbayes.report import names
from gpbayes.report.fit import components_section, fit_section
from gpbayes.report.model import model_section
from gpbayes.report.parameters import parameters_section, sampling_section
from gpbayes.report.words import counted

MOODS: dict[Status, Mood] = {
    Status.PASS: "good",
    Status.FAIL: "bad",
    Status.INCONCLUSIVE: "doubtful",
}
_LEVELS = {
    Level.IDENTITY: "Identity: equal numbers at equal hyperparameters, to rounding error",
    Level.OPTIMUM: "Optimum: the same mode under the same priors",
    Level.POSTERIOR: "Posterior: the same hyperparameters, to Monte Carlo error",
    Level.PREDICTION: "Prediction: the same predictive distribution, to Monte Carlo error",
    Level.SAMPLING: "Sampling: the optimisers and samplers converged",
}
_METHODS = {
    "bayes": "averaged over the posterior of the hyperparameters",
    "map": "at the MAP estimate of the hyperparameters",
    "ml": "at the maximum-likelihood hyperparameters",
}


def run_page(run: Run, views: Views) -> Page:
    """Word a run and its views as a page."""
    comparison, problem = run.comparison, run.problem
    sections = (
        _findings(run),
        fit_section(run, views),
        model_section(run, views),
        parameters_section(run, views),
        components_section(run, views),
        *(run.assessment.sections if run.assessment else ()),
        comparison and _checks(comparison),
        sampling_section(run, views),
        _provenance(run),
    )
    inputs = problem.encoding.names
    against = f" against {', '.join(inputs)}" if 0 < len(inputs) < 5 else ""
    return Page(
        run.title,
        run.headline,
        MOODS[comparison.verdict] if comparison else "neutral",
        (*(comparison.reasons if comparison else [_unchecked(run)]), *run.notes),
        tuple(section for section in sections if section),
        badge=comparison.verdict.value if comparison else "",
        subtitle=f"A Gaussian process for {problem.response.name}{against}, fitted to "
        f"{counted(len(problem), 'row')} of {run.provenance.data_name}.",
    )


def _unchecked(run: Run) -> str:
    how = _METHODS[run.method] if run.problem.free else "with every parameter fixed"
    return (
        f"This is the closed form alone, {how}. gpbayes check fits the model again in PyMC and "
        "compares the two."
    )


def _findings(run: Run) -> Section | None:
    if not (run.assessment and run.assessment.findings):
        return None
    boxes = tuple(
        Callout(
            names.opening(finding.name.replace("_", " ")),
            (
                finding.message,
                finding.figure,
                finding.remedy,
                *([Code(finding.paste)] if finding.paste else []),
            ),
        )
        for finding in run.assessment.findings
    )
    return Section("Findings about the model", boxes)


def _checks(comparison: Comparison) -> Section:
    rows: list[tuple[Cell | str | float | None, ...]] = []
    for level in Level:
        checks = [check for check in comparison.checks if check.level is level]
        if checks or level in comparison.levels:
            rows.append((_LEVELS[level],))
            rows += map(_check, checks)
        if not checks and level in comparison.levels:
            rows.append(
                ("", Cell("not run", "doubtful"), "", "", "The comparison stopped earlier.")
            )
    passed = sum(check.status is Status.PASS for check in comparison.checks)
    return Section(
        "Checks",
        (
            f"{passed} of {counted(len(comparison.checks), 'check')} passed, on "
            f"{counted(comparison.rows_checked, 'row')}.",
            Grid(("Check", "Result", "Value", "Limit", "Detail"), tuple(rows)),
        ),
    )


def _check(check: Check) -> tuple[Cell | str | float | None, ...]:
    engine, colon, rest = check.name.partition(": ")
    name = f"{names.engine_name(engine)}{colon}{rest}".replace("_", " ")
    status = Cell(check.status.value, MOODS[check.status])
    return name, status, check.value, check.limit, check.message


def _provenance(run: Run) -> Section:
    origin = run.provenance
    rows = [("Data", f"{origin.data_name}, {counted(len(run.problem), 'row')} used")]
    rows += [("Data hash", origin.data_hash), ("Seed", str(origin.seed))]
    for engine, fit in run.fits.items():
        approximation = (
            fit.approximation and f"; {fit.approximation.name}: {fit.approximation.detail}"
        )
        rows.append((f"Solver, {names.engine_name(engine)}", fit.solver + (approximation or "")))
    if run.method == "bayes" and run.problem.free:
        draws = counted(min(run.predicted_over, len(run.draws.flat)), "draw")
        rows.append(
            ("Predictions", f"averaged over {draws} ({names.engine_name(run.predicted_by)})")
        )
    rows.append(
        ("Versions", ", ".join(f"{name} {version}" for name, version in origin.versions.items()))
    )
    exhibits: list[Exhibit] = [Grid(("", ""), tuple(rows))]
    if origin.command:
        exhibits += ["This command repeats the run:", Code(origin.command)]
    else:
        exhibits.append(f"The run was started from Python. Pass seed={origin.seed} to repeat it.")
    return Section("Repeating the run", tuple(exhibits))
