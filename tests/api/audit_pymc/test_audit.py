import re
import warnings

import numpy as np
import pymc as pm
import pytensor
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymc.distributions.transforms import Interval
from pytensor.graph.traversal import ancestors
from scipy import stats
from scipy.special import softmax

import gpbayes as gb
from gpbayes.pymc_engine.user_models.copies import value_of
from gpbayes.pymc_engine.user_models.graph import UserGraph
from gpbayes.pymc_engine.user_models.scalars import Scalars
from gpbayes.testing import assert_agrees
from tests.api.audit_pymc.models import (
    CORRECT,
    MISTAKEN,
    NEW,
    TABLE,
    Case,
    N,
    X,
    Y,
    cov,
    hsgp,
    marginal,
    meant,
    usual,
)


def said(result):
    return " ".join(result.comparison.reasons)


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_model_passes(name, quick):
    case = CORRECT[name]()
    predicts = {v for v in case.model.named_vars if v.endswith("_new")} - {"X_new"}
    if case.meant:
        result = case.as_meant()
        assert result.verdict == "pass", said(result)
        assert "Not compared" not in said(result)
        assert not predicts or "Predictions that agree" in said(result)
    if case.gp:
        result = case.as_written()
        assert result.verdict == "pass", said(result)
        assert "conditional() is" in said(result)


@pytest.mark.parametrize("name", MISTAKEN)
def test_a_mistake_fails_and_its_cause_is_named(name, quick):
    build, cause = MISTAKEN[name]
    result = build().as_meant()
    assert result.verdict == "fail"
    assert cause in " ".join(result.comparison.reasons[:3])


def test_the_model_is_printed_back_and_is_left_as_it_was():
    case = CORRECT["variances_and_precisions"]()

    def state():
        graph = [
            (v, v.name, v.owner and tuple(v.owner.inputs)) for v in ancestors(case.model.basic_RVs)
        ]
        process = pytensor.config.cxx, pytensor.config.mode, np.geterr(), list(warnings.filters)
        return graph, list(case.model.named_vars), dict(vars(case.gp)), process

    gb.audit(case.model, gp=case.gp, jobs=1).to_html()  # Libraries add filters as they load.
    before = state()
    text = str(assert_agrees(case.model, gp=case.gp, jobs=1))
    assert repr(state()) == repr(before)
    for line in ("`eta` is a variance", "`tau` is a precision", "jitter of 1e-06", "exp(−r²/2)"):
        assert line in text
    assert "lengthscale: InverseGamma(5, 8)" in text


def test_given_names_are_kept_to(quick):
    case = MISTAKEN["variance_for_sd"][0]()
    with pytest.raises(AssertionError, match=r"amplitude is (read as a variance|squared)"):
        assert_agrees(case.meant, TABLE, engine=case.model, rename=["eta=amplitude"])
    with pytest.raises(gb.InputError, match=r'no hyperparameter "etaa". Did you mean "eta"'):
        case.as_meant(rename=["etaa=amplitude"])


def test_jitter_that_matters_is_a_finding_of_the_model_as_written(quick):
    result = MISTAKEN["jitter_on_small_y"][0]().as_written()
    assert result.verdict == "pass"
    assert [finding.name for finding in result.findings] == ["jitter"]
    np.testing.assert_allclose(result.problem.rows.error, 1e-3)
    assert "swamps" in result.to_html()
    assert "pymc" in result.run.provenance.versions


def grid_posterior(covariance):
    """The weights of a grid of log lengthscales, with the other parameters fixed."""
    logs = np.linspace(-1, 2.2, 160)
    densities = [
        stats.multivariate_normal(cov=covariance(ell) + 0.04 * np.eye(N)).logpdf(Y)
        + stats.gamma(6, scale=1 / 3).logpdf(ell)
        for ell in np.exp(logs)
    ]
    return logs, softmax(densities + logs)


def exact(ell):
    return np.exp(-0.5 * ((X - X.T) / ell) ** 2)


def one_unknown(gp):
    with pm.Model() as model:
        gp = gp(cov.ExpQuad(1, pm.Gamma("ell", 6, 3)))
        if isinstance(gp, pm.gp.Marginal):
            gp.marginal_likelihood("y", X, Y, sigma=0.2)
        else:
            pm.Normal("y", gp.prior("f", X), 0.2, observed=Y)
    return Case(model, gp)


