"""The model in symbols and words: its formula, its priors and what they believe."""

from gpbayes.records.charts import Code, Exhibit, Formula, Section, TextTable
from gpbayes.records.formatting import duration, number, percent
from gpbayes.records.plot_data import PlotData
from gpbayes.records.run import Run
from gpbayes.records.units import measured, parameter_unit
from gpbayes.report import names
from gpbayes.report.prior import prior_figure
from gpbayes.tables.problem import KernelFactor, Problem, Role, Term

type Equation = tuple[str, str, str]


def model_section(run: Run, views: PlotData) -> Section:
    """The formula, the priors, and the figure of what they imply."""
    problem = run.problem
    kinds = dict.fromkeys(factor.kind for term in problem.kernel_terms for factor in term.factors)
    formula = [*_observations(problem), *_function(problem)]
    formula += [(kind.value, f"= {kind.spec.formula}", kind.spec.symbols) for kind in kinds]
    exhibits: list[Exhibit] = [Formula(tuple(formula)), _key(run), _priors(run, views)]
    if views.prior:
        exhibits.append(prior_figure(problem, views.prior, run.level, run.wording))
    return Section(
        "Model", (*filter(None, exhibits), "The kernel, as an expression:", Code(run.formula))
    )


def _key(run: Run) -> str:
    """Formulas keep the columns' names, so those that the page calls otherwise are translated."""
    encoding, wording = run.problem.encoding, run.wording
    columns = (run.problem.response.name, *encoding.columns, encoding.exposure, encoding.error)
    renamed = (name for name in dict.fromkeys(columns) if name and wording.label(name) != name)
    pairs = "; ".join(f"{name} is {wording.heading(name)}" for name in renamed)
    return pairs and f"The formulas have the table's own names: {pairs}."


def _observations(problem: Problem) -> list[Equation]:
    spec, encoding = problem.likelihood.spec, problem.encoding
    noisy = any(p.role is Role.NOISE and p.value != 0 for p in problem.parameters)
    parts = ["σ²" if problem.noise_coefficients else "noise²"] if noisy else []
    parts += [f"{encoding.error}²"] if encoding.error else []
    parts += ["jitter"] if problem.jitter else []
    formula = spec.formula.format(
        exposure=encoding.exposure,
        times=f"{encoding.exposure} × " if encoding.exposure else "",
        variance=" + ".join(parts) or 0,
    )
    lines = [(problem.response.label, f"~ {formula}", spec.remark)]
    if encoding.noise_basis:
        along = ", ".join(encoding.names[i] for i in encoding.noise_basis.columns)
        bumps = f"{len(problem.noise_coefficients)} Gaussian bumps B"
        lines.append(("log σ", f"= log noise + Σ coefficient[j] B[j]({along})", bumps))
    return lines


def _function(problem: Problem) -> list[Equation]:
    conjugate = problem.likelihood.spec.conjugate
    # Commas among the digits would read as more arguments.
    mean = number(problem.mean, 6).replace(",", "") if conjugate else "intercept"
    remark = "the sample mean" if conjugate and problem.mean == problem.y.mean() else ""

    def covariance(component: str) -> str:
        return " + ".join(_term(problem, term) for term in problem.terms_of(component))

    if problem.encoding.coefficients:
        own = dict.fromkeys(term.component for term in problem.kernel_terms)
        level, centred = ("intercept", True) if problem.fits_intercept else (mean, False)
        remark = "here each covariate is measured from its mean" if centred else ""
        lines = [("f", f"= {' + '.join([level, 'Σ coefficient × covariate', *own])}", remark)]
        lines += [(name, f"~ GP(0, {covariance(name)})", "") for name in own]
    elif len(problem.components) == 1:
        remark = remark and f"{mean} is {remark}"
        lines = [("f", f"~ GP({mean}, {covariance(problem.components[0])})", remark)]
    else:
        lines = [
            ("f", f"= {' + '.join([mean, *problem.components])}", remark and f"{mean} is {remark}")
        ]
        lines += [(name, f"~ GP(0, {covariance(name)})", "") for name in problem.components]
    if problem.jitter:
        signal = "min(Σ amplitude², 1)" if problem.jitter_ceiling == 1 else "Σ amplitude²"
        lines.append(
            ("jitter", f"= {number(problem.jitter)} × {signal}", "a variance added at each row")
        )
    return lines


def _term(problem: Problem, term: Term) -> str:
    factors = (_factor(problem, factor) for factor in term.factors)
    return " × ".join([f"{term.amplitude}²", *factors])


def _factor(problem: Problem, factor: KernelFactor) -> str:
    settings = [f"degree {factor.degree}"] if "degree" in factor.kind.spec.parameters else []
    if factor.period and (period := problem.parameter(factor.period)).value is not None:
        settings.append(f"period {duration(period.value, period.unit)}")
    columns = names.columns_name(problem, factor.columns)
    return f"{factor.kind}({'; '.join([columns, *settings])})" if columns else factor.kind


def _priors(run: Run, views: PlotData) -> TextTable:
    problem, level, rows = run.problem, run.level, []
    of_mean = {term.amplitude for term in problem.terms if term not in problem.kernel_terms}
    of_mean |= {"intercept"} if problem.fits_intercept else set()
    for parameter in (each for each in problem.parameters if each.name not in of_mean):
        name = names.with_unit(parameter, run)
        if parameter.role is Role.NOISE_COEFFICIENT:
            if parameter.name != problem.noise_coefficients[0]:
                continue
            name = f"noise.coefficient[1 to {len(problem.noise_coefficients)}]"
        if parameter.prior is None:
            value = duration(parameter.value or 0, parameter.unit)
            if not parameter.unit:
                value = measured(value, parameter_unit(parameter, problem, run.wording))
            rows.append((parameter.name, f"fixed at {value}", "", ""))
        else:
            span = " to ".join(number(end, 3) for end in views.prior_ranges[parameter.name])
            rows.append(
                (name, span, f"{parameter.prior:.4g}", "default" if parameter.default else "given")
            )
    factors = [factor for term in problem.terms for factor in term.factors]
    caption = f"Amplitudes are standard deviations of {names.latent_words(run)}"
    if any(factor.period and factor.lengthscales for factor in factors):
        caption += (
            ". Periods and lengthscales are in the units of their inputs, but a periodic kernel's "
            "lengthscale has no unit"
        )
    elif any(factor.lengthscales for factor in factors):
        caption += ". Lengthscales are in the units of their inputs"
    if any(parameter.default for parameter in problem.parameters):
        caption += ". Default priors are scaled to the data"
    header = ("Parameter", f"{percent(level)} of the prior", "Prior", "Source")
    if not problem.free:
        return TextTable(("Parameter", "Value"), tuple(row[:2] for row in rows), f"{caption}.")
    return TextTable(header, tuple(rows), f"{caption}.")
