"""Kernels as a tree of frozen records, and the functions that build them.

Every builder takes the names of its input columns first; without them it takes the model's `x`.
For each parameter, a number fixes it, a prior frees it, and leaving it out gives a default prior
scaled to the data. In the formulas a is the amplitude, and r is the Euclidean distance after
each column is divided by its lengthscale.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TypedDict, Unpack

from gpbayes.spec.arguments import checked_on_error
from gpbayes.spec.errors import InputError, refuse_unknown
from gpbayes.spec.kinds import Kind as Kind
from gpbayes.spec.priors import finite_number
from gpbayes.spec.settings import Given, Setting, setting, written

MAX_DEGREE = 10  # Beyond it, (1 + s s')^degree swamps double precision.
MAX_RATIO = 10_000  # A rotated kernel loses about as many digits as its ratio has.


class Kernel:
    """A covariance function. Combine kernels with ``+`` and ``*``; `str` gives the expression."""

    def __add__(self, other: "Kernel") -> "Sum":
        terms = [_operand(side) for side in (self, other)]
        return Sum(
            tuple(t for side in terms for t in (side.terms if isinstance(side, Sum) else [side]))
        )

    def __mul__(self, other: "Kernel") -> "Product":
        sides = [_operand(side) for side in (self, other)]
        return Product(
            tuple(
                f for side in sides for f in (side.factors if isinstance(side, Product) else [side])
            )
        )

    __radd__ = __add__  # Reached only when the left side is no kernel, to refuse it in words.
    __rmul__ = __mul__

    @checked_on_error
    def named(self, name: str) -> "Named":
        """Name an additive term; its parameters and its component take the name."""
        return Named(name, self)


def _operand(side: object) -> Kernel:
    if not isinstance(side, Kernel):
        raise InputError(
            f"Only kernels can be added and multiplied, and {str(side)[:60]} is not one. "
            "To scale a term, give it an amplitude: rbf(amplitude=2)."
        )
    return side


@dataclass(frozen=True)
class Basic(Kernel):
    """One kernel with its settings."""

    kind: Kind
    columns: tuple[str, ...] = ()
    period: Setting = None
    lengthscale: Setting | tuple[Setting, ...] = None
    alpha: Setting = None
    degree: int | None = None
    amplitude: Setting = None
    isotropic: bool = False
    geographic: bool = False
    rotated: bool = False
    angle: float | None = None
    ratio: float | None = None

    def __post_init__(self) -> None:
        for column in self.columns:
            if not isinstance(column, str):
                raise InputError(
                    f"{self.kind}() takes column names first, and {column} is not one. "
                    f"Give parameters by name, as in {self.kind}(amplitude=2)."
                )
        if len(set(self.columns)) < len(self.columns):
            raise InputError(f"{self} names a column twice.")
        flags = (self.isotropic, self.geographic, self.rotated)
        if not all(isinstance(flag, bool) for flag in flags):
            raise InputError(
                f"isotropic, geographic and rotated of {self.kind}() are True or False."
            )
        if self.rotated and (self.isotropic or self.geographic):
            raise InputError(
                f"{self} cannot be both: rotated is for two coordinates on a plane, with "
                "lengthscales that differ by direction. Project longitude and latitude first."
            )
        shape = (self.angle, self.ratio)
        if shape != (None, None) and (None in shape or not self.rotated):
            raise InputError(
                f"angle and ratio of {self.kind}() fix the shape of a rotated kernel. Give both, "
                "with rotated=True, or leave both out to have them fitted."
            )
        if self.ratio is not None and not 1 <= self.ratio <= MAX_RATIO:
            raise InputError(
                f"ratio of {self.kind}() is the longest lengthscale over the shortest, from 1 to "
                f"{MAX_RATIO:,}, not {self.ratio:g}."
            )

    def __str__(self) -> str:
        settings = [(f.name, getattr(self, f.name)) for f in fields(self)[2:]]
        given = [f"{name}={written(value)}" for name, value in settings if value or _is_zero(value)]
        return f"{self.kind}({', '.join([*map(written, self.columns), *given])})"


def _is_zero(value: object) -> bool:
    return isinstance(value, float) and value == 0


@dataclass(frozen=True)
class Sum(Kernel):
    """Independent functions, added."""

    terms: tuple[Kernel, ...]

    def __str__(self) -> str:
        return " + ".join(map(str, self.terms))


@dataclass(frozen=True)
class Product(Kernel):
    """Covariances, multiplied. A product has one amplitude, which any one factor may set."""

    factors: tuple[Kernel, ...]

    def __post_init__(self) -> None:
        if any(isinstance(factor, Named) for factor in self.factors):
            raise InputError(f"Only whole terms have names, not the factors of {self}.")

    def __str__(self) -> str:
        return " * ".join(f"({f})" if isinstance(f, Sum) else str(f) for f in self.factors)


@dataclass(frozen=True)
class Named(Kernel):
    """An additive term with a name."""

    name: str
    kernel: Kernel

    def __post_init__(self) -> None:
        name = self.name
        if not (isinstance(name, str) and name.replace("-", "_").replace(" ", "_").isidentifier()):
            raise InputError(
                f'"{name}" cannot name a term. Start with a letter, and use letters, digits and _.'
            )

    def __str__(self) -> str:
        inner = self.kernel if isinstance(self.kernel, Basic) else f"({self.kernel})"
        return f"{inner}.named({self.name!r})"


class Radial(TypedDict, total=False):
    """The settings of a kernel of distance.

    Over several columns there is a lengthscale for each: give one setting for all, or a list.
    `isotropic` shares one lengthscale among them. `geographic` reads two columns as longitude and
    latitude in degrees, and measures straight-line (chordal) distance in kilometres.

    `rotated` lets the longest lengthscale on two columns point in any direction. `lengthscale` is
    then the geometric mean of the longest and the shortest. Their `ratio`, and the `angle` of the
    longest in degrees from the first column towards the second, are fitted unless both are given.
    """

    lengthscale: Given | Sequence[Given]
    amplitude: Given
    isotropic: bool
    geographic: bool
    rotated: bool
    angle: float
    ratio: float


def _basic(kind: Kind, columns: tuple[str, ...], amplitude: Given) -> Basic:
    return Basic(kind, columns, amplitude=setting(amplitude, f"amplitude of {kind}()"))


def _radial(kind: Kind, columns: tuple[str, ...], settings: Radial) -> Basic:
    refuse_unknown(settings, Radial.__annotations__, f"{kind}()")
    given, what = settings.get("lengthscale"), f"lengthscale of {kind}()"
    angle, ratio = (
        None if (number := settings.get(name)) is None else finite_number(number, name)
        for name in ("angle", "ratio")
    )
    return replace(
        _basic(kind, columns, settings.get("amplitude")),
        lengthscale=tuple(setting(each, what, timed=True) for each in given)
        if isinstance(given, Sequence) and not isinstance(given, str)
        else setting(given, what, timed=True),
        isotropic=settings.get("isotropic", False),
        geographic=settings.get("geographic", False),
        rotated=settings.get("rotated", False),
        angle=angle,
        ratio=ratio,
    )


def rbf(*columns: str, **settings: Unpack[Radial]) -> Basic:
    """Infinitely smooth functions: a² exp(-r²/2)."""
    return _radial(Kind.RBF, columns, settings)


def matern12(*columns: str, **settings: Unpack[Radial]) -> Basic:
    """Continuous but rough functions: a² exp(-r)."""
    return _radial(Kind.MATERN12, columns, settings)


def matern32(*columns: str, **settings: Unpack[Radial]) -> Basic:
    """Functions with one derivative: a² (1 + √3 r) exp(-√3 r)."""
    return _radial(Kind.MATERN32, columns, settings)


def matern52(*columns: str, **settings: Unpack[Radial]) -> Basic:
    """Functions with two derivatives: a² (1 + √5 r + 5r²/3) exp(-√5 r)."""
    return _radial(Kind.MATERN52, columns, settings)


def rational_quadratic(*columns: str, alpha: Given = None, **settings: Unpack[Radial]) -> Basic:
    """A mixture of RBFs of many lengthscales: a² (1 + r²/(2 alpha))^-alpha."""
    kernel = _radial(Kind.RATIONAL_QUADRATIC, columns, settings)
    return replace(kernel, alpha=setting(alpha, "alpha of rational_quadratic()"))


def periodic(
    *columns: str, period: Given = None, lengthscale: Given = None, amplitude: Given = None
) -> Basic:
    """Repeating functions of one column: a² exp(-2 sin²(π d / period) / lengthscale²).

    d is the difference of the inputs. The lengthscale has no unit: it is an angle within the cycle.
    """
    return replace(
        _basic(Kind.PERIODIC, columns, amplitude),
        period=setting(period, "period of periodic()", timed=True),
        lengthscale=setting(lengthscale, "lengthscale of periodic(), which has no unit,"),
    )


def cosine(*columns: str, period: Given = None, amplitude: Given = None) -> Basic:
    """A sine wave of any phase and size along one column: a² cos(2π d / period)."""
    cycle = setting(period, "period of cosine()", timed=True)
    return replace(_basic(Kind.COSINE, columns, amplitude), period=cycle)


def linear(*columns: str, amplitude: Given = None) -> Basic:
    """Straight lines through the centre of the data: a² s·s', with s the standardised input."""
    return _basic(Kind.LINEAR, columns, amplitude)


