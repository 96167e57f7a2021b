"""The catalogue of planted faults. Each can be planted in either engine."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpbayes.agreement import compare
from gpbayes.records.comparison import Level, Status
from gpbayes.records.engine import Draws
from gpbayes.spec.kernels import Kind
from gpbayes.spec.priors import Gamma, OnVariance
from gpbayes.tables.problem import KernelFactor, Parameter, Role, Term
from tests.agreement.stages import aliased, build, plain, rich
from tests.agreement.wrappers import (
    Wrapped,
    after,
    as_chains,
    climbing,
    computing_as,
    misreading,
    moving_draws,
    predicting,
    tilting,
)

EAST, NORTH = "field.lengthscale[east]", "field.lengthscale[north]"


@dataclass(frozen=True)
class Fault:
    name: str
    plant: Callable  # From a sound engine to a faulty one.
    says: str  # What the reasons should contain.
    level: Level = Level.IDENTITY  # The first that should not pass.
    verdict: Status = Status.FAIL
    stage: Callable = rich

    def run(self, culprit, seed=0):
        """Compare the engines with this fault in one of them."""
        stage = self.stage(seed)

        def planted(name, engine):
            return self.plant(engine) if name == culprit else engine

        return compare(
            stage.problem,
            planted("closed_form", stage.closed_form),
            planted("pymc", stage.pymc),
            seed=seed,
            rebuild=lambda problem: planted("closed_form", build("closed_form", problem)),
            rebuild_other=lambda problem: planted("pymc", build("pymc", problem)),
        )


def first_trouble(comparison):
    """The level of the first check that decided a verdict other than pass."""
    deciding = (c for c in comparison.checks if c.status is comparison.verdict is not Status.PASS)
    return next((check.level for check in deciding), None)


def values(name, change, says):
    return Fault(name, lambda engine: misreading(engine, change), says)


def form(name, change, says):
    def plant(engine):
        return computing_as(engine, build(engine.name, change(engine.problem)))

    return Fault(name, plant, says)


def densities(name, change, says, **expected):
    return Fault(name, lambda engine: after(engine, "evaluate", change), says, **expected)


def predictions(name, says, **changes):
    return Fault(name, lambda engine: predicting(engine, **changes), says)


def posterior(name, plant, says, stage=plain):
    return Fault(name, plant, says, Level.POSTERIOR, stage=stage)


def unconverged(name, method, change, says):
    """Trying again gives the same result, as it does once an engine's budget is spent."""

    def plant(engine):
        faulty, results = getattr(after(engine, method, change), method), []

        def once(*given):
            if not results:
                results.append(faulty(*given))
            return results[0]

        return Wrapped(engine, **{method: once})

    return Fault(name, plant, says, Level.SAMPLING, Status.INCONCLUSIVE, plain)


def _field(problem, change):
    field, season = problem.terms
    return replace(problem, terms=(replace(field, factors=change(field.factors[0])), season))


def _l1(factor):
    pairs = zip(factor.columns, factor.lengthscales, strict=True)
    return tuple(KernelFactor(Kind.MATERN12, (column,), (name,)) for column, name in pairs)


def _priors(problem, change):
    parameters = [replace(p, prior=change(p)) for p in problem.parameters]
    return replace(problem, parameters=tuple(parameters))


def _scale_for_rate(parameter):
    prior = parameter.prior
    return Gamma(prior.alpha, 1 / prior.beta) if isinstance(prior, Gamma) else prior


def _prior_on_variance(parameter):
    return OnVariance(parameter.prior) if parameter.name == "noise" else parameter.prior


def _noise_everywhere(problem):
    """K + noise², with the identity matrix forgotten."""
    *others, noise = problem.parameters
    if noise.value == 0:
        return problem
    offset = replace(noise, name="offset", role=Role.AMPLITUDE)
    return replace(
        problem,
        parameters=(*others, offset, Parameter("noise", Role.NOISE, value=0.0)),
        terms=(*problem.terms, Term("offset", "offset", (KernelFactor(Kind.CONSTANT),))),
    )


def _each_draw(engine, draws, query):
    return [engine.predict(Draws.point(values), query) for values in draws.flat]


