"""Run a call in a child process that has one core, a time limit and no life after its parent.

Each calling thread keeps a child of its own, warm between calls. So the same function serves a
local pool of threads and the threads of a Dask worker, which has no time limits of its own. A pool
of one also shares no pipe or lock, which a process that is killed could leave blocked for others.
"""

import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import CancelledError
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from multiprocessing import resource_tracker
from typing import Any

from pebble import ProcessExpired, ProcessFuture, ProcessPool
from threadpoolctl import threadpool_limits

ATTEMPTS = 2  # A process may be killed for reasons that are not its task's. Twice is a pattern.
THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"),
)


class WorkerDied(RuntimeError):
    """The process that ran a call ended without an answer, on every attempt."""


@dataclass
class Child:
    """A process, and the latest call that it was given."""

    pool: ProcessPool
    owner: str
    call: ProcessFuture[Any]


_lock = threading.Lock()
_children: dict[int, Child] = {}  # By the thread that waits for each.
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
    for _ in range(ATTEMPTS):
        try:
            return _schedule(owner, pickled_call, time_limit).result()
        except (ProcessExpired, BrokenProcessPool) as error:
            code = error.exitcode if isinstance(error, ProcessExpired) else None
            with _lock:
                _stop([threading.get_ident()])
    raise WorkerDied(_cause_of_death(code))


def dismiss(owner: str) -> None:
    """End the child processes of one executor, busy or not, and start no more for it."""
    with _lock:
        _dismissed.add(owner)
        _stop([thread for thread, child in _children.items() if child.owner == owner])


def _schedule(owner: str, pickled_call: bytes, time_limit: float | None) -> ProcessFuture[Any]:
    thread = threading.get_ident()
    with _lock:
        if owner in _dismissed:
            raise CancelledError
        if thread in _children and not _children[thread].pool.active:
            _stop([thread])
        pool = _children[thread].pool if thread in _children else _new_pool()
        call = pool.schedule(_unpickle_and_call, (pickled_call,), timeout=time_limit)
        _children[thread] = Child(pool, owner, call)
        return call


def _new_pool() -> ProcessPool:
    # Dask marks its workers as daemons, which may have no children lest those be orphaned.
    # These cannot be: they follow their parent out.
    multiprocessing.current_process().daemon = False
    if hasattr(signal, "pthread_sigmask"):
        # Ctrl-C reaches a whole process group, and a child that is still starting would print a
        # traceback. It inherits this thread's mask, which starting the tracker would clear.
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    return ProcessPool(1, initializer=_prepare, context=multiprocessing.get_context("spawn"))


def _stop(threads: list[int]) -> None:
    leaving = [_children.pop(thread) for thread in threads if thread in _children]
    for child in leaving:
        child.call.cancel()  # type: ignore[no-untyped-call]
        child.pool.stop()  # type: ignore[no-untyped-call]
    for child in leaving:
        child.pool.join()


def _prepare() -> None:
    os.environ.update(dict.fromkeys(THREAD_COUNTS, "1"))  # For libraries that load later,
    threadpool_limits(1)  # and for those that the main module has loaded.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A Python handler would wait for LAPACK.
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _unpickle_and_call(pickled_call: bytes) -> Any:
    return pickle.loads(pickled_call)()


def _cause_of_death(code: int | None) -> str:
    if code is None or code >= 0:
        return f"Its process ended without an answer{f', with status {code}' if code else ''}."
    hint = " That usually means that memory ran out: try fewer --jobs." if code == -9 else ""
    return f"Its process was ended by signal {-code} ({signal.strsignal(-code)}).{hint}"
