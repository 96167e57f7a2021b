"""Read and check everything that a run needs, before any fitting starts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpbayes.api.joint import Derived
from gpbayes.auto.axis import Axis
from gpbayes.auto.choice import MIN_ROWS, Choice, bind_rows, choose
from gpbayes.records.process import one_blas_thread
from gpbayes.spec.errors import InputError, listed
from gpbayes.spec.model import Model
from gpbayes.spec.reading import Precedent, Spelling
from gpbayes.spec.study import Data, Study
from gpbayes.spec.terms import Auto
from gpbayes.tables.bind import bind, columns_of, measured_columns, read_response
from gpbayes.tables.derived import binned, with_sites
from gpbayes.tables.encoding import Rows
from gpbayes.tables.future import future_rows
from gpbayes.tables.grid import on_grid
from gpbayes.tables.other import read_other
from gpbayes.tables.panel import Panel
from gpbayes.tables.problem import Problem
from gpbayes.tables.reading import Table, read_table
from gpbayes.tables.targets import Targets


@dataclass(frozen=True)
class Prepared:
    """A study with its tables read and its model bound."""

    study: Study  # Its `reading` has the table's precedent, for every other table.
    table: Table
    problem: Problem
    targets: Targets  # The rows of ``predictions.csv``.
    asked: Rows | None
    later: Table | None
    derived: Derived | None = None  # What ``effects.csv`` holds.
    choice: Choice | None = None  # If the model was built from the table; the study then has it.

    @property
    def left_out(self) -> dict[str, int]:
        """How many of the table's rows are not fitted, by reason."""
        no_input = int((~self.targets.complete[: len(self.table)]).sum())
        return {
            "missing_y": len(self.table) - len(self.problem) - no_input,
            "missing_input": no_input,
        }


def prepare(study: Study) -> Prepared:
    """Read a study's tables, bind its model, and lay out the rows to predict."""
    if study.by:
        raise InputError(
            "Only fit, and the command check, split a table with by. Leave it out here."
        )
    study, table = _read(study)
    choice = _choice(study, table)
    problem = choice.best.whole if choice else bind(study.model, table)
    blocks = [Targets.read(problem, table)]
    if panel := Panel.find(problem):
        panel.refuse_moving_sites(table)
        blocks.append(Targets.made(problem, panel.absent(blocks[0].rows)))

    forecast, asked, of_terms, later, derived = study.forecast, None, None, None, None
    if forecast.at is not None or forecast.grid:
        at = _place(study, problem, forecast.at)
        of_terms = Targets.asked(problem, at, forecast.terms)
        # A table for some terms alone may lack columns that the whole function needs.
        whole = not forecast.terms or all(map(at.has, problem.encoding.columns))
        asked = Targets.asked(problem, at) if whole and forecast.terms else of_terms
        if not of_terms.complete.any():
            raise InputError(f"No row to predict has all of {listed(problem.encoding.columns)}.")
        asked = asked if whole else None
    elif forecast.until is not None or forecast.horizon is not None:
        asked = Targets.made(problem, future_rows(problem, _with_date_order(study, problem)))
    if forecast.later is not None:
        later = _other(study, problem, forecast.later, columns_of(study.model, table.has))
        # A fault in it should not wait for the end of the fit.
        problem.encoding.refuse_unseen_levels(later, problem.encoding.encode(later))
        _refuse_impossible(study.model, choice, later)
    if forecast.derived:
        minus = None if forecast.minus is None else _place(study, problem, forecast.minus)
        derived = Derived.of(problem, forecast, of_terms or asked or blocks[0], minus)
    targets = Targets.join(*blocks, *filter(None, [asked]))
    rows = asked.rows.take(np.flatnonzero(asked.complete)) if asked else None
    study = replace(study, model=choice.model) if choice else study
    return Prepared(study, table, problem, targets, rows, later, derived, choice)


def other_tables(prepared: Prepared) -> dict[str, Table]:
    """The tables that a study names besides its data, by their keys in a model file."""
    study, problem, tables = prepared.study, prepared.problem, {}
    for key in ("at", "minus"):
        if (data := getattr(study.forecast, key)) is not None:
            read = read_other(problem, data, study.reading_of(data))
            tables[key] = read if study.forecast.grid else _other(study, problem, data)
    return tables | ({"later": prepared.later} if prepared.later else {})


