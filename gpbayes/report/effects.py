"""The covariates' coefficients, any terms, contrasts or slopes, and the ranking of the inputs."""

from gpbayes.records.answers.phrases import Phrases
from gpbayes.records.charts import Section, TextTable
from gpbayes.records.effects import EFFECTS, ratio_name, reference_levels
from gpbayes.records.formatting import interval, percent
from gpbayes.records.run import Run
from gpbayes.report import names
from gpbayes.report.predictions import MAX_LISTED_ROWS, as_download
from gpbayes.spec.covariates import INTERCEPT
from gpbayes.tables.subsets import evenly


def coefficients_section(run: Run) -> Section | None:
    """Each coefficient with its interval, its ratio and its prior."""
    problem = run.problem
    if not len(run.effects.coefficients):
        return None
    header, *rows = run.effects.cells(problem, run.level)
    priors = {name: f"Normal(0, {sd:.3g})" for name, sd in problem.prior_sds.items()}
    if problem.fits_intercept:
        (term,) = problem.terms_of(INTERCEPT)
        fixed = {each.name: each.value for each in problem.parameters}
        centre, sd = fixed.get(INTERCEPT, problem.mean), fixed[term.amplitude]
        priors[INTERCEPT] = f"Normal({centre:.3g}, {sd:.3g})"
    sentences = [
        f"A coefficient is the change in {names.latent_words(run)} for one unit of its "
        "covariate, with all else held fixed. Estimates are mean ± sd.",
        "A ratio is its exponential." if ratio_name(problem) else "",
        reference_levels(problem),
        "The intercept is where every number is 0 and every label is at its reference level, but "
        "its prior is for the covariates' means."
        if problem.fits_intercept
        else "",
        "Default priors are scaled to the data."
        if not all(each.prior_sd for each in problem.encoding.coefficients)
        else "",
        "The intervals take the hyperparameters as known."
        if run.method != "bayes" and problem.free
        else "",
    ]
    table = TextTable(
        (*header[:3], *(_ratio_heading(run, each) for each in header[3:]), "Prior"),
        tuple(
            (names.relabelled(name, run.wording), *rest, priors.get(name, ""))
            for name, *rest in rows
        ),
        " ".join(filter(None, sentences)),
        stacked=True,
    )
    return Section("Coefficients", (table,))


def _ratio_heading(run: Run, heading: str) -> str:
    """Under a transform it ends with the name of y."""
    name = run.problem.response.name
    named = run.problem.response.transform and heading.endswith(name)
    return heading.removesuffix(name) + run.wording.label(name) if named else heading


def derived_section(run: Run) -> Section | None:
    """Some rows of the terms, contrasts or slopes that were asked for, and the whole to take."""
    if (table := run.effects.derived) is None:
        return None
    known, words = table[table["lower"].notna()], Phrases(run)
    listed = known.iloc[evenly(len(known), MAX_LISTED_ROWS)]
    own = table.columns[: list(table).index("mean")]
    inputs = [name for name in own if name in run.problem.encoding.columns]
    rows = tuple(
        (*(words.value(name, row[name]) for name in inputs), middle, f"{low} to {high}")
        for _, row in listed.iterrows()
        for middle, low, high in [interval(*row[["mean", "lower", "upper"]])]
    )
    header = (*map(run.wording.heading, inputs), "Estimate", f"{percent(run.level)} interval")
    some = f"These are {len(listed)} of the {len(table):,} rows." * (len(listed) < len(table))
    file = as_download(table, len(own), EFFECTS, f"Download {EFFECTS}")
    # The note on their file ends with a sentence on their scale.
    scales = (note.partition(f"{EFFECTS}. ")[2] for note in run.notes)
    lead = "These were asked for with the fit. " + names.relabelled("".join(scales), run.wording)
    return Section("Terms, contrasts or slopes", (lead, TextTable(header, rows, some), file))


def importance_section(run: Run) -> Section | None:
    """The inputs, ranked by their share of the function's variance."""
    if not len(shares := run.effects.importance):
        return None
    rows = tuple(
        (
            names.relabelled(str(name), run.wording),
            f"{row['share']:.0%}",
            f"{row['lower']:.0%} to {row['upper']:.0%}",
        )
        for name, row in shares.iterrows()
    )
    caption = (
        f"The share of the variance of the fitted {names.latent_words(run)}, without the "
        "noise, that goes when an input is held fixed. An interaction counts for each of its "
        "inputs, so shares may add up to over 100%. Inputs are varied one at a time, which reaches "
        "beyond the data where they are correlated."
    )
    header = ("Input", "Share", f"{percent(run.level)} interval")
    return Section("Which inputs matter", (TextTable(header, rows, caption),))
