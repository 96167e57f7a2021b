"""Cheap calls for worker processes, which must be able to import them."""

import os
import signal
import time
from pathlib import Path

import psutil

PATIENCE = 120  # Seconds after which a test that waits for something gives up.


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def announced(folder):
    """The processes that have reached `hold`."""
    return [int(path.name) for path in Path(folder).glob("[0-9]*")]


def hold(folder, answer=None):
    """Announce this process, and answer once the folder has a file named go."""
    Path(folder, str(os.getpid())).touch()
    wait_until(Path(folder, "go").exists)
    return answer


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def blas_threads():
    import numpy  # noqa: F401
    from threadpoolctl import threadpool_info

    return {library["num_threads"] for library in threadpool_info()}
