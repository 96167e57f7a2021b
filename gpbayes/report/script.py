"""A problem as a short PyMC script, for people who want to go on by hand.

The user's own words appear only as Python literals, or reduced to identifiers.
"""

import keyword
import re
from collections.abc import Callable, Iterator
from dataclasses import astuple

import numpy as np
import pandas as pd

from gpbayes.spec.errors import InputError, listed
from gpbayes.spec.kernels import Kind
from gpbayes.spec.priors import OnVariance, Prior
from gpbayes.tables.inputs import LabelInput, TimeInput
from gpbayes.tables.problem import KernelFactor, Parameter, Problem, Term

FAR = 3  # In ranges. Inputs further from 0 are centred, since PyMC's squared distances cancel.
RADIAL = {
    Kind.RBF: "ExpQuad",
    Kind.MATERN12: "Matern12",
    Kind.MATERN32: "Matern32",
    Kind.MATERN52: "Matern52",
    Kind.RATIONAL_QUADRATIC: "RatQuad",
}
# By likelihood, for those that are not Gaussian. The fields are parameters and the exposure.
OBSERVATIONS = {
    "poisson": 'pm.Poisson("y", mu={times}pt.exp(f), observed=y)',
    "negative_binomial": 'pm.NegativeBinomial("y", {times}pt.exp(f), {dispersion}, observed=y)',
    "gamma": 'pm.Gamma("y", alpha={shape}, beta={shape} / ({times}pt.exp(f)), observed=y)',
    "student_t": 'pm.StudentT("y", nu={df}, mu=f, sigma={noise}, observed=y)',
    "bernoulli": 'pm.Bernoulli("y", logit_p=f, observed=y)',
    "binomial": 'pm.Binomial("y", n=exposure, logit_p=f, observed=y)',
}
SPLINE = '''
class Spline(cov.Covariance):
    """A Wiener process, integrated outwards from 0."""

    def full(self, X, Xs=None):
        s, t = X[:, self.active_dims], (X if Xs is None else Xs)[:, self.active_dims].T
        near, far = pt.minimum(abs(s), abs(t)), pt.maximum(abs(s), abs(t))
        return (s * t > 0) * near**2 * (3 * far - near) / 6

    def diag(self, X):
        return pt.abs(X[:, self.active_dims[0]]) ** 3 / 3

'''
ROTATE = '''
def rotate(X, p, q):
    """Make a rotated kernel round. p and q are log(ratio) times cos and sin of twice its angle."""
    size = pt.sqrt(p**2 + q**2 + 1e-30)
    stretched = pt.stack([p * X[:, 0] + q * X[:, 1], q * X[:, 0] - p * X[:, 1]], axis=1)
    return pt.cosh(size / 2) * X - pt.sinh(size / 2) / size * stretched

'''
SCRIPT = '''\
"""A Gaussian process in plain PyMC, written by gpbayes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.gp import cov

{classes}
def inputs(table):
    """The matrix that the kernel reads, for the fitted rows or for new ones."""
    return np.column_stack([
{columns}
    ])


data = pd.read_csv(Path(__file__).with_name({file!r}))
X = inputs(data)
{data}

with pm.Model() as model:
{body}

if __name__ == "__main__":
    with model:
        idata = pm.sample()
    print(idata.posterior.to_dataset()[{free!r}].mean())
'''
TAKEN = (
    "Path np pd pm pt cov Spline rotate inputs data X y f gp model idata kernel error exposure "
    "bumps"
)


