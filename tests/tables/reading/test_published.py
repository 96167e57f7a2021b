"""Files as agencies publish them: compressed, and with headers that are absent or unusable."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest

from gpbayes.spec.errors import InputError
from gpbayes.spec.reading import ReadOptions
from gpbayes.tables.reading import limits, read_table

FILES = Path(__file__).parents[1] / "files"
CLEAN = b"x,y\n1,2\n3,4\n"


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": lambda content: zipped({"a/b.csv": content, "__MACOSX/a/._b.csv": b"\0"}),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_a_compressed_file_is_read_and_held_to_the_limit(saved, monkeypatch, kind):
    assert saved(PACKERS[kind](CLEAN)).digest == saved(CLEAN).digest
    with pytest.raises(InputError, match="cannot be unpacked"):
        saved(PACKERS[kind](CLEAN)[:-9])
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match=r"unpacked.*the limit is 1,000"):
        saved(PACKERS[kind](CLEAN + b"1,2\n" * 1000))


def test_one_file_of_an_archive_is_named_after_it(tmp_path):
    path = tmp_path / "all.zip"
    path.write_bytes(zipped({"a.csv": CLEAN, "README": b"Free"}))
    with pytest.raises(InputError, match=r'"a\.csv", "README".*all\.zip#a\.csv'):
        read_table(path)
    assert read_table(f"{path}#a.csv").numbers("y").tolist() == [2, 4]


def test_files_of_one_name_in_an_archive_go_by_their_folders(tmp_path):
    path = tmp_path / "all.zip"
    path.write_bytes(zipped({"README": b"Free", "2020/a.csv": CLEAN, "2021/a.csv": b"x,y\n5,6\n"}))
    with pytest.raises(InputError, match=r"all\.zip#2020/a\.csv"):
        read_table(f"{path}#a.csv")
    assert read_table(f"{path}#2021/a.csv").numbers("y").tolist() == [6]


def test_a_list_of_names_that_passes_for_a_header_gets_the_same_advice():
    with pytest.raises(InputError, match="--columns"):
        read_table(FILES / "geoeas.dat", wanted=["East", "Grade"]).numbers("Grade")


@pytest.mark.parametrize(
    ("name", "columns", "y", "first_line"),
    [
        ("two_line_header.txt", "year,month,t,y,smooth", [10.31, 10.95, 11.4, 11.22, 10.87], 4),
        ("prose_taken_as_header.txt", "year,t,y", [10.3, 10.9, 11.4, 11.2], 4),
        ("geoeas.dat", "t,north,y", [1.2, 1.9, 0.7, 2.4, 1.6], 6),
        ("footer_and_repeated_header.txt", "t,y,north", [12, 15, 11, 18, 21], 3),
    ],
)
def test_a_refusal_names_the_option_that_reads_the_file(name, columns, y, first_line):
    with pytest.raises(InputError, match="--columns"):
        read_table(FILES / name, wanted=["t", "y"]).numbers("y")
    table = read_table(FILES / name, ReadOptions(columns=columns))
    assert (table.numbers("y").tolist(), table.where(0)) == (y, f"line {first_line}")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1,2.5\n3,4\n", {}),
        ("1;2,5\n3;4\n", {}),
        ("1 2,5\n3 4\n", {}),
        ("1,2.5,\n3,4,\n", {}),
        ("old,names\n1,2.5\n3,4\n", {}),
        ("Levels since 1990\n1 2.5\n\n3 4\n\nDivide by 100 for metres\n", {}),
        ("1 2.5\n3 4\nSource: the office, May 2024\n------\n", {}),
        ("1,2.5\n3,4\nProvisional\n", {}),
        ("1990 2024\n1 2.5\n3 4\n", {"header_row": 1}),
    ],
)
def test_given_names_keep_every_row(saved, content, options):
    table = saved(content, columns=["x", "y"], **options)
    assert (table.numbers("x").tolist(), table.numbers("y").tolist()) == ([1, 3], [2.5, 4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2\n3 4\n", "has 2 columns, and --columns .* names 3"),
        ("1,2,3,4\n5,6,7,8\n", "has 4 columns, and --columns .* names 3"),
        ("1 2\n3 4 5\n6 7 8\n", "line 1: there are fewer"),
        ("1 2 3\n3 4 5\n6\n", "line 3: there are fewer"),
    ],
)
def test_given_names_must_fit_the_rows(saved, content, message):
    with pytest.raises(InputError, match=message):
        saved(content, columns="a,b,c")


def test_given_names_serve_workbooks_and_frames(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Levels"], [1, 2], [3, 4]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for source in (tmp_path / "a.xlsx", [[1, 2], [3, 4]]):
        assert read_table(source, ReadOptions(columns="x,y")).numbers("y").tolist() == [2, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((FILES / "ditto.csv").read_text(), "line 4: a quotation mark .* to line 8"),
        ('x,note,y\n1,a,2\n2,",3\n3,",4\n', "line 3: a quotation mark"),
        ('x y note\n1 2 a\n2 3 "\n3 4 "\n', "line 3: a quotation mark"),
        ((FILES / "unquoted_thousand.csv").read_text(), "line 9: there are more values"),
        ("x,y,note\n1,2,\n2,1,5,\n", "line 3: there are more values"),
        ("x,y,note\n1,950\n2,980,wet\n3,1,050\n", "line 4: 1,050 may be one number or two"),
        ("x,y,note\n1,950,\n2,1,050\n", "line 3: 1,050 may be one number or two"),
        ("x,y,note\n1,950,dry\n2,1,120\n3,980,wet\n", "line 3: 1,120 may be one number or two"),
        ("x,y,flag,note\n1,$950,A,\n2,$1,120.5,B\n", "line 3: .1,120.5 may be one number"),
        ("x,y,z,note\n1,9500,7\n2,10,250,8\n", "line 3: 10,250 may be one number or two"),
    ],
    ids=lambda value: value[:12],
)
def test_rows_that_would_be_lost_or_shifted_are_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        saved(content, ["y"])


def test_a_stray_comma_and_a_note_of_several_lines_are_harmless(saved):
    assert saved("x,y\n1,2,\n3,4\n").numbers("y").tolist() == [2, 4]
    assert saved('x,y,note\n1,2,"wet,\n3 cm, or so"\n3,4,\n').numbers("y").tolist() == [2, 4]


@pytest.mark.parametrize(
    "content",
    [
        "x,y,depth\n1,950\n2,905,120\n",
        "x,y,depth\n1,3\n2,1,120\n",
        "x,y,depth\n1,950,\n2,1.0,120\n",
        "x,depth,town\n500,80,Ayr\n2,120,Ely\n",
    ],
)
def test_a_last_column_that_few_rows_fill_is_no_split_number(saved, content):
    assert saved(content, ["depth"]).numbers("depth")[1] == 120


def test_a_counter_beside_numbers_of_three_digits_is_no_split_number(saved):
    rows = "".join(f"{day},250,8\n" for day in range(1, 101))
    assert len(saved(f"day,y,error\n{rows}101,260\n", ["y"])) == 101


def test_a_message_holds_no_absolute_path(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError) as refusal:
            read_table(path)
        assert path.name in str(refusal.value)
        assert str(tmp_path.parent) not in str(refusal.value)
