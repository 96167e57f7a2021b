import pytest

from gpbayes.testing import assert_agrees
from tests.external.textbook import DATA, FIXED, Textbook


def test_a_right_engine_passes_and_gives_its_result():
    result = assert_agrees(FIXED, DATA, engine=Textbook())
    assert assert_agrees(result).verdict == "pass"


def test_a_failure_says_where_by_how_much_and_why():
    class Halved(Textbook):
        def log_likelihood(self, values):
            return super().log_likelihood(values | {"lengthscale": values["lengthscale"] / 2})

    with pytest.raises(AssertionError) as failure:
        assert_agrees(FIXED, DATA, engine=Halved())
    lines = str(failure.value).splitlines()
    assert lines[0] == "FAIL: The implementations differ, first at the identity level."
    assert "lengthscale is halved" in lines[2]
    assert lines[-1].startswith("  identity / log_marginal_likelihood: ")


def test_inconclusive_is_no_pass():
    class Broken:
        def log_likelihood(self, values):
            raise RuntimeError("out of memory")

    with pytest.raises(AssertionError, match=r"(?s)INCONCLUSIVE.*out of memory"):
        assert_agrees(FIXED, DATA, engine=Broken())
