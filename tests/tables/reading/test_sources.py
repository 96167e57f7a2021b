import pickle
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpbayes.spec.errors import InputError
from gpbayes.spec.reading import ReadOptions
from gpbayes.tables.reading import read_table

ROWS = [[date(2024, 1, 1), 1, 1.234], [date(2024, 2, 1), None, None], [date(2024, 3, 1), 2, -3.0]]
NAMES = ["month", "site", "level"]
FRAME = pd.DataFrame(ROWS, columns=NAMES)


def workbook(path, **sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def written(write, path):
    write(path)
    return path


SOURCES = {
    "csv": lambda folder: written(FRAME.to_csv, folder / "a.csv"),
    "parquet": lambda folder: written(FRAME.to_parquet, folder / "a.parquet"),
    "excel": lambda folder: workbook(folder / "a.xlsx", data=[["Levels"], [], NAMES, *ROWS]),
    "excel named csv": lambda folder: workbook(folder / "a.csv", data=[NAMES, *ROWS]),
    "frame": lambda _: FRAME,
    "dict": lambda _: {name: FRAME[name].to_numpy() for name in NAMES},
    "nullable": lambda _: FRAME.convert_dtypes(),
    "arrow": lambda _: FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda _: FRAME.astype("category"),
    "dated index": lambda _: FRAME[NAMES[1:]].set_index(
        pd.period_range("2024-01", periods=3, freq="M", name="month")
    ),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_columns(tmp_path, kind):
    table = pickle.loads(pickle.dumps(read_table(SOURCES[kind](tmp_path))))
    assert [table.is_time(name) for name in NAMES] == [True, False, False]
    assert_array_equal(table.times("month"), np.array(["2024-01", "2024-02", "2024-03"], "M8[M]"))
    assert table.labels("site").tolist() == ["1", None, "2"]
    assert_array_equal(table.take([0, 1, 2]).numbers("level"), [1.234, np.nan, -3])


def test_a_decimal_mark_applies_to_a_workbooks_text_and_not_to_its_numbers(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["v"], [1.234], ["2,5"]])
    assert read_table(path, ReadOptions(decimal=",")).numbers("v").tolist() == [1.234, 2.5]


def test_a_workbooks_rows_are_named_as_excel_numbers_them(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[[], [None, "x", "v"], [], [None, 1, "high"]])
    with pytest.raises(InputError, match=r"a\.xlsx, row 4"):
        read_table(path).numbers("v")


def test_several_filled_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "a.xlsx", north=[["v"], [1]], south=[["v"], [2]])
    with pytest.raises(InputError, match=r'"north", "south".*--sheet'):
        read_table(path)
    with pytest.raises(InputError, match='Did you mean "south"'):
        read_table(path, ReadOptions(sheet="suoth"))
    assert read_table(path, ReadOptions(sheet="South")).numbers("v").tolist() == [2]


def test_a_stray_cell_in_a_sheets_far_corner_is_refused_before_memory_runs_out(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "v", 1
    with pytest.raises(InputError, match="17,179,869,184 cells"):
        read_table(written(book.save, tmp_path / "a.xlsx"))


@pytest.mark.parametrize("kind", ["excel", "parquet"])
def test_a_file_cut_short_is_refused(tmp_path, kind):
    path = SOURCES[kind](tmp_path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="cannot be"):
        read_table(path)


def test_what_is_no_table_is_refused(tmp_path):
    (tmp_path / "sales.csv").touch()
    with pytest.raises(InputError, match=r'Did you mean "sales\.csv"'):
        read_table(tmp_path / "sale.csv")
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path)
    with pytest.raises(InputError, match="equally long"):
        read_table({"x": [1, 2], "y": [1]})


def test_a_frames_time_zone_is_kept_by_name():
    table = read_table({"t": pd.date_range("2024-07-01", periods=1, tz="Europe/Oslo")})
    assert table.times("t")[0] == np.datetime64("2024-06-30T22:00")
    assert table.zone("t") == "Europe/Oslo"


def test_na_is_a_label_among_codes_and_missing_among_names():
    regions = read_table({"g": ["EU", "NA", "APAC"]})
    assert regions.take([1]).labels("g").tolist() == ["NA"]
    assert read_table({"g": ["Oslo", "NA", "none"]}).labels("g").tolist() == ["Oslo", None, "none"]


def test_the_digest_follows_the_cells_and_not_the_layout(saved):
    clean = saved("x,y\n1,23\n4,5\n")
    assert saved("Title\n\nx;y\r\n1;23\r\n\r\n4;5").digest == clean.digest
    assert saved("x,y\n1,2\n4,35\n").digest != clean.digest
    assert clean.take([1]).digest == saved("x,y\n4,5\n").digest != clean.digest
