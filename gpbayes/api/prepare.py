"""Read and check everything that a run needs, before any fitting starts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpbayes.spec.errors import InputError, listed
from gpbayes.spec.study import Data, Study
from gpbayes.tables.bind import bind, columns_of
from gpbayes.tables.derived import binned, with_sites
from gpbayes.tables.encoding import Rows
from gpbayes.tables.future import future_rows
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
        asked = Targets.read(problem, _read(study, forecast.at, problem.encoding.names))
        if not asked.complete.any():
            raise InputError(f"No row to predict has all of {listed(problem.encoding.names)}.")
    elif forecast.until is not None or forecast.horizon is not None:
        asked = Targets.made(problem, future_rows(problem, study))
    if forecast.later is not None:
        later = _read(study, forecast.later, columns_of(study.model))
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
    if study.bin_width is None:
        return _read(study, study.data, columns_of(study.model))
    return binned(_read(study, study.data, study.model.x), study.model, study.bin_width)


def _read(study: Study, data: Data, wanted: tuple[str, ...]) -> Table:
    spelling = study.reading.for_other_files()
    table = read_table(data, study.reading if data is study.data else spelling, wanted)
    if study.sites is None:
        return table
    return with_sites(table, read_table(study.sites, spelling, wanted), wanted)
