"""The model in symbols and words: its formula, its priors and what they believe."""

import numpy as np

from gpbayes.records.exhibits import (
    Band,
    Chart,
    Code,
    Exhibit,
    Figure,
    Formula,
    Grid,
    Layer,
    Line,
    Points,
    Section,
)
from gpbayes.records.run import Run
from gpbayes.records.views import Correlation, PriorView, Views, inputs_of
from gpbayes.report import names
from gpbayes.report.words import number, percent
from gpbayes.spec.kernels import Kind
from gpbayes.spec.model import Likelihood
from gpbayes.tables.inputs import TimeInput
from gpbayes.tables.problem import KernelFactor, Parameter, Problem, Role, Term

type Equation = tuple[str, str, str]

_DISTANCE = "r is the distance in lengthscales"
_STANDARD = "s is the standardised input"
_KERNELS = {
    Kind.RBF: ("exp(−r²/2)", _DISTANCE),
    Kind.MATERN12: ("exp(−r)", _DISTANCE),
    Kind.MATERN32: ("(1 + √3 r) exp(−√3 r)", _DISTANCE),
    Kind.MATERN52: ("(1 + √5 r + 5r²/3) exp(−√5 r)", _DISTANCE),
    Kind.RATIONAL_QUADRATIC: ("(1 + r²/(2 alpha))^−alpha", _DISTANCE),
    Kind.PERIODIC: ("exp(−2 sin²(π d/period) / lengthscale²)", "d is the distance"),
    Kind.LINEAR: ("s·s′", _STANDARD),
    Kind.POLYNOMIAL: ("(1 + s·s′)^degree", _STANDARD),
    Kind.SPLINE: (
        "m² (3M − m)/6 if s and s′ have one sign, else 0",
        f"{_STANDARD}; m ≤ M are |s| and |s′|",
    ),
    Kind.CONSTANT: ("1", ""),
    Kind.GROUP: ("1 if the labels are equal, else 0", ""),
}


def model_section(run: Run, views: Views) -> Section:
    """The formula, the priors, and the figure of what they imply."""
    problem = run.problem
    kinds = dict.fromkeys(factor.kind for term in problem.terms for factor in term.factors)
    formula = [*_observations(problem), *_function(problem)]
    formula += [(kind.value, f"= {_KERNELS[kind][0]}", _KERNELS[kind][1]) for kind in kinds]
    exhibits: list[Exhibit] = [Formula(tuple(formula)), _priors(problem, views, run.level)]
    if views.prior:
        exhibits.append(prior_figure(problem, views.prior, run.level))
    return Section("Model", (*exhibits, "The kernel, as an expression:", Code(run.formula)))


def _observations(problem: Problem) -> list[Equation]:
    y, encoding = problem.response.label, problem.encoding
    rate = f"{encoding.exposure} × exp(f)" if encoding.exposure else "exp(f)"
    match problem.likelihood:
        case Likelihood.POISSON:
            return [(y, f"~ Poisson({rate})", "")]
        case Likelihood.NEGATIVE_BINOMIAL:
            remark = "variance μ + μ²/dispersion"
            return [(y, f"~ NegativeBinomial(μ = {rate}, dispersion)", remark)]
        case Likelihood.BERNOULLI:
            return [(y, "~ Bernoulli(1 / (1 + exp(−f)))", "")]
    varies = bool(problem.noise_coefficients)
    parts = [] if problem.parameter("noise").value == 0 else ["σ²" if varies else "noise²"]
    parts += [f"{encoding.error}²"] if encoding.error else []
    parts += ["jitter"] if problem.jitter else []
    lines = [(y, f"~ Normal(f, {' + '.join(parts) or 0})", "mean and variance")]
    if encoding.noise_basis:
        along = ", ".join(encoding.names[i] for i in encoding.noise_basis.columns)
        bumps = f"{len(problem.noise_coefficients)} Gaussian bumps B"
        lines.append(("log σ", f"= log noise + Σ coefficient[j] B[j]({along})", bumps))
    return lines


def _function(problem: Problem) -> list[Equation]:
    gaussian = problem.likelihood is Likelihood.GAUSSIAN
    mean = number(problem.mean, 6) if gaussian else "intercept"
    remark = "the sample mean" if gaussian and problem.mean == problem.y.mean() else ""

    def covariance(component: str) -> str:
        return " + ".join(_term(problem, term) for term in problem.terms_of(component))

    if len(problem.components) == 1:
        remark = remark and f"{mean} is {remark}"
        lines = [("f", f"~ GP({mean}, {covariance(problem.components[0])})", remark)]
    else:
        lines = [
            ("f", f"= {' + '.join([mean, *problem.components])}", remark and f"{mean} is {remark}")
        ]
        lines += [(name, f"~ GP(0, {covariance(name)})", "") for name in problem.components]
    if problem.jitter:
        lines.append(
            ("jitter", f"= {number(problem.jitter)} × Σ amplitude²", "for numerical stability")
        )
    return lines