def polynomial(*columns: str, degree: int = 2, amplitude: Given = None) -> Basic:
    """Polynomials: a² (1 + s·s')^degree, with s the standardised input."""
    if degree not in range(1, MAX_DEGREE + 1):
        raise InputError(f"degree of polynomial() is a whole number from 1 to {MAX_DEGREE}.")
    return replace(_basic(Kind.POLYNOMIAL, columns, amplitude), degree=int(degree))


def spline(*columns: str, amplitude: Given = None) -> Basic:
    """The cubic smoothing spline of one column: an integrated Wiener process and a diffuse line.

    With s the standardised input, and m and M the smaller and larger of |s| and |s'|, the process
    has covariance a² m² (3M - m) / 6 where s and s' have one sign, and 0 elsewhere. Binding adds
    the line as a second term of the same component.
    """
    return _basic(Kind.SPLINE, columns, amplitude)


def constant(*, amplitude: Given = None) -> Basic:
    """One offset shared by all rows: a²."""
    return _basic(Kind.CONSTANT, (), amplitude)


def group(*columns: str, amplitude: Given = None) -> Basic:
    """An effect for each label: a² where two rows are equal in all the columns, else 0."""
    return _basic(Kind.GROUP, columns, amplitude)


KERNELS: dict[str, Callable[..., Basic]] = {kind.value: globals()[kind.value] for kind in Kind}
