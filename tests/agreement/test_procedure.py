"""The rules of the verdict, on engines whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest

from gpbayes.agreement import Advice, Scope, Witness, compare
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.comparison import Level, Quantity, Restrictions, Status
from gpbayes.records.engine import Approximation, Draws, Prediction, Predictive, Query
from gpbayes.spec.errors import InputError
from gpbayes.spec.model import Model
from gpbayes.tables.bind import bind
from tests.agreement.toy import PROBLEM, SD, TABLE, Toy
from tests.agreement.wrappers import (
    Wrapped,
    after,
    approximating,
    misreading,
    only,
    predicting,
    remembering,
)

BASIS = Approximation("HSGP", "40 functions")


def against(other, reference=None, **options):
    return compare(PROBLEM, reference or Toy("ours"), other, **{"seed": 1, **options})


def theirs(*shifts):
    return Toy("theirs", markov=True, shifts=shifts or (0.0,))


def said(comparison):
    return " ".join(comparison.reasons)


def test_equal_engines_pass_with_one_set_of_draws_each():
    reference, other, stages = Toy("ours"), theirs(), []
    comparison = against(other, reference, progress=stages.append)
    assert comparison.headline == "The implementations agree."
    assert comparison.levels == tuple(Level)
    assert [ess for ess, _ in reference.calls + other.calls] == [4000, 1000]
    assert list(comparison.fits) == ["ours", "theirs"]
    assert all(fit.map and fit.draws for fit in comparison.fits.values())
    assert "Sampling with theirs" in stages


def test_a_seed_decides_every_check():
    assert against(theirs()).checks == against(theirs()).checks
    assert against(theirs()).checks != against(theirs(), seed=2).checks


def test_a_difference_that_fresh_draws_do_not_repeat_is_no_failure():
    reference, other = Toy("ours"), theirs(0.5, 0.0)
    assert against(other, reference).verdict is Status.PASS
    assert len({seed for _, seed in reference.calls + other.calls}) == 4


def test_a_difference_that_keeps_changing_sign_is_never_confirmed():
    assert against(theirs(0.5, -0.5, 0.5, -0.5)).verdict is Status.INCONCLUSIVE


@pytest.mark.parametrize("seed", range(5))
def test_a_shift_of_a_quarter_sd_fails(seed):
    comparison = against(theirs(0.25), seed=seed)
    assert comparison.headline == "The implementations differ, first at the posterior level."


def test_too_few_draws_for_evidence_are_drawn_again():
    other = theirs(0.0)
    short = Wrapped(other, sample=lambda ess, seed: other.sample(ess * 0.3, seed))
    assert against(short).verdict is Status.PASS
    assert len(other.calls) > 1


def test_an_identity_failure_stops_before_the_other_engine_samples():
    other = theirs()
    comparison = against(misreading(other, lambda named: {"noise": named["noise"] * 1.0001}))
    assert comparison.verdict is Status.FAIL
    assert not other.calls
    assert comparison.fits["ours"].draws


def test_a_witness_that_differs_fails_the_comparison_by_name():
    wrong = misreading(theirs(), lambda named: {"lengthscale": named["lengthscale"] / 2})
    comparison = against(theirs(), witnesses=[Witness("untuned", PROBLEM, Toy("ours"), wrong)])
    assert comparison.verdict is Status.FAIL
    assert "ours matches untuned if the matern52 lengthscale is halved." in comparison.reasons


def test_a_subset_is_in_the_headline():
    comparison = against(theirs(), scope=Scope(12_000))
    assert comparison.headline == (
        "The implementations agree. The posteriors were compared on a subset, 10 of 12,000 rows."
    )
    assert comparison.rows_checked == 10


def test_a_fault_at_the_rows_asked_for_is_seen():
    def far_off(prediction, _, query):
        mean = prediction.function.mean + (query.rows.x[:, 0] > 50)
        return replace(prediction, function=replace(prediction.function, mean=mean))

    other = after(theirs(), "predict", far_off)
    assert against(other).verdict is Status.PASS
    asked = PROBLEM.encoding.rows(np.linspace(10, 60, 5000)[:, None])
    assert "x = " in against(other, asked=asked).reasons[0]


@pytest.mark.parametrize("method", ["evaluate", "optimise", "sample", "predict"])
@pytest.mark.parametrize("side", ["reference", "other"])
def test_an_engine_that_raises_is_inconclusive(method, side):
    engines = {"reference": Toy("ours"), "other": theirs()}
    engines[side] = Wrapped(engines[side], **{method: lambda *_: 1 / 0})
    comparison = against(**engines)
    assert comparison.verdict is Status.INCONCLUSIVE
    assert f"could not {method} (ZeroDivisionError" in comparison.reasons[0]


def test_bad_input_stays_bad_input():
    def refuse(*_):
        raise InputError("Too large.")

    with pytest.raises(InputError):
        against(Wrapped(theirs(), sample=refuse))


@pytest.mark.parametrize(
    ("method", "spoil"),
    [
        ("evaluate", lambda d, _: replace(d, log_likelihood=np.nan)),
        ("evaluate", lambda d, _: replace(d, log_prior=-np.inf)),
        ("evaluate", lambda d, _: replace(d, gradient=d.gradient[:1])),
        ("evaluate", lambda d, _: replace(d, log_likelihood=d.log_likelihood + 1, condition=1e30)),
        ("optimise", lambda o, _: replace(o, values=o.values * np.nan)),
        ("sample", lambda d, *_: replace(d, values=d.values * [1, np.nan, 1])),
        ("sample", lambda d, *_: replace(d, values=np.log(d.values))),
        ("sample", lambda d, *_: replace(d, values=np.ones_like(d.values))),
        ("sample", lambda d, *_: replace(d, values=d.values[:, :0])),
        ("sample", lambda d, *_: replace(d, k_hat=np.nan)),
        ("predict", lambda p, *_: replace(p, observation=None)),
    ],
)
@pytest.mark.parametrize("side", ["reference", "other"])
def test_unusable_output_never_passes(method, spoil, side):
    engines = {"reference": Toy("ours"), "other": theirs()}
    engines[side] = after(engines[side], method, spoil)
    assert against(**engines).verdict is not Status.PASS


def test_two_engines_that_both_give_nan_do_not_agree():
    def broken(engine):
        return predicting(engine, function=lambda p: {"mean": p.function.mean * np.nan})

    assert against(broken(theirs()), broken(Toy("ours"))).verdict is Status.INCONCLUSIVE


@pytest.mark.parametrize(
    ("methods", "levels"),
    [
        (["evaluate"], ["identity"]),
        (["predict"], ["identity"]),
        (["optimise"], ["optimum"]),
        (["sample"], ["posterior", "sampling"]),
        (["sample", "predict"], ["identity", "posterior", "prediction", "sampling"]),
    ],
)
def test_an_outside_engine_is_held_to_the_levels_that_it_allows(methods, levels):
    comparison = against(only(theirs(), *methods))
    assert comparison.verdict is Status.PASS
    assert list(comparison.levels) == levels
    assert all(level in comparison.reasons[0] for level in levels)


def test_an_engine_without_methods_is_inconclusive():
    comparison = against(only(theirs()))
    assert comparison.verdict is Status.INCONCLUSIVE
    assert "nothing to compare" in said(comparison)


def test_a_nan_is_excused_only_where_it_was_declared():
    blank = after(theirs(), "evaluate", lambda d, _: replace(d, gradient=d.gradient * np.nan))
    assert against(only(blank, "evaluate")).verdict is Status.FAIL
    comparison = against(only(blank, "evaluate", lacks=frozenset({Quantity.GRADIENT})))
    assert comparison.verdict is Status.PASS
    assert "has none: gradient" in said(comparison)


@pytest.mark.parametrize(("power", "verdict"), [(1, Status.PASS), (2, Status.FAIL)])
def test_given_draws_are_asked_for_once_and_a_variance_is_recognised(power, verdict):
    engine = theirs()
    other = only(
        after(engine, "sample", lambda d, *_: replace(d, values=d.values ** [1, 1, power])),
        "sample",
        fixed_draws=True,
    )
    comparison = against(other, advice=Advice(remedy=lambda *how: f"Reread {how}."))
    assert (comparison.verdict, len(engine.calls)) == (verdict, 1)
    assert ("Reread ('noise', 0.5, 1.0)." in said(comparison)) == (power == 2)


@pytest.mark.parametrize(("rounding", "verdict"), [(0.005, Status.PASS), (0.0, Status.FAIL)])
def test_stated_predictions_are_held_to_the_digits_that_they_have(rounding, verdict):
    values, rows = np.array([1.23456, 0.98765, 1.0]), PROBLEM.rows
    exact = Toy().predict(Draws.point(values), Query(rows)).function
    table = Prediction(Predictive(exact.mean.round(2), exact.sd.round(2) ** 2))
    lacks = frozenset({Quantity.OBSERVATION_MEAN, Quantity.OBSERVATION_VARIANCE})
    declared = Restrictions(lacks, False, values, rows, False, rounding, rounding)
    other = only(Wrapped(theirs(), predict=lambda *_: table), "predict", **vars(declared))
    assert against(other).verdict is verdict


@pytest.mark.parametrize(("offset", "verdict"), [(0.0, Status.PASS), (1.0, Status.FAIL)])
def test_averaged_predictions_are_compared_within_monte_carlo_error(offset, verdict):
    engine = theirs()
    draws = engine.sample(1000, 5)
    table = engine.predict(draws, Query(PROBLEM.rows))
    table = replace(table, function=replace(table.function, mean=table.function.mean + offset))
    declared = Restrictions(fixed_draws=True, rows=PROBLEM.rows, averaged=True)
    given = Wrapped(engine, sample=lambda *_: draws, predict=lambda *_: table)
    other = only(given, "sample", "predict", **vars(declared))
    comparison = against(other)
    assert comparison.verdict is verdict
    assert comparison.levels == (Level.POSTERIOR, Level.PREDICTION, Level.SAMPLING)


@pytest.mark.parametrize(("shift", "verdict"), [(0.12, Status.PASS), (0.4, Status.INCONCLUSIVE)])
def test_an_approximation_is_measured_and_never_fails(shift, verdict):
    off = after(
        theirs(shift), "evaluate", lambda d, _: replace(d, log_likelihood=d.log_likelihood + 0.5)
    )
    comparison = against(approximating(off, BASIS))
    assert comparison.verdict is verdict
    error = said(comparison).split(
        "HSGP (40 functions). Its largest error in a mean or median is "
    )[1]
    assert float(error[:4]) == pytest.approx(shift, abs=0.1)


def test_an_approximation_that_has_not_settled_is_inconclusive():
    unsettled = approximating(theirs(), replace(BASIS, settled=False))
    assert against(unsettled).verdict is Status.INCONCLUSIVE


def test_modes_far_apart_on_a_flat_ridge_agree():
    def on_a_ridge(engine, place):
        ridge = misreading(engine, lambda _: {"noise": 1.0})
        flat = after(ridge, "evaluate", lambda d, _: replace(d, log_prior=0.0))
        return after(flat, "optimise", lambda o, _: replace(o, values=np.array([1, 1, place])))

    comparison = against(only(on_a_ridge(theirs(), 1 + 3 * SD), "optimise"), on_a_ridge(Toy(), 1))
    assert comparison.verdict is Status.PASS
    assert any("flat ridge" in check.message for check in comparison.checks)


@pytest.mark.parametrize(("lengthscale", "verdict"), [(2, Status.PASS), (1, Status.FAIL)])
def test_with_every_parameter_fixed_identity_is_the_whole_check(lengthscale, verdict):
    def problem(lengthscale):
        kernel = f"rbf(lengthscale={lengthscale}, amplitude=1)"
        return bind(Model(x="x", y="y", kernel=kernel, noise=0.1), TABLE)

    engines = [ClosedFormEngine(problem(each)) for each in (2, lengthscale)]
    comparison = compare(problem(2), *engines, seed=0, rebuild=ClosedFormEngine)
    assert (comparison.verdict, comparison.levels) == (verdict, (Level.IDENTITY,))
    assert ("rbf lengthscale is halved" in said(comparison)) == (verdict is Status.FAIL)
    assert len(comparison.fits) == 2


def test_twin_terms_may_swap_roles():
    kernel = "rbf(amplitude=1) + rbf(amplitude=1)"
    problem = bind(Model(x="x", y="y", kernel=kernel, noise=0.3), TABLE)
    reference = remembering(ClosedFormEngine(problem))

    def swapped(found, *_):
        return replace(found, values=found.values[..., ::-1])

    other = after(after(reference, "optimise", swapped), "sample", swapped)
    assert compare(problem, reference, other, seed=0).verdict is Status.PASS


def test_a_covariance_with_no_digits_left_is_inconclusive():
    problem = bind(
        Model(x="x", y="y", kernel="rbf(lengthscale=30, amplitude=1)", noise=1e-7), TABLE
    )
    comparison = compare(problem, ClosedFormEngine(problem), ClosedFormEngine(problem), seed=0)
    assert comparison.verdict is Status.INCONCLUSIVE
    assert "singular" in comparison.reasons[0]


def test_unix_seconds_leave_the_identity_limits_as_tight_as_small_inputs():
    def limits(offset):
        model = Model(x="x", y="y", kernel="rbf(lengthscale=2, amplitude=1)", noise=0.1)
        problem = bind(model, TABLE | {"x": TABLE["x"] + offset})
        comparison = compare(problem, ClosedFormEngine(problem), ClosedFormEngine(problem), seed=0)
        return comparison.checks[0].limit

    assert limits(1_700_000_000) == pytest.approx(limits(0))


@pytest.mark.parametrize(("offset", "verdict"), [(0, Status.PASS), (1e-3, Status.FAIL)])
def test_without_noise_a_mean_is_held_to_its_sd_and_not_to_the_amplitude(offset, verdict):
    x = np.linspace(0, 10, 200)
    model = Model(x="x", y="y", kernel="rbf(lengthscale=2, amplitude=1)", noise=0)
    problem = bind(model, {"x": x, "y": np.sin(x)})
    other = ClosedFormEngine(problem, "dense")
    other = predicting(other, function=lambda p: {"mean": p.function.mean + offset})
    reference = ClosedFormEngine(problem, "toeplitz")
    assert compare(problem, reference, other, seed=0).verdict is verdict


def test_a_log_prior_alone_is_no_pass():
    lacks = frozenset({Quantity.LOG_LIKELIHOOD, Quantity.GRADIENT})
    comparison = against(only(theirs(), "evaluate", lacks=lacks))
    assert comparison.verdict is Status.INCONCLUSIVE
    assert "Nothing that depends on the data" in comparison.reasons[0]


@pytest.mark.parametrize(("shift", "verdict"), [(0, Status.INCONCLUSIVE), (1, Status.FAIL)])
def test_converged_chains_with_few_draws_can_refute_but_not_confirm(shift, verdict):
    draws = theirs(shift).sample(330, seed=0)
    other = only(Wrapped(theirs(), sample=lambda *_: draws), "sample", fixed_draws=True)
    comparison = against(other)
    assert comparison.verdict is verdict
    assert any("ess" in c.name and c.status is not Status.PASS for c in comparison.checks)


@pytest.mark.parametrize(("ratio", "verdict"), [(1.05, Status.PASS), (1.25, Status.INCONCLUSIVE)])
def test_an_approximations_sd_may_be_off_by_a_tenth(ratio, verdict):
    wide = after(theirs(), "sample", lambda d, *_: replace(d, values=d.values ** [1, 1, ratio]))
    assert against(approximating(wide, BASIS)).verdict is verdict
