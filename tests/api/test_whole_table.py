"""A fault in the solver that fits the whole table cannot pass on the strength of a subset."""

import numpy as np
import pytest

from gpbayes.api import whole_table
from gpbayes.closed_form.solvers import basis
from gpbayes.closed_form.solvers.truncated import Truncated
from gpbayes.records.comparison import Comparison, Status
from tests.closed_form.problems import NONE_FREE, engine_for

HELD = Comparison(Status.PASS, "The implementations agree.", (), (), (), 144, {})
SITE, WEEK = np.divmod(np.arange(8 * 40.0), 40)
TABLE = {"s": SITE, "w": WEEK, "y": np.random.default_rng(0).poisson(20 + SITE + WEEK)}
KERNEL = "rbf('s', lengthscale=2, amplitude=1) * matern52('w', lengthscale=6)"


def checked():
    engine = engine_for(TABLE, KERNEL, x=(), solver="basis", likelihood="poisson", mean=3)
    engine.optimise(0)
    comparison = whole_table.with_solver_checks(HELD, engine, NONE_FREE)
    return comparison, [check.name for check in comparison.checks if check.status != "pass"]


@pytest.mark.parametrize("rows", [150, 3000])
def test_a_sound_basis_passes_on_some_rows_or_on_all(monkeypatch, rows):
    monkeypatch.setattr(whole_table, "DENSE_ROWS", rows)
    comparison, troubles = checked()
    assert (comparison.verdict, len(comparison.checks), troubles) == ("pass", 3, [])
    assert f"On {min(rows, 320)} rows" in comparison.checks[0].message


def test_wrong_variances_that_refining_cannot_reveal_are_caught(monkeypatch):
    sound = Truncated._variances
    monkeypatch.setattr(Truncated, "_variances", lambda *given: 0.8 * sound(*given))
    comparison, troubles = checked()
    assert (comparison.verdict, troubles) == ("inconclusive", ["predictive_sd (basis)"])


def test_a_wrong_determinant_is_caught(monkeypatch):
    sound = basis.Accuracy.truncate

    def truncate(*given):
        truncated = sound(*given)
        truncated.log_det *= 1.02
        return truncated

    monkeypatch.setattr(basis.Accuracy, "truncate", truncate)
    assert checked()[1] == ["log_marginal_likelihood (basis)"]


def test_a_basis_that_had_not_settled_is_inconclusive(monkeypatch):
    monkeypatch.setattr(basis, "SETTLED_SD", 0)
    comparison, troubles = checked()
    assert (comparison.verdict, troubles) == ("inconclusive", ["closed_form: settled"])
    assert "had not settled" in comparison.reasons[0]
