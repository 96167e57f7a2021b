"""Turn the input columns of any table into numbers, the way the training table was."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from gpbayes.spec.errors import InputError, listed
from gpbayes.tables.arrays import Indices, Mask, Matrix, Vector
from gpbayes.tables.inputs import Input, LabelInput, NumberInput
from gpbayes.tables.reading import Table

EARTH_RADIUS_KM = 6371.0088  # The mean radius of the WGS 84 ellipsoid.
# Variances of variances take fourth powers, which must stay well within double precision.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-60, 1e60
RESCALE = "Give the column in other units"


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded rows, to fit or to predict at. The optional parts are there if the model has them."""

    x: Matrix  # Numbers as they are, dates in the time unit, labels as whole-number codes.
    error: Vector | None = None  # The known sd of y; NaN for a new row that brings none.
    exposure: Vector | None = None
    noise_basis: Matrix | None = None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def parts(self) -> dict[str, Matrix]:
        """The arrays that are present, by name."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: part for name, part in parts.items() if part is not None}

    def take(self, indices: Indices | Mask | slice) -> Self:
        """Some of the rows."""
        return type(self)(**{name: part[indices] for name, part in self.parts.items()})

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        """Blocks of rows, one after another."""
        names = blocks[0].parts
        return cls(**{name: np.concatenate([b.parts[name] for b in blocks]) for name in names})


@dataclass(frozen=True)
class NoiseBasis:
    """Gaussian bumps, evenly spaced along each of some columns, for the log of varying noise."""

    columns: tuple[int, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]
    functions: int  # For each column.

    def at(self, x: Matrix) -> Matrix:
        """The basis at each row. Beyond the training range the noise stays as it is at the edge."""
        across = (x[:, list(self.columns)] - self.lower) / np.subtract(self.upper, self.lower)
        position = across.clip(0, 1) * (self.functions - 1)
        bumps = np.exp(-0.5 * (position[..., None] - np.arange(self.functions)) ** 2)
        bumps = bumps.reshape(len(x), len(self.columns) * self.functions)
        # Rows of unit length give the log noise the same prior sd everywhere.
        normalised: Matrix = bumps / np.linalg.norm(bumps, axis=1, keepdims=True)
        return normalised


@dataclass(frozen=True)
class Coefficient:
    """One column of the covariates' design: a product of numbers and indicators of labels."""

    name: str
    factors: tuple[tuple[int, int | None], ...]  # A variable's position, and any label's code.
    centre: float = 0.0
    spread: float = 1.0  # The root mean square about the centre.
    prior_sd: float | None = None  # In the user's units; None for the default.

    def at(self, x: Matrix) -> Vector:
        """The column, given the variables."""
        columns = [x[:, i] if level is None else x[:, i] == level for i, level in self.factors]
        return np.asarray(np.prod(columns, axis=0, dtype=float))