@pytest.mark.parametrize(
    ("count", "shift", "verdict"), [(4000, 0, "pass"), (200, 0, "inconclusive"), (200, 0.3, "fail")]
)
def test_draws_are_compared_and_few_can_show_a_gross_mistake(count, shift, verdict):
    logs, weights = grid_posterior(exact)
    rng = np.random.default_rng(0)
    drawn = rng.choice(logs, count, p=weights) + rng.uniform(-0.01, 0.01, count) + shift
    case = one_unknown(lambda kernel: pm.gp.Marginal(cov_func=kernel))
    assert case.as_written(draws={"ell": np.exp(drawn).reshape(4, -1)}).verdict == verdict


def test_the_error_of_an_hsgp_is_that_of_its_posterior_on_a_grid(quick):
    reach, centred = 1.08 * np.ptp(X) / 2, X - (X.min() + X.max()) / 2
    omega = np.arange(1, 31) * np.pi / (2 * reach)
    phi = np.sin(omega * (centred + reach)) / np.sqrt(reach)
    logs, first = grid_posterior(exact)
    second = grid_posterior(
        lambda ell: phi * np.sqrt(2 * np.pi) * ell * np.exp(-((ell * omega) ** 2) / 2) @ phi.T
    )[1]
    expected = abs((second - first) @ logs) / np.sqrt(first @ logs**2 - (first @ logs) ** 2)
    result = one_unknown(lambda kernel: pm.gp.HSGP([30], L=[reach], cov_func=kernel)).as_written()
    found = float(re.search(r"the posterior by ([\d.]+) sd", said(result))[1])
    assert expected > 0.15
    assert found == pytest.approx(expected, rel=0.25)


def test_the_values_suggested_for_an_hsgp_will_do(quick):
    m, c = re.search(r"With m=\[(\d+)\], c=([\d.]+) it", said(hsgp(8, 1.2).as_meant())).groups()
    assert "These values will do" in said(hsgp(int(m), float(c)).as_meant())


class Mine(cov.ExpQuad):
    pass


