import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpbayes.closed_form.priors import JointPrior, log_density, quantile
from gpbayes.spec import priors
from gpbayes.tables.problem import Parameter, Role

IN_SCIPY = {
    priors.Normal(1, 2): stats.norm(1, 2),
    priors.LogNormal(0.5, 2): stats.lognorm(2, scale=np.exp(0.5)),
    priors.Gamma(3, 2): stats.gamma(3, scale=1 / 2),
    priors.InverseGamma(3, 2): stats.invgamma(3, scale=2),
    priors.HalfNormal(3): stats.halfnorm(scale=3),
    priors.HalfStudentT(4, 3): stats.abs(3 * stats.make_distribution(stats.t)(df=4)),
    priors.HalfCauchy(3): stats.halfcauchy(scale=3),
    priors.Exponential(3): stats.expon(scale=1 / 3),
    priors.Uniform(1, 4): stats.uniform(1, 3),
    priors.OnVariance(priors.Gamma(1.5, 0.5)): stats.chi(3),
}


def test_every_prior_has_a_reference():
    assert {type(prior) for prior in IN_SCIPY} == set(priors.PRIORS.values())


@pytest.mark.parametrize("prior", IN_SCIPY, ids=str)
def test_density_slope_and_quantiles_equal_scipys(prior):
    theirs, probabilities = IN_SCIPY[prior], np.array([0.01, 0.3, 0.9])
    x = quantile(prior, probabilities)
    height, slope = log_density(prior, x)
    assert_allclose(theirs.cdf(x), probabilities)
    assert_allclose(theirs.logpdf(x), height)
    assert_allclose((theirs.logpdf(x + 1e-7) - theirs.logpdf(x - 1e-7)) / 2e-7, slope, atol=1e-4)


def test_outside_the_support_the_density_is_zero():
    prior = JointPrior([Parameter("a", Role.NOISE, priors.Uniform(1, 3))])
    assert_allclose(
        prior.log_density(np.array([[0.5], [2], [4]]))[0], [-np.inf, -np.log(2), -np.inf]
    )