@dataclass(frozen=True)
class Encoding:
    """The recipe from a table to `Rows`.

    `Rows.x` has a column for each of `inputs` and `covariates`, then three for each of `spheres`,
    and then one for each of `coefficients`.
    """

    inputs: tuple[Input, ...]  # Of the kernel.
    spheres: tuple[tuple[int, int], ...] = ()  # Longitude and latitude, as positions in `inputs`.
    noise_basis: NoiseBasis | None = None
    error: str | None = None
    exposure: str | None = None
    covariates: tuple[Input, ...] = ()  # The further variables that only the mean reads.
    coefficients: tuple[Coefficient, ...] = ()
    # For each label in the design, its position and its fitted codes, the reference first.
    levels: tuple[tuple[int, tuple[int, ...]], ...] = ()
    typical: tuple[float, ...] = ()  # Of each variable, if there are coefficients.

    @property
    def variables(self) -> tuple[Input, ...]:
        """The inputs and the covariates, which are the first columns of `Rows.x`."""
        return self.inputs + self.covariates

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns behind the variables."""
        return tuple(dict.fromkeys(each.column for each in self.variables))

    @property
    def design(self) -> tuple[int, ...]:
        """The columns of `Rows.x` that the coefficients multiply."""
        first = len(self.variables) + 3 * len(self.spheres)
        return tuple(range(first, first + len(self.coefficients)))

    @property
    def references(self) -> dict[str, str]:
        """The level of each label against which the others' coefficients are measured."""
        labels = {i: each for i, each in enumerate(self.variables) if isinstance(each, LabelInput)}
        return {labels[i].name: labels[i].labels[codes[0]] for i, codes in self.levels}

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the input columns."""
        return tuple(each.name for each in self.inputs)

    @property
    def continuous(self) -> tuple[int, ...]:
        """The positions of the inputs that are numbers or dates."""
        return tuple(i for i, each in enumerate(self.inputs) if not isinstance(each, LabelInput))

    def behind(self, columns: Collection[int]) -> list[int]:
        """The positions of the variables from which some columns of `Rows.x` are made."""
        sources: list[Sequence[int]] = [(i,) for i in range(len(self.variables))]
        sources += [pair for pair in self.spheres for _ in range(3)]
        sources += [[i for i, _ in each.factors] for each in self.coefficients]
        return list(dict.fromkeys(i for column in columns for i in sources[column]))

    def encode(self, table: Table, held: Vector | None = None) -> Rows:
        """Encode every row of a table, matching columns by name. Missing cells become NaN.

        Variables for which `held` is not NaN take that value, and their columns are not read.
        """
        inputs = np.empty((len(table), len(self.variables)))
        for position, each in enumerate(self.variables):
            if held is not None and not np.isnan(held[position]):
                inputs[:, position] = held[position]
                continue
            if each.column != each.name:
                refuse_rows(table, each.column, table.numbers(each.column) <= 0, "has no log")
            inputs[:, position] = each.encode(table)
            refuse_too_large(table, each.column, inputs[:, position])
        for _, latitude in self.spheres:
            name = self.inputs[latitude].name
            refuse_rows(table, name, abs(inputs[:, latitude]) > 90, "is not a latitude")
        return self.rows(inputs, _sizes(table, self.error), _sizes(table, self.exposure))

    def rows(
        self, inputs: Matrix, error: Vector | None = None, exposure: Vector | None = None
    ) -> Rows:
        """Complete a matrix of encoded variables, such as a grid; further columns are ignored.

        Covariates that it lacks are held at their typical values.
        """
        x = inputs[:, : len(self.variables)]
        if self.coefficients:
            x = np.hstack([x, np.tile(self.typical[x.shape[1] :], (len(x), 1))])
            self._follow_inputs(x)
        spheres = [on_sphere(*x[:, list(pair)].T) for pair in self.spheres]
        x = np.hstack([x, *spheres, self._design_at(x)])
        if self.error and error is None:
            error = np.full(len(x), np.nan)
        if self.exposure and exposure is None:
            exposure = np.ones(len(x))
        return Rows(x, error, exposure, self.noise_basis.at(x) if self.noise_basis else None)

    def refuse_unseen_levels(self, table: Table, rows: Rows) -> None:
        """Refuse a covariate's label that has no coefficient, because no fitted row had it."""
        for i, codes in self.levels:
            if (unseen := ~np.isin(rows.x[:, i], codes) & ~np.isnan(rows.x[:, i])).any():
                each, row = self.variables[i], int(unseen.argmax())
                label = table.labels(each.name)[row]
                raise InputError(
                    f'{table.name}, {table.where(row)}: {each.name} "{label}" is in no fitted row, '
                    "so it has no coefficient. The fitted levels are "
                    f"{listed(each.decode(np.array(codes, dtype=float)))}."
                )

    def _follow_inputs(self, x: Matrix) -> None:
        """Keep a covariate in step with an input that is its log or its exponential."""
        numbers = {i: e for i, e in enumerate(self.variables) if isinstance(e, NumberInput)}
        inputs = {each.column: i for i, each in numbers.items() if i < len(self.inputs)}
        for i, each in numbers.items():
            if i >= len(self.inputs) and each.column in inputs:
                source = x[:, inputs[each.column]]
                # A grid may run past zero, which a table's own rows cannot.
                x[:, i] = np.log(abs(source).clip(MIN_MAGNITUDE)) if each.log_of else np.exp(source)

    def _design_at(self, x: Matrix) -> Matrix:
        design = np.empty((len(x), len(self.coefficients)))
        for column, each in enumerate(self.coefficients):
            design[:, column] = each.at(x)
        for i, codes in self.levels:
            design[~np.isin(x[:, i], codes)] = np.nan
        return design


def refuse_rows(table: Table, column: str, wrong: Mask, fault: str) -> None:
    """Refuse the first of the `wrong` rows, naming it and its value."""
    if wrong.any():
        first = int(wrong.argmax())
        value = table.numbers(column)[first]
        shown = "a blank" if np.isnan(value) else f"{value:g}"
        raise InputError(f'{table.name}, {table.where(first)}: {shown} in "{column}" {fault}.')


def refuse_too_large(table: Table, column: str, values: Vector) -> None:
    """Refuse a number whose powers would overflow."""
    fault = f"is too large to compute with, at over {MAX_MAGNITUDE:g}. {RESCALE}"
    refuse_rows(table, column, abs(values) > MAX_MAGNITUDE, fault)


def refuse_too_small(table: Table, column: str, values: Vector) -> None:
    """Refuse a column whose spread, or whose only value, would underflow."""
    if 0 < (size := np.ptp(values) or abs(values[0])) < MIN_MAGNITUDE:
        raise InputError(
            f'{table.name}: "{column}" has a scale of {size:.1g}, which is too small to compute '
            f"with, at under {MIN_MAGNITUDE:g}. {RESCALE}."
        )


def _sizes(table: Table, column: str | None) -> Vector | None:
    if column is None:
        return None
    values = table.numbers(column) if table.has(column) else np.full(len(table), np.nan)
    refuse_rows(table, column, values < 0, "cannot be negative")
    refuse_too_large(table, column, values)
    fault = f"is too small to compute with, at under {MIN_MAGNITUDE:g}. {RESCALE}"
    refuse_rows(table, column, (values > 0) & (values < MIN_MAGNITUDE), fault)
    return values


def on_sphere(longitude: Vector, latitude: Vector) -> Matrix:
    """Points in space, in km. Chords between them keep every radial kernel positive definite."""
    east, north = np.radians(longitude), np.radians(latitude)
    unit = [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    return np.asarray(EARTH_RADIUS_KM * np.column_stack(unit))
