from pathlib import Path

import pytest

import gpbayes as gb

MODELS = Path(__file__).parents[2] / "models"


@pytest.fixture(scope="session")
def mcycle():
    return gb.check(MODELS / "mcycle.toml", jobs=1)
