"""The report of one run: three answers first, then the evidence for each."""

import shlex
from dataclasses import replace

from gpbayes.records.answers import answers
from gpbayes.records.answers.phrases import Phrases
from gpbayes.records.charts import Callout, Code, Download, Exhibit, Page, Section, TextTable
from gpbayes.records.comparison import Status
from gpbayes.records.effects import EFFECTS
from gpbayes.records.engine_names import engine_name, opening
from gpbayes.records.folder import MODEL_FILE
from gpbayes.records.formatting import counted
from gpbayes.records.plot_data import PlotData
from gpbayes.records.run import Run
from gpbayes.report import names
from gpbayes.report.checks import check_sections
from gpbayes.report.components import components_section
from gpbayes.report.effects import coefficients_section, derived_section, importance_section
from gpbayes.report.engines import engines_section
from gpbayes.report.fit import fit_section
from gpbayes.report.model import model_section
from gpbayes.report.parameters import parameters_section
from gpbayes.report.sampling import sampling_section
from gpbayes.spec.errors import listed


def run_page(run: Run, views: PlotData) -> Page:
    """Word a run and its views as a page."""
    comparison = run.comparison
    remarks = tuple(note for note in run.notes if EFFECTS not in note)  # That file has a section.
    notes = Section("Notes", remarks) if remarks else None
    fit = fit_section(run, views)
    found = (
        _chosen(run),
        coefficients_section(run),
        fit,
        derived_section(run),
        notes,
        importance_section(run),
    )
    checks = (*(check_sections(comparison) if comparison else ()), engines_section(run, views))
    adequacy = (_findings(run), *(run.assessment.sections if run.assessment else ()))
    model = (
        components_section(run, views),
        model_section(run, views),
        parameters_section(run, views),
    )
    # Numbers that failed their check are of no use until the reason is known.
    doubted = comparison and comparison.verdict is not Status.PASS
    order = (checks, found, adequacy, model) if doubted else (found, adequacy, model, checks)
    last = sampling_section(run, views), _provenance(run)
    sections = [section for part in (*order, last) for section in part if section]
    evidence = {"found": found, "computation": checks, "model": adequacy}
    return Page(
        run.title,
        run.headline,
        "neutral",
        sections=tuple(
            replace(section, exhibits=tuple(names.worded(each, run) for each in section.exhibits))
            for section in sections
        ),
        subtitle=_subtitle(run),
        answers=tuple(
            replace(answer, section=next((each.title for each in evidence[key] if each), ""))
            for key, answer in answers(run).items()
        ),
        index=run.provenance.index,
    )


def _subtitle(run: Run) -> str:
    inputs = [*map(run.wording.label, run.problem.encoding.columns)]
    *first, last = inputs or [""]
    against = f" against {f'{listed(first)} and ' * bool(first)}{last}" * bool(inputs)
    blank = sum(run.left_out.values())
    unused = f" {counted(blank, 'more row')} had a blank cell, and could not be fitted." * bool(
        blank
    )
    return f"A model of {Phrases(run).response}{against}, fitted to {_rows_used(run)}.{unused}"


def _rows_used(run: Run) -> str:
    if run.bin_width is None:
        return counted(len(run.problem), "row")
    events, bins = counted(int(run.problem.y.sum()), "event"), counted(len(run.problem), "bin")
    return f"{events}, counted in {bins}"


def _chosen(run: Run) -> Section | None:
    if not run.chosen:
        return None
    remark = "It holds the model as it was built, to change or to fit again."
    file = Download(MODEL_FILE, run.chosen.model_file.encode(), f"Download {MODEL_FILE}", remark)
    lead = "No model was given, so gpbayes built one from the table. It found this:"
    return Section("What the data hold", (lead, " ".join(run.chosen.found), file))


def _findings(run: Run) -> Section | None:
    if not (run.assessment and run.assessment.findings):
        return None
    boxes = [
        Callout(
            opening(finding.title),
            (finding.message, finding.remedy, *([Code(finding.paste)] if finding.paste else [])),
            "bad" if finding.serious else "doubtful",
            finding.figure,
        )
        for finding in sorted(run.assessment.findings, key=lambda each: not each.serious)
    ]
    return Section("Findings about the model", tuple(boxes))


def _provenance(run: Run) -> Section:
    origin = run.provenance
    rows = [("Data", f"{origin.data_name}: {_rows_used(run)}")]
    rows += [("Data hash", origin.data_hash), ("Seed", str(origin.seed))]
    for engine, fit in run.fits.items():
        approximation = (
            fit.approximation and f"; {fit.approximation.name}: {fit.approximation.detail}"
        )
        rows.append((opening(engine_name(engine)), f"{fit.solver} solver{approximation or ''}"))
    if run.method != "bayes" and run.problem.free:
        estimate = "MAP estimate" if run.method == "map" else "maximum likelihood estimate"
        rows.append(("Predictions", f"at the {estimate} of the hyperparameters"))
    elif run.problem.free:
        draws = counted(min(run.predicted_over, len(run.draws.flat)), "draw")
        rows.append(("Predictions", f"averaged over {draws} ({engine_name(run.predicted_by)})"))
    rows.append(
        ("Versions", ", ".join(f"{name} {version}" for name, version in origin.versions.items()))
    )
    exhibits: list[Exhibit] = [TextTable(("", ""), tuple(rows))]
    if origin.command:
        words = shlex.split(origin.command)
        subject = words[2]  # It follows "gpbayes" and the verb.
        held = "the model files" if subject == "." else subject
        what = "the run for every group" if "--by" in words else "the run"
        lead = f"This command repeats {what}, from the folder that holds {held}:"
        exhibits += [lead, Code(origin.command)]
    else:
        exhibits.append(f"The run was started from Python. Pass seed={origin.seed} to repeat it.")
    return Section("Repeating the run", tuple(exhibits))
