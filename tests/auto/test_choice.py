"""Tables are simulated with a known structure, which the built model must have."""

import numpy as np
import pandas as pd
import pytest

import gpbayes as gb
from gpbayes.api.options import Running, as_study
from gpbayes.api.series import fit_series
from gpbayes.auto.choice import choose
from gpbayes.auto.words import findings_in_words
from gpbayes.spec.errors import InputError
from gpbayes.spec.noise import Varying
from gpbayes.tables.reading import read_table

MONTH = np.arange(96)
CYCLE = np.sin(2 * np.pi * MONTH / 12)


def normal(size=96, seed=0):
    return np.random.default_rng(seed).standard_normal(size)


def dated(y, step="MS"):
    return {"t": pd.date_range("2010", periods=len(y), freq=step), "y": y}


def built(table, x="t", **model):
    return choose(gb.Model(x, "y", "auto", **model), read_table(table))


def terms(choice):
    return set(choice.best.problem.components)


def test_pure_noise_has_nothing_to_find():
    choices = [built(dated(normal(60, seed))) for seed in range(10)]
    assert sum(terms(choice) == {"level"} for choice in choices) >= 8
    assert all(findings_in_words(choice)[0].startswith(("No ", "Nothing")) for choice in choices)


def test_a_season_that_grows_with_the_level_is_fitted_in_logs_and_a_steady_one_is_not():
    growing = built(dated(np.exp(0.02 * MONTH + 0.3 * CYCLE + 0.03 * normal())))
    assert growing.model.transform == "log"
    assert growing.periods == [1]
    said = " ".join(findings_in_words(growing))
    assert all(part in said for part in ("rising trend", "every 1 year", "log(y)"))
    assert built(dated(10 + MONTH + 5 * CYCLE + normal())).model.transform is None


def test_a_walk_on_dates_is_seldom_said_to_have_the_season_of_its_calendar():
    choices = [built(dated(normal(seed=seed).cumsum())) for seed in range(10)]
    assert sum(bool(choice.periods) for choice in choices) < 5
    assert sum("A season" in " ".join(findings_in_words(choice)) for choice in choices) <= 1


