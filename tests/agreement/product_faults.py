"""Faults that are planted in the product itself, and must not get through a whole `check`.

The limits on PyMC's sizes are scaled down, so that a few hundred rows take a large table's route.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from unittest.mock import patch

import numpy as np

import gpbayes as gb
from gpbayes.api import engines, joint, pairing, predictions, runs, totals
from gpbayes.closed_form import ClosedFormEngine, prediction
from gpbayes.effects import importance, slopes
from gpbayes.pymc_engine import engine as gaussian
from gpbayes.pymc_engine.hsgp import adapt
from gpbayes.pymc_engine.latent import engine as latent
from gpbayes.pymc_engine.whole_table import blocks, layout
from gpbayes.pymc_engine.whole_table import engine as whole
from gpbayes.tables.response import Response
from tests.agreement.wrappers import remembering

LARGE = 200  # Rows past which the faults of size bite.
SMALL_LIMITS = (
    (gaussian, "MAX_AUTO_MARGINAL_ROWS", 100),
    (gaussian, "SUBSET_ROWS", 50),
    (latent, "MAX_AUTO_LATENT_ROWS", 100),
    (latent, "SUBSET_ROWS", 30),
    (pairing, "WITNESS_ROWS", 40),
    (adapt, "PILOT_ROWS", 40),
    (adapt, "SURVEY_FUNCTIONS", 60),
    (runs, "assess", lambda *_, **__: None),  # Findings play no part in the verdict.
)
IN_BLOCKS = (
    (whole, "MAX_EXACT_INPUTS", 100),
    (whole, "MAX_INPUTS_INSTEAD_OF_BLOCKS", 100),
    (blocks, "BLOCK_ROWS", 60),
    (blocks, "NEIGHBOURS", 60),
    (layout, "RANK", 30),
    ("gpbayes.agreement.delivered.procedure", "MAX_TABLE_SECONDS", 0),
)


@dataclass(frozen=True, eq=False)
class Scene:
    """A model and its table. PyMC's fits of it are shared by all the faults."""

    model: gb.Model
    table: dict
    limits: tuple = ()
    options: dict = field(default_factory=dict)
    fitted: dict = field(default_factory=dict)

    def check(self, *patches, seed=0, **options):
        with ExitStack() as stack:
            for owner, name, value in (*SMALL_LIMITS, *self.limits, *patches):
                dotted = isinstance(owner, str)
                made = (
                    patch(f"{owner}.{name}", value) if dotted else patch.object(owner, name, value)
                )
                stack.enter_context(made)
            stack.enter_context(patch.object(pairing, "pymc_engine", self._pymc))
            return gb.check(self.model, self.table, seed=seed, jobs=1, **self.options, **options)

    def _pymc(self, problem, *arguments):
        if len(problem) not in self.fitted:
            self.fitted[len(problem)] = remembering(engines.pymc_engine(problem, *arguments))
        return self.fitted[len(problem)]


def _series(rows, seed):
    rng, x = np.random.default_rng([seed, rows]), np.arange(float(rows))
    return rng, x, np.sin(x / 6) + 0.5 * np.cos(x * np.pi / 2)


@cache
def terms(seed):
    rng, x, f = _series(40, seed)
    kernel = {
        "trend": "rbf(lengthscale=8)",
        "season": "periodic(period=4, lengthscale=1, amplitude=0.5)",
    }
    table = {"x": x, "y": 20 + f + rng.normal(0, 0.3, 40)}
    return Scene(gb.Model("x", "y", kernel, noise=0.3), table, options={"horizon": 12})


@cache
def amounts(seed):
    rng, x, f = _series(30, seed)
    model = gb.Model("x", "y", "matern32(lengthscale=5, amplitude=1)", 0.5, transform="log1p")
    y = np.expm1(0.7 + f + rng.normal(0, 0.5, 30)).clip(0)
    return Scene(model, {"x": x, "y": y}, options={"horizon": 5})


@cache
def counts(seed):
    rng, x, f = _series(30, seed)
    kernel, people = "matern52(lengthscale=6, amplitude=1.5)", rng.uniform(50, 150, 30)
    model = gb.Model("x", "y", kernel, likelihood="poisson", exposure="people", mean=-4)
    return Scene(model, {"x": x, "people": people, "y": rng.poisson(people * np.exp(2.5 * f - 4))})


@cache
def labels(seed):
    rng, x, f = _series(40, seed)
    model = gb.Model("x", "y", "rbf(lengthscale=8, amplitude=1.5)", likelihood="bernoulli", mean=0)
    return Scene(model, {"x": x, "y": 1 * (rng.logistic(size=40) < 2 * f)})


