"""Open whatever holds a table. A file's first bytes tell its format, whatever its name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from gpbayes.spec.errors import InputError
from gpbayes.spec.reading import ReadOptions
from gpbayes.tables.reading import layout, limits
from gpbayes.tables.reading.cells import cell_text, clean_name
from gpbayes.tables.reading.delimited import read_delimited
from gpbayes.tables.reading.files import ZIP_SIGNATURE, read_bytes
from gpbayes.tables.reading.table import Table
from gpbayes.tables.reading.writing import WRITTEN_PREDICTIONS

type Source = Path | str | pd.DataFrame | Mapping[str, ArrayLike] | Table

WORKBOOK_SIGNATURES = (ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")  # xlsx and ods, and the older xls.
PARQUET_SIGNATURE = b"PAR1"


def read_table(
    source: Source, options: ReadOptions | None = None, wanted: Sequence[str] = ()
) -> Table:
    """Read a table from a file or from memory.

    Parameters
    ----------
    source
        The path of a CSV, TSV, whitespace, Excel or Parquet file, which may be compressed; a
        DataFrame; or a mapping from column names to arrays. A `Table` is given back as it is.
    options
        Settles what the file leaves open.
    wanted
        The columns that will be asked for. They tell the header from title rows above it.

    Raises
    ------
    InputError
        If the table cannot be read, has no rows or is past a limit.
    """
    options = options or ReadOptions()
    if isinstance(source, Table):
        return source
    if isinstance(source, str | Path):
        table = _read_file(Path(source).expanduser(), options, wanted)
    else:
        table = _from_frame("The table", _as_frame(source), options, first_row=None)
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows of data.")
    return table


def _read_file(path: Path, options: ReadOptions, wanted: Sequence[str]) -> Table:
    name, content, sheet = read_bytes(path)
    if content.startswith(WORKBOOK_SIGNATURES):
        from gpbayes.tables.reading.workbook import read_workbook

        return read_workbook(name, content, options.overridden(ReadOptions(sheet=sheet)), wanted)
    if content.startswith(PARQUET_SIGNATURE + b"\x15") or path.suffix == ".parquet":
        return _from_frame(name, _read_parquet(name, content), options, first_row=1)
    if WRITTEN_PREDICTIONS.match(content):
        options = replace(
            options, encoding=None, delimiter=",", decimal=".", header_row=options.header_row or 1
        )
    return read_delimited(name, content, options, wanted)


def _read_parquet(name: str, content: bytes) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.BufferReader(content))
        limits.check_shape(name, file.metadata.num_rows, file.metadata.num_columns)
        return file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} cannot be read as Parquet ({error}). Save it again.") from None


def _as_frame(source: object) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
        return pa.table(source).to_pandas()  # Polars, Arrow and DuckDB.
    try:
        return pd.DataFrame(dict(source) if isinstance(source, Mapping) else source)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The data is not a table ({error}). Give a path, a DataFrame, "
            "or a dict of columns that are equally long."
        ) from None


def _from_frame(
    name: str, frame: pd.DataFrame, options: ReadOptions, first_row: int | None
) -> Table:
    """Wrap a DataFrame. Rows are counted from `first_row`, or else go by the frame's index."""
    limits.check_shape(name, *frame.shape)
    if options.columns:
        frame = frame.set_axis(layout.given_names(name, options.columns, frame.shape[1]), axis=1)
    # A time series usually keeps its dates in the index.
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    rows = frame.index if first_row is None else range(first_row, first_row + len(frame))
    frame = frame.reset_index(levels) if levels else frame
    names = tuple(clean_name(cell_text(column)) for column in frame.columns)
    columns = {i: _plain(frame.iloc[:, i]).array for i in range(len(names))}
    cells = pd.DataFrame(columns, range(len(frame))).set_axis(rows)
    categories = {
        column: tuple(clean_name(cell_text(each)) for each in dtype.categories)
        for column, dtype in zip(names, frame.dtypes, strict=True)
        if isinstance(dtype, pd.CategoricalDtype)
    }
    in_memory = first_row is None
    return Table(name, names, cells, "row", options, in_memory=in_memory, categories=categories)


def _plain(column: pd.Series) -> pd.Series:
    """Bring pandas' special types to the few that a `Table` knows."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.start_time
    if isinstance(column.dtype, pd.ArrowDtype):
        return pa.array(column).to_pandas()
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    return column.infer_objects()
