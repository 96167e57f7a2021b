"""Threads for independent pieces of work.

BLAS runs on one thread within each piece, and the pieces do not depend on the number of threads.
So `jobs` changes how long a result takes, and never the result.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, wraps

import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded before it can be limited.
from threadpoolctl import ThreadpoolController

from gpbayes.tables.arrays import reuse_freed_memory


@dataclass(frozen=True)
class Workers:
    """Up to `jobs` threads."""

    jobs: int

    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Apply `work` to every item, keeping their order."""
        items = list(items)
        if min(self.jobs, len(items)) <= 1:
            return [work(item) for item in items]
        with ThreadPoolExecutor(self.jobs) as pool:
            return list(pool.map(work, items))


def on_one_blas_thread[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Hold every BLAS to one thread while a function runs."""

    @wraps(function)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with _controller().limit(limits=1, user_api="blas"):
            return function(*args, **kwargs)

    return limited


@cache
def _controller() -> ThreadpoolController:
    reuse_freed_memory()
    return ThreadpoolController()
