"""The design matrix of a model's covariates, against columns written out by hand."""

import numpy as np
import pandas as pd
import pytest

from gpbayes.spec.errors import InputError
from gpbayes.spec.model import Model
from gpbayes.spec.model_file import read_study
from gpbayes.tables.bind import bind

TABLE = {
    "t": [1.0, 2, 3, 4, 5, 6, 7, 8],
    "y": [3.0, 1, 4, 1, 5, 9, 2, 6],
    "price": [2.0, 7, 1, 8, 2, 8, 1, 9],
    "sex": [*"mfmfmffm"],
    "diet": [10, 2, 2, 10, 1, 1, 2, 10],
    "a:b": [1.0, 4, 1, 4, 2, 1, 3, 5],
    "log(z)": [0.0, -1, 5, 2, 2, 0, 1, 3],
}
T, PRICE, DIET = (np.array(TABLE[name]) for name in ("t", "price", "diet"))
MALE = np.array(TABLE["sex"]) == "m"


def design(*covariates, **columns):
    problem = bind(Model("t", "y", covariates=covariates), TABLE | columns)
    names = [each.name for each in problem.encoding.coefficients]
    return dict(zip(names, problem.rows.x[:, list(problem.encoding.design)].T, strict=True))


@pytest.mark.parametrize(
    ("covariates", "expected"),
    [
        (["log(Price)"], {"log(price)": np.log(PRICE)}),
        (["sex", "diet"], {"sex[m]": MALE, "diet": DIET}),
        (["factor(diet)"], {"diet[2]": DIET == 2, "diet[10]": DIET == 10}),
        (["t", "sex", "sex:t"], {"t": T, "sex[m]": MALE, "sex[m]:t": MALE * T}),
        (["sex : price"], {"sex[f]:price": ~MALE * PRICE, "sex[m]:price": MALE * PRICE}),
        (["a:b", "log(z)"], {"a:b": TABLE["a:b"], "log(z)": TABLE["log(z)"]}),
    ],
)
def test_the_design_is_coded_as_in_r(covariates, expected):
    found = design(*covariates)
    assert list(found) == list(expected)
    assert np.array(list(found.values())) == pytest.approx(np.array(list(expected.values()), float))


@pytest.mark.parametrize(
    ("covariate", "column", "levels"),
    [
        ("g", pd.Categorical([*"lhmlhmlh"], categories=[*"xlmh"]), ["m", "h"]),
        ("g", pd.Categorical(DIET, categories=[10, 1, 2]), ["1", "2"]),
        ("g", pd.cut(PRICE, [0, 2, 10]), ["(2, 10]"]),
        ("factor(g)", DIET / 4, ["0.5", "2.5"]),
        ("factor(g)", DIET / 2 - 1, ["0", "4"]),
    ],
)
def test_the_reference_is_the_first_category_or_the_lowest_number(covariate, column, levels):
    assert list(design(covariate, g=column)) == [f"g[{level}]" for level in levels]


def test_a_level_of_rows_that_are_left_out_has_no_coefficient():
    found = design("sex", "price", sex=[*"mfmfmffa"], price=[*PRICE[:-1], None])
    assert list(found) == ["sex[m]", "price"]


@pytest.mark.parametrize(
    ("covariates", "columns", "says"),
    [
        (["price", "t", "cost"], {"cost": 3 * PRICE + 1}, '"cost" follows exactly from "price",'),
        (["sex", "sex"], {}, "collinear"),
        (["flat"], {"flat": [0.1] * 8}, '"flat" is the same in every fitted row'),
        (["flat"], {"flat": ["a"] * 8}, '"flat" is the same in every fitted row'),
        (["log(price)"], {"price": PRICE - 1}, '0 in "price" has no log'),
        (["y"], {}, "both an input and the column to model"),
        (["age"], {"age": ["0-4", "5-9"] * 4}, r"factor\(age\)"),
        (["prize"], {}, 'Did you mean "price"'),
        (["price ~ Normal(1, 1)"], {}, "centred on 0"),
    ],
)
def test_a_covariate_that_cannot_be_fitted_gets_a_message(covariates, columns, says):
    with pytest.raises(InputError, match=says):
        design(*covariates, **columns)


@pytest.mark.parametrize("section", ["", "[model]"])
def test_a_model_file_names_covariates_under_data_or_model(tmp_path, section):
    path = tmp_path / "model.toml"
    path.write_text(f'[data]\nfile = "a.csv"\ny = "y"\n{section}\ncovariates = ["a", "b:c"]\n')
    assert [*map(str, read_study(path).model.covariates)] == ["a", "b:c"]


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("sex*price", '"A:B"'),
        ("I(price^2)", '"A:A"'),
        ("(1|diet)", "group"),
        ("s(price)", "kernel"),
        ("offset(log(price))", "exposure"),
        ("sex:as.factor(diet)", r"factor\(COLUMN"),
        ("log(price+1)", "as a column"),
        ("sex + price", "of its own"),
    ],
)
def test_a_part_of_an_r_formula_is_answered_with_what_to_write(written, advice):
    with pytest.raises(InputError, match=advice):
        design(written)
