import numpy as np
import pytest
from scipy.special import softmax

from gpbayes.closed_form.inference import period_scan
from tests.closed_form.problems import engine_for


def two_bumps(rows):
    """A cycle of period 2.3 whose second harmonic is far stronger than its first."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, rows))
    phase = 2 * np.pi * x / 2.3
    return {"x": x, "y": np.sin(2 * phase) + 0.25 * np.sin(phase) + 0.05 * rng.normal(size=rows)}


@pytest.mark.parametrize("shapes", [period_scan.SHAPES, ()], ids=["scanned", "too large to scan"])
def test_a_harmonic_is_not_taken_for_the_period(shapes, monkeypatch):
    monkeypatch.setattr(period_scan, "SHAPES", shapes)
    engine = engine_for(two_bumps(60), "periodic()")
    assert engine.problem.named(engine.modes(0).highest)["period"] == pytest.approx(2.3, rel=0.01)


def test_the_mass_of_many_periods_is_that_of_quadrature():
    rng = np.random.default_rng(1)
    x, y = np.sort(rng.uniform(0, 10, 14)), rng.normal(size=14)
    kernel = "periodic(period=LogNormal(0.5, 0.5), lengthscale=0.25, amplitude=1)"
    draws = engine_for({"x": x, "y": y}, kernel, mean=0, noise=0.2).sample(2000, 0)
    logs = np.linspace(-2, 3, 20_000)
    angles = np.pi * np.subtract.outer(x, x) / np.exp(logs)[:, None, None]
    covariances = np.exp(-2 * (np.sin(angles) / 0.25) ** 2) + 0.2**2 * np.eye(14)
    deviance = np.linalg.solve(covariances, y) @ y + np.linalg.slogdet(covariances)[1]
    exact = softmax(-(deviance + ((logs - 0.5) / 0.5) ** 2) / 2)
    edges = np.linspace(-2, 3, 51)
    found = np.histogram(np.log(draws.flat[:, 0]), edges, weights=draws.weights)[0]
    assert draws.method == "importance"
    assert found == pytest.approx(np.histogram(logs, edges, weights=exact)[0], abs=0.03)
