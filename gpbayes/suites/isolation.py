"""Run a call in a child process that has one core, a time limit and no life after its parent.

Each calling thread keeps a child of its own, warm between calls. So the same function serves a
local pool of threads and the threads of a Dask worker, which has no time limits of its own.

A child is a new interpreter on every system. `multiprocessing` would start one too, but that runs
the user's main script again, and is refused to Dask's workers, which are daemons.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

ATTEMPTS = 2  # A process may be killed for reasons that are not its task's. Twice is a pattern.
THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"),
)


class WorkerDied(RuntimeError):
    """The process that ran a call ended without an answer."""


class Child:
    """A process that runs `gpbayes.suites.child`."""

    def __init__(self) -> None:
        one_core = dict.fromkeys(THREAD_COUNTS, "1")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gpbayes.suites.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **one_core, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            # Out of the reach of Ctrl-C, which is the parent's to handle: on Unix, and on Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._calls, self._answers = self._process.stdin, self._process.stdout
        self._late = False

    def call(self, pickled_call: bytes, time_limit: float | None) -> Any:
        """Give what the call returns, or raise what it raises."""
        alarm = threading.Timer(min(time_limit or 0, threading.TIMEOUT_MAX), self._expire)
        try:
            pickle.dump(pickled_call, self._calls)
            self._calls.flush()
            self._answers.read(1)  # The child has started on it.
            if time_limit:
                alarm.start()
            answer = pickle.load(self._answers)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.stop()
            if self._late:
                raise TimeoutError from None
            raise WorkerDied(_cause_of_death(self._process.returncode)) from None
        finally:
            alarm.cancel()
        value, error = pickle.loads(answer)
        if error is not None:
            raise error
        return value

    @property
    def usable(self) -> bool:
        """Whether it can take another call."""
        return not self._late and self._process.poll() is None

    def stop(self) -> None:
        """End the process, busy or not."""
        self._process.kill()
        self._process.wait()
        self._answers.close()
        with suppress(OSError):  # Part of a call may be unsent.
            self._calls.close()

    def _expire(self) -> None:
        self._late = True
        self._process.kill()


_lock = threading.Lock()
_children: dict[tuple[str, int], Child] = {}  # By owner, and the thread that waits for each.
_dismissed: set[str] = set()


def run_isolated(owner: str, pickled_call: bytes, time_limit: float | None) -> Any:
    """Make a call in this thread's child process.

    The call travels as bytes, so that no process on its way needs to import what it holds.

    Raises
    ------
    TimeoutError
        If it takes more than `time_limit` seconds.
    WorkerDied
        If the process ends twice.
    CancelledError
        If `owner` is dismissed.
    """
    for _ in range(ATTEMPTS - 1):
        with suppress(WorkerDied):
            return _child(owner).call(pickled_call, time_limit)
    return _child(owner).call(pickled_call, time_limit)


def dismiss(owner: str) -> None:
    """End the child processes of one executor, and start no more for it."""
    with _lock:
        _dismissed.add(owner)
        for key in [key for key in _children if key[0] == owner]:
            _children.pop(key).stop()


def _child(owner: str) -> Child:
    key = owner, threading.get_ident()
    with _lock:
        if owner in _dismissed:
            raise CancelledError
        if key in _children and not _children[key].usable:
            _children.pop(key).stop()
        if key not in _children:
            _children[key] = Child()
        return _children[key]


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"Its process ended without an answer, with status {code}."
    hint = " That usually means that memory ran out: try fewer --jobs." if code == -9 else ""
    return f"Its process was ended by signal {-code} ({signal.strsignal(-code)}).{hint}"