@cache
def hsgp(seed):
    rng, x, _ = _series(300, seed)
    table = {"x": x, "y": np.sin(x / 30) + rng.normal(0, 0.3, 300)}
    return Scene(gb.Model("x", "y", "rbf(lengthscale=40, amplitude=1)"), table)


@cache
def subset(seed, limits=()):
    rng, x, f = _series(300, seed)
    table = {"x": x, "y": f + rng.normal(0, 0.3, 300)}
    return Scene(gb.Model("x", "y", "matern12(lengthscale=8, amplitude=0.8)"), table, limits)


def blockwise(seed):
    return subset(seed, IN_BLOCKS)


@cache
def many_counts(seed):
    rng, x, f = _series(300, seed)
    kernel = "matern32(lengthscale=6, amplitude=1)"
    model = gb.Model("x", "y", kernel, likelihood="poisson", mean=2)
    return Scene(model, {"x": x, "y": rng.poisson(np.exp(2 + f))})


@cache
def doses(seed):
    rng, x, f = _series(30, seed)
    dose, age = rng.lognormal(3, 0.5, 30), rng.uniform(0, 6, 30)
    kernel = "matern32('x', 'age', lengthscale=5, amplitude=1)"
    model = gb.Model(y="y", kernel=kernel, noise=0.3, covariates="log(dose)")
    y = f + np.sin(age / 2) + np.log(dose) + rng.normal(0, 0.3, 30)
    return Scene(model, {"x": x, "age": age, "dose": dose, "y": y}, options={"exceeds": 3.5})


@cache
def counted_doses(seed):
    table, rng = doses(seed).table, np.random.default_rng(seed)
    kernel = "rbf('x', lengthscale=5, amplitude=1)"
    model = gb.Model(y="y", kernel=kernel, likelihood="poisson", covariates="log(dose)")
    return Scene(model, table | {"y": rng.poisson(np.exp(table["y"] - 2))})


SCENES = (
    terms,
    doses,
    counted_doses,
    amounts,
    counts,
    labels,
    hsgp,
    subset,
    blockwise,
    many_counts,
)


@dataclass(frozen=True)
class ProductFault:
    name: str
    scene: Callable
    plant: tuple  # An owner, the name of its attribute, and the faulty replacement.
    says: str  # What the reasons should contain.

    def run(self, seed=0):
        return self.scene(seed).check(self.plant, seed=seed).comparison


def after(owner, name, change):
    """Change what a function returns: `change(result, *arguments)`."""
    sound = getattr(owner, name)
    return owner, name, lambda *given, **named: change(sound(*given, **named), *given)


def columns(owner=predictions, past=0, rows=slice(None), **changes):
    """Change columns of the tables that a module frames, if they have over `past` rows."""

    def changed(table, *_):
        if len(table) > past:
            for name, values in {name: change(table) for name, change in changes.items()}.items():
                table.iloc[rows, table.columns.get_loc(name)] = np.asarray(values)[rows]
        return table

    return after(owner, "framed", changed)


def stretched(factor, of=""):
    """Changes that widen an interval about its median."""
    return {
        of + end: lambda t, end=end: t[of + "median"] + factor * (t[of + end] - t[of + "median"])
        for end in ("lower", "upper")
    }


def of_components(**changes):
    def changed(prediction, _, __, query):
        if query.component is None:
            return prediction
        new = {name: change(prediction.function) for name, change in changes.items()}
        return replace(prediction, function=replace(prediction.function, **new))

    return after(ClosedFormEngine, "predict", changed)


def when_large(method, change):
    return after(
        ClosedFormEngine,
        method,
        lambda result, engine, *_: change(result) if len(engine.problem) > LARGE else result,
    )


def _loses_y():
    """The engine computes as if y were constant from some row on."""
    build = ClosedFormEngine.__init__

    def faulty(self, problem, *arguments, **named):
        y = np.where(np.arange(len(problem)) < LARGE, problem.y, np.median(problem.y).round())
        build(self, replace(problem, y=y), *arguments, **named)
        self.problem = problem

    return ClosedFormEngine, "__init__", faulty


def _narrow(prediction):
    function = replace(prediction.function, variance=0.64 * prediction.function.variance)
    return replace(prediction, function=function)


def _independent_rows(drawn, *_):
    shuffle = np.random.default_rng(0).permuted
    observation = None if drawn.observation is None else shuffle(drawn.observation, axis=0)
    return replace(drawn, function=shuffle(drawn.function, axis=0), observation=observation)


def _other_level():
    predict = ClosedFormEngine.predict

    def faulty(self, draws, query):
        return predict(self, draws, replace(query, level=query.level and 0.93))

    return ClosedFormEngine, "predict", faulty