def _refuse_impossible(model: Model, choice: Choice | None, later: Table) -> None:
    """Later values must suit the user's model, and a likelihood that was chosen for it.

    One that has no log under a chosen transform is scored as a miss instead.
    """
    read_response(model, later)
    if choice and not choice.model.transform:
        try:
            read_response(choice.model, later)
        except InputError as error:
            raise InputError(
                f"{error} The likelihood was chosen for the fitted rows. To allow such values, "
                "give --likelihood gaussian."
            ) from None


def _choice(study: Study, table: Table) -> Choice | None:
    """Build the model, if the kernel is auto, or if there is none and a forecast is asked for."""
    model = study.model
    if not model.automatic and not ("kernel" in model.unset and _forecasts(study, table)):
        return None
    with one_blas_thread():
        return choose(model.changed(kernel=Auto()), table)


def _forecasts(study: Study, table: Table) -> bool:
    """Whether a series is to be continued: by until, by horizon, or at dates after its last."""
    forecast, model = study.forecast, study.model
    continued = forecast.until is not None or forecast.horizon is not None
    dated = any(table.has(name) and table.is_time(name) for name in model.x)
    if not model.x or not (continued or (dated and forecast.at is not None and not forecast.grid)):
        return False
    problem = bind_rows(model, table)
    if len(problem) < MIN_ROWS:
        return False
    if continued or not (axis := Axis.of_series(problem)):
        return continued
    at = _other(study, problem, forecast.at)
    return at.has(axis.input.column) and bool((axis.input.encode(at) > axis.values[-1]).any())


def bound(study: Study) -> Problem:
    """A study's model, bound to its table."""
    study, table = _read(study)
    return choice.best.whole if (choice := _choice(study, table)) else bind(study.model, table)


def _read(study: Study) -> tuple[Study, Table]:
    model, events = study.model, study.bin_width is not None
    wanted = model.x if events else columns_of(model)
    tables = [table := read_table(study.data, study.reading, wanted)]
    study = _following(study, table.spellings(wanted))
    if study.sites is not None:
        sites = read_table(study.sites, study.reading_of(study.sites), wanted)
        tables.append(sites := sites.following(study.reading.precedent))
        looked_up = [name for name in wanted if not table.has(name)]
        study = _following(study, table.spellings(wanted) + sites.spellings(looked_up))

    def has(name: str) -> bool:
        return any(each.has(name) for each in tables)

    for name in model.x if events else measured_columns(model, has):
        source = next((each for each in tables if each.has(name)), None)
        if source:
            source.refuse_codes(name)
    study = _with_wording(study, tables)
    if study.sites is not None:
        table = with_sites(table, sites, wanted)
    return study, table if study.bin_width is None else binned(table, model, study.bin_width)


def _with_wording(study: Study, tables: list[Table]) -> Study:
    """Key the labels and units by the names as the tables spell them."""

    def spelled(name: str, key: str) -> str:
        if study.bin_width is not None and name == study.model.y:
            return name
        try:
            return next((each for each in tables if each.has(name)), tables[0]).find(name)
        except InputError as error:
            raise InputError(f"In the {key}: {error}") from None

    labels, units = (
        {spelled(name, key): text for name, text in texts.items()}
        for key, texts in vars(study.wording).items()
    )
    return replace(study, labels=labels, units=units)


def _following(study: Study, spellings: tuple[Spelling, ...]) -> Study:
    precedent = Precedent(study.reading.columns, spellings)
    return replace(study, reading=replace(study.reading, precedent=precedent))


def _with_date_order(study: Study, problem: Problem) -> Study:
    """Give `until` the order of day and month that the table showed."""
    precedent = study.reading.precedent or Precedent()
    orders = (precedent.spelling(name).date_order for name in problem.encoding.names)
    order: Any = study.reading.date_order or next(filter(None, orders), None)
    return replace(study, reading=replace(study.reading, date_order=order))


def _place(study: Study, problem: Problem, data: Data | None) -> Table:
    """A table of rows to predict at; with a grid, each of them is a map."""
    if not (size := study.forecast.grid):
        return _other(study, problem, data)
    others = None if data is None else read_other(problem, data, study.reading_of(data))
    return on_grid(problem, size, others, study.forecast.terms)


def _other(study: Study, problem: Problem, data: Data, columns: tuple[str, ...] = ()) -> Table:
    table = read_other(problem, data, study.reading_of(data), columns)
    if study.sites is None:
        return table
    wanted = columns or problem.encoding.columns
    sites = read_other(problem, study.sites, study.reading_of(study.sites), wanted)
    return with_sites(table, sites, wanted)
