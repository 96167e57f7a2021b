"""Read and check everything that a run needs, before any fitting starts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpbayes.spec.errors import InputError, listed
from gpbayes.spec.reading import ReadOptions
from gpbayes.spec.study import Data, Study
from gpbayes.tables.bind import bind, columns_of
from gpbayes.tables.derived import binned, with_sites
from gpbayes.tables.encoding import Rows
from gpbayes.tables.future import future_rows
from gpbayes.tables.inputs import LabelInput
from gpbayes.tables.panel import Panel
from gpbayes.tables.problem import Problem
from gpbayes.tables.reading import Table, read_table
from gpbayes.tables.targets import Targets


@dataclass(frozen=True)
class Prepared:
    """A study with its tables read and its model bound."""

    study: Study
    table: Table
    problem: Problem
    targets: Targets  # The rows of ``predictions.csv``.
    asked: Rows | None
    later: Table | None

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
    table = read_data(study)
    problem = bind(study.model, table)
    blocks = [Targets.read(problem, table)]
    if panel := Panel.find(problem):
        panel.refuse_moving_sites(table)
        blocks.append(Targets.made(problem, panel.absent(blocks[0].rows)))

    forecast, asked, later = study.forecast, None, None
    if forecast.at is not None:
        asked = Targets.read(problem, _other(study, problem, forecast.at))
        if not asked.complete.any():
            raise InputError(f"No row to predict has all of {listed(problem.encoding.names)}.")
    elif forecast.until is not None or forecast.horizon is not None:
        asked = Targets.made(problem, future_rows(problem, study))
    if forecast.later is not None:
        later = _other(study, problem, forecast.later, columns_of(study.model))
        problem.encoding.encode(later)  # A fault in it should not wait for the end of the fit.
        later.numbers(study.model.y)
    targets = Targets(
        Rows.join([block.rows for block in (*blocks, asked) if block]),
        pd.concat([block.inputs for block in (*blocks, asked) if block], ignore_index=True),
    )
    rows = asked.rows.take(np.flatnonzero(asked.complete)) if asked else None
    return Prepared(study, table, problem, targets, rows, later)


def read_data(study: Study) -> Table:
    """The table that a study's model is bound to."""
    wanted = columns_of(study.model) if study.bin_width is None else study.model.x
    table = _placed(study, read_table(study.data, study.reading, wanted), wanted)
    return table if study.bin_width is None else binned(table, study.model, study.bin_width)


def read_new(
    problem: Problem, data: Data, reading: ReadOptions, also: tuple[str, ...] = ()
) -> Table:
    """Read a table of the problem's inputs, whose labels mean what they did when it was bound."""
    inputs = problem.encoding.inputs
    table = read_table(data, reading, tuple(dict.fromkeys([*problem.encoding.names, *also])))
    return table.knowing({e.name: e.labels for e in inputs if isinstance(e, LabelInput)})


def _other(study: Study, problem: Problem, data: Data, columns: tuple[str, ...] = ()) -> Table:
    table = read_new(problem, data, study.reading_of(data), columns)
    return _placed(study, table, columns or problem.encoding.names)


def _placed(study: Study, table: Table, wanted: tuple[str, ...]) -> Table:
    if study.sites is None:
        return table
    return with_sites(table, read_table(study.sites, study.reading_of(study.sites), wanted), wanted)
