"""Forecast rows follow the series' own calendar. The expected dates are pandas'."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpbayes as gb
from gpbayes.api.options import as_study
from gpbayes.api.prepare import prepare

DAYS = [
    *("D", "2D", "W-WED", "2W-MON", "4W-FRI", "B", "SMS", "SME", "SMS-16", "WOM-3FRI", "LWOM-THU"),
    *("MS", "ME", "BME", "BMS", "QE", "QS-FEB", "BQE", "BQS", "YE-JUN", "BYE"),
    pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"),
    pd.offsets.CustomBusinessDay(weekmask="Mon Wed Fri"),
]
HOURS = ["h", "15min", "7h", "bh"]
ZONES = [None, "Europe/Oslo", "America/New_York", "Australia/Sydney"]


def forecast(dates, **option):
    table = {"t": dates, "v": np.arange(len(dates))}
    study = as_study(gb.Model("t", "v", "matern52()"), table, option)
    return prepare(study).targets.inputs["t"][len(dates) :].tolist()


@settings(max_examples=150)
@given(
    st.sampled_from(DAYS + HOURS),
    st.sampled_from(ZONES),
    st.integers(0, 9000),
    st.sampled_from([0, 0.1, 0.3]),
)
def test_any_calendar_is_continued_whatever_its_gaps(frequency, zone, day, missing):
    start = pd.Timestamp("1995-01-01") + pd.Timedelta(days=day)
    dates = pd.date_range(start, periods=130, freq=frequency, tz=zone)
    kept = np.random.default_rng(day).random(100) >= missing
    kept[-1] = True
    assert forecast(dates[:100][kept], until=dates[-1].isoformat()) == dates[100:].tolist()


@pytest.mark.parametrize("frequency", ["BME", "BMS", "WOM-3FRI", "LWOM-MON", "ME"])
@pytest.mark.parametrize("start", ["2020-01", "2021-01", "2021-06", "2022-10"])
def test_twelve_months_of_a_monthly_series_are_twelve_rows(frequency, start):
    dates = pd.date_range(start, periods=48, freq=frequency)
    assert forecast(dates[:36], horizon="12 months") == dates[36:].tolist()


@pytest.mark.parametrize("start", ["2024-10-10", "2024-10-20", "2024-03-16"])
def test_local_midnights_stay_midnights_over_a_clock_change(start):
    dates = pd.date_range(start, periods=24, freq="D", tz="Europe/Oslo")
    assert forecast(dates[:10], horizon="2 weeks") == dates[10:].tolist()


@pytest.mark.parametrize(
    ("frequency", "clock"), [("h", "UTC"), ("D", "UTC"), ("6h", "Europe/Oslo")]
)
def test_the_clock_that_the_data_kept_at_one_change_is_kept_at_the_next(frequency, clock):
    dates = pd.date_range("2024-03-20", "2024-11-01", freq=frequency).tz_localize(clock)
    dates = dates.tz_convert("Europe/Oslo")
    past = dates < "2024-10-20"
    assert forecast(dates[past], until=dates[-1].isoformat()) == dates[~past].tolist()


def test_a_month_end_that_a_holiday_moved_is_not_forecast_again():
    dates = pd.date_range("2022-01", "2024-07", freq="BME")
    past = [*dates[:-4], pd.Timestamp("2024-03-28")]  # The 29th was Good Friday.
    assert forecast(past, horizon="3 months") == dates[-3:].tolist()


@pytest.mark.parametrize("count", [6, 8, 10])
def test_one_weekend_shows_a_week_from_sunday_to_thursday(count):
    dates = pd.bdate_range("2024-03-03", periods=20, freq="C", weekmask="Sun Mon Tue Wed Thu")
    assert forecast(dates[:count], until=dates[-1].isoformat()) == dates[count:].tolist()


def test_ten_day_periods_start_on_their_days():
    days = pd.date_range("2023-01-01", "2024-03-31")
    dates = days[days.day.isin([1, 11, 21])]
    assert forecast(dates[:36], until="2024-03-31") == dates[36:].tolist()


@pytest.mark.parametrize("option", [{"until": "2024-03-31"}, {"horizon": "9 days"}])
def test_a_forecast_of_weekdays_that_ends_on_a_sunday_stops_on_friday(option):
    dates = pd.bdate_range("2024-03-04", "2024-03-29")
    assert forecast(dates[:-5], **option) == dates[-5:].tolist()


def test_a_forecast_shorter_than_a_step_is_the_next_date():
    dates = pd.bdate_range("2024-03-04", periods=11)
    assert forecast(dates[:10], horizon="1 day") == [dates[10]]


def test_irregular_days_go_on_at_their_median_gap_to_the_date_asked_for():
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 7, 19, 29, 46, 55, 68], "D")
    ahead = pd.Series(forecast(dates, until="2024-04-02")) - dates[-1]
    assert ahead.dt.total_seconds().tolist() == [86_400 * days for days in (10, 20, 24)]


def test_whole_numbers_with_a_gap_go_on_in_whole_steps():
    assert forecast([2000, 2001, 2003], until=2006) == [2004, 2005, 2006]


def test_a_very_long_forecast_takes_wider_steps_on_the_same_calendar():
    dates = pd.DatetimeIndex(forecast(pd.bdate_range("2024", periods=30), horizon="100 years"))
    assert 5_000 < len(dates) <= 10_000
    assert dates.day_of_week.max() == 4
    assert dates[-1].year == 2124


def test_every_site_of_a_panel_is_forecast_on_the_calendar():
    dates = pd.date_range("2022-01", periods=30, freq="BME")
    table = pd.DataFrame({"t": dates[:24]}).merge(pd.Series(["a", "b"], name="site"), how="cross")
    table = table.assign(v=np.arange(48)).drop(index=[3, 47])
    model = gb.Model(y="v", kernel="rbf('t') * group('site')")
    rows = prepare(as_study(model, table, {"horizon": "6 months"})).targets.inputs
    ahead = rows[rows.t > dates[23]].groupby("site").t.agg(list)
    assert ahead.tolist() == [dates[24:].tolist()] * 2


def test_a_daily_reading_at_a_wandering_time_is_forecast_once_a_day():
    minutes = pd.to_timedelta(np.random.default_rng(0).integers(540, 570, 60), "min")
    dates = pd.date_range("2024-01-01", periods=60) + minutes
    ahead = pd.DatetimeIndex(forecast(dates, horizon="1 week")).normalize().unique()
    assert ahead.equals(pd.date_range("2024-03-01", periods=7))
    assert len(forecast(dates, horizon="1 week")) <= 8
