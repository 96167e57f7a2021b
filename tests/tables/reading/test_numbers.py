import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpbayes.spec.errors import InputError
from gpbayes.spec.reading import ReadOptions
from gpbayes.tables.reading import read_table


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1.234", 1.234),
        ("0,234", 0.234),
        ("1,234,567", 1234567),
        ("1.234.567", 1234567),
        ("1.234,5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567.5", 1234567.5),
        ("1,5E-3", 0.0015),
        ("1.5D+02", 150),
        ("+.5", 0.5),
        ("−2", -2),
        ("($1,200.50)", -1200.5),
        ("3,50 €", 3.5),
        ("TRUE", 1),
    ],
)
def test_a_number_is_read_in_its_usual_spellings(column, cell, value):
    assert column(cell).numbers("v").tolist() == [value]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_floats_keep_every_digit(values, comma):
    text = [repr(value).replace(".", "," if comma else ".") for value in values]
    table = read_table({"v": text}, ReadOptions(decimal="," if comma else None))
    assert table.numbers("v").tolist() == values


def test_a_mark_that_may_be_either_is_asked_for(column, saved):
    with pytest.raises(InputError, match=r'line 3.*"1,234".*--decimal'):
        column("900", "1,234").numbers("v")
    with pytest.raises(InputError, match="--decimal"):
        saved("x;v\n1;1.234\n").numbers("v")
    assert column("1,234", decimal=",").numbers("v").tolist() == [1.234]
    assert column("1,234", decimal=".").numbers("v").tolist() == [1234]


def test_other_cells_settle_the_mark(column, saved):
    assert column("1,234", "2,5").numbers("v").tolist() == [1.234, 2.5]
    assert saved("x;v\n0,5;1.234\n").numbers("v").tolist() == [1234]
    assert saved('x,v\n0.5,"1,234"\n').numbers("v").tolist() == [1234]


def test_some_rows_read_as_they_do_in_the_whole_table(column):
    assert column("1.234", "1.234,5").take([0]).numbers("v").tolist() == [1234]


def test_a_list_in_another_column_does_not_turn_decimals_into_thousands():
    table = read_table({"v": ["1.234", "2.345"], "wells": ["1,2", "all"]})
    assert table.numbers("v").tolist() == [1.234, 2.345]


def test_the_usual_spellings_of_missing_and_declared_codes_are_nan(column):
    cells = ["", "NA", "n/a", "#N/A", "NaN", "null", "None", "-", ".", "-99.990", "lost", "7"]
    values = column(*cells, missing=("-99.99", "lost")).numbers("v")
    assert_array_equal(values, [np.nan] * 11 + [7])


def test_a_declared_code_matches_in_single_precision():
    frame = pd.DataFrame({"v": np.float32([-99.99, 1])})
    assert_array_equal(read_table(frame, ReadOptions(missing="-99.99")).numbers("v"), [np.nan, 1])


@pytest.mark.parametrize(
    ("cell", "complaint"),
    [
        ("about 3", "not a number"),
        ("12%", "not a number"),
        ("<0.1", "not a number"),
        ("1_000", "not a number"),
        ("1,23,4", "not a number"),
        ("-inf", "infinite"),
        ("1e999", "infinite"),
        ("2,5", 'decimal mark of this column is "."'),
    ],
)
def test_a_bad_cell_names_its_line(column, cell, complaint):
    with pytest.raises(InputError, match=f'line 4: column "v" holds "{cell}", .*{complaint}'):
        column("1.5", "", cell, "2.5").numbers("v")


def test_two_currencies_are_not_one_quantity(column):
    with pytest.raises(InputError, match="not a number"):
        column("$1", "€2").numbers("v")


def test_a_message_carries_no_terminal_codes(column):
    with pytest.raises(InputError) as refusal:
        column("\x1b[2Jgone").numbers("v")
    assert str(refusal.value).isprintable()


def test_points_that_may_group_thousands_are_asked_about(column):
    cells = ["950", "1.200", "1.100"]
    with pytest.raises(InputError, match=r'line 3.*"1.200".*--decimal'):
        column(*cells).numbers("v")
    assert column(*cells, decimal=",").numbers("v").tolist() == [950, 1200, 1100]
    assert column(*cells, decimal=".").numbers("v").tolist() == [950, 1.2, 1.1]
    assert column("2", "1.234", "15").numbers("v").tolist() == [2, 1.234, 15]