def _without_spread(engine):
    def averaged(prediction, draws, query):
        parts = _each_draw(engine, draws, query)
        variance = draws.weights @ [part.function.variance for part in parts]
        return replace(prediction, function=replace(prediction.function, variance=variance))

    return after(engine, "predict", averaged)


def _unweighted(engine):
    def predict(draws, query):
        return engine.predict(replace(draws, log_weights=None), query)

    return Wrapped(engine, predict=predict)


def _last_chunk_lost(engine):
    """Draws are summed in chunks of three, and a short last chunk is counted but not added."""

    def lost(prediction, draws, _):
        share = max(len(draws.flat) // 3 * 3 / len(draws.flat), len(draws.flat) < 3)
        function = replace(prediction.function, mean=prediction.function.mean * share)
        return replace(prediction, function=function)

    return after(engine, "predict", lost)


def _mean_not_restored(engine):
    return predicting(engine, function=lambda p: {"mean": p.function.mean - engine.problem.mean})


def _without_two_pi(engine):
    constant = len(engine.problem) * np.log(2 * np.pi) / 2
    return after(
        engine, "evaluate", lambda d, _: replace(d, log_likelihood=d.log_likelihood + constant)
    )


def _raises(*_):
    raise np.linalg.LinAlgError("the matrix is not positive definite")


def _stuck(draws, *_):
    chains = as_chains(draws)
    frozen = chains.values.copy()
    frozen[2] = frozen[2, 0]
    return replace(chains, values=frozen)


def _diverging(draws, *_):
    chains = as_chains(draws)
    steps = np.arange(len(chains.flat)).reshape(chains.values.shape[:2])
    return replace(chains, stats={"diverging": steps % 50 == 0})


def _shuffled(engine):
    """Each parameter is drawn from its own marginal, as a mean-field method would."""

    def shuffle(draws, _, seed):
        chains = as_chains(draws)
        return replace(chains, values=np.random.default_rng(seed).permuted(chains.values, axis=1))

    return after(engine, "sample", shuffle)


def _alias(mode):
    return 1 / (1 - 1 / mode)


def _lesser_mode(engine):
    """Two periods fit alike, and the prior makes one of them lower."""
    return climbing(engine, lambda d, _: d.log_likelihood + d.log_prior, start=_alias)


FAULTS = (
    values(
        "periodic lengthscale off by two",
        lambda named: {"season.lengthscale": named["season.lengthscale"] / 2},
        "periodic lengthscale is",
    ),
    values("noise variance for sd", lambda n: {"noise": n["noise"] ** 0.5}, "noise is"),
    values(
        "amplitude variance for sd",
        lambda n: {name: n[name] ** 0.5 for name in ("field.amplitude", "season.amplitude")},
        "amplitude is",
    ),
    values(
        "lengthscale off by root two",
        lambda n: {name: n[name] * 2**0.5 for name in (EAST, NORTH)},
        "√2",
    ),
    values("dropped input column", lambda n: {NORTH: 1e30}, '"north" is ignored'),
    values("swapped lengthscales", lambda n: {EAST: n[NORTH], NORTH: n[EAST]}, "are swapped"),
    values(
        "absolute jitter of 1e-6 on small y",
        lambda n: {"noise": (n["noise"] ** 2 + 1e-6) ** 0.5},
        "absolute jitter of 1e-06",
    ),
    values(
        "absolute jitter of 1e-10 on small y",
        lambda n: {"noise": (n["noise"] ** 2 + 1e-10) ** 0.5},
        "absolute jitter of 1e-10",
    ),
    values(
        "single precision",
        lambda n: {name: float(np.float32(value)) for name, value in n.items()},
        "rounding explains",
    ),
    form(
        "wrong Matern order",
        lambda p: _field(p, lambda factor: (replace(factor, kind=Kind.MATERN32),)),
        "matern12 is replaced by matern32",
    ),
    form("L1 distance", lambda p: _field(p, _l1), "distance is L1"),
    form("dropped mean", lambda p: replace(p, mean=0.0), "mean is dropped"),
    form("noise added to every entry", _noise_everywhere, "every entry"),
    form(
        "scale for rate in a prior",
        lambda p: _priors(p, _scale_for_rate),
        "in place of the rate",
    ),
    form("prior on the variance", lambda p: _priors(p, _prior_on_variance), "prior of noise"),
    densities(
        "Jacobian in the log prior",
        lambda d, values: replace(d, log_prior=d.log_prior + np.log(values).sum()),
        "includes the Jacobian",
    ),
    densities(
        "gradient wrong by 1% in one parameter",
        lambda d, _: replace(d, gradient=d.gradient * [1, 1, 1, 1.01, 1, 1]),
        "in season.lengthscale is wrong",
    ),
    densities("NaN gradient", lambda d, _: replace(d, gradient=d.gradient * np.nan), "nan"),
    Fault("likelihood without its constant", _without_two_pi, "2π term"),
    Fault("mean not restored in predictions", _mean_not_restored, "leave out the mean"),
    predictions(
        "noise missing from the predictive variance",
        "leaves the noise out",
        observation=lambda p: {"variance": p.function.variance},
    ),
    predictions(
        "noise in the function's variance",
        "adds the noise to the function",
        function=lambda p: {"variance": p.observation.variance},
    ),
    predictions(
        "predictive sd for variance",
        "is the other's sd",
        function=lambda p: {"variance": p.function.sd},
    ),
    predictions("NaN predictions", "nan", function=lambda p: {"mean": p.function.mean * np.nan}),
    Fault("mixture without the spread of its means", _without_spread, "spread of their means"),
    Fault("mixture without its weights", _unweighted, "ignores the weights"),
    Fault(
        "prediction that raises",
        lambda engine: Wrapped(engine, predict=_raises),
        "LinAlgError",
        verdict=Status.INCONCLUSIVE,
    ),
    Fault(
        "Jacobian in the MAP",
        lambda e: climbing(e, lambda d, v: d.log_likelihood + d.log_prior + np.log(v).sum()),
        "includes the Jacobian",
        Level.OPTIMUM,
        stage=plain,
    ),
    Fault(
        "maximum likelihood for MAP",
        lambda engine: climbing(engine, lambda d, _: d.log_likelihood),
        "still rises",
        Level.OPTIMUM,
        stage=plain,
    ),
    Fault(
        "optimiser in a lesser mode",
        _lesser_mode,
        "missed the highest mode",
        Level.OPTIMUM,
        Status.INCONCLUSIVE,
        aliased,
    ),
    posterior(
        "posterior 30% too narrow",
        lambda engine: moving_draws(engine, lambda logs, mean, _: mean + 0.7 * (logs - mean)),
        "narrower",
    ),
    posterior(
        "one parameter shifted by a quarter of its sd",
        lambda engine: moving_draws(engine, lambda logs, _, sd: logs + [0.25, 0, 0] * sd),
        "shifted",
    ),
    posterior(
        "missing Jacobian in the sampler",
        lambda engine: tilting(engine, lambda values: -np.log(values).sum(axis=-1)),
        "without the Jacobian",
    ),
    posterior(
        "draws of the noise variance",
        lambda engine: moving_draws(engine, lambda logs, *_: logs * [1, 1, 2]),
        "a variance",
    ),
    posterior("correlations lost", _shuffled, "correlation of lengthscale and amplitude"),
    posterior(
        "missed mode",
        lambda engine: tilting(engine, lambda values: np.where(values[..., 0] > 2, 0, -np.inf)),
        "missed a mode",
        aliased,
    ),
    Fault(
        "last chunk of draws lost",
        _last_chunk_lost,
        "predictive mean",
        Level.PREDICTION,
        stage=plain,
    ),
    unconverged("stuck chain", "sample", _stuck, "chain 3 is stuck"),
    unconverged(
        "too few draws", "sample", lambda d, *_: Draws(as_chains(d).values[:, :40], "nuts"), "ESS"
    ),
    unconverged("divergences", "sample", _diverging, "diverged"),
    unconverged(
        "optimiser stopped early",
        "optimise",
        lambda optimum, _: replace(optimum, converged=False, message="out of iterations"),
        "did not converge",
    ),
)