@pytest.mark.parametrize(
    ("kernel", "named"),
    [
        (lambda ell, eta: eta**2 * Mine(1, ell), "no kernel like Mine"),
        (lambda ell, eta: cov.WrappedPeriodic(cov.Matern32(1, ell), eta), "WrappedPeriodic"),
        (lambda ell, eta: eta**2 * cov.ExpQuad(1, ell * eta), "ls of ExpQuad .* `ell`, `eta`"),
        (lambda ell, eta: eta**2 * cov.ExpQuad(1, ell + 1), "ls of ExpQuad .* `ell`"),
        (lambda ell, _: cov.ExpQuad(1, pm.Weibull("w", 2, 2)), "`w` has a prior that"),
        (lambda ell, _: cov.ExpQuad(1, pm.Gamma("g", 2, ell)), "prior of `g` depends"),
        (lambda *_: cov.ExpQuad(1, 1.0 * pm.Poisson("k", 3)), "`k` is discrete"),
        (
            lambda *_: cov.ExpQuad(1, pm.Gamma("g", 2, 4, default_transform=Interval(0, 1))),
            '"interval" of `g` cuts off',
        ),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(kernel, named):
    with pm.Model() as model:
        ell, eta, sigma = usual()
        gp = marginal(kernel(ell, eta), sigma)
    with pytest.raises(gb.InputError, match=named):
        gb.audit(model, gp=gp)


def test_no_part_of_a_model_is_skipped():
    two = CORRECT["two_hsgps"]()
    with pytest.raises(gb.InputError, match="`season_hsgp_coeffs_` is no part of gp"):
        gb.audit(two.model, gp=two.gp[0])
    with pytest.raises(gb.InputError, match="Pass the model's GP too"):
        gb.audit(two.model)


def test_a_stale_gp_and_rows_set_for_prediction_are_refused():
    old, new = CORRECT["stock"](), CORRECT["stock"]()
    with pytest.raises(gb.InputError, match=r"another pm\.Model"):
        gb.audit(new.model, gp=old.gp)
    with pm.Model() as model:
        gp = pm.gp.HSGP([10], L=[15], cov_func=cov.ExpQuad(1, 2))
        pm.Normal("y", gp.prior("f", pm.Data("X", X)), observed=Y)
        pm.set_data({"X": NEW})
    with pytest.raises(gb.InputError, match="give it the fitted rows again"):
        gb.audit(model, gp=gp)


def test_noise_that_varies_and_a_penalty_on_the_function_are_refused():
    with pm.Model() as varying:
        gp = marginal(cov.ExpQuad(1, 2), pm.HalfNormal("sigma") * (1 + X[:, 0]))
    with pytest.raises(gb.InputError, match="noise of `y` differs from row to row"):
        gb.audit(varying, gp=gp)
    case = CORRECT["hsgp_by_hand"]()
    with case.model:
        pm.Potential("ridge", -(case.model["beta"] ** 2).sum())
    with pytest.raises(gb.InputError, match="`ridge` changes the prior of `beta`"):
        case.as_meant()


def test_a_missing_y_and_another_link_are_refused():
    with pm.Model() as imputing, warnings.catch_warnings(action="ignore"):
        gp = marginal(cov.ExpQuad(1, 1), 1, y=np.where(X[:, 0] > 9, np.nan, Y))
    with pytest.raises(gb.InputError, match="Leave out the rows"):
        gb.audit(imputing, gp=gp)
    with pm.Model() as probit:
        gp = pm.gp.Latent(cov_func=cov.ExpQuad(1, 1))
        pm.Bernoulli("y", pm.math.invprobit(gp.prior("f", X)), observed=TABLE.label)
    with pytest.raises(gb.InputError, match=r"`f_rotated_` .* logit link"):
        gb.audit(probit, gp=gp)


def test_a_prediction_whose_inputs_are_lost_is_named_and_can_be_placed(quick):
    with pm.Model() as model:
        ell, eta, sigma = usual()
        k = eta**2 * pm.math.exp(-abs(X - X.T) / ell) + sigma**2 * np.eye(N)
        pm.MvNormal("y", np.zeros(N), k, observed=Y)
        cross = eta**2 * pm.math.exp(-abs(NEW - X.T) / ell)
        pm.Deterministic("forecast", cross @ pytensor.tensor.linalg.solve(k, Y))
    case = Case(model, meant=meant("matern12"))
    assert "Not compared: forecast" in said(case.as_meant())
    assert "`forecast` is the function" in said(case.as_meant(at={"x": NEW[:, 0]}))
    assert case.as_meant(at={"x": NEW[:, 0] + 0.1}).verdict == "fail"


def test_a_stock_marginal_that_is_wrapped_by_hand_passes_with_its_jitter(quick):
    class Wrapped:
        def __init__(self, jitter=1e-6):
            self.jitter = jitter

        def build(self, values):
            kernel = values["amplitude"] ** 2 * cov.ExpQuad(1, values["lengthscale"])
            gp = pm.gp.Marginal(cov_func=kernel)
            y = gp.marginal_likelihood("y", X, Y, sigma=values["noise"], jitter=self.jitter)
            return gp, y

        def log_likelihood(self, values):
            with pm.Model():
                return value_of(pm.logp(self.build(values)[1], Y))

        def predictive_sd(self, values, x):
            with pm.Model():
                f = self.build(values)[0].conditional("f", x, jitter=self.jitter)
            return np.sqrt(np.diag(value_of(f.owner.inputs[-1])))

    result = assert_agrees(meant("rbf"), TABLE, engine=Wrapped())
    assert "jitter of 1e-06" in said(result)
    assert gb.audit(meant("rbf"), TABLE, engine=Wrapped(3e-6)).verdict == "fail"


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.floats(0.1, 10),
    st.sampled_from([1, 0.5, -1, -0.5]),
    st.sampled_from(["Gamma", "InverseGamma"]),
)
def test_a_prior_is_carried_through_a_power_law(factor, power, family):
    with pm.Model() as model:
        pm.Normal("y", 0, getattr(pm, family)("v", 3, 2), observed=Y)
    prior = Scalars(UserGraph(model)).read(lambda theirs: factor * theirs[0] ** power, "it")
    squared = isinstance(prior, gb.OnVariance)

    def median(name, alpha, beta):
        return (
            stats.gamma(alpha, scale=1 / beta)
            if name == "Gamma"
            else stats.invgamma(alpha, scale=beta)
        ).median()

    inner = prior.prior if squared else prior
    found = median(type(inner).__name__, inner.alpha, inner.beta) ** (0.5 if squared else 1)
    assert found == pytest.approx(factor * median(family, 3, 2) ** power)
