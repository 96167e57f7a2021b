"""Resolve a kernel against the encoded rows: name each parameter and give it a prior or a value."""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from gpbayes.spec.durations import Duration
from gpbayes.spec.errors import InputError, listed
from gpbayes.spec.kernels import Basic, Kind
from gpbayes.spec.priors import Prior
from gpbayes.spec.settings import Setting
from gpbayes.spec.terms import FlatTerm, Leaf
from gpbayes.tables import defaults
from gpbayes.tables.arrays import Matrix
from gpbayes.tables.encoding import Encoding
from gpbayes.tables.inputs import TimeInput
from gpbayes.tables.problem import KernelFactor, Parameter, Role, Term


@dataclass
class Resolver:
    """Builds the flat table of parameters, in the order that they are declared."""

    encoding: Encoding
    x: Matrix
    position: Callable[[str], int]  # Finds a column among the inputs, by its name as typed.
    # The function's scale. It refuses a constant y, so it is called only if a default needs it.
    scale: Callable[[], float]
    time_unit_named: bool
    parameters: dict[str, Parameter] = field(default_factory=dict)
    _factors: dict[Leaf, KernelFactor] = field(default_factory=dict)
    _amplitudes: dict[Leaf, str] = field(default_factory=dict)

    def declare(
        self,
        name: str,
        role: Role,
        setting: Setting,
        default: Prior | Callable[[], Prior],
        unit: str = "",
    ) -> str:
        """Add a parameter, and return its name. A default that needs the data is a function."""
        parameter = Parameter(name, role, unit=unit)
        match setting:
            case None:
                prior = default if isinstance(default, Prior) else default()
                parameter = replace(parameter, prior=prior, default=True)
            case Prior():
                parameter = replace(parameter, prior=setting)
            case Duration():
                parameter = replace(parameter, value=setting.in_unit(unit))
            case _:
                parameter = replace(parameter, value=setting)
        if self.parameters.setdefault(name, parameter) is not parameter:
            raise InputError(f'Two parameters would be named "{name}". Rename one of the terms.')
        return name

    def terms(self, flat: list[FlatTerm]) -> tuple[Term, ...]:
        """Resolve every additive term."""
        alone = len(flat) == 1 and len(flat[0].leaves) == 1
        terms = []
        for term in flat:
            prefix = "" if alone else ".".join(term.path) + "."
            for leaf, label in zip(term.leaves, term.labels(), strict=True):
                if leaf not in self._factors:
                    own = f"{prefix}{label}." if len(term.leaves) > 1 else prefix
                    self._factors[leaf] = self._factor(leaf.kernel, own, term)
            factors = tuple(self._factors[leaf] for leaf in term.leaves)
            terms.append(Term(term.path[0], self._amplitude(term, prefix, len(flat)), factors))
            if any(factor.kind.spec.diffuse_line for factor in factors):
                terms.append(self._line(terms[-1], prefix))
        return tuple(terms)

    def _amplitude(self, term: FlatTerm, prefix: str, terms: int) -> str:
        setters = [leaf for leaf in term.leaves if leaf.kernel.amplitude is not None]
        if len(setters) > 1:
            raise InputError(
                f"A product has one amplitude, but {listed(leaf.kernel for leaf in setters)} "
                "each set one. Keep one of them."
            )

        def default() -> Prior:
            if term.leaves[0].kernel.kind.spec.diffuse_line:
                return defaults.spline_amplitude(self.scale())
            return defaults.amplitude(self.scale(), terms)

        name = f"{prefix}amplitude"
        if not setters:
            return self.declare(name, Role.AMPLITUDE, None, default)
        if (leaf := setters[0]) not in self._amplitudes:
            setting = leaf.kernel.amplitude
            self._amplitudes[leaf] = self.declare(name, Role.AMPLITUDE, setting, default)
        return self._amplitudes[leaf]

    def _line(self, spline: Term, prefix: str) -> Term:
        """The diffuse straight line that a spline leaves unpenalised."""
        if len(spline.factors) > 1:
            alone = [factor.kind for factor in spline.factors if factor.kind.spec.diffuse_line]
            raise InputError(f"{alone[0]}() is a term on its own, and cannot be part of a product.")
        name = f"{prefix}line.amplitude"
        self.parameters[name] = Parameter(
            name, Role.AMPLITUDE, value=defaults.DIFFUSE * self.scale()
        )
        return Term(spline.component, name, (replace(spline.factors[0], kind=Kind.POLYNOMIAL),))

    def _factor(self, kernel: Basic, prefix: str, term: FlatTerm) -> KernelFactor:
        columns, spec = tuple(map(self.position, kernel.columns)), kernel.kind.spec
        factor = KernelFactor(kernel.kind, columns, degree=kernel.degree or 1)
        if spec.columns == "one" and len(columns) > 1:
            raise InputError(
                f"{kernel.kind}() takes one column, not {listed(kernel.columns)}. "
                f"Name it, as in {kernel.kind}({kernel.columns[0]!r})."
            )
        if spec.inputs == "standardised":
            for column in columns:
                self._extent((column,))
            x = self.x[:, list(columns)]
            centre, scale = tuple(x.mean(0).tolist()), tuple(x.std(0).tolist())
            factor = replace(factor, centre=centre, scale=scale)
        if spec.radial:
            factor = self._radial(self._rotated(factor, kernel, prefix), kernel, prefix, term)
        elif "lengthscale" in spec.parameters:
            assert not isinstance(kernel.lengthscale, tuple)
            name, default = f"{prefix}lengthscale", defaults.PERIODIC_LENGTHSCALE
            self.declare(name, Role.LENGTHSCALE, kernel.lengthscale, default)
            factor = replace(factor, lengthscales=(name,))
        if "period" in spec.parameters:
            period = self.declare(
                f"{prefix}period",
                Role.PERIOD,
                kernel.period,
                lambda: defaults.period(self._extent(columns), self._spacing(columns)),
                self._unit(columns, "period", kernel.period),
            )
            factor = replace(factor, period=period)
        if "alpha" in spec.parameters:
            alpha = self.declare(f"{prefix}alpha", Role.ALPHA, kernel.alpha, defaults.ALPHA)
            factor = replace(factor, alpha=alpha)
        return factor

    def _radial(
        self, factor: KernelFactor, kernel: Basic, prefix: str, term: FlatTerm
    ) -> KernelFactor:
        columns = factor.columns
        if kernel.geographic:
            sphere = [set(pair) for pair in self.encoding.spheres].index(set(columns))
            first = len(self.encoding.variables) + 3 * sphere
            columns = (first, first + 1, first + 2)
        shared = kernel.isotropic or kernel.geographic or kernel.rotated or len(columns) == 1
        groups = [columns] if shared else [(column,) for column in columns]
        given = kernel.lengthscale
        settings = given if isinstance(given, tuple) else (given,) * len(groups)
        if len(settings) != len(groups):
            raise InputError(f"{kernel} takes {len(groups)} lengthscales, not {len(settings)}.")
        cycles = [
            leaf.kernel.columns[0]
            for leaf in term.leaves
            if "period" in leaf.kernel.kind.spec.parameters
        ]
        names: list[str] = []
        for group, setting in zip(groups, settings, strict=True):

            def default(group: tuple[int, ...] = group) -> Prior:
                if any(group == (self.position(column),) for column in cycles):
                    return defaults.drift(self._extent(group))
                return defaults.lengthscale(
                    self._extent(group), self._spacing(columns), len(columns)
                )

            name = f"{prefix}lengthscale" + ("" if shared else f"[{self.encoding.names[group[0]]}]")
            unit = "km" if kernel.geographic else self._unit(group, "lengthscale", setting)
            if kernel.geographic and isinstance(setting, Duration):
                raise InputError("A geographic lengthscale is a number of kilometres.")
            names += [self.declare(name, Role.LENGTHSCALE, setting, default, unit)] * len(group)
        return replace(factor, columns=columns, lengthscales=tuple(names))

    def _rotated(self, factor: KernelFactor, kernel: Basic, prefix: str) -> KernelFactor:
        """Declare stretches in place of an angle, which wraps around and can swap the axes."""
        if not kernel.rotated:
            return factor
        if len(factor.columns) != 2:
            raise InputError(
                f"{kernel} takes two columns in the same unit, as in "
                f"{kernel.kind}('east', 'north', rotated=True)."
            )
        for column in factor.columns:
            self._extent((column,))
        fixed: tuple[float | None, ...] = (None, None)
        if kernel.angle is not None and kernel.ratio is not None:
            both = cmath.rect(math.log(kernel.ratio), 2 * math.radians(kernel.angle))
            fixed = both.real, both.imag
        stretches = tuple(
            self.declare(f"{prefix}stretch[{along}]", Role.STRETCH, value, defaults.STRETCH)
            for along, value in zip(("axis", "diagonal"), fixed, strict=True)
        )
        centre = tuple(self.x[:, list(factor.columns)].mean(axis=0).tolist())
        return replace(factor, stretches=stretches, centre=centre)

    def _unit(self, columns: tuple[int, ...], what: str, setting: Setting) -> str:
        """Give the unit of a length along some columns, and refuse a setting that lacks one."""
        inputs = [self.encoding.inputs[column] for column in columns]
        dates = [each for each in inputs if isinstance(each, TimeInput)]
        if not dates:
            if isinstance(setting, Duration):
                raise InputError(
                    f"{what}='{setting}' needs a column of dates, and \"{inputs[0].name}\" holds "
                    "numbers. Give a plain number in that column's units."
                )
            return ""
        bare = isinstance(setting, float | Prior)
        if not self.time_unit_named and (bare or len(inputs) > 1):
            raise InputError(
                f'"{dates[0].name}" holds dates, so its {what} needs a unit. Write it as in '
                f"{what}='1 year', or name the unit of numbers and priors with --time-unit "
                "(time_unit in a model file)."
            )
        return dates[0].unit

    def _extent(self, columns: tuple[int, ...]) -> float:
        if extent := defaults.extent(self.x[:, list(columns)]):
            return extent
        names = self.encoding.names
        what = f'"{names[columns[0]]}"' if columns[0] < len(names) else "The position"
        raise InputError(
            f"{what} has the same value in every row, so nothing can be learned about its effect. "
            "Leave it out of the model."
        )

    def _spacing(self, columns: tuple[int, ...]) -> float:
        return defaults.spacing(self.x[:, list(columns)])
