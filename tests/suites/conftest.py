import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.suites.tasks import wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    """A Dask scheduler and two workers on loopback, started as the manual says."""
    from distributed import Client

    folder = tmp_path_factory.mktemp("cluster")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # For the tasks of these tests.
    contact = folder / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", str(contact)]

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *shared]
        return subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)

    scheduler = start("scheduler", "--port", "0")
    # One has a nanny, under which a worker is a daemon, and one has none to restart it.
    workers = [start("worker", "--nthreads", "1", nanny) for nanny in ("--nanny", "--no-nanny")]
    try:
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(address=address, mortal=psutil.Process(workers[1].pid))
    finally:
        for process in (*workers, scheduler):
            process.terminate()
            process.wait()
