import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpbayes as gb
from gpbayes.tables.bind import bind


def dated(dates, **model):
    return bind(gb.Model("t", "v", **model), {"t": dates, "v": np.arange(len(dates))})


@pytest.mark.parametrize(
    "dates",
    [
        ["2023-12-01", "2024-01-01", "2024-02-01", "2024-04-01"],
        ["2023-12-15", "2024-01-15", "2024-02-15", "2024-04-15"],
        ["2023-12-31", "2024-01-31", "2024-02-29", "2024-04-30"],
        ["2023-12", "2024-01", "2024-02", "2024-04"],
    ],
)
def test_monthly_dates_are_whole_months(dates):
    assert dated(dates).rows.x[:, 0] * 12 == pytest.approx([0, 1, 2, 4], abs=1e-12)


def test_other_dates_are_elapsed_time_and_durations_take_their_unit():
    problem = dated(["2024-02-27", "2024-03-01", "2024-03-12"], kernel="periodic(period='2 weeks')")
    assert problem.rows.x[:, 0].tolist() == [0, 3, 14]
    assert (problem.parameter("period").value, problem.parameter("period").unit) == (14, "day")


def test_a_named_time_unit_gives_bare_numbers_a_meaning():
    problem = dated(["2024-01-01", "2024-01-08"], kernel="rbf(lengthscale=3)", time_unit="weeks")
    assert (problem.rows.x[:, 0].tolist(), problem.parameter("lengthscale").value) == ([0, 1], 3)


def test_timestamps_a_second_apart_lose_no_digits():
    assert dated(pd.to_datetime(1_700_000_000 + np.arange(3), unit="s")).rows.x[:, 0].tolist() == [
        0,
        1,
        2,
    ]


def test_a_clock_change_is_not_a_gap():
    hours = pd.date_range("2024-03-31", periods=5, freq="h", tz="Europe/Oslo")
    assert dated(hours).rows.x[:, 0].tolist() == [0, 1, 2, 3, 4]


@given(st.sampled_from(["MS", "ME", "D", "W", "7h", "YS"]), st.integers(-(10**9), 10**9))
def test_any_moment_survives_encoding(frequency, seconds):
    (column,) = dated(pd.date_range("2001-01-01", periods=30, freq=frequency)).encoding.inputs
    moment = np.array([np.datetime64("2001-01-01") + np.timedelta64(seconds, "s")])
    assert abs(column.decode(column.elapsed(moment)) - moment) <= np.timedelta64(2, "ms")
