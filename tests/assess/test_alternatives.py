import subprocess

import pytest

from gpbayes.assess.alternatives import option


@pytest.mark.parametrize("text", ["rbf('a b') * rbf()", "rbf('$HOME `x` \\ !')", 'rbf("it\'s")'])
def test_a_shell_passes_a_pasted_option_on_unchanged(text):
    command = f"printf '%s\\n' {option('kernel', text)}"
    printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines() == ["--kernel", text]
