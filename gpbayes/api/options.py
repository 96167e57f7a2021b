"""The options that the verbs share, and how they become a `Study`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from pathlib import Path
from typing import Any, TypedDict

from gpbayes.records.progress import Estimate
from gpbayes.spec.errors import InputError, refuse_unknown
from gpbayes.spec.model import Model
from gpbayes.spec.model_file import read_study
from gpbayes.spec.reading import ReadOptions
from gpbayes.spec.study import Data, Forecast, Study
from gpbayes.spec.wording import Texts

type ModelSource = Model | Study | str | os.PathLike[str]  # A path names a model file.


class Options(TypedDict, total=False):
    """What a model file says besides the model; see `Study` and `Forecast`."""

    at: Data
    until: float | str | date
    horizon: float | str
    grid: int
    later: Data
    level: float
    exceeds: float
    term: str | Sequence[str]
    minus: Data
    slope: str
    sites: Data
    by: str
    bin_width: float | str
    reading: ReadOptions
    solver: str
    pymc_solver: str
    require_full: bool
    title: str
    labels: Texts
    units: Texts


def _quiet(news: object) -> None:
    """Ignore a report of progress."""


@dataclass(frozen=True)
class Running:
    """How a run is carried out. Only the seed changes its result."""

    seed: int = 0
    jobs: int | None = None  # Cores to use; by default all that the process may.
    command: str = ""  # For the report, when a command line started the run.
    progress: Callable[[str], None] = _quiet  # Told the name of each stage as it starts.
    announce: Callable[[Estimate], None] = _quiet  # Told how long the work should take.
    index: str = ""  # The way from the report to the index of its suite, if it has one.

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise InputError(f"seed is a whole number from 0 to {2**32 - 1}, not {self.seed}.")
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs must be at least 1, not {self.jobs}.")

    @property
    def cores(self) -> int:
        """The number of cores to use."""
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        return self.jobs or len(allowed) or os.cpu_count() or 1


def as_study(model: ModelSource, data: Data | None, options: Options) -> Study:
    """Combine a verb's arguments. `data` and `options` override what a model file says."""
    refuse_unknown(options, Options.__annotations__, "This function")
    if not isinstance(model, Model | Study | str | os.PathLike):
        raise InputError(f"Give a Model or the path of a model file, not {model!r:.60}.")
    if isinstance(model, Model):
        if data is None:
            raise InputError("Give the data: a DataFrame, or the path of a table.")
        study = Study(model, data)
    else:
        study = model if isinstance(model, Study) else read_study(Path(model).expanduser())
    given: dict[str, Any] = {k: v for k, v in {"data": data, **options}.items() if v is not None}
    forecast = {f.name: given.pop(f.name) for f in fields(Forecast) if f.name in given}
    return replace(study, forecast=study.forecast.overridden(**forecast), **given)
