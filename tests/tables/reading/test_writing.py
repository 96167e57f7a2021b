import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpbayes.tables.reading import read_table, write_csv

TEXTS = ["=1+1", "+49", "-2+3", "@SUM(A1)", "'=quoted", "a;=1", 'say "hi", twice', "# one", "Åre"]


@pytest.mark.parametrize("text", TEXTS)
def test_text_stays_text_in_a_spreadsheet_and_reads_back(tmp_path, text):
    path = tmp_path / "out.csv"
    write_csv(pd.DataFrame({text: [text, None], "mean": [-0.1 - 0.2, np.nan], "n": [1, 2]}), path)
    header, row, _ = csv.reader(path.read_text("utf-8").splitlines())
    assert header[0][0] not in "=+-@"
    assert row[0][0] not in "=+-@"
    assert row[1] == "-0.30000000000000004"
    table = read_table(path, wanted=[text])
    assert table.labels(text).tolist() == [text, None]
    assert_array_equal(table.numbers("mean"), [-0.1 - 0.2, np.nan])


@pytest.mark.parametrize(
    "stamp", ["2024-03-01", "2024-03-01 14:30", "2024-03-01 14:30:00.25", "2024-03-01 00:00+01:00"]
)
def test_times_read_back(tmp_path, stamp):
    write_csv(pd.DataFrame({"t": pd.to_datetime([stamp, None]), "n": [1, 2]}), tmp_path / "out.csv")
    times = read_table(tmp_path / "out.csv").times("t")
    assert times[0] == pd.Timestamp(stamp).to_datetime64()
    assert np.isnat(times[1])
