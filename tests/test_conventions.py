"""The conversions of docs/conventions.md, run against the libraries themselves."""

import numpy as np
import pytest
from sklearn.gaussian_process import kernels as sklearn

import gpbayes as gb
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.tables.bind import bind

X = np.random.default_rng(0).uniform(0, 4, (6, 2))
Y = np.sin(X.sum(axis=1))
S = (X - X.mean(axis=0)) / X.std(axis=0)
SCALES, AMPLITUDE, NOISE = [1.3, 0.7], 1.7, 0.5
RADIAL = {"lengthscale": SCALES, "amplitude": AMPLITUDE}

# For each kernel: scikit-learn's, PyMC's (given pm.gp.cov), and the inputs that they take.
CASES = [
    (gb.rbf(**RADIAL), sklearn.RBF(SCALES), lambda cov: cov.ExpQuad(2, ls=SCALES), X),
    (gb.matern12(**RADIAL), sklearn.Matern(SCALES, nu=0.5), lambda c: c.Matern12(2, ls=SCALES), X),
    (
        gb.matern12(**RADIAL),
        sklearn.Matern(SCALES, nu=0.5),
        lambda cov: cov.Exponential(2, ls=np.divide(SCALES, 2)),
        X,
    ),
    (gb.matern32(**RADIAL), sklearn.Matern(SCALES, nu=1.5), lambda c: c.Matern32(2, ls=SCALES), X),
    (gb.matern52(**RADIAL), sklearn.Matern(SCALES, nu=2.5), lambda c: c.Matern52(2, ls=SCALES), X),
    (
        gb.rational_quadratic(lengthscale=1.3, alpha=2.5, amplitude=AMPLITUDE, isotropic=True),
        sklearn.RationalQuadratic(length_scale=1.3, alpha=2.5),
        lambda cov: cov.RatQuad(2, alpha=2.5, ls=1.3),
        X,
    ),
    (
        gb.periodic("a", period=3, lengthscale=1.3, amplitude=AMPLITUDE),
        sklearn.ExpSineSquared(length_scale=1.3, periodicity=3),
        lambda cov: cov.Periodic(1, period=3, ls=1.3 / 2),
        X[:, :1],
    ),
    (gb.linear(amplitude=AMPLITUDE), sklearn.DotProduct(0), lambda cov: cov.Linear(2, c=0), S),
    (
        gb.polynomial(degree=3, amplitude=AMPLITUDE),
        sklearn.DotProduct(1) ** 3,
        lambda cov: cov.Polynomial(2, c=0, d=3, offset=1),
        S,
    ),
    (gb.constant(amplitude=AMPLITUDE), sklearn.ConstantKernel(1), lambda cov: cov.Constant(1), X),
]
each_kernel = pytest.mark.parametrize(
    ("kernel", "in_sklearn", "in_pymc", "x"), CASES, ids=[case[0].kind for case in CASES]
)


def ours(kernel):
    model = gb.Model(["a", "b"], "y", kernel, noise=NOISE, mean=0)
    problem = bind(model, {"a": X[:, 0], "b": X[:, 1], "y": Y})
    return ClosedFormEngine(problem, "dense").evaluate(np.empty(0)).log_likelihood


def log_likelihood(covariance):
    misfit = Y @ np.linalg.solve(covariance, Y)
    return -0.5 * (misfit + np.linalg.slogdet(2 * np.pi * covariance)[1])


@each_kernel
def test_scikit_learns_conversions_hold(kernel, in_sklearn, in_pymc, x):
    whole = sklearn.ConstantKernel(AMPLITUDE**2) * in_sklearn + sklearn.WhiteKernel(NOISE**2)
    assert log_likelihood(whole(x)) == pytest.approx(ours(kernel), abs=1e-10)


@each_kernel
def test_pymcs_conversions_hold(kernel, in_sklearn, in_pymc, x):
    from pymc.gp import cov
    from pytensor.compile import Mode

    whole = AMPLITUDE**2 * in_pymc(cov)(x) + cov.WhiteNoise(NOISE)(x)
    covariance = whole.eval(mode=Mode("py", None))
    # PyMC's 1e-12 under the square root takes 1e-6 off the diagonal of Matérn 1/2.
    limit = 1e-5 if kernel.kind == "matern12" else 1e-9
    assert log_likelihood(covariance) == pytest.approx(ours(kernel), abs=limit)
