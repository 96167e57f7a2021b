"""The kinds of kernel, and their traits.

Code outside the engines asks for a trait, as in `kind.spec.radial`, and never tests a kernel's
name. The formulas here are only printed: each engine computes its own.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Self


@dataclass(frozen=True, kw_only=True)
class KernelSpec:
    """One kind of kernel. No trait has a default, so a new kernel has to state them all."""

    name: str
    formula: str  # At unit amplitude, as the report prints it.
    symbols: str  # What the letters in the formula stand for.
    # Besides the amplitude. A lengthscale has its input's unit if the kernel is radial, else none.
    parameters: tuple[Literal["lengthscale", "period", "alpha", "degree"], ...]
    columns: Literal["none", "one", "any"]
    inputs: Literal["numbers", "standardised", "labels"]  # Standardised by the training rows.
    stationary: bool  # It depends on two rows only through |x - x'|, column by column.
    radial: bool  # It is a function of r, the distance in lengthscales.
    separable: bool  # On several columns it is the product of the same kernel on each.
    finite_rank: bool  # It is an inner product of a few features that have no hyperparameters.
    derivatives: float  # How many its functions have.
    diffuse_line: bool  # Binding adds a straight line with a nearly flat prior to its component.


def _radial_spec(
    name: str, formula: str, *shape: Literal["alpha"], separable: bool, derivatives: float
) -> KernelSpec:
    return KernelSpec(
        name=name,
        formula=formula,
        symbols="r is the distance in lengthscales",
        parameters=("lengthscale", *shape),
        columns="any",
        inputs="numbers",
        stationary=True,
        radial=True,
        separable=separable,
        finite_rank=False,
        derivatives=derivatives,
        diffuse_line=False,
    )


def _dot_product_spec(name: str, formula: str, *shape: Literal["degree"]) -> KernelSpec:
    return KernelSpec(
        name=name,
        formula=formula,
        symbols="s is the standardised input",
        parameters=shape,
        columns="any",
        inputs="standardised",
        stationary=False,
        radial=False,
        separable=False,
        finite_rank=True,
        derivatives=math.inf,
        diffuse_line=False,
    )


def _cycle_spec(name: str, formula: str, *shape: Literal["lengthscale"]) -> KernelSpec:
    return KernelSpec(
        name=name,
        formula=formula,
        symbols="d is the distance",
        parameters=(*shape, "period"),
        columns="one",  # A periodic function of a distance in the plane is not a valid kernel.
        inputs="numbers",
        stationary=True,
        radial=False,
        separable=False,
        finite_rank=False,
        derivatives=math.inf,
        diffuse_line=False,
    )


def _effect_spec(name: str, formula: str, columns: Literal["none", "any"]) -> KernelSpec:
    return KernelSpec(
        name=name,
        formula=formula,
        symbols="",
        parameters=(),
        columns=columns,
        inputs="labels",
        stationary=True,
        radial=False,
        separable=True,
        finite_rank=True,
        derivatives=0,
        diffuse_line=False,
    )


class Kind(StrEnum):
    """A kernel's name, which is how models and stored fits refer to it, with its `spec`."""

    spec: KernelSpec

    def __new__(cls, spec: KernelSpec) -> Self:
        member = str.__new__(cls, spec.name)
        member._value_, member.spec = spec.name, spec
        return member

    RBF = _radial_spec("rbf", "exp(−r²/2)", separable=True, derivatives=math.inf)
    MATERN12 = _radial_spec("matern12", "exp(−r)", separable=False, derivatives=0)
    MATERN32 = _radial_spec("matern32", "(1 + √3 r) exp(−√3 r)", separable=False, derivatives=1)
    MATERN52 = _radial_spec(
        "matern52", "(1 + √5 r + 5r²/3) exp(−√5 r)", separable=False, derivatives=2
    )
    RATIONAL_QUADRATIC = _radial_spec(
        "rational_quadratic",
        "(1 + r²/(2 alpha))^−alpha",
        "alpha",
        separable=False,
        derivatives=math.inf,
    )
    PERIODIC = _cycle_spec("periodic", "exp(−2 sin²(π d/period) / lengthscale²)", "lengthscale")
    COSINE = _cycle_spec("cosine", "cos(2π d/period)")
    LINEAR = _dot_product_spec("linear", "s·s′")
    POLYNOMIAL = _dot_product_spec("polynomial", "(1 + s·s′)^degree", "degree")
    SPLINE = KernelSpec(
        name="spline",
        formula="m² (3M − m)/6 if s and s′ have one sign, else 0",
        symbols="s is the standardised input; m ≤ M are |s| and |s′|",
        parameters=(),
        columns="one",
        inputs="standardised",
        stationary=False,
        radial=False,
        separable=False,
        finite_rank=False,
        derivatives=1,
        diffuse_line=True,
    )
    CONSTANT = _effect_spec("constant", "1", columns="none")
    GROUP = _effect_spec("group", "1 if the labels are equal, else 0", columns="any")
