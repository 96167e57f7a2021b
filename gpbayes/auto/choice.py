"""The steps from a table to a model. Each change is kept only if the likelihood bears it out."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gpbayes.auto.axis import Axis
from gpbayes.auto.noise import (
    LOG_ALLOWANCE,
    MAX_LOG_SPREAD,
    count_likelihood,
    has_outliers,
    log_compounds,
    log_overreaches,
    misreads_a_shift,
    noisier_along,
    open_transform,
)
from gpbayes.auto.seasons import MIN_SERIES_SIGNIFICANCE, calendar_seasons, is_borne_out, suggested
from gpbayes.auto.series import (
    LONG,
    SEASON,
    TREND,
    TUNED_STEPS,
    Scales,
    has_short_trend,
    series_terms,
)
from gpbayes.auto.trials import Candidate, Trials, preferred, trial_rows
from gpbayes.spec import kernels
from gpbayes.spec.errors import InputError
from gpbayes.spec.kernels import Basic, Kernel, constant, group, linear, matern32, matern52
from gpbayes.spec.likelihoods import Likelihood
from gpbayes.spec.model import Model, Transform
from gpbayes.spec.noise import Varying
from gpbayes.spec.priors import Prior
from gpbayes.tables.bind import bind
from gpbayes.tables.inputs import TimeInput, holds_words
from gpbayes.tables.problem import Problem
from gpbayes.tables.reading import Table

MIN_ROWS = 4  # Fewer leave nothing over, once a level and a slope are fitted.
MAX_SEASONS = 3  # As many as a calendar has.
MAX_ADDITIVE_INPUTS = 12  # With more terms than this, the fit and its check take too long.
STRONG_GAIN = 3.0  # In log likelihood, odds of 20 to 1: "strong" (Kass and Raftery, 1995).
NOISE_GAIN = 10.0  # A richer noise has more parameters, and makes the fit several times slower.
CALENDAR_GAIN = 1.0  # The calendar makes a season likely. On M1, asking for more costs accuracy.
# A season is plainly needed if silencing it, with nothing refitted, loses this much.
PLAINLY_NEEDED = 15.0
USUAL_RANGE = 10.0  # Past this ratio of y's extremes, one scale may lie far from its priors.
SILENT = 1e-6  # Of a term's amplitude.
SMOOTHNESS_GAIN = 1.0  # Less is "barely worth mentioning" on Jeffreys's scale.
PARAMETER_COST = 1.0  # Akaike's price of a parameter, in log likelihood.
# The priors of a series keep its terms from vanishing, which costs about 3 in log likelihood on
# pure noise. A series that loses less than this is better forecast with its terms, on M1.
SERIES_PRICE = -1.0
# Counts with zeros barely narrow those priors, and idle terms then multiply the mean forecast.
SPARSE_PRICE = 1.0
SMOOTHNESS = (kernels.matern52, kernels.rbf, kernels.matern32, kernels.matern12)
SMOOTH, JOINT, LEVEL, OFFSET, OWN = "smooth", "joint", "level", "offset", "own"

type Radial = Callable[..., Basic]


@dataclass(frozen=True, eq=False)
class Choice:
    """The model that was built, at its MAP on the rows tried."""

    best: Candidate
    axis: Axis | None
    gain: float | None  # In log likelihood, over a constant and noise; None if that is the model.

    @property
    def model(self) -> Model:
        """An ordinary model, with every setting written out."""
        return self.best.model

    @property
    def periods(self) -> list[float]:
        """Those of its seasons."""
        factors = (factor for term in self.best.problem.terms for factor in term.factors)
        return [self.best.named[factor.period] for factor in factors if factor.period]


@dataclass(frozen=True)
class Form:
    """What a candidate is made of."""

    transform: Transform | None
    seasons: tuple[tuple[str, float], ...] = ()  # Names and periods.
    radial: Radial = matern52
    joint: bool = True  # One term on all the measured inputs.
    additive: bool = False  # One term on each of them.
    line: bool = False
    own_curves: bool = False  # For each label.
    heavy_tails: bool = False
    noise_along: str | None = None  # The input along which the noise varies.
    flat: bool = False  # A constant takes the place of every term.


def choose(model: Model, table: Table) -> Choice:
    """Build a kernel for a model that has none, and settle whatever else it leaves open."""
    if not model.x:
        raise InputError("The kernel auto needs the input columns. Give --x (x in a model file).")
    chooser = _Chooser(model, table, open_likelihood="likelihood" in model.unset)
    choice = chooser.choose()
    if not (chooser.is_series and (axis := chooser.axis)):
        return choice
    unbounded = not (choice.model.transform or chooser.problem.likelihood.spec.support.discrete)
    if unbounded and (counts := count_likelihood(model, chooser.problem, large=True)):
        choice = _Chooser(model, table, counts, open_likelihood=True).choose()
    if misreads_a_shift(choice.best, axis):
        return _Chooser(model, table, open_likelihood=False).choose()
    return choice


def bind_rows(model: Model, table: Table) -> Problem:
    """The rows that a model would fit, under a stand-in kernel that needs no scale from y."""
    labels = [name for name in model.x if table.has(name) and _holds_labels(table, name)]
    terms: list[Kernel] = [constant(amplitude=1), *(group(x, amplitude=1) for x in labels)]
    model = model.changed(kernel=reduce(Kernel.__add__, terms))
    return bind(_with_noise(model, 1.0), table)


def _holds_labels(table: Table, name: str) -> bool:
    try:
        table.times(name) if table.is_time(name) else table.numbers(name)
    except InputError:
        return holds_words(table, name)
    return False


class _Chooser:
    def __init__(
        self, given: Model, table: Table, counts: Likelihood | None = None, *, open_likelihood: bool
    ) -> None:
        self.given, self.open_likelihood = given, open_likelihood
        model = given.changed(chosen_for=given)
        problem = bind_rows(model, table)
        if len(problem) < MIN_ROWS:
            raise InputError(
                f"The kernel auto needs at least {MIN_ROWS} rows, and {table.name} has "
                f"{len(problem)}. Name a kernel, such as matern52()."
            )
        if open_likelihood and (counts := counts or count_likelihood(given, problem)):
            model = model.changed(likelihood=counts)
            problem = bind_rows(model, table)
        if not (np.ptp(problem.y) or model.likelihood.spec.support.discrete):
            raise InputError(
                f'"{problem.response.name}" is the same in every row, so that value is its '
                "forecast, and nothing shows how wide an interval should be. For one, name a "
                "kernel and fix its amplitude and the noise."
            )
        encoding = problem.encoding
        units = [each.unit for each in encoding.inputs if isinstance(each, TimeInput)]
        self.plain = model.changed(time_unit=units[0]) if units else model
        self.problem = problem if len(set(units)) < 2 else bind_rows(self.plain, table)
        self.measured = [encoding.names[column] for column in encoding.continuous]
        self.labels = [name for name in encoding.names if name not in self.measured]
        self.axis = Axis.of_series(self.problem)
        self.is_series = len(self.measured) == 1 and bool(
            self.axis and self.axis.is_series(len(self.problem))
        )
        self.trials = Trials(table, trial_rows(self.problem, self.axis))

    def choose(self) -> Choice:
        calendar = calendar_seasons(self.axis) if self.axis and self.axis.like_time else {}
        log = self._log_to_try((*calendar.values(),))
        form, best = self._with_scale(Form(self.given.transform, tuple(calendar.items())), log)
        # The peaks of a season can pass for outliers, and outliers can hide a season.
        form, best = self._with_heavy_tails(*self._with_seasons(form, best))
        if form.heavy_tails:
            form, best = self._with_seasons(form, best)
        form, best = self._without_idle_seasons(form, best)
        if self.measured and not self.is_series:
            form, best = self._with_shape(form, best)
        if self.measured and self.labels:
            own = replace(form, own_curves=True)
            form, best = self._tried(form, best, own, STRONG_GAIN, afresh=True)
        gain: float | None
        if (gain := self._gain_over_noise(form, best)) <= self._price_of_terms():
            gain = None
            form = replace(form, flat=True, transform=self.given.transform)
            best = self.trials.start(self._model(form)).fit()
            if log:
                logged = replace(form, transform=log)
                form, best = self._tried(form, best, logged, STRONG_GAIN, afresh=True)
        if "noise" in self.given.unset and (column := noisier_along(best)):
            form, best = self._tried(form, best, replace(form, noise_along=column), NOISE_GAIN)
        return Choice(best, self.axis, gain)

    def _with_scale(self, form: Form, log: Transform | None) -> tuple[Form, Candidate]:
        """The first fit, of y or of its log.

        For series like those that set the priors, comparing the two scales at the priors' centres
        forecasts as well as fitting both.
        """
        logged, y = replace(form, transform=log), self.problem.y
        usual = len(y) <= LONG * TUNED_STEPS and y.max() < USUAL_RANGE * y.min()
        if log and self.is_series and usual:
            with suppress(InputError):
                own, other = (self.trials.start(self._model(each)) for each in (form, logged))
                if other.score > own.score - LOG_ALLOWANCE:
                    return logged, other.fit()
                return form, own.fit()
        if not (best := self.trials.attempt(self._model(form), twice=not self.is_series)):
            form = Form(form.transform)  # The table may be too large for a season.
            best = self.trials.start(self._model(form)).fit()
        if not log:
            return form, best
        needed = -LOG_ALLOWANCE if self.is_series else STRONG_GAIN
        return self._tried(form, best, replace(form, transform=log), needed, afresh=True)

    def _log_to_try(self, periods: tuple[float, ...]) -> Transform | None:
        """Values near zero rule the log out, unless they keep to a season, as closed days do."""
        log = open_transform(self.plain, self.problem)
        axis, y = self.axis, self.problem.y
        if (
            log
            and axis
            and self.is_series
            and log_compounds(axis.of(self.problem.rows) / axis.step, y)
        ):
            return None
        if not log or not log_overreaches(y):
            return log
        logged = self._as_seen_by(self.plain.changed(transform=log))
        regular = self.axis and Scales.of(logged, self.axis, periods).spread < MAX_LOG_SPREAD
        return log if regular else None

    def _price_of_terms(self) -> float:
        """What the terms must gain over a constant."""
        if not self.is_series:
            return PARAMETER_COST * (len(self.measured) + 2)
        sparse = self.problem.likelihood.spec.support.discrete and self.problem.y.min() == 0
        return SPARSE_PRICE if sparse else SERIES_PRICE

    def _with_heavy_tails(self, form: Form, best: Candidate) -> tuple[Form, Candidate]:
        """Noise that varies also gives large misses, and is the better account if it fits."""
        if not self.open_likelihood or not has_outliers(best):
            return form, best
        if "noise" in self.given.unset and noisier_along(best):
            return form, best
        heavy = replace(form, heavy_tails=True)
        return self._tried(form, best, heavy, NOISE_GAIN, afresh=True)

    def _gain_over_noise(self, form: Form, best: Candidate) -> float:
        problem, given = best.problem, self.given
        plain = given.noise is None and not (given.covariates or given.y_error or self.labels)
        if problem.likelihood.spec.conjugate and plain:  # White noise needs no optimiser.
            variance = np.mean((problem.y - problem.mean) ** 2)
            white = -len(problem) / 2 * (1 + np.log(2 * np.pi * variance))
            gain = float(best.optimum.log_likelihood - white)
            sloped = self.axis and self.is_series and has_short_trend(problem, self.axis)
            return max(gain, STRONG_GAIN) if sloped else gain
        flat = self.trials.attempt(self._model(replace(form, flat=True)))
        return best.score - flat.score if flat else np.inf

    def _without_idle_seasons(self, form: Form, best: Candidate) -> tuple[Form, Candidate]:
        for season in form.seasons:
            amplitude = f"{season[0]}.amplitude"
            silent = best.problem.vector(best.named | {amplitude: SILENT * best.named[amplitude]})
            loss = best.optimum.log_likelihood - best.engine.log_likelihoods(silent[None])[0]
            if loss < PLAINLY_NEEDED:
                fewer = replace(form, seasons=tuple(s for s in form.seasons if s != season))
                form, best = self._tried(form, best, fewer, -CALENDAR_GAIN)
        return form, best

    def _with_seasons(self, form: Form, best: Candidate) -> tuple[Form, Candidate]:
        while self.axis and len(form.seasons) < MAX_SEASONS:
            known = dict(form.seasons)
            if not (found := suggested(self.axis, best.conditioned, [*known.values()])):
                break
            cycle, count = found[0], sum(name.startswith(SEASON) for name in known)
            if self.is_series and cycle.log_tests and cycle.significance < MIN_SERIES_SIGNIFICANCE:
                break
            name = f"{SEASON}{count + 1}" if count else SEASON
            more = replace(form, seasons=(*form.seasons, (name, cycle.period)))
            if not (rival := self.trials.attempt(self._model(more), twice=not self.is_series)):
                break
            drift = rival.named[rival.problem.terms_of(name)[0].factors[1].lengthscales[0]]
            if not is_borne_out(cycle, rival.score - best.score, drift):
                break
            form, best = more, rival
        return form, best

    def _with_shape(self, form: Form, best: Candidate) -> tuple[Form, Candidate]:
        """Choose between additive and joint terms, then the smoothness, then try a line."""

        def priced(change: Form, gain: float = 0) -> tuple[Form, Candidate]:
            rival = self.trials.attempt(self._model(change), twice=True)
            extra = len(rival.problem.free) - len(best.problem.free) if rival else 0
            kept = preferred(best, rival, gain + PARAMETER_COST * extra)
            return (form if kept is best else change), kept

        if 1 < len(self.measured) <= MAX_ADDITIVE_INPUTS:
            form, best = priced(replace(form, joint=False, additive=True))
            form, best = priced(replace(form, joint=True, additive=True), SMOOTHNESS_GAIN)
        for radial in SMOOTHNESS[1:]:
            other = replace(form, radial=radial)
            form, best = self._tried(form, best, other, SMOOTHNESS_GAIN)
        return priced(replace(form, line=True), SMOOTHNESS_GAIN)

    def _tried(
        self, form: Form, best: Candidate, change: Form, gain: float, *, afresh: bool = False
    ) -> tuple[Form, Candidate]:
        near, twice = (None, not self.is_series) if afresh else (best.named, False)
        kept = preferred(best, self.trials.attempt(self._model(change), near, twice=twice), gain)
        return (form if kept is best else change), kept

    def _model(self, form: Form) -> Model:
        model = self.plain.changed(transform=form.transform)
        terms: dict[str, Kernel] = {}
        if form.heavy_tails:
            model = model.changed(likelihood=Likelihood.STUDENT_T)
        if form.noise_along:
            model = model.changed(noise=Varying((form.noise_along,)))
        if form.flat or not self.measured:
            return model.changed(kernel=self._named({LEVEL: constant()}))
        if self.axis and (self.is_series or form.seasons):
            seasons = dict(form.seasons)
            scales = Scales.of(self._as_seen_by(model), self.axis, (*seasons.values(),))
            terms, noise = series_terms(self.axis, scales, seasons)
            if self.is_series:
                model = _with_noise(model, noise)
        if not self.is_series:
            terms = self._surface(form) | {name: terms[name] for name, _ in form.seasons}
        if form.own_curves:
            terms[OWN] = group(*self.labels) * matern32(*self.measured)
        return model.changed(kernel=self._named(terms))

    def _surface(self, form: Form) -> dict[str, Kernel]:
        terms: dict[str, Kernel] = {TREND: linear(*self.measured)} if form.line else {}
        if form.additive:
            terms |= {_term_name(SMOOTH, self.measured, x): form.radial(x) for x in self.measured}
        if form.joint:
            terms[JOINT if len(self.measured) > 1 else SMOOTH] = form.radial(*self.measured)
        return terms

    def _named(self, terms: dict[str, Kernel]) -> Kernel:
        """The sum of these terms and of each label's offsets."""
        terms = terms | {_term_name(OFFSET, self.labels, x): group(x) for x in self.labels}
        named: list[Kernel] = [term.named(name) for name, term in terms.items()]
        return reduce(Kernel.__add__, named)

    def _as_seen_by(self, model: Model) -> Problem:
        """The rows under a model's transform and likelihood, without binding them again."""
        problem = replace(self.problem, likelihood=model.likelihood)
        if model.transform == problem.response.transform:
            return problem
        response = replace(problem.response, transform=model.transform)
        return replace(problem, response=response, y=response.forward(problem.y))


def _with_noise(model: Model, size: Prior | float) -> Model:
    """Give the noise a prior or a value, if the model has noise and the user has not sized it."""
    if isinstance(model.noise, Varying):
        return model.changed(noise=replace(model.noise, level=model.noise.level or size))
    fitted = model.noise is None and "noise" in model.likelihood.spec.settings
    return model.changed(noise=size) if fitted else model


def _term_name(kind: str, columns: list[str], column: str) -> str:
    """Such as "smooth_age", or "smooth_2" for a column whose name could not name a term."""
    name = f"{kind}_{column}"
    return name if column.isidentifier() else f"{kind}_{columns.index(column) + 1}"
