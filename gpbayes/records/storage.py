"""``fit.nc``: netCDF that ArviZ opens, holding the whole run. Nothing is pickled."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpbayes.records.archive import pack, unpack
from gpbayes.records.comparison import EngineFit
from gpbayes.records.effects import Effects
from gpbayes.records.engine import Draws
from gpbayes.records.folder import FIT, finish_replacing
from gpbayes.records.netcdf import ROOT, Group, Groups, Variable, from_bytes, root_attributes
from gpbayes.records.netcdf_names import variable_name
from gpbayes.records.run import Run
from gpbayes.records.summary import summarise
from gpbayes.spec.errors import InputError
from gpbayes.spec.expressions import parse
from gpbayes.spec.likelihoods import Likelihood
from gpbayes.spec.reading import ReadOptions
from gpbayes.tables.arrays import Array
from gpbayes.tables.encoding import Encoding, Rows
from gpbayes.tables.problem import Parameter, Problem, Role, Term
from gpbayes.tables.response import Response

LATENT = "latent"  # The group of a sampler's draws of f.
RECORD = "run"  # The group that holds the packed `Run`, for plots, findings and scores.
NEWEST_FORMAT = 2  # Raise it whenever an earlier reader could misread a new file, or fail on it.
TABLES = {"coefficients": "coefficient", "importance": "input"}  # Groups, and their dimensions.
TEXT = np.dtype(object, metadata={"vlen": str})  # HDF5's strings of any length.
BY_DRAW = ("chain", "draw")
_COLUMNS = {"x": "input", "noise_basis": "noise_function"}  # The second dimension of each matrix.


@dataclass(frozen=True)
class Stored:
    """A fit as it is read back."""

    problem: Problem
    draws: Draws
    solver: str
    level: float
    predicted_over: int
    reading: ReadOptions
    groups: Groups
    effects: Effects
    record: bytes  # The packed `Run`; empty in a file of the first release.
    checked: bool  # Whether that has a verdict.

    def run(self) -> Run:
        """Unpack the record."""
        try:
            run: Run = unpack(self.record, {"problem": self.problem, "draws": self.draws})
        except Exception as error:  # Damage can show in the archive, the JSON or a record.
            raise InputError(
                f"The record of the run in {FIT} is damaged, or is from a newer gpbayes. "
                "Upgrade gpbayes, or fit the model again."
            ) from error
        return run


def to_groups(run: Run) -> Groups:
    """The posterior, the data and the problem, in ArviZ's groups."""
    problem = run.problem
    constants = {**problem.rows.parts, "position": problem.positions}
    groups = {
        "posterior": _posterior(run),
        "observed_data": by_row({"y": problem.y}),
        "constant_data": Group(
            {
                name: Variable(("row", _COLUMNS[name]) if part.ndim > 1 else ("row",), part)
                for name, part in constants.items()
            }
        ),
    }
    if run.draws.latent is not None:
        groups[LATENT] = by_row({"f": run.draws.latent})
    for engine, fit in run.fits.items():
        if engine != "closed_form" and fit.draws is not None and problem.names:
            groups[f"{engine}_posterior"] = Group(by_parameter(problem, fit.draws))
            stats = {n: Variable(BY_DRAW, s) for n, s in fit.draws.stats.items()}
            groups[f"{engine}_sample_stats"] = Group(stats)
    for name, arrays in (run.assessment.pointwise if run.assessment else {}).items():
        groups[name] = by_row({n: a if a.ndim == 1 else a[None] for n, a in arrays.items()})
    for name, dimension in TABLES.items():
        if len(table := getattr(run.effects, name)):
            columns = {dimension: np.array(list(table.index), TEXT)}
            columns |= {column: table[column].to_numpy() for column in table}
            groups[name] = Group({n: Variable((dimension,), c) for n, c in columns.items()})
    description = json.dumps(_description(run), default=np.generic.item)
    about = {
        "format": NEWEST_FORMAT,
        "problem": description,
        "sha256": _checksum(description, groups),
    }
    return {ROOT: Group(attributes=about), **groups}


def record_group(run: Run) -> Group:
    """The run, less two things.

    The index of the user's DataFrame may identify people, and ``predictions.csv`` omits it. Another
    engine's draws of the function could take a hundred megabytes.
    """

    def lean(fits: dict[str, EngineFit]) -> dict[str, EngineFit]:
        return {
            name: replace(fit, draws=fit.draws and replace(fit.draws, latent=None))
            for name, fit in fits.items()
        }

    derived, comparison = run.effects.derived, run.comparison
    kept = replace(
        run,
        fits=lean(run.fits),
        comparison=comparison and replace(comparison, fits=lean(comparison.fits)),
        predictions=run.predictions.reset_index(drop=True),
        effects=replace(
            run.effects, derived=None if derived is None else derived.reset_index(drop=True)
        ),
    )
    content = np.frombuffer(pack(kept, {"problem": run.problem, "draws": run.draws}), np.uint8)
    return Group({"record": Variable(("byte",), content)}, {"checked": int(bool(comparison))})


