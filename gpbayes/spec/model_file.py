"""Model files, and the options that stand for their keys. Both become a `Study` here."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields, replace
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from gpbayes.spec.errors import InputError, did_you_mean
from gpbayes.spec.model import Model
from gpbayes.spec.reading import ReadOptions, shown_path
from gpbayes.spec.study import Forecast, Study
from gpbayes.spec.wording import texts_of

MAX_FILE_BYTES = 200_000  # Room for twenty of the longest expressions.
MAX_FOLDER_NAME_LENGTH = 60  # At four bytes a character, this fits the 255 of a file's name.

type Names = Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]
type Codes = Annotated[
    list[str], BeforeValidator(lambda x: [*map(str, x if isinstance(x, list | tuple) else [x])])
]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class _Data(_Section):
    file: str | None = None
    x: Names = []
    y: str = ""
    y_error: str | None = None
    exposure: str | None = None
    trials: str | None = None
    covariates: Names = []
    sites: str | None = None
    by: str | None = None
    bin_width: float | str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    sheet: Annotated[str, BeforeValidator(str)] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    missing: Codes = []
    header_row: int | None = None
    columns: str | list[str] | None = None


class _Model(_Section):
    kernel: str | dict[str, str] | None = None
    noise: float | str | None = None
    mean: float | None = None
    covariates: Names = []  # They name columns and shape the model, so either section serves.
    likelihood: str | None = None
    dispersion: float | str | None = None
    shape: float | str | None = None
    df: float | str | None = None
    transform: str | None = None
    time_unit: str | None = None
    solver: str = "auto"
    pymc_solver: str = "auto"
    require_full: bool = False


class _Predict(_Section):
    at: str | None = None
    until: float | str | datetime | date | None = None
    horizon: float | str | None = None
    grid: int | None = None
    later: str | None = None
    level: float = 0.95
    exceeds: float | None = None
    term: Names = []
    minus: str | None = None
    slope: str | None = None


class _File(_Section):
    title: str = ""
    data: _Data = _Data()
    model: _Model = _Model()
    predict: _Predict = _Predict()
    labels: dict[str, str] = {}
    units: dict[str, str] = {}


_SECTIONS: dict[str, type[_Section]] = {"data": _Data, "model": _Model, "predict": _Predict}
_HOMES = {key: name for name, section in _SECTIONS.items() for key in section.model_fields}
_TABLES = ("file", "sites", "at", "later", "minus")


def read_study(source: Path, options: Mapping[str, Any] | None = None) -> Study:
    """Build the study of a model file, or of a table.

    Parameters
    ----------
    source
        A ``.toml`` model file, or a table.
    options
        Keys of a model file's sections, such as ``kernel`` or ``until``. They override the file's,
        and their paths are relative to the working folder. None stands for not given.
    """
    if source.is_dir():
        raise InputError(f"{shown_path(source)} is a folder. Give one model file or one table.")
    given = {key: value for key, value in (options or {}).items() if value not in (None, [])}
    forecast = {key: given.pop(key) for key in _Predict.model_fields if key in given}
    document = _validated(_read(source), source.name) if is_model_file(source) else _File()
    keys = {key: value for name in _SECTIONS for key, value in getattr(document, name)}
    keys["covariates"] = [*document.data.covariates, *document.model.covariates]
    keys |= {key: _beside(source, keys[key]) for key in _TABLES if keys[key]} | given
    if not is_model_file(source):
        if not keys["y"] and not source.exists():  # More likely a mistyped model file or folder.
            beside = [path.name for path in source.parent.glob("*")]
            hint = did_you_mean(source.name, beside)
            raise InputError(f"There is no {shown_path(source)}.{hint}")
        study = _study(keys | {"file": source}, f"{source.stem}_{keys['y'] or 'events'}", "")
    elif keys["file"]:
        study = _study(keys, source.stem, document.title)
    else:
        raise InputError(f'{source.name} names no table. Add file = "..." under [data].')
    return replace(
        study,
        forecast=study.forecast.overridden(**forecast),
        labels=document.labels | texts_of(given.get("labels", ()), "--label"),
        units=document.units | texts_of(given.get("units", ()), "--unit"),
    )


def is_model_file(path: Path) -> bool:
    """Tell a model file from a table."""
    return path.suffix.lower() == ".toml"


def folder_name(text: str) -> str:
    """A name for a folder that stays inside its parent, on any system."""
    return re.sub(r"[^\w.-]+", "_", text)[:MAX_FOLDER_NAME_LENGTH].strip("._-") or "run"


def _study(keys: dict[str, Any], name: str, title: str) -> Study:
    def picked(record: type) -> dict[str, Any]:
        return {f.name: keys[f.name] for f in fields(record) if keys.get(f.name) is not None}

    if keys["bin_width"] is not None:
        if keys["y"] or keys["exposure"]:
            raise InputError("With bin_width each row is one event, so there is no y or exposure.")
        keys |= {"y": "events", "exposure": "bins", "likelihood": keys["likelihood"] or "poisson"}
    return Study(
        Model(**picked(Model)),
        keys["file"],
        folder_name(name),
        title,
        ReadOptions(**picked(ReadOptions)),
        sites=keys["sites"],
        bin_width=keys["bin_width"],
        forecast=Forecast(**picked(Forecast)),
        solver=keys["solver"],
        pymc_solver=keys["pymc_solver"],
        require_full=keys["require_full"],
        by=keys["by"],
    )


def _beside(model_file: Path, path: str) -> Path:
    if "\0" in path:
        raise InputError(f"{model_file.name} names a file with a null character in its path.")
    portable = path.replace("\\", "/")  # A file typed on Windows runs anywhere.
    return model_file.parent / (Path(portable).expanduser() if portable[:2] == "~/" else portable)


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {shown_path(path)}: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path.name} is over {MAX_FILE_BYTES:,} bytes, the limit for a model file."
        )
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(
            f"{path.name} is not in UTF-8, as TOML must be. Save it as UTF-8."
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path.name} is not valid TOML: {error}. Text goes in straight quotes, decimals take "
            "a point, and paths take forward slashes."
        ) from None


def _validated(document: dict[str, Any], name: str) -> _File:
    try:
        return _File.model_validate(document)
    except ValidationError as invalid:
        errors = invalid.errors()
    *within, key = map(str, errors[0]["loc"][: 2 if errors[0]["loc"][0] != "title" else 1])
    where = f" under [{within[0]}]" if within else ""
    if errors[0]["type"] != "extra_forbidden":
        expected = [error["msg"].removeprefix("Input should be ") for error in errors]
        same_key = [error["loc"][:2] == errors[0]["loc"][:2] for error in errors]
        options = dict.fromkeys(text for text, same in zip(expected, same_key, strict=True) if same)
        wanted = "a section" if errors[0]["type"] == "model_type" else " or ".join(options)
        raise InputError(
            f"{name}: {key}{where} should be {wanted}, not {errors[0]['input']!r:.60}."
        )
    known = (_SECTIONS[within[0]] if within else _File).model_fields
    hint = f" It belongs under [{_HOMES[key]}]." if key in _HOMES else did_you_mean(key, known)
    raise InputError(
        f'{name} has an unknown key "{key}"{where}.{hint} The keys there are {", ".join(known)}.'
    )
