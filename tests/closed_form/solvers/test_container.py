import math

import pytest

from gpbayes.closed_form.solvers import choice
from gpbayes.closed_form.solvers.container import container_memory


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": "2000\n"}, 2000),
        ("0::/", {"memory.max": "max\n"}, math.inf),
        ("0::/job/step", {"job/memory.max": "500\n", "job/step/memory.max": "max\n"}, 500),
        ("5:cpu:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "700\n"}, 700),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": "9", "memory.max": "1"}, 9),
        (None, {}, math.inf),
    ],
)
def test_the_lowest_limit_over_the_process_is_found(tmp_path, groups, files, expected):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert container_memory(tmp_path) == expected


def test_a_solver_may_use_half_of_a_container(monkeypatch):
    monkeypatch.setattr(choice, "container_memory", lambda: 1e6)
    assert choice.memory_limit.__wrapped__() == 5e5
