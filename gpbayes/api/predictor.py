"""A fitted model that predicts, whether it was just fitted or loaded from its folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import pandas as pd

from gpbayes.api.joint import Derived
from gpbayes.api.options import Running
from gpbayes.api.pace import prediction_estimate, watched
from gpbayes.api.predictions import prediction_table
from gpbayes.api.totals import totals_table
from gpbayes.closed_form import ClosedFormEngine
from gpbayes.effects.importance import importance_table
from gpbayes.records.effects import Effects
from gpbayes.records.engine import Draws, Query
from gpbayes.records.process import one_blas_thread
from gpbayes.spec.arguments import with_checked_methods
from gpbayes.spec.errors import InputError
from gpbayes.spec.model import choice
from gpbayes.spec.reading import ReadOptions
from gpbayes.spec.study import Data, Forecast
from gpbayes.tables.arrays import Matrix
from gpbayes.tables.derived import with_sites
from gpbayes.tables.grid import on_grid
from gpbayes.tables.other import read_other
from gpbayes.tables.problem import Problem
from gpbayes.tables.reading import Table
from gpbayes.tables.targets import Targets, fitted_sites

MAX_DRAWN_VALUES = 1_000_000_000  # Draws times rows, in one call. They take 8 GB.

type Scale = Literal["link", "response"]
type Terms = str | Sequence[str] | None


@with_checked_methods
@dataclass(eq=False)
class Predictor:
    """The closed form of a problem, and the hyperparameters that it averages over."""

    engine: ClosedFormEngine
    draws: Draws
    level: float
    reading: ReadOptions = field(default_factory=ReadOptions)  # As the fitted table was read.
    effects: Effects = field(default_factory=Effects)

    @property
    def problem(self) -> Problem:
        """The model with every default resolved, and its rows."""
        return self.engine.problem

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each of the covariates' coefficients, in the user's units.

        The columns are `mean`, `sd`, `lower`, `upper` and `median`. Under a link or a log,
        `ratio`, `ratio_lower` and `ratio_upper` are the exponentials of the last three.
        """
        return self.effects.coefficients

    @cached_property
    def importance(self) -> pd.DataFrame:
        """Each input's `share` of the function's variance, with `lower` and `upper`, by rank."""
        if len(self.effects.importance):
            return self.effects.importance
        return importance_table(self.engine, self.draws, self.level, seed=0)

    def predict(
        self,
        data: Data | None = None,
        *,
        grid: int | None = None,
        level: float | None = None,
        term: Terms = None,
        minus: Data | None = None,
        slope: str | None = None,
        exceeds: float | None = None,
        sum_by: str | None = None,
        sites: Data | None = None,
        reading: ReadOptions | None = None,
    ) -> pd.DataFrame:
        """Predict at each row of a table, whose columns are matched by name.

        Parameters
        ----------
        data
            A DataFrame, or the path of a table.
        grid
            Predict on a map of so many points a side over the data's area, less the ground that is
            far from any data. If the model reads other columns, `data` gives a row for each map.
        level
            Of the intervals; by default the fit's own.
        term
            One named term, or the sum of several. The mean is in it only if "intercept" is named.
        minus
            Another table. Gives each row less the same row of that one.
        slope
            A column. Gives the derivative along it, for dates per unit of time. Like `term` and
            `minus`, with which it combines, it is on the scale that is fitted.
        exceeds
            Adds `p_exceeds`, the probability that what is predicted lies above this value.
        sum_by
            A column of `data` or `sites`. Gives a total for each of its labels, from joint draws.
        sites
            A table of sites: the coordinates of new ones, an exposure, or a column to sum by.
        reading
            How to read the file, where it differs from the table that was fitted.

        Returns
        -------
        The input columns; `mean`, `sd`, `lower` and `upper` of the function; the same with ``obs_``
        for a new observation; `extrapolated`; and the medians. A DataFrame's index is kept.
        """
        level = self.level if level is None else level
        asked = Forecast(
            grid=grid, level=level, exceeds=exceeds, term=term, minus=minus, slope=slope
        )
        if asked.derived and sum_by is not None:
            raise InputError(
                "Give either term or sum_by: totals are of the whole function, and take no minus "
                "or slope either."
            )
        if data is None and not grid:
            raise InputError("Give a table of the rows to predict at, or a grid.")

        def placed(source: Data | None, sum_by: str | None = None) -> Table:
            if not grid:
                return self._read(source, reading, sites, sum_by)
            others = None if source is None else self._read(source, reading)
            return on_grid(self.problem, grid, others, asked.terms)

        table = placed(data, sum_by)
        targets = Targets.asked(self.problem, table, asked.terms)
        engine, draws = self.engine, self.draws
        other = None if minus is None else placed(minus)
        derived = Derived.of(self.problem, asked, targets, other) if asked.derived else None
        with one_blas_thread(), watched(Running(), "Predicting") as running:
            running.announce(prediction_estimate(engine, draws, targets, derived))
            if derived:
                return derived.table(engine, draws)
            if sum_by is None:
                return prediction_table(self.problem, engine, draws, targets, level, None, exceeds)
            complete = _complete(targets, table)
            return totals_table(engine, draws, complete, table, sum_by, level, exceeds)

    def covariance(self, data: Data, *, term: Terms = None) -> Matrix:
        """The function's covariance between the rows of a table, on the scale that is fitted."""
        return self.engine.covariance(self.draws, self._query(data, term, "link"))

    def sample(
        self,
        data: Data,
        count: int = 100,
        *,
        term: Terms = None,
        scale: Scale = "link",
        seed: int = 0,
    ) -> Matrix:
        """Joint posterior draws of the function, as (draw, row).

        With ``scale="link"`` they are on the scale that is fitted, such as a log rate. With
        ``"response"`` they are rates, probabilities, or on y's own scale under a transform.
        """
        query = self._query(data, term, scale)
        _refuse_draws(count, len(query), seed)
        return self._scaled(self.engine.joint_draws(self.draws, query, count, seed).function, query)

    def sample_prior(
        self,
        data: Data,
        count: int = 100,
        *,
        term: Terms = None,
        scale: Scale = "link",
        seed: int = 0,
    ) -> Matrix:
        """Like `sample`, but before the data: each draw has hyperparameters from their priors."""
        query = self._query(data, term, scale)
        _refuse_draws(count, len(query), seed)
        return self._scaled(self.engine.prior_draws(query, count, seed), query)

    def __getstate__(self) -> dict[str, Any]:
        """The engine holds compiled code and tables of lags, so a copy builds its own."""
        return vars(self) | {"engine": (self.problem, self.engine.solver, self.engine.jobs)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, engine=ClosedFormEngine(*state["engine"]))

    def _scaled(self, draws: Matrix, query: Query) -> Matrix:
        return draws if query.on_link else self.problem.response.inverse(draws)

    def _query(self, data: Data, term: Terms, scale: Scale) -> Query:
        on_link = choice(scale, ("link", "response"), "scale") == "link"
        if term is not None and not on_link:
            raise InputError(
                'Terms add up on the scale that is fitted, so term needs scale="link".'
            )
        table, terms = self._read(data), Forecast(term=term).terms
        targets = _complete(Targets.asked(self.problem, table, terms), table)
        return Query(targets.rows, terms, on_link=on_link)

    def _read(
        self,
        data: Data,
        reading: ReadOptions | None = None,
        sites: Data | None = None,
        sum_by: str | None = None,
    ) -> Table:
        encoding, reading = self.problem.encoding, self.reading.overridden(reading or ReadOptions())
        table = read_other(self.problem, data, reading)
        if sites is None:
            return table
        wanted = [*encoding.columns, *filter(None, [encoding.exposure])]
        positions = read_other(self.problem, sites, reading.for_other_files(), tuple(wanted))
        fitted = fitted_sites(self.problem)
        return with_sites(table, positions, wanted, as_text=sum_by, fitted=fitted)


def _complete(targets: Targets, table: Table) -> Targets:
    if not targets.complete.all():
        row = table.where(int(targets.complete.argmin()))
        raise InputError(
            f"{table.name}, {row} lacks an input, and joint predictions need every row."
        )
    return targets


def _refuse_draws(count: int, rows: int, seed: int) -> None:
    Running(seed)
    most = MAX_DRAWN_VALUES // max(rows, 1)
    if not 1 <= count <= most:
        raise InputError(f"For {rows:,} rows, count is from 1 to {most:,}, not {count:,}.")