def read_fit(path: Path) -> Stored:
    """Read a run's folder, or its ``fit.nc``."""
    if path.is_dir():
        finish_replacing(path)
        path = path / FIT
    if not path.is_file():
        raise InputError(f"There is no {path}. Give the folder that gpbayes fit or check wrote.")
    try:
        content = path.read_bytes()
        if (version := root_attributes(content)["format"].item()) <= NEWEST_FORMAT:
            return _stored(dict(from_bytes(content)))
    except Exception as error:  # HDF5, JSON and the records each raise their own kinds.
        raise InputError(
            f"{path} is damaged, or is not a fit that this gpbayes can read. Fit the model again."
        ) from error
    raise InputError(
        f"{path} has format {version}, and this gpbayes reads up to {NEWEST_FORMAT}. "
        "Upgrade gpbayes."
    )


def _stored(groups: dict[str, Group]) -> Stored:
    from pydantic import TypeAdapter

    record, root = groups.pop(RECORD, Group()), groups[ROOT].attributes
    if root["sha256"] != _checksum(root["problem"], groups):
        raise ValueError("The checksum differs.")
    about = json.loads(root["problem"])
    problem = _problem(about, groups)
    columns = [groups["posterior"].data[variable_name(name)] for name in problem.names]
    latent = groups[LATENT].data["f"] if LATENT in groups else None
    none = np.empty((1, 1 if latent is None else latent.shape[1], 0))
    return Stored(
        problem,
        Draws(np.stack(columns, axis=-1) if columns else none, about["method"], latent=latent),
        about["solver"],
        about["level"],
        about["predicted_over"],
        TypeAdapter(ReadOptions).validate_python(about.get("reading", {})),  # Format 1 may lack it.
        groups,
        Effects(
            **{name: _table(groups[name], by) for name, by in TABLES.items() if name in groups}
        ),
        b"".join(each.tobytes() for each in record.data.values()),
        bool(record.attributes.get("checked")),
    )


def _table(group: Group, dimension: str) -> pd.DataFrame:
    return pd.DataFrame(
        group.data, pd.Index(group.variables[dimension].values, "str", name=dimension)
    )


def _description(run: Run) -> dict[str, Any]:
    problem = run.problem
    return {
        "parameters": [
            {**asdict(p), "prior": p.prior and str(p.prior)} for p in problem.parameters
        ],
        "terms": [asdict(term) for term in problem.terms],
        "encoding": asdict(problem.encoding),
        "response": asdict(problem.response),
        "mean": problem.mean,
        "likelihood": problem.likelihood,
        "jitter": problem.jitter,
        "method": run.draws.method,
        "solver": run.fits["closed_form"].solver,
        "level": run.level,
        "predicted_over": run.predicted_over,
        "reading": asdict(run.reading),
    }


def _problem(about: dict[str, Any], groups: Groups) -> Problem:
    from pydantic import TypeAdapter

    parts = groups["constant_data"].data
    positions, y = parts.pop("position"), groups["observed_data"].data["y"]
    return Problem(
        parameters=tuple(
            Parameter(**{**p, "role": Role(p["role"]), "prior": p["prior"] and parse(p["prior"])})
            for p in about["parameters"]
        ),
        terms=TypeAdapter(tuple[Term, ...]).validate_python(about["terms"]),
        rows=Rows(**parts),
        y=y,
        positions=positions,
        mean=about["mean"],
        encoding=TypeAdapter(Encoding).validate_python(about["encoding"]),
        response=TypeAdapter(Response).validate_python(about["response"]).given(y),
        likelihood=Likelihood(about["likelihood"]),
        jitter=about["jitter"],
    )


def _posterior(run: Run) -> Group:
    """The draws, with their ESS and MCSE as attributes, since resampling hides those."""
    if (source := run.fits[run.predicted_by].draws) is None:
        return Group(by_parameter(run.problem, run.draws))
    summaries = summarise(source, run.problem.names)
    errors = {name: {"ess": each.ess, "mcse": each.mcse} for name, each in summaries.items()}
    least = min((each.ess for each in summaries.values()), default=None)
    figures = {"ess": least, "k_hat": source.k_hat, "log_evidence": source.log_evidence}
    known = {name: figure for name, figure in figures.items() if figure is not None}
    return Group(by_parameter(run.problem, run.draws, errors), known)


def by_parameter(
    problem: Problem, draws: Draws, about: dict[str, Any] | None = None
) -> dict[str, Variable]:
    """A variable for each free parameter, with any attributes that `about` has for it."""
    about = about or {}
    sizes = zip(BY_DRAW, draws.values.shape, strict=False)
    return {dimension: Variable((dimension,), np.arange(size)) for dimension, size in sizes} | {
        variable_name(name): Variable(BY_DRAW, draws.values[..., i], about.get(name, {}))
        for i, name in enumerate(problem.names)
    }


def by_row(arrays: dict[str, Array]) -> Group:
    """A group of arrays that are indexed by row, or by draw and row."""
    return Group({n: Variable((*BY_DRAW, "row")[-a.ndim :], a) for n, a in arrays.items()})


def _checksum(description: str, groups: Groups) -> str:
    """Hash all that a prediction depends on. HDF5 itself would not notice a changed number."""
    digest = hashlib.sha256(description.encode())
    for group in (
        "posterior",
        "observed_data",
        "constant_data",
        *sorted({LATENT, "coefficients"} & {*groups}),
    ):
        for _, values in sorted(groups[group].data.items()):
            digest.update(np.ascontiguousarray(values, dtype="<f8"))
    return digest.hexdigest()