def test_hours_get_their_day_and_their_week():
    hour = np.arange(24 * 16)
    y = 5 * np.sin(2 * np.pi * hour / 24) - 4 * (hour // 24 % 7 > 4) + normal(len(hour))
    assert sorted(built(dated(y, "h")).periods) == [1, 7]


def test_a_period_off_the_calendar_is_found():
    table = {"t": MONTH, "y": 3 * np.sin(2 * np.pi * MONTH / 9.3) + normal()}
    assert built(table).periods == [pytest.approx(9.3, rel=0.01)]


def test_outliers_get_heavy_tails_and_do_not_hide_a_season():
    y = 3 * CYCLE + 0.3 * normal() + 60 * np.isin(MONTH, [10, 41, 77])
    choice = built(dated(y))
    assert (choice.model.likelihood, choice.periods) == ("student_t", [1])
    assert built(dated(y), likelihood="gaussian").model.likelihood == "gaussian"


def test_noise_that_grows_is_let_vary_unless_it_was_given():
    table = dated(5 * CYCLE + normal() * np.exp(MONTH / 25 - 3))
    assert isinstance(built(table).model.noise, Varying)
    assert built(table, noise=0.5).model.noise == 0.5


def test_small_counts_get_a_likelihood_for_counts():
    choice = built(dated(np.random.default_rng(0).poisson(np.exp(0.5 + CYCLE))))
    assert (choice.model.likelihood, choice.periods) == ("negative_binomial", [1])


def forecast(y, step="D", steps=12, **model):
    table = pd.DataFrame(dated(np.append(y, np.full(steps, np.nan)), step))
    study = as_study(gb.Model("t", "y", **model), table[:-steps], {"at": table[-steps:]})
    return fit_series(study, Running(), "map", own_rows=False, whole=False).predictions


@pytest.mark.parametrize("step", ["D", "MS"])
def test_a_new_level_in_the_last_rows_is_not_taken_for_outliers(step):
    first = forecast(np.repeat([100, 200], [92, 4]) + 3 * normal(), step).iloc[0]
    assert first.obs_lower < 200 < first.obs_upper


@pytest.mark.parametrize(
    ("before", "level", "step"), [(0, 12, "D"), (0, 50_000, "D"), (0.01, 50, "D"), (0.01, 50, "MS")]
)
def test_a_launch_after_nothing_gets_intervals_of_its_own_size(before, level, step):
    y = np.append(np.full(25, before), np.random.default_rng(0).poisson(level, 55))
    assert level < forecast(y, step).obs_upper.max() < 10 * y.max()


def test_steep_growth_is_compounded_only_if_it_has_been_steady():
    year = np.arange(1, 19)
    wobble = np.exp(0.05 * normal(24))
    slowing = forecast(year**2.5 * wobble[:18], "YS", 6).obs_median.iloc[-1]
    assert slowing == pytest.approx(24**2.5, rel=0.4)
    steady = forecast(1.4**year * wobble[:18], "YS", 6).obs_median.iloc[-1]
    assert steady == pytest.approx(1.4**24, rel=0.4)


@pytest.mark.parametrize("y", [[10, 13, 14, 17], [10, 13, 13.5, 17, 18]])
def test_a_plain_trend_on_a_few_rows_is_found_along_dates_and_along_numbers(y):
    for table in (dated(y, "YS"), {"t": 2020 + np.arange(len(y)), "y": y}):
        assert findings_in_words(built(table))[0].startswith("A rising trend")


def test_large_orders_among_zeros_get_no_negative_limit():
    rng = np.random.default_rng(0)
    y = (rng.random(48) < 0.3) * rng.poisson(500, 48)
    first = forecast(y, "MS").iloc[0]
    assert first.obs_lower == first.obs_median == 0
    assert 500 < first.obs_upper < 5_000


def test_closed_days_are_still_forecast_near_zero():
    open_days = np.arange(98) % 7 < 6
    y = open_days * np.random.default_rng(0).poisson(500, 98)
    closed = forecast(y).iloc[6]
    assert 0 <= closed.obs_lower <= closed.obs_upper < 5


def test_steady_intermittent_demand_is_forecast_at_about_its_mean():
    rng = np.random.default_rng(0)
    series = (rng.random((8, 18)) < 0.3) * (1 + rng.poisson(4, (8, 18)))
    ratios = [forecast(y, "MS", 6).obs_mean.iloc[-1] / y.mean() for y in series]
    assert np.mean(ratios) == pytest.approx(1, abs=0.25)


def test_a_series_of_zeros_and_ones_or_of_zeros_alone_is_forecast_in_counts():
    ones = forecast(1.0 * (normal() > 0.5)).iloc[0]
    assert (ones.obs_lower, ones.obs_upper) == (0, 1)
    for model in ({}, {"likelihood": "poisson"}):
        assert (forecast(np.zeros(30), **model).obs_median == 0).all()


@pytest.mark.parametrize("given", [{"transform": "none"}, {"noise": 0.1}, {"mean": 2.0}])
def test_no_log_is_taken_against_the_users_word_or_units(given):
    table = dated(np.exp(0.02 * MONTH + 0.3 * CYCLE + 0.03 * normal()))
    assert built(table, **given).model.transform is None


def test_several_inputs_get_additive_or_joint_terms():
    a, b = np.random.default_rng(0).uniform(-2, 2, (2, 96))
    noise, x = 0.1 * normal(seed=1), ["a", "b"]
    additive = built({"a": a, "b": b, "y": np.sin(3 * a) + np.cos(3 * b) + noise}, x)
    assert terms(additive) == {"smooth_a", "smooth_b"}
    assert "joint" in terms(built({"a": a, "b": b, "y": np.sin(a * b) + noise}, x))


def test_a_change_of_units_changes_only_the_units():
    y = MONTH / 20 + CYCLE + 0.3 * normal() - 2
    small, large = built(dated(y)).best.named, built(dated(1e6 * y)).best.named
    for name, value in small.items():
        factor = 1e6 if name.endswith(("amplitude", "noise")) else 1
        assert large[name] == pytest.approx(factor * value, rel=0.02)


def test_what_cannot_be_built_is_refused_in_words():
    with pytest.raises(InputError, match="at least 4 rows"):
        built(dated(normal(3)))
    with pytest.raises(InputError, match="that value is its forecast"):
        built(dated(np.full(20, 7.0)))
    with pytest.raises(InputError, match="written alone"):
        gb.Model("t", "y", "auto + rbf()")
