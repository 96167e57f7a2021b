"""Inputs are on a grid only if rounding error is all that keeps them off it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpbayes as gb
from gpbayes.closed_form.solvers.grid import RegularGrid


@given(
    start=st.floats(-2000, 2000),
    step=st.sampled_from([1, 7, 0.1, 1 / 12, 1 / 365.2425]),
    missing=st.sets(st.integers(2, 998), max_size=50),
)
def test_a_grid_is_found_through_rounding_and_gaps(start, step, missing):
    cells = np.delete(np.arange(1000), list(missing))
    x = (start + step * cells)[:, None]
    grid = RegularGrid.through(x, 0)
    assert grid.size == 1000
    np.testing.assert_array_equal(grid.locate(x)[0], cells)


@pytest.mark.parametrize("shift", [1e-10, 1e-4, 0.3])
def test_no_input_is_moved_onto_a_grid(shift):
    x = np.arange(1000.0)[:, None]
    x[500] += shift
    assert RegularGrid.through(x, 0) is None


def test_months_rounded_to_four_decimals_are_not_a_grid():
    assert RegularGrid.through((1958 + np.arange(500) / 12).round(4)[:, None], 0) is None


@pytest.mark.parametrize("times", [[3.0], [0.0, 1, 1, 2], [0.0, 1, 1e9]])
def test_one_row_repeats_and_near_emptiness_are_not_grids(times):
    assert RegularGrid.through(np.array(times)[:, None], 0) is None


@pytest.mark.parametrize("lengthscale", [0.08, 0.09, 0.1, 0.15, 0.3, 1])
def test_a_sharp_kernel_keeps_its_digits_between_the_cells_of_a_short_grid(lengthscale):
    t, at = np.arange(8.0), np.linspace(-1, 8, 181)
    model = gb.Model("t", "y", f"rbf(lengthscale={lengthscale}, amplitude=1)", noise=0.1)
    fit = gb.fit(model, {"t": t, "y": np.sin(t)}, method="map", solver="toeplitz")
    own, cross = (np.exp(-((np.subtract.outer(x, t) / lengthscale) ** 2) / 2) for x in (t, at))
    expected = 1 - np.vecdot(cross, np.linalg.solve(own + 0.01 * np.eye(8), cross.T).T)
    assert fit.predict({"t": at})["sd"].to_numpy() ** 2 == pytest.approx(expected, abs=1e-12, rel=0)
