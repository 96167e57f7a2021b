"""Rank several models of one table."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from html import escape
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from gpbayes.api.fit import fit_study
from gpbayes.api.options import ModelSource, Options, Running, as_study
from gpbayes.api.pace import watched
from gpbayes.api.prepare import Prepared, prepare
from gpbayes.api.results import Fit
from gpbayes.assess.common_folds import common_backtests, rescored
from gpbayes.assess.fitted_model import FittedModel
from gpbayes.assess.ranking import Standing, pointwise_elpd, rank, refuse_different_rows
from gpbayes.assess.ranking_page import conclusions, ranking_page
from gpbayes.records.folder import REPORT, write_folder
from gpbayes.records.process import one_blas_thread
from gpbayes.spec.arguments import with_checked_methods
from gpbayes.spec.errors import InputError
from gpbayes.spec.model import Model
from gpbayes.spec.study import Data, Study
from gpbayes.tables.arrays import Vector


@with_checked_methods
@dataclass(frozen=True, eq=False)
class Ranking:
    """Models of the same rows, best first by leave-one-out elpd."""

    standings: tuple[Standing, ...]
    fits: dict[str, Fit]
    pointwise: dict[str, Vector]  # Each row's elpd, with the same rows left out in every model.
    backtested: str  # How the backtests were run, as a sentence.

    @property
    def best(self) -> str:
        """The name of the model with the highest elpd."""
        return self.standings[0].name

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model."""
        return pd.DataFrame(map(asdict, self.standings)).set_index("name")

    def to_dict(self) -> dict[str, Any]:
        """The contents of ``result.json``."""
        run = self.fits[self.best].run
        return {
            "rows": len(run.problem),
            "best": self.best,
            "conclusions": list(conclusions(self.standings)),
            "ranking": [
                {**asdict(each), "kernel": self.fits[each.name].run.formula}
                for each in self.standings
            ],
            "provenance": asdict(run.provenance),
        }

    def to_html(self) -> str:
        """The report, as one self-contained page."""
        from gpbayes import report

        runs = {name: fit.run for name, fit in self.fits.items()}
        return report.render(ranking_page(self.standings, runs, self.pointwise, self.backtested))

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report and ``result.json``. An earlier result is kept in ``previous/``."""
        return write_folder(Path(folder).expanduser(), self.to_dict(), {REPORT: self.to_html()})

    def __repr__(self) -> str:
        return f"<Ranking: {conclusions(self.standings)[0]}>"

    def _repr_html_(self) -> str:
        return f"<p>{escape(' '.join(conclusions(self.standings)))}</p>{self.table.to_html()}"


def compare(
    models: Sequence[ModelSource] | Mapping[str, ModelSource],
    data: Data | None = None,
    *,
    seed: int = 0,
    jobs: int | None = None,
    **options: Unpack[Options],
) -> Ranking:
    """Fit several models in closed form, and rank them by leave-one-out, evidence and backtest.

    Parameters
    ----------
    models
        `Model` objects or paths of model files: a list, or a mapping from names to them.
    data
        A DataFrame, or the path of a table. Model files name their own.
    seed, jobs, **options
        As for `fit`, and the same for every model. `horizon` sets the length of the backtests.

    Raises
    ------
    InputError
        Before anything is fitted, if the models would not use the same rows.
    """
    if isinstance(models, str) or not isinstance(models, Sequence | Mapping):
        raise InputError("Give the models as one list, as in compare([first, second], data).")
    if isinstance(models, Mapping):
        studies = {str(name): as_study(model, data, options) for name, model in models.items()}
    else:
        studies = by_name(
            [
                replace(as_study(model, data, options), name=f"model {number}")
                if isinstance(model, Model)
                else as_study(model, data, options)
                for number, model in enumerate(models, start=1)
            ]
        )
    with watched(Running(seed, jobs)) as running:
        return compare_studies(studies, running)


def by_name(studies: Sequence[Study]) -> dict[str, Study]:
    """Key studies by their names, numbered by position where two share one."""
    names = [study.name for study in studies]
    return {
        study.name if names.count(study.name) == 1 else f"{study.name} ({number})": study
        for number, study in enumerate(studies, start=1)
    }


def compare_studies(studies: Mapping[str, Study], running: Running) -> Ranking:
    """`compare`, for callers that already hold the studies."""
    if len(studies) < 2:
        raise InputError("Give at least two models to compare.")
    level = next(iter(studies.values())).forecast.level
    running.progress("Reading the data")
    prepared = {
        name: prepare(replace(study, forecast=study.forecast.overridden(level=level)))
        for name, study in studies.items()
    }
    refuse_different_rows({name: each.problem for name, each in prepared.items()})
    fits = {}
    for name, each in prepared.items():
        running.progress(f"Fitting {name}")
        fits[name] = fit_study(each.study, replace(running, progress=lambda stage: None))
    running.progress("Backtesting")
    runs = {name: fit.run for name, fit in fits.items()}
    subjects = {name: _fitted(prepared[name], fit) for name, fit in fits.items()}
    with one_blas_thread():
        backtests, backtested = common_backtests(subjects, runs)
        elpds = {name: pointwise_elpd(run) for name, run in runs.items()} | rescored(subjects)
    return Ranking(rank(runs, elpds, backtests), fits, elpds, backtested)


def _fitted(prepared: Prepared, fit: Fit) -> FittedModel:
    run = fit.run
    return FittedModel(
        prepared.study.model,
        prepared.table,
        fit.engine,
        run.fits[fit.engine.name],
        run.draws,
        run.level,
        run.provenance.seed,
    )