def _totals_without_exposure():
    sound = totals.totals_table

    def faulty(engine, draws, targets, *rest):
        rows = replace(targets.rows, exposure=np.ones(len(targets)))
        return sound(engine, draws, replace(targets, rows=rows), *rest)

    return "gpbayes.api.delivery", "totals_table", faulty


def _shifted(draws):
    logs = np.log(draws.values)
    return replace(draws, values=np.exp(logs + 1.5 * logs.std(axis=1)))


def _lowest_half(draws, *_):
    return draws.take(np.argsort(draws.flat[:, 0])[: len(draws.flat) // 2])


def _slopes_times(factor):
    def scaled(stencil, problem, asked, named, x):
        return [(weight * factor(problem, asked, x), rows) for weight, rows in stencil]

    return after(joint, "central_difference", scaled)


def _long_difference(*arguments):
    with patch.multiple(slopes, STEP=0.5, ROUGH_STEP=0.5):
        return slopes.central_difference(*arguments)


def _per_log(problem, asked, x):
    """The chain rule is forgotten for a column whose log is the covariate."""
    return np.exp(x[:, len(problem.encoding.inputs)]) if asked.slope == "dose" else 1


def _one_off(t):
    return t["mean"] + 2 * t["sd"]


PRODUCT_FAULTS = (
    # Intervals and the other columns.
    ProductFault("93% intervals", terms, _other_level(), "of the"),
    ProductFault("intervals 8% too wide", terms, columns(**stretched(1.08)), "prediction"),
    ProductFault(
        "observation's interval too narrow",
        terms,
        columns(**stretched(0.9, "obs_")),
        "new observation's",
    ),
    ProductFault(
        "function's upper for the observation's",
        terms,
        columns(obs_upper=lambda t: t.upper),
        "new observation's",
    ),
    ProductFault(
        "median off", terms, columns(median=lambda t: t["median"] + 0.2 * t.sd), "the median"
    ),
    ProductFault(
        "last row of the forecast", terms, columns(rows=slice(-1, None), mean=_one_off), "the mean"
    ),
    ProductFault(
        "one inner row",
        terms,
        columns(rows=slice(17, 18), obs_sd=lambda t: 1.5 * t.obs_sd),
        "observation's sd",
    ),
    ProductFault(
        "blank interval", terms, columns(rows=slice(9, 10), lower=lambda t: np.nan * t.sd), "nan"
    ),
    ProductFault(
        "half of the posterior stored", terms, after(runs, "shuffled", _lowest_half), "stored draws"
    ),
    # Components and totals.
    ProductFault(
        "mean added to a term", terms, of_components(mean=lambda f: f.mean + 20), "of the term"
    ),
    ProductFault(
        "term's sd too small",
        terms,
        of_components(variance=lambda f: 0.8 * f.variance),
        "of the term",
    ),
    ProductFault(
        "totals of independent rows",
        terms,
        after(ClosedFormEngine, "joint_draws", _independent_rows),
        "of the total",
    ),
    ProductFault(
        "total's interval too wide", terms, columns(totals, **stretched(1.3)), "of the total"
    ),
    # Slopes, risks and the ranking of inputs.
    ProductFault("slopes 10% too steep", terms, _slopes_times(lambda *_: 1.1), "slope along x"),
    ProductFault(
        "slope over a long step",
        doses,
        (joint, "central_difference", _long_difference),
        "slope along",
    ),
    ProductFault("slope per log", doses, _slopes_times(_per_log), "slope along dose"),
    ProductFault("log rate's slope halved", counts, _slopes_times(lambda *_: 0.5), "slope along x"),
    ProductFault(
        "risks shrunk to a half",
        doses,
        after(prediction, "_above", lambda p, *_: 0.05 + 0.9 * p),
        "exceedance probability",
    ),
    ProductFault(
        "risks a row late",
        doses,
        after(
            runs, "prediction_table", lambda t, *_: t.assign(p_exceeds=t.p_exceeds.shift().bfill())
        ),
        "exceedance probability of the prediction",
    ),
    ProductFault(
        "threshold without its 1 +",
        amounts,
        (predictions, "on_fitted_scale", lambda _, value: np.log(value)),
        "exceedance probability",
    ),
    ProductFault(
        "probability's threshold left as it is",
        labels,
        (predictions, "on_fitted_scale", lambda _, value: value),
        "exceedance probability",
    ),
    ProductFault(
        "total's risk of falling short",
        terms,
        after(totals, "with_exceedance", lambda t, *_: t.assign(p_exceeds=1 - t.p_exceeds)),
        "exceedance probability of the total",
    ),
    ProductFault(
        "shares of the sd", doses, after(importance, "_total_effect", lambda s, *_: s**0.5), "share"
    ),
    ProductFault(
        "shares' intervals halved",
        doses,
        after(importance, "_total_effect", lambda s, *_: (s + s.mean()) / 2),
        "share of variance",
    ),
    ProductFault(
        "log rate's shares halved",
        counted_doses,
        after(importance, "_total_effect", lambda s, *_: s / 2),
        "share of variance",
    ),
    # Back-transformed values.
    ProductFault(
        "median for the mean",
        amounts,
        columns(obs_mean=lambda t: t.obs_median),
        "observation's mean",
    ),
    ProductFault(
        "exp for expm1", amounts, after(Response, "inverse", lambda y, *_: y + 1), "engines differ"
    ),
    ProductFault(
        "no floor at zero", amounts, (Response, "inverse", lambda _, z: np.expm1(z)), "lower"
    ),
    ProductFault("sd of the log", amounts, columns(sd=lambda t: t.sd / (1 + t["mean"])), "the sd"),
    ProductFault("every mean blank", terms, columns(mean=lambda t: np.nan * t.sd), "the mean"),
    # Counts.
    ProductFault("rate's sd times 0.8", counts, columns(sd=lambda t: 0.8 * t.sd), "the sd"),
    ProductFault(
        "count's mean times 10",
        counts,
        columns(obs_mean=lambda t: 10 * t.obs_mean),
        "observation's mean",
    ),
    ProductFault("rate's interval times 3", counts, columns(**stretched(3)), "prediction"),
    ProductFault(
        "count's interval times 3",
        counts,
        columns(obs_upper=lambda t: 3 * t.obs_upper),
        "new observation's",
    ),
    ProductFault(
        "huge mean at the zeros",
        counts,
        columns(mean=lambda t: t["mean"].where(t.obs_median > 0, 3.7e8)),
        "the mean",
    ),
    ProductFault(
        "lowest rates halved",
        counts,
        columns(upper=lambda t: t.upper.where(t.obs_median > 0, t.upper / 2)),
        "prediction",
    ),
    ProductFault("totals without exposure", counts, _totals_without_exposure(), "of the total"),
    # Labels.
    ProductFault(
        "probabilities shrunk to a half",
        labels,
        columns(mean=lambda t: 0.1 + 0.8 * t["mean"]),
        "the mean",
    ),
    ProductFault(
        "symmetric interval", labels, columns(lower=lambda t: t["mean"] - 1.96 * t.sd), "prediction"
    ),
    ProductFault(
        "label's sd is the probability's",
        labels,
        columns(obs_sd=lambda t: t.sd),
        "observation's sd",
    ),
    # Beside HSGP.
    ProductFault("y lost past some row, beside HSGP", hsgp, _loses_y(), "differ"),
    ProductFault("sd 5% too wide, beside HSGP", hsgp, columns(sd=lambda t: 1.05 * t.sd), "the sd"),
    ProductFault(
        "variances wrong when large, beside HSGP", hsgp, when_large("predict", _narrow), "variance"
    ),
    # Large tables, whose posterior is compared on a subset.
    ProductFault("y lost past some row", subset, _loses_y(), "log marginal likelihood"),
    ProductFault(
        "k-hat of 1.5 when large",
        subset,
        when_large("sample", lambda d: replace(d, k_hat=1.5)),
        "k-hat of 1.50",
    ),
    ProductFault("draws shifted when large", subset, when_large("sample", _shifted), "sd apart"),
    ProductFault(
        "optimiser stops when large",
        subset,
        when_large("optimise", lambda o: replace(o, converged=False)),
        "did not converge",
    ),
    ProductFault(
        "one row of a long table",
        subset,
        columns(past=LARGE, rows=slice(257, 258), mean=_one_off),
        "x = 257",
    ),
    ProductFault(
        "y lost past some row, in blocks", blockwise, _loses_y(), "log marginal likelihood"
    ),
    ProductFault(
        "variances wrong when large, in blocks",
        blockwise,
        when_large("predict", _narrow),
        "predictive sd",
    ),
    ProductFault(
        "long table's intervals, in blocks",
        blockwise,
        columns(past=LARGE, **stretched(1.2)),
        "predicted again",
    ),
    ProductFault("counts lost past some row", many_counts, _loses_y(), "predictive mean"),
    ProductFault(
        "long table's counts",
        many_counts,
        columns(past=LARGE, obs_mean=lambda t: 1.3 * t.obs_mean),
        "predicted again",
    ),
)
