import math
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from gpbayes.spec.errors import InputError
from gpbayes.suites import executor, workers
from gpbayes.suites.isolation import WorkerDied
from tests.suites import tasks
from tests.suites.conftest import ROOT
from tests.suites.tasks import announced, gone, wait_until


def test_calls_share_a_warm_process_that_has_one_core_and_ends_with_the_block(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with executor(jobs=1) as pool:
        first, second = (pool.submit(os.getpid).result() for _ in range(2))
        assert first == second != os.getpid()
        assert pool.submit(tasks.blas_threads).result() == {1}
    assert gone(first)


def test_an_error_a_crash_and_a_time_limit_each_cost_one_call(tmp_path):
    with executor(jobs=2, time_limit=2) as pool:
        calls = [(math.sqrt, -1), (tasks.die,), (tasks.hold, tmp_path), (math.sqrt, 9)]
        wrong, crashed, late, right = [pool.submit(*call) for call in calls]
        assert isinstance(wrong.exception(), ValueError)
        assert isinstance(crashed.exception(), WorkerDied)
        assert "signal 9" in str(crashed.exception())
        assert isinstance(late.exception(), TimeoutError)
        assert all(map(gone, announced(tmp_path)))
        assert right.result() == 3
        assert list(pool.map(math.sqrt, [1, 4, 16])) == [1, 2, 4]


def test_a_process_that_is_killed_busy_or_idle_loses_no_call(tmp_path):
    with executor(jobs=1) as pool:
        call = pool.submit(tasks.hold, tmp_path, "done")
        os.kill(wait_until(lambda: announced(tmp_path))[0], signal.SIGKILL)
        wait_until(lambda: len(announced(tmp_path)) == 2)
        (tmp_path / "go").touch()
        assert call.result() == "done"
        os.kill(pool.submit(os.getpid).result(), signal.SIGKILL)
        assert pool.submit(math.sqrt, 4).result() == 2


PARENT = """
import sys
from gpbayes.suites import executor
from tests.suites.tasks import hold
try:
    with executor(jobs=2) as pool:
        list(pool.map(hold, [sys.argv[1]] * 5))
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_its_parent(tmp_path, ending):
    parent = subprocess.Popen(
        [sys.executable, "-c", PARENT, tmp_path],
        cwd=ROOT,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: len(announced(tmp_path)) == 2)
    family = [child.pid for child in psutil.Process(parent.pid).children(recursive=True)]
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if ending == signal.SIGINT else os.kill)(parent.pid, ending)
    _, complaints = parent.communicate(timeout=tasks.PATIENCE / 2)
    wait_until(lambda: all(map(gone, family)))
    assert b"Traceback" not in complaints
    assert len(announced(tmp_path)) == 2


def test_a_cluster_finishes_after_a_worker_is_killed_and_keeps_time_limits(cluster, tmp_path):
    with executor(scheduler=cluster.address) as pool:
        calls = [pool.submit(tasks.hold, tmp_path, number) for number in range(6)]
        wait_until(lambda: len(announced(tmp_path)) == 2)
        cluster.mortal.kill()
        wait_until(lambda: any(map(gone, announced(tmp_path))))
        (tmp_path / "go").touch()
        assert [call.result() for call in calls] == list(range(6))
    assert all(map(gone, announced(tmp_path)))

    (tmp_path / "go").unlink()
    with executor(scheduler=cluster.address, time_limit=1) as pool:
        assert isinstance(pool.submit(tasks.hold, tmp_path).exception(), TimeoutError)
        assert isinstance(pool.submit(tasks.die).exception(), WorkerDied)


def test_an_address_with_no_scheduler_gets_a_message(monkeypatch):
    monkeypatch.setattr(workers, "SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match="No Dask scheduler"), executor(scheduler=address):
            pass


UNGUARDED = """
import gpbayes as gb
from gpbayes.suites import executor

print("started")
with executor(jobs=1) as pool:
    print(pool.submit(gb.rbf, "t").result())
"""


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("started\nrbf('t')\n", "")


def test_workers_start_from_a_jupyter_kernel(tmp_path, monkeypatch):
    from jupyter_client import KernelManager

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    kernel, said = KernelManager(connection_file=str(tmp_path / "kernel.json")), []
    kernel.start_kernel(cwd=tmp_path)
    client = kernel.client()
    try:
        client.start_channels()
        client.wait_for_ready(tasks.PATIENCE)
        reply = client.execute_interactive(
            UNGUARDED, output_hook=lambda message: said.append(message["content"].get("text", ""))
        )
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert (reply["content"]["status"], "".join(said)) == ("ok", "started\nrbf('t')\n")


def test_what_a_call_prints_or_reads_does_not_disturb_its_answer():
    with executor(jobs=1) as pool:
        assert pool.submit(os.write, 1, b"noise").result() == 5
        assert pool.submit(os.read, 0, 1).result() == b""
        assert pool.submit(bytes, 3_000_000).result() == bytes(3_000_000)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("raise ValueError('odd', lambda: 0)", "ValueError.*odd"),  # It cannot be pickled.
        ("raise SystemExit(3)", "SystemExit: 3"),
    ],
)
def test_an_error_that_cannot_travel_is_told_in_words_and_not_as_a_lack_of_memory(code, said):
    with executor(jobs=1) as pool, pytest.raises(RuntimeError, match=said):
        pool.submit(exec, code).result()
