from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, stats

import gpbayes as gb
from gpbayes.agreement import compare
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.external.custom import adapt
from gpbayes.records.engine import Draws
from tests.external import textbook
from tests.external.textbook import PROBLEM, STATED, Textbook

REFERENCE = ClosedFormEngine(PROBLEM, jobs=1)


def compared(engine):
    return compare(PROBLEM, REFERENCE, adapt(engine, PROBLEM), seed=0)


def log_prior(values):
    scales = stats.gamma(12).logpdf(values["lengthscale"])
    scales += stats.gamma(8, scale=1 / 2).logpdf(values["amplitude"])
    noise = values["noise"]
    return scales + stats.halfnorm(scale=6).logpdf(noise**2) + np.log(2 * noise)


def sample(ess, seed):
    rho, alpha, sigma = textbook.posterior().to_numpy().T
    return {"lengthscale": rho, "amplitude": alpha, "noise": np.sqrt(sigma)}


def optimise(seed):
    def depth(logs):
        values = dict(zip(STATED, np.exp(logs), strict=True))
        return -textbook.log_likelihood(values) - log_prior(values)

    return dict(zip(STATED, np.exp(optimize.minimize(depth, [2, 1, 0]).x), strict=True))


def test_plain_methods_can_reach_every_level():
    engine = Textbook()
    engine.log_prior, engine.sample, engine.optimise = log_prior, sample, optimise
    comparison = compared(engine)
    assert comparison.verdict == "pass", comparison.reasons
    assert len(comparison.levels) == 5


@pytest.mark.parametrize(
    ("method", "checked"),
    [("log_likelihood", "log_marginal_likelihood"), ("predictive_mean", "predictive_mean")],
)
def test_one_method_is_enough_and_is_all_that_is_compared(method, checked):
    right = getattr(Textbook(), method)
    comparison = compared(SimpleNamespace(**{method: right}))
    assert comparison.verdict == "pass"
    assert {check.name.removeprefix("mixture_") for check in comparison.checks} == {checked}
    wrong = SimpleNamespace(**{method: lambda *given: right(*given) + 1e-4})
    assert compared(wrong).verdict == "fail"


def test_a_class_is_built_from_the_problem_or_from_nothing():
    class OnProblem:
        def __init__(self, problem):
            self.problem = problem

        def sample(self, ess, seed):
            return Draws(np.column_stack(list(sample(ess, seed).values()))[None], "mine")

    assert compared(OnProblem).levels == ("posterior", "sampling")
    assert list(compared(Textbook).fits) == ["closed_form", "Textbook"]


def test_an_engine_that_raises_is_inconclusive():
    comparison = compared(SimpleNamespace(name="mine", log_likelihood=lambda values: values["ell"]))
    assert comparison.verdict == "inconclusive"
    assert "KeyError: 'ell'" in comparison.reasons[0]


def test_an_object_with_nothing_to_compare_is_told_what_to_add():
    with pytest.raises(gb.InputError, match="log_likelihood, log_prior, predictive_mean"):
        adapt(object(), PROBLEM)


def test_a_method_that_only_shares_a_name_with_an_engines_is_left_out():
    class WithItsOwnPredict(Textbook):
        def predict(self, x, return_std=False):
            raise AssertionError

    assert compared(WithItsOwnPredict).verdict == "pass"
    assert "predict(draws, query)" in adapt(WithItsOwnPredict, PROBLEM).notes[0]
    with pytest.raises(gb.InputError, match=r"is not sample\(ess, seed\)"):
        adapt(SimpleNamespace(sample=lambda count: None), PROBLEM)
