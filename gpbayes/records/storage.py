"""``fit.nc``: netCDF that ArviZ opens, holding all that prediction needs. Nothing is pickled."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import TypeAdapter

from gpbayes.records.engine import Draws
from gpbayes.records.folder import FORMAT, finish_replacing
from gpbayes.records.latent import LATENT, LatentDraws
from gpbayes.records.run import Run
from gpbayes.records.summary import summarise
from gpbayes.spec.errors import InputError
from gpbayes.spec.expressions import parse
from gpbayes.spec.model import Likelihood
from gpbayes.tables.encoding import Encoding, Rows
from gpbayes.tables.problem import Parameter, Problem, Role, Term
from gpbayes.tables.response import Response

FIT = "fit.nc"
_COLUMNS = {"x": "input", "noise_basis": "noise_function"}  # The second dimension of each matrix.


@dataclass(frozen=True)
class Stored:
    """A fit as it is read back."""

    problem: Problem
    draws: Draws
    solver: str
    level: float
    predicted_over: int
    tree: xr.DataTree


def to_tree(run: Run) -> xr.DataTree:
    """The posterior, the data and the problem, in ArviZ's groups."""
    problem = run.problem
    groups = {
        "posterior": _by_parameter(problem, run.draws),
        "observed_data": xr.Dataset({"y": ("row", problem.y)}),
        "constant_data": xr.Dataset(
            {
                name: (("row", _COLUMNS.get(name))[: part.ndim], part)
                for name, part in {**problem.rows.parts, "position": problem.positions}.items()
            }
        ),
    }
    if LATENT in run.draws.stats:
        groups[LATENT] = xr.Dataset({"f": (("chain", "draw", "row"), run.draws.stats[LATENT])})
    if (source := run.fits[run.predicted_by].draws) is not None:
        # Resampling hides how many effective draws there are, so the true figures stand beside it.
        for name, summary in summarise(source, problem.names).items():
            groups["posterior"][_variable(name)].attrs.update(ess=summary.ess, mcse=summary.mcse)
        least = min((each.attrs["ess"] for each in groups["posterior"].values()), default=None)
        figures = {"ess": least, "k_hat": source.k_hat, "log_evidence": source.log_evidence}
        groups["posterior"].attrs.update({k: v for k, v in figures.items() if v is not None})
    for engine, fit in run.fits.items():
        if engine != "closed_form" and fit.draws is not None and problem.names:
            groups[f"{engine}_posterior"] = _by_parameter(problem, fit.draws)
            stats = {name: (("chain", "draw"), stat) for name, stat in fit.draws.stats.items()}
            stats.pop(LATENT, None)
            groups[f"{engine}_sample_stats"] = xr.Dataset(stats)
    for group, arrays in (run.assessment.pointwise if run.assessment else {}).items():
        groups[group] = xr.Dataset(
            {
                name: ("row", array) if array.ndim == 1 else (("chain", "draw", "row"), array[None])
                for name, array in arrays.items()
            }
        )
    description = json.dumps(
        {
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
        }
    )
    about = {"format": FORMAT, "problem": description, "sha256": _checksum(description, groups)}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=about), **groups})


def to_bytes(tree: xr.DataTree) -> bytes:
    """The file's content. It is made in memory, because HDF5 handles a full disk badly."""
    return bytes(tree.to_netcdf(engine="h5netcdf"))


def read_fit(path: Path) -> Stored:
    """Read a run's folder, or its ``fit.nc``."""
    if path.is_dir():
        finish_replacing(path)
        path = path / FIT
    if not path.is_file():
        raise InputError(f"There is no {path}. Give the folder that gpbayes fit or check wrote.")
    damaged = InputError(
        f"{path} is damaged, or is not a fit that gpbayes saved. Fit the model again."
    )
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
        version, description = int(tree.attrs["format"]), tree.attrs["problem"]
        whole = version > FORMAT or tree.attrs["sha256"] == _checksum(description, tree)
    except Exception as error:  # HDF5 and xarray raise many kinds of error on a damaged file.
        raise damaged from error
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this gpbayes reads up to {FORMAT}. Upgrade gpbayes."
        )
    if not whole:
        raise damaged
    about = json.loads(description)
    problem = _problem(about, tree)
    columns = [tree["posterior"][_variable(name)].to_numpy() for name in problem.names]
    stats = {LATENT: tree[LATENT]["f"].to_numpy()} if LATENT in tree else {}
    none = np.empty((1, stats[LATENT].shape[1] if stats else 1, 0))
    kind = LatentDraws if stats else Draws
    draws = kind(np.stack(columns, axis=-1) if columns else none, about["method"], stats=stats)
    return Stored(problem, draws, about["solver"], about["level"], about["predicted_over"], tree)


def _problem(about: dict[str, Any], tree: xr.DataTree) -> Problem:
    parts = {str(name): part.to_numpy() for name, part in tree["constant_data"].data_vars.items()}
    positions = parts.pop("position")
    return Problem(
        parameters=tuple(
            Parameter(**{**p, "role": Role(p["role"]), "prior": p["prior"] and parse(p["prior"])})
            for p in about["parameters"]
        ),
        terms=TypeAdapter(tuple[Term, ...]).validate_python(about["terms"]),
        rows=Rows(**parts),
        y=tree["observed_data"]["y"].to_numpy(),
        positions=positions,
        mean=about["mean"],
        encoding=TypeAdapter(Encoding).validate_python(about["encoding"]),
        response=TypeAdapter(Response).validate_python(about["response"]),
        likelihood=Likelihood(about["likelihood"]),
        jitter=about["jitter"],
    )


def _variable(name: str) -> str:
    return name.replace("/", "∕")  # A column such as km/h would otherwise start a netCDF group.


def _by_parameter(problem: Problem, draws: Draws) -> xr.Dataset:
    chains, count, _ = draws.values.shape
    return xr.Dataset(
        {
            _variable(n): (("chain", "draw"), draws.values[..., i])
            for i, n in enumerate(problem.names)
        },
        coords={"chain": np.arange(chains), "draw": np.arange(count)},
    )


def _checksum(description: str, groups: Mapping[str, Any]) -> str:
    """Of everything that a prediction depends on. HDF5 would not notice a changed number."""
    digest = hashlib.sha256(description.encode())
    for group in ("posterior", "observed_data", "constant_data", *({LATENT} & {*groups})):
        for _, variable in sorted(groups[group].data_vars.items()):
            digest.update(np.ascontiguousarray(variable, dtype="<f8"))
    return digest.hexdigest()