class Script:
    """The text of a script, and the `table` of encoded rows that it reads from `file`."""

    def __init__(self, problem: Problem, file: str) -> None:
        self.problem, self._taken = problem, set(TAKEN.split())
        self._table: dict[str, np.ndarray] = {}
        self._names = {p.name: self._identifier(p.name) for p in problem.parameters}
        self._columns: dict[tuple[int, float, float], int] = {}  # By source, centre and scale.
        self._free: list[str] = []
        factors = [factor for term in problem.terms for factor in term.factors]
        for factor in factors:
            self._active(factor)
        if not self._columns:
            self._columns[0, 0.0, 1.0] = 0
        columns = [self._column(*each) for each in self._columns]
        body = [*map(self._declared, problem.parameters), *self._kernel(), *self._observed()]
        self.text = SCRIPT.format(
            classes=SPLINE * any(factor.kind is Kind.SPLINE for factor in factors)
            + ROTATE * any(factor.stretches for factor in factors),
            columns="\n".join(f"        {line}" for line in columns),
            file=file,
            data="\n".join(self._data()),
            body="\n".join(f"    {line}" for line in body),
            free=self._free,
        )
        self.table = pd.DataFrame(self._table)

    def _identifier(self, text: str) -> str:
        name = identifier(text)
        while name in self._taken or keyword.iskeyword(name):
            name += "_2"
        self._taken.add(name)
        return name

    def _active(self, factor: KernelFactor) -> list[int]:
        """A factor's columns of X, which gains any that it lacks."""
        x, active = self.problem.rows.x, []
        for i, column in enumerate(factor.columns):
            far = (
                abs(x[:, column].mean()) > FAR * np.ptp(x[:, column])
                and factor.kind.spec.inputs != "labels"
            )
            form = (factor.centre[i], factor.scale[i]) if factor.scale else (far * x[0, column], 1)
            key = (column, float(form[0]), float(form[1]))
            active.append(self._columns.setdefault(key, len(self._columns)))
        return active

    def _column(self, column: int, centre: float, scale: float) -> str:
        encoding, x = self.problem.encoding, self.problem.rows.x
        inputs, names = encoding.variables, (each.name for each in encoding.coefficients)
        designed = dict(zip(encoding.design, names, strict=True))
        self._table[f"x{column}"] = x[:, column] if x.shape[1] else np.zeros(len(x))
        code = f'(table["x{column}"] - {centre!r})' if centre else f'table["x{column}"]'
        match each := inputs[column] if column < len(inputs) else None:
            case LabelInput():
                said = f"{each.name!r}, as positions in {listed(map(repr, each.labels))}"
            case TimeInput():
                said = f"{each.name!r}, in {each.unit}s from {each.origin!r}"
            case _:
                said = repr(each.name if each else designed.get(column, "a coordinate in km"))
        return f"{code}{f' / {scale!r}' * (scale != 1)},  # {said}"

    def _data(self) -> Iterator[str]:
        problem, rows = self.problem, self.problem.rows
        for name, values, said in (
            ("y", problem.y, problem.response.label),
            ("error", rows.error, problem.encoding.error),
            ("exposure", rows.exposure, problem.encoding.exposure),
        ):
            if values is not None:
                self._table[name] = values
                yield f'{name} = data["{name}"].to_numpy()  # {said!r}'
        if rows.noise_basis is not None:
            self._table |= {f"bump{j}": bump for j, bump in enumerate(rows.noise_basis.T)}
            yield 'bumps = data.filter(like="bump").to_numpy()  # The basis of the log noise.'

    def _declared(self, parameter: Parameter) -> str:
        name, prior = self._names[parameter.name], parameter.prior
        if prior is None:
            return f"{name} = {float(parameter.value or 0)!r}"
        if isinstance(prior, OnVariance):
            square = self._variable(self._identifier(f"{name}_squared"), prior.prior)
            return f"{name} = pt.sqrt({square})"
        return f"{name} = {self._variable(name, prior)}"

    def _variable(self, name: str, prior: Prior) -> str:
        """Our priors have PyMC's names for themselves and for their arguments."""
        self._free.append(name)
        arguments = (
            f"{key}={value!r}" for key, value in zip(vars(prior), astuple(prior), strict=True)
        )
        return f'pm.{type(prior).__name__}("{name}", {", ".join(arguments)})'

    def _kernel(self) -> Iterator[str]:
        # PyMC cannot add two constants to each other, so they come last, as one.
        terms = {term: self._term(term) for term in self.problem.terms}
        constant = " + ".join(f"{self._names[t.amplitude]}**2" for t in terms if not terms[t])
        parts = [*filter(None, terms.values()), *[f"cov.Constant({constant})"] * bool(constant)]
        yield f"kernel = {parts[0]}"
        yield from (f"kernel += {part}" for part in parts[1:])

    def _term(self, term: Term) -> str:
        factors = [self._factor(each) for each in term.factors if each.kind is not Kind.CONSTANT]
        return " * ".join([f"{self._names[term.amplitude]}**2", *factors]) if factors else ""

    def _factor(self, factor: KernelFactor) -> str:
        width, active, kind = len(self._columns), self._active(factor), factor.kind
        period, alpha = (self._names.get(name or "") for name in (factor.period, factor.alpha))
        lengths = [self._names[name] for name in factor.lengthscales]

        def call(name: str, *settings: str, active: list[int] = active) -> str:
            chosen = [] if active == [*range(width)] else [f"active_dims={active}"]
            return f"{name}({', '.join([str(width), *settings, *chosen])})"

        def radial() -> str:
            if factor.stretches:
                p, q = (self._names[name] for name in factor.stretches)
                shape = f", alpha={alpha}" * bool(alpha)
                plain = f"cov.{RADIAL[kind]}(2{shape}, ls={lengths[0]})"
                return call("cov.WarpedInput", plain, "rotate", f"args=({p}, {q})")
            ls = lengths[0] if len({*lengths}) == 1 else f"pt.stack([{', '.join(lengths)}])"
            return call(f"cov.{RADIAL[kind]}", *[f"alpha={alpha}"] * bool(alpha), f"ls={ls}")

        def group() -> str:
            sizes = self.problem.rows.x[:, list(factor.columns)].max(axis=0).astype(int) + 1
            each = zip(sizes, active, strict=True)
            return " * ".join(call("cov.Coregion", f"B=np.eye({n})", active=[i]) for n, i in each)

        writers: dict[Kind, Callable[[], str]] = {
            **dict.fromkeys(RADIAL, radial),
            # PyMC's periodic lengthscale is half the textbook's.
            Kind.PERIODIC: lambda: call("cov.Periodic", f"period={period}", f"ls={lengths[0]} / 2"),
            Kind.COSINE: lambda: call("cov.Cosine", f"ls={period}"),
            Kind.LINEAR: lambda: call("cov.Linear", "c=0"),
            Kind.POLYNOMIAL: lambda: call("cov.Polynomial", f"c=0, d={factor.degree}, offset=1"),
            Kind.SPLINE: lambda: call("Spline"),
            Kind.GROUP: group,
        }
        if kind not in writers:
            raise InputError(f"The kernel {kind} cannot be written as a PyMC script.")
        return writers[kind]()

    def _observed(self) -> Iterator[str]:
        problem, names = self.problem, self._names
        variance = " + ".join(f"{names[term.amplitude]}**2" for term in problem.terms)
        signal = f"pt.minimum({variance}, 1)" if problem.jitter_ceiling == 1 else f"({variance})"
        jitter = f"{problem.jitter!r} * {signal}" if problem.jitter else "0.0"
        if not problem.likelihood.spec.conjugate:
            if problem.likelihood not in OBSERVATIONS:
                raise InputError(
                    f"The likelihood {problem.likelihood} cannot be written as a PyMC script."
                )
            yield "gp = pm.gp.Latent(mean_func=pm.gp.mean.Constant(intercept), cov_func=kernel)"
            yield f'f = gp.prior("f", X=X, jitter={jitter})'
            times = "exposure * " * (problem.rows.exposure is not None)
            yield OBSERVATIONS[problem.likelihood].format(times=times, **names)
            return
        sigma = "noise"
        if coefficients := ", ".join(names[each] for each in problem.noise_coefficients):
            sigma += f" * pt.exp(bumps @ pt.stack([{coefficients}]))"
        if problem.rows.error is not None:
            sigma = f"pt.sqrt({f'({sigma})' if coefficients else sigma}**2 + error**2)"
        mean = f"pm.gp.mean.Constant({float(problem.mean)!r})"
        yield f"gp = pm.gp.Marginal(mean_func={mean}, cov_func=kernel)"
        yield f'gp.marginal_likelihood("y", X=X, y=y, sigma={sigma}, jitter={jitter})'


def identifier(text: str) -> str:
    """A name for Python and for PyMC, from the plain letters and digits of some text."""
    name = "_".join(re.findall("[A-Za-z0-9]+", text))
    return name if name[:1].isalpha() else f"p_{name}".rstrip("_")
