"""Fit a Gaussian process twice, in closed form and with PyMC, and check that the two agree.

Names that need NumPy are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpbayes.spec.arguments import checked, checked_on_error
from gpbayes.spec.errors import InputError
from gpbayes.spec.kernels import (
    constant,
    cosine,
    group,
    linear,
    matern12,
    matern32,
    matern52,
    periodic,
    polynomial,
    rational_quadratic,
    rbf,
    spline,
)
from gpbayes.spec.model import Model
from gpbayes.spec.noise import varying
from gpbayes.spec.priors import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    InverseGamma,
    LogNormal,
    OnVariance,
    Uniform,
)
from gpbayes.spec.reading import ReadOptions

if TYPE_CHECKING:
    from gpbayes.api.audit import audit as audit
    from gpbayes.api.check import check as check
    from gpbayes.api.compare import compare as compare
    from gpbayes.api.loading import load as load
    from gpbayes.api.prior import plot_prior as plot_prior
    from gpbayes.api.results import CheckResult as CheckResult
    from gpbayes.api.results import Fit as Fit
    from gpbayes.api.sbc import sbc as sbc
    from gpbayes.api.script import write_pymc as write_pymc
    from gpbayes.suites.fit import fit as fit
    from gpbayes.suites.many import Fits as Fits

_LAZY = {
    "CheckResult": "api.results",
    "Fit": "api.results",
    "Fits": "suites.many",
    "audit": "api.audit",
    "check": "api.check",
    "compare": "api.compare",
    "fit": "suites.fit",
    "load": "api.loading",
    "plot_prior": "api.prior",
    "sbc": "api.sbc",
    "write_pymc": "api.script",
}

__all__ = [
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "InputError",
    "InverseGamma",
    "LogNormal",
    "Model",
    "OnVariance",
    "ReadOptions",
    "Uniform",
    "constant",
    "cosine",
    "group",
    "linear",
    "matern12",
    "matern32",
    "matern52",
    "periodic",
    "polynomial",
    "rational_quadratic",
    "rbf",
    "spline",
    "varying",
]


def _publish(name: str, thing: Any) -> None:
    """Export a function or a class, so that bad arguments to it raise `InputError`."""
    if not isinstance(thing, type):
        thing = (checked if name in _LAZY else checked_on_error)(thing)
        thing.__module__ = __name__  # Pickle looks a function up by its module and name.
    elif name not in _LAZY and thing is not InputError:
        thing.__init__ = checked_on_error(thing.__init__)  # type: ignore[misc]
    globals()[name] = thing


for _name in __all__:
    _publish(_name, globals()[_name])
__all__ += _LAZY


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("gpbayes")
    if name not in _LAZY:
        raise AttributeError(f"module 'gpbayes' has no attribute {name!r}")
    _publish(name, getattr(import_module(f"gpbayes.{_LAZY[name]}"), name))
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
