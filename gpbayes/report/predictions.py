"""The predictions on the page: a short table of the forecast, and a file to download."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd

from gpbayes.records.answers.found import asked_rows, forecast_input, outlook
from gpbayes.records.answers.phrases import Phrases
from gpbayes.records.charts import Download, TextTable
from gpbayes.records.folder import PREDICTIONS
from gpbayes.records.formatting import counted, digits_for, interval, percent
from gpbayes.records.run import Run
from gpbayes.tables.reading.writing import write_csv_to
from gpbayes.tables.subsets import evenly

MAX_LISTED_ROWS = 12
MAX_LISTED_SERIES = 24  # As many as get a chart each.
STRIDES = (1, 2, 3, 4, 6, 7, 12, 24, 52)  # They list round numbers of hours, days, weeks or months.
MAX_PLAIN_ROWS = 1_000  # About 100 kB. A longer table is zipped, to a third of its size.
MAX_HELD_ROWS = 20_000  # About 600 kB when zipped.
SAMPLE_ROWS = 5_000  # A sample only shows what the whole is like.
SPARE_DIGITS = 1  # Beyond those that a chart needs.


def forecast_table(run: Run) -> TextTable | None:
    """Some steps of the forecast of a single series, or the last step of several."""
    along, rows, words = forecast_input(run), asked_rows(run), Phrases(run)
    if along is None or run.asked is None:
        return None
    times, column = run.asked.x[:, along], run.problem.encoding.inputs[along].column
    figures, observed = outlook(run, rows)
    name = run.wording.heading(run.problem.response.name) if observed else words.heading
    caption = f"Intervals are for {'a new observation' if observed else 'the underlying value'}."
    if len(run.problem.encoding.inputs) == 1:
        ahead = np.argsort(times)[np.sort(times) > run.problem.rows.x[:, along].max()]
        least = int(np.ceil(len(ahead) / MAX_LISTED_ROWS))
        listed = ahead[:: -next((each for each in STRIDES if each >= least), least)][::-1]
        heading = run.wording.heading(column)
        called = [words.value(column, words.cell(rows.iloc[row], column)) for row in listed]
        some = f" These are {len(listed)} of the {len(ahead):,} steps."
    else:
        ahead = np.flatnonzero(times == times.max())
        listed = ahead[np.argsort(-figures.to_numpy(float)[ahead, 0])][:MAX_LISTED_SERIES]
        heading = "Series"
        name += f" for {words.position(column, words.cell(rows.iloc[ahead[0]], column))}"
        called = [_series_name(run, rows.iloc[row], column) for row in listed]
        some = f" These are the highest {len(listed)} of {len(ahead):,}."
    body = tuple(
        (first, middle, f"{low} to {high}")
        for first, row in zip(called, listed, strict=True)
        for middle, low, high in [interval(*figures.iloc[row])]
    )
    header = (heading, f"Forecast of {name}", f"{percent(run.level)} interval")
    return TextTable(header, body, caption + some * (len(listed) < len(ahead)))


def _series_name(run: Run, row: pd.Series, time: str) -> str:
    """Its place without the ", at" that leads it in a sentence."""
    return Phrases(run).place(row, without=time).partition(" ")[2].partition(" ")[2]


def download(run: Run) -> Download:
    """The predictions. Of a long table, the rows asked for if there are any."""
    asked = asked_rows(run) if run.asked else None
    inputs, label = len(run.problem.encoding.columns), "Download the predictions"
    file = as_download(run.predictions, inputs, PREDICTIONS, label, asked)
    columns = (
        f" The columns lower and upper hold the {percent(run.level)} interval of the underlying "
        "value, and those named obs_ are for a new observation."
    )
    return replace(file, remark=file.remark + columns)


def as_download(
    table: pd.DataFrame, inputs: int, name: str, label: str, asked: pd.DataFrame | None = None
) -> Download:
    """A table of predictions, rounded. Of a long one, the rows `asked` for or else a sample."""
    which, remark = counted(len(table), "row"), ""
    if len(table) > MAX_HELD_ROWS:
        remark = f" All {len(table):,} are in the run's {name}."
        kind = "evenly spread through the table" if asked is None else "that were asked for"
        table = table if asked is None else asked
        kept = table.iloc[
            evenly(len(table), len(table) if len(table) <= MAX_HELD_ROWS else SAMPLE_ROWS)
        ]
        of = f" of the {len(table):,}" * (len(kept) < len(table) and asked is not None)
        which, table = f"{len(kept):,}{of} rows {kind}", kept
        name = f"some_{name}"  # Saved beside the report, a part must not take the whole's name.
    text = io.BytesIO()
    write_csv_to(_rounded(table, inputs), text)
    content = text.getvalue()
    if len(table) > MAX_PLAIN_ROWS:
        name, content = name.replace(".csv", ".zip"), _zipped(name, content)
    return Download(name, content, label, f"{which}, for a spreadsheet.{remark}")


def _rounded(table: pd.DataFrame, inputs: int) -> pd.DataFrame:
    """The inputs keep every digit, and the figures more than their intervals make meaningful."""
    width = (table["upper"] - table["lower"]).to_numpy(float)
    digits = digits_for(table["upper"].to_numpy(float), width) + SPARE_DIGITS
    figures = table.iloc[:, inputs:].select_dtypes(float)
    return table.assign(**{name: _to_digits(figures[name].to_numpy(), digits) for name in figures})


def _to_digits(values: np.ndarray, digits: int) -> list[float]:
    """A whole number, such as a count, is kept as it is."""
    return [v if v.is_integer() else float(f"{v:.{digits}g}") for v in values.tolist()]


def _zipped(name: str, content: bytes) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        # A `ZipInfo` has a fixed date, so equal runs give equal pages.
        opened.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=4)
    return archive.getvalue()
