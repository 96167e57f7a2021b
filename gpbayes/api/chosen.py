"""Write a chosen model as a model file that stands alone, with the tables that it reads."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from gpbayes.api.prepare import Prepared, other_tables
from gpbayes.auto.words import findings_in_words
from gpbayes.records.chosen import Chosen
from gpbayes.spec.covariates import Covariate
from gpbayes.spec.kernels import Named, Sum
from gpbayes.spec.study import Forecast
from gpbayes.tables.bind import columns_of
from gpbayes.tables.inputs import LabelInput
from gpbayes.tables.problem import Problem
from gpbayes.tables.reading import Table

HEADER = (
    "# gpbayes built this model from the table. Edit it, and run it like any other model file.",
    "# Its tables are copies of the columns that it reads. The priors are scaled to those rows.",
)


def chosen(prepared: Prepared) -> Chosen | None:
    """The record of a model that was built from the table; None for the user's own."""
    if not prepared.choice:
        return None
    study, model = prepared.study, prepared.study.model
    columns, others = columns_of(model, prepared.table.has), other_tables(prepared)
    sources = {"file": prepared.table, **others}
    names = {key: f"model_{'data' if key == 'file' else key}.csv" for key in sources}
    tables = {names[key]: _frame(prepared.problem, sources[key], columns) for key in sources}
    parts = model.kernel.terms if isinstance(model.kernel, Sum) else (model.kernel,)
    forecast = {f.name: getattr(study.forecast, f.name) for f in fields(Forecast)}
    settings = ("mean", "likelihood", "transform", "time_unit", "dispersion", "shape", "df")
    has_noise = "noise" in model.likelihood.spec.settings

    def is_written(name: str) -> bool:
        """Whether a name still means what it did: it is no column, or one of those copied."""
        return not prepared.table.has(name) or prepared.table.find(name) in tables[names["file"]]

    sections: dict[str, Mapping[str, Any]] = {
        "": {"title": study.title or None},
        "data": {
            "file": names["file"],
            "x": model.x,
            "y": model.y,
            "y_error": model.y_error,
            "trials" if model.trials else "exposure": model.exposure,
            "covariates": [_with_factors(each, prepared.table) for each in model.covariates]
            or None,
            "missing": "none",  # Any codes have been blanked.
            "decimal": ".",
        },
        "model": {
            **{name: getattr(model, name) for name in settings},
            "noise": "fitted" if has_noise and model.noise is None else model.noise,
            "solver": None if study.solver == "auto" else study.solver,
            "pymc_solver": None if study.pymc_solver == "auto" else study.pymc_solver,
            "require_full": study.require_full or None,
        },
        "model.kernel": {part.name: part.kernel for part in parts if isinstance(part, Named)},
        "predict": forecast | {"term": study.forecast.terms} | {key: names[key] for key in others},
        "labels": {name: text for name, text in study.labels.items() if is_written(name)},
        "units": {name: text for name, text in study.units.items() if is_written(name)},
    }
    lines = [*HEADER]
    for name, keys in sections.items():
        if given := [f"{_key(k)} = {_value(v)}" for k, v in keys.items() if v is not None]:
            lines += ["", f"[{name}]", *given] if name else given
    return Chosen(findings_in_words(prepared.choice), "\n".join(lines) + "\n", tables)


def _with_factors(covariate: Covariate, table: Table) -> Covariate:
    """A CSV file cannot say that a column of numbers is categorical, so the formula must."""
    variables = []
    for column, function in covariate.variables(table.has):
        function = function or "factor" * (table.find(column) in table.categories)
        variables.append(f"{function}({column})" if function else column)
    return replace(covariate, formula=":".join(variables))


def _frame(problem: Problem, table: Table, columns: Iterable[str]) -> pd.DataFrame:
    """The columns as they were read, so that no option is needed to read them again."""
    labels = {each.column for each in problem.encoding.variables if isinstance(each, LabelInput)}
    frame: dict[str, Any] = {}
    for name in map(table.find, filter(table.has, columns)):
        if name in labels:
            frame[name] = table.labels(name)
        elif table.is_time(name):
            times, zone = pd.DatetimeIndex(table.times(name)), table.zone(name)
            frame[name] = times.tz_localize("UTC").tz_convert(zone) if zone else times
        else:
            frame[name] = table.numbers(name)
    return pd.DataFrame(frame)


def _key(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else _value(key)


def _value(value: object) -> str:
    """In TOML, whose strings are JSON's but for the character DEL."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_value, value))}]"
    value = value.item() if isinstance(value, np.number) else value
    plain = value if isinstance(value, int | float) else str(value)
    return json.dumps(plain, ensure_ascii=False).replace("\x7f", "\\u007f")
