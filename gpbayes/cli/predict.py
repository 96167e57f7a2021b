"""``gpbayes predict``."""

from pathlib import Path
from typing import Annotated

import typer

from gpbayes.cli.options import READING, Jobs, ModelOptions, taking
from gpbayes.cli.terminal import progress, say
from gpbayes.spec.errors import InputError
from gpbayes.spec.reading import ReadOptions

LONGEST_HEADER = 1_000_000  # Bytes.


@taking(READING)
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    table: Annotated[Path, typer.Argument(metavar="NEW_TABLE", help="The rows to predict at.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write the predictions.")],
    options: ModelOptions,
    level: Annotated[
        float | None, typer.Option(metavar="P", help="Of the intervals.  [default: the fit's]")
    ] = None,
    term: Annotated[
        str | None, typer.Option(metavar="NAME", help="Predict one named term's component.")
    ] = None,
    sum_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Give a total for each of its labels.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Predict at new rows from a saved fit."""
    from gpbayes.api.predictor import load
    from gpbayes.records.folder import write_file
    from gpbayes.tables.reading import write_csv

    _refuse_to_replace(out, table)
    sites = options.pop("sites")
    reading = ReadOptions(**{key: value for key, value in options.items() if value is not None})
    with progress() as stage:
        stage("Predicting")
        predictions = load(folder, jobs=jobs).predict(
            table, level=level, term=term, sum_by=sum_by, sites=sites, reading=reading
        )
        write_file(out, lambda path: write_csv(predictions, path))
    say(f"Predictions: {out} ({len(predictions):,} rows)")
    if beyond := int(predictions["extrapolated"].sum()):
        say(f"  Rows beyond the fitted data, marked as extrapolated: {beyond:,}.")
    if blank := int(predictions["mean"].isna().sum()):
        say(f"  Rows with a missing input, left blank: {blank:,}.")


def _refuse_to_replace(out: Path, table: Path) -> None:
    """Only an empty file or an earlier table of predictions may be replaced."""
    from gpbayes.api.predictions import LAST_COLUMNS
    from gpbayes.records.folder import result_files

    if not out.exists():
        return
    if out.resolve().name in result_files(out.resolve().parent):
        raise InputError(f"{out} is part of a saved result. Choose another --out.")
    if out.is_file() and not (table.exists() and out.samefile(table)):
        with out.open("rb") as file:
            header = file.readline(LONGEST_HEADER)
        if not header or header.replace(b'"', b"").endswith(
            ",".join(LAST_COLUMNS).encode() + b"\n"
        ):
            return
    raise InputError(f"{out} exists, and will not be replaced. Choose another --out.")
