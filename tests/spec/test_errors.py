import subprocess

from hypothesis import example, given
from hypothesis import strategies as st

from gpbayes.spec.errors import for_shell


@given(st.text("a '\"$`\\!*(\n"))
@example("rbf('lon') * group('site')")
def test_a_shell_reads_a_quoted_word_as_it_was(word):
    echoed = subprocess.check_output(["sh", "-c", f"printf %s {for_shell(word)}"], text=True)
    assert echoed == word


def test_an_expression_with_column_names_stays_readable():
    assert for_shell("rbf('t')") == "\"rbf('t')\""
    assert for_shell("data/co2.csv") == "data/co2.csv"
