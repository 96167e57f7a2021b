"""One `Executor` for this machine's cores and for a Dask cluster."""

import logging
import pickle
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

from gpbayes.api.options import Running
from gpbayes.spec.arguments import checked
from gpbayes.spec.errors import InputError
from gpbayes.suites.isolation import dismiss, run_isolated

SECONDS_TO_CONNECT = 10
SECONDS_TO_FIRST_WORKER = 120  # Workers that start along with the scheduler take a while.


class Isolating(Executor):
    """Hands calls to threads, here or on a cluster, each of which makes them in a child process."""

    def __init__(self, threads: Executor, owner: str, time_limit: float | None) -> None:
        self._threads, self._owner, self._time_limit = threads, owner, time_limit

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Schedule a call of a function that a worker can import."""
        call = pickle.dumps(partial(fn, *args, **kwargs))
        return self._threads.submit(run_isolated, self._owner, call, self._time_limit)


@checked
@contextmanager
def executor(
    jobs: int | None = None, scheduler: str | None = None, time_limit: float | None = None
) -> Iterator[Executor]:
    """Give an executor whose calls each have a process and one core to themselves.

    A call that is killed is made once more. Leaving the block drops the calls that are
    unfinished and ends every process. It works from a notebook, and a script needs no
    ``__main__`` guard. A function that is submitted must be importable from a module.

    Parameters
    ----------
    jobs
        The number of local processes. By default, one for each core.
    scheduler
        The address of a Dask scheduler, whose workers then take the place of the local ones.
    time_limit
        Seconds for each call from its start, after which its future raises `TimeoutError`.
    """
    cores = Running(jobs=jobs).cores
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"--time-limit is a positive number of seconds, not {time_limit:g}.")
    owner = uuid.uuid4().hex
    with _cluster(scheduler, owner) if scheduler else _local(cores, owner) as threads:
        yield Isolating(threads, owner, time_limit)


@contextmanager
def _local(cores: int, owner: str) -> Iterator[Executor]:
    with ThreadPoolExecutor(cores) as threads:
        try:
            yield threads
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            dismiss(owner)


@contextmanager
def _silenced(logger: logging.Logger) -> Iterator[None]:
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _cluster(address: str, owner: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install gpbayes with its dask extra.") from None
    with _silenced(logging.getLogger("distributed")):  # Failures come back as results.
        try:
            client = Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). Start one with "
                "`dask scheduler`, and give the address that it prints, such as "
                "tcp://127.0.0.1:8786."
            ) from None
        with client:
            try:
                client.wait_for_workers(1, timeout=SECONDS_TO_FIRST_WORKER)
            except TimeoutError:
                raise InputError(
                    f"The scheduler at {address} has no workers. Start one: dask worker {address}"
                ) from None
            threads = client.get_executor(pure=False)
            try:
                yield threads
            finally:
                if client.status == "running":
                    with suppress(OSError):  # A lost worker's child processes have ended with it.
                        threads.shutdown(wait=False)
                        client.run(dismiss, owner, on_error="ignore")
