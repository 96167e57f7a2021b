import numpy as np
import pandas as pd
import pytest

import gpbayes as gb
from gpbayes.api.options import as_study
from gpbayes.api.prepare import prepare

SPACE_TIME = gb.Model(
    y="cases", kernel="rbf('lon') * rbf('week') + group('site')", likelihood="poisson"
)


def prepared(model, data, **options):
    return prepare(as_study(model, data, options))


def series(t, **options):
    table = {"t": t, "v": np.arange(len(t))}
    return (
        prepared(gb.Model("t", "v", "matern52()"), table, **options)
        .targets.inputs["t"][len(t) :]
        .tolist()
    )


def weekly():
    cells = [(site, lon, week) for site, lon in (("a", 0), ("b", 1), ("c", 1)) for week in range(5)]
    return pd.DataFrame(cells, columns=["site", "lon", "week"]).assign(cases=np.arange(15))


def test_a_forecast_keeps_the_step_and_ends_where_it_was_asked_to():
    assert series([0, 2, 4, 8], until=13) == [10, 12, 13]
    assert series([0, 2, 4, 8], horizon="4") == [10, 12]


@pytest.mark.parametrize("option", [{"horizon": "3 months"}, {"until": "2024-04-30"}])
def test_month_ends_are_forecast_as_month_ends(option):
    ends = pd.date_range("2023-11-30", periods=6, freq="ME")
    assert series(ends[:3], **option) == ends[3:].tolist()


def test_a_year_alone_is_its_first_of_january():
    assert series(pd.date_range("2011-09", periods=3, freq="MS"), until=2012)[-1] == pd.Timestamp(
        "2012"
    )


@pytest.mark.parametrize(
    ("t", "option", "message"),
    [
        ([0, 1, 2], {"until": 1}, "must be after"),
        ([0, 1, 2], {"until": "soon"}, "must be a plain number"),
        ([0, 1, 2], {"horizon": "2 years"}, "holds plain numbers"),
        (pd.date_range("2024", periods=3), {"horizon": 2}, "needs a unit"),
        (pd.date_range("2024", periods=3), {"horizon": "1000000 years"}, "year 9999"),
        (pd.to_datetime([None, None]), {}, "no row with a date"),
        ([0, 1, 1e200], {}, "row 2.*too large"),
        ([0, 1, 2], {"untill": 5}, 'Did you mean "until"'),
    ],
)
def test_a_forecast_that_cannot_be_laid_out_is_refused(t, option, message):
    with pytest.raises(gb.InputError, match=message):
        series(t, **option)


def test_absent_cells_of_a_site_by_week_grid_are_predicted_after_the_tables_rows():
    table = weekly().drop(index=[1, 3, 8, 13])  # Week 3 is absent at every site.
    added = prepared(SPACE_TIME, table).targets.inputs[len(table) :]
    assert added[["site", "week"]].to_numpy().tolist() == [["a", 1], ["a", 3], ["b", 3], ["c", 3]]


def test_a_table_of_sites_gives_the_same_rows_as_coordinates_in_the_table():
    table, sites = weekly(), {"site": ["c", "z", "b", "a"], "lon": [1, 9, 1, 0]}
    joined = prepared(SPACE_TIME, table.drop(columns="lon"), sites=sites)
    assert joined.problem.rows.x.tolist() == prepared(SPACE_TIME, table).problem.rows.x.tolist()


def test_a_site_with_two_positions_is_refused_by_its_rows():
    table = weekly()
    table.loc[7, "lon"] = 4
    with pytest.raises(gb.InputError, match=r'row 7: site "b" has lon 4, but 1 in row 5'):
        prepared(SPACE_TIME, table)
    sites = {"site": ["a", "b", "c", "b"], "lon": [0, 1, 1, 4]}
    with pytest.raises(gb.InputError, match=r'row 3: site "b" has other values of lon in row 1'):
        prepared(SPACE_TIME, table.drop(columns="lon"), sites=sites)


def test_events_are_counted_in_bins_whose_exposure_adds_up_to_the_span():
    model = gb.Model("t", "events", likelihood="poisson", exposure="bins")
    problem = prepared(model, {"t": [0, 0.5, 1, 3, 6.3]}, bin_width=2).problem
    assert problem.y.tolist() == [3, 1, 1]
    assert problem.rows.exposure.sum() * 2 == pytest.approx(6.3)


def test_a_forecast_of_days_stays_on_days():
    days = pd.date_range("2023-01-01", periods=3 + 365)
    assert series(days[:3], horizon="1 year") == days[3:].tolist()


@pytest.mark.parametrize(
    ("frequency", "zone", "option"),
    [
        ("MS", "Europe/Oslo", {"horizon": "7 months"}),
        ("MS", "Europe/Oslo", {"until": "2024-12-01"}),
        ("D", "Asia/Kolkata", {"until": "2024-03-10"}),
        ("D", "dateutil/Asia/Kolkata", {"until": "2024-03-10T00:00+05:30"}),
        ("100us", None, {"horizon": "0.7 milliseconds"}),
    ],
)
def test_a_forecast_keeps_to_the_columns_clock(frequency, zone, option):
    times = pd.date_range("2024-03-01", periods=10, freq=frequency, tz=zone)
    assert series(times[:3], **option) == times[3:].tolist()


@pytest.mark.parametrize(
    ("settings", "value", "message"),
    [({"likelihood": "poisson"}, 2.5, "is not a count"), ({"transform": "log"}, 0, "has no log")],
)
def test_a_later_value_that_the_model_rules_out_is_refused_before_the_fit(settings, value, message):
    model, table = gb.Model("t", "v", "rbf()", **settings), {"t": [1, 2, 3], "v": [4, 2, 5]}
    with pytest.raises(gb.InputError, match=f'row 1: {value} in "v" {message}'):
        prepared(model, table, later={"t": [4, 5], "v": [3, value]})


def test_a_later_value_that_a_built_model_rules_out_names_the_option():
    table = {"t": range(24), "v": [0, 2, 1, 0, 3, 1] * 4}
    with pytest.raises(gb.InputError, match=r"is not a count.*--likelihood gaussian"):
        prepared(gb.Model("t", "v", "auto"), table, later={"t": [24, 25], "v": [1, 0.5]})