def _term(problem: Problem, term: Term) -> str:
    factors = (_factor(problem, factor) for factor in term.factors)
    return " × ".join([f"{term.amplitude}²", *factors])


def _factor(problem: Problem, factor: KernelFactor) -> str:
    settings = [f"degree {factor.degree}"] if factor.kind is Kind.POLYNOMIAL else []
    if factor.period and (period := problem.parameter(factor.period)).value is not None:
        settings.append(f"period {number(period.value)} {period.unit}".strip())
    columns = _columns(problem, factor.columns)
    return f"{factor.kind}({'; '.join([columns, *settings])})" if columns else factor.kind


def _columns(problem: Problem, columns: tuple[int, ...]) -> str:
    return ", ".join(problem.encoding.names[i] for i in inputs_of(problem.encoding, columns))


def with_unit(parameter: Parameter) -> str:
    """A parameter's name, and its unit if that is known."""
    unit = parameter.unit if parameter.unit == "km" else f"{parameter.unit}s"
    return f"{parameter.name} ({unit})" if parameter.unit else parameter.name


def _priors(problem: Problem, views: Views, level: float) -> Grid:
    rows = []
    for parameter in problem.parameters:
        name = with_unit(parameter)
        if parameter.role is Role.NOISE_COEFFICIENT:
            if parameter.name != problem.noise_coefficients[0]:
                continue
            name = f"noise.coefficient[1 to {len(problem.noise_coefficients)}]"
        if parameter.prior is None:
            rows.append((name, f"fixed at {number(parameter.value)}", "", ""))
        else:
            span = " to ".join(number(end, 3) for end in views.prior_ranges[parameter.name])
            rows.append(
                (name, f"{parameter.prior:.4g}", span, "default" if parameter.default else "given")
            )
    caption = (
        f"Amplitudes are standard deviations of {names.latent_name(problem)}. Periods and "
        "lengthscales are in the units of their inputs"
    )
    if any(factor.period for term in problem.terms for factor in term.factors):
        caption += ", but a periodic kernel's lengthscale has no unit"
    if any(parameter.default for parameter in problem.parameters):
        caption += ". Default priors are scaled to the data"
    header = ("Parameter", "Prior", f"{percent(level)} of the prior", "Source")
    return Grid(header, tuple(rows), f"{caption}.")


def prior_figure(problem: Problem, view: PriorView, level: float) -> Figure:
    """Functions drawn from the prior, and each component's correlation against distance."""
    labelled = view.along not in problem.encoding.continuous
    x = np.arange(len(view.x)) if labelled else names.decoded(problem, view.along, view.x)
    functions = [
        Points(x, function, tone=tone) if labelled else Line(x, function, tone=tone, thin=True)
        for function, tone in zip(view.functions, names.TONES, strict=False)
    ]
    title, y_label = "Functions from the prior", names.latent_name(problem)
    charts = [
        names.chart_along(problem, view.along, view.x, *functions, y_label=y_label, title=title)
    ]
    charts += [_correlation(problem, each, level) for each in view.correlations]
    caption = "Each function has its own hyperparameters, spread over their priors."
    if len(problem.encoding.inputs) > 1:
        caption += " Other inputs are held still."
    if any(factor.kind.standardised for term in problem.terms for factor in term.factors):
        caption += " Distances are from the lowest input."
    if any(term.factors[0].kind is Kind.SPLINE for term in problem.terms):
        caption += " A spline is shown without its diffuse line."
    return Figure(tuple(charts), caption, columns=2 if len(charts) in (1, 2, 4) else 3)


def _correlation(problem: Problem, view: Correlation, level: float) -> Chart:
    layers: list[Layer] = []
    for spread, label, tone in (
        (view.prior, "prior", "reference"),
        (view.fitted, "fitted", "first"),
    ):
        if spread:
            if varies := bool((spread.upper > spread.lower).any()):
                band = f"{percent(level)} of the {'prior' if label == 'prior' else 'posterior'}"
                layers.append(Band(view.distance, spread.lower, spread.upper, band, tone))
            layers.append(
                Line(view.distance, spread.median, label, tone, dashed=varies and tone != "first")
            )
    inputs, column = problem.encoding.inputs, view.columns[0]
    along = inputs[column] if column < len(inputs) else None
    unit = f" ({along.unit}s)" if isinstance(along, TimeInput) else "" if along else " (km)"
    title = f"Correlation of {view.component}" if len(problem.components) > 1 else "Correlation"
    x_label = f"distance in {_columns(problem, view.columns)}{unit}"
    return Chart(tuple(layers), x_label, "correlation", title, y_covers=(0, 1))
