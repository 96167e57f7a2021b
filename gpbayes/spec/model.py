"""The model, as model files, the command line and Python all describe it."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import reduce
from typing import Any, Self

from gpbayes.spec import durations
from gpbayes.spec.covariates import Covariate
from gpbayes.spec.errors import InputError, did_you_mean, listed
from gpbayes.spec.expressions import parse
from gpbayes.spec.kernels import Kernel, matern52
from gpbayes.spec.likelihoods import Likelihood
from gpbayes.spec.noise import Varying
from gpbayes.spec.priors import finite_number
from gpbayes.spec.settings import Given, Setting, setting
from gpbayes.spec.terms import Auto

NO_TRANSFORM = "none"  # It keeps the kernel auto from choosing one.


class Transform(StrEnum):
    """What is done to y before it is fitted."""

    LOG = "log"
    LOG1P = "log1p"


@dataclass(frozen=True, init=False)
class Model:
    """A Gaussian process for one column of a table.

    Parameters
    ----------
    x
        The input column or columns. Not needed when every kernel names its own.
    y
        The column to model.
    kernel
        A kernel, an expression, or a mapping from names to either for named additive terms.
        ``"auto"`` builds one from the table, and also chooses the transform, noise and likelihood
        unless they are given. The default is that for a forecast, and otherwise ``matern52()``.
    noise
        The noise sd: a number, a prior, ``varying()`` or an expression. By default it has a prior
        scaled to the data; with `y_error` it is 0 unless given, and ``"fitted"`` asks for the
        default prior on top of the known errors.
    mean
        The constant mean, on the scale that is fitted. The default is the sample mean, or with
        covariates an intercept that is fitted.
    likelihood
        "gaussian" (the default), "poisson", "negative_binomial", "bernoulli", "binomial", "gamma"
        or "student_t".
    y_error
        A column of known standard errors of y.
    exposure
        A column that multiplies the rate of counts.
    dispersion
        A number or a prior for the negative binomial's dispersion.
    transform
        "log", "log1p" or "none". Predictions and scores are reported on the original scale.
    time_unit
        The unit of bare numbers and priors on date columns, such as "year" or "day".
    trials
        For "binomial", the column of trials. They are then the model's `exposure`.
    shape
        A number or a prior for the gamma's shape, which is 1 / (coefficient of variation)².
    df
        The same for the degrees of freedom of "student_t", whose scale is `noise`.
    covariates
        Terms of the mean: columns of numbers or labels, ``log(COLUMN)``, ``factor(COLUMN)`` for
        labels that are written as numbers, and products ``A:B``. ``"law ~ Normal(0, 0.5)"`` gives
        a term's coefficients a prior.
    """

    x: tuple[str, ...]
    y: str
    kernel: Kernel
    noise: Setting | Varying
    mean: float | None
    likelihood: Likelihood
    y_error: str | None
    exposure: str | None
    dispersion: Setting
    transform: Transform | None
    time_unit: str | None
    trials: str | None
    shape: Setting
    df: Setting
    covariates: tuple[Covariate, ...]
    # The settings that the user left out, among those that the kernel auto can choose.
    unset: tuple[str, ...] = field(init=False, compare=False)
    # If this model was built from a table, the user's model from which it was built.
    chosen_for: "Model | None" = field(init=False, compare=False, repr=False)

    def __init__(
        self,
        x: str | Sequence[str] = (),
        y: str = "",
        kernel: Kernel | str | Mapping[str, Kernel | str] | None = None,
        noise: Given | Varying = None,
        mean: float | None = None,
        likelihood: str | None = None,
        y_error: str | None = None,
        exposure: str | None = None,
        dispersion: Given = None,
        transform: str | None = None,
        time_unit: str | None = None,
        trials: str | None = None,
        shape: Given = None,
        df: Given = None,
        covariates: str | Sequence[str | Covariate] = (),
    ) -> None:
        names = (x,) if isinstance(x, str) or not isinstance(x, Iterable) else tuple(x)
        others = [name for name in (y, y_error, exposure, trials) if name is not None]
        if not all(isinstance(name, str) for name in (*names, *others)):
            raise InputError(
                "A model takes the names of columns, as text. Their values go in the table: "
                "fit(Model(x='t', y='v'), {'t': times, 'v': values})."
            )
        if not y:
            raise InputError("Name the column to model with --y, or y in a model file.")
        choosable = {
            "kernel": kernel,
            "transform": transform,
            "noise": noise,
            "likelihood": likelihood,
        }
        transform = None if _is_word(transform, NO_TRANSFORM) else transform
        vars(self).update(
            unset=tuple(name for name, given in choosable.items() if given is None),
            chosen_for=None,
            x=names,
            y=y,
            kernel=Auto() if _is_word(kernel, str(Auto())) else _kernel(kernel),
            noise=0.0 if noise is None and y_error else _noise(noise),
            mean=None if mean is None else finite_number(mean, "mean"),
            likelihood=choice(
                "gaussian" if likelihood is None else likelihood, Likelihood, "likelihood"
            ),
            y_error=y_error,
            exposure=exposure or trials,
            trials=trials,
            covariates=tuple(
                map(Covariate.of, [covariates] if isinstance(covariates, str) else covariates)
            ),
            dispersion=setting(_parsed(dispersion), "dispersion"),
            shape=setting(_parsed(shape), "shape"),
            df=setting(_parsed(df), "df"),
            transform=choice(transform, Transform, "transform") if transform else None,
            time_unit=durations.time_unit(time_unit) if time_unit else None,
        )
        for option, given in {
            "noise": noise,
            "y_error": y_error,
            "transform": transform,
            "exposure": exposure,
            "dispersion": dispersion,
            "trials": trials,
            "shape": shape,
            "df": df,
        }.items():
            if given is not None and option not in self.likelihood.spec.settings:
                suited = [each for each in Likelihood if option in each.spec.settings]
                raise InputError(
                    f"{option} needs the likelihood {' or '.join(suited)}, not {self.likelihood}."
                )
        if "trials" in self.likelihood.spec.settings and not trials:
            raise InputError("Name the column of trials with --trials, or trials in a model file.")
        plain_noise = not isinstance(self.noise, Varying) and self.noise != 0
        if self.likelihood.spec.heavy_tailed and not plain_noise:
            raise InputError(f"Under {self.likelihood}, the noise is a number above 0 or a prior.")
        if y_error and transform:
            raise InputError(
                "y_error is on the scale of y, so it cannot be combined with a transform. "
                "Transform both columns in the table instead."
            )

    @property
    def automatic(self) -> bool:
        """Whether the kernel is still to be built from a table."""
        return isinstance(self.kernel, Auto)

    def changed(self, **changes: Any) -> Self:
        """The model with some of its settings replaced, by values that need no checking."""
        model = copy.copy(self)
        vars(model).update(changes)
        return model


def choice[Option: str](word: str, options: Iterable[Option], what: str) -> Option:
    """The option that `word` names, in any letter case."""
    known = {str(option): option for option in options}
    key = str(word).strip().lower().replace("-", "_").replace(" ", "_")
    if key not in known:
        raise InputError(
            f'There is no {what} "{word}".{did_you_mean(key, known)} Choose from {listed(known)}.'
        )
    return known[key]


def _is_word(given: object, word: str) -> bool:
    return isinstance(given, str) and given.strip().lower() == word


def _parsed[Value](given: Value | str) -> Value:
    return parse(given) if isinstance(given, str) else given


def _kernel(given: Kernel | str | Mapping[str, Kernel | str] | None) -> Kernel:
    if given is None:
        return matern52()
    if isinstance(given, Mapping) and given:
        terms: list[Kernel] = [_kernel(term).named(name) for name, term in given.items()]
        return reduce(Kernel.__add__, terms)
    if not isinstance(kernel := _parsed(given), Kernel):
        raise InputError(f"{str(given)[:60]} is not a kernel, such as matern52().")
    return kernel


def _noise(given: Given | Varying) -> Setting | Varying:
    noise = None if given == "fitted" else _parsed(given)
    return noise if isinstance(noise, Varying) else setting(noise, "noise", zero=True)
