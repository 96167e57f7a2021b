"""Type aliases for arrays, and a hint to the memory allocator."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Vector = NDArray[np.float64]
type Matrix = NDArray[np.float64]
type Complex = NDArray[np.complex128]
type Indices = NDArray[np.intp]
type CompactIndices = NDArray[np.integer[Any]]  # Of any width, where memory counts.
type Mask = NDArray[np.bool_]
type Times = NDArray[np.datetime64]

MAX_REUSED_BYTES = 32_000_000  # Just under glibc's DEFAULT_MMAP_THRESHOLD_MAX.


@cache
def reuse_freed_memory() -> None:
    """Make the allocator keep large blocks. Fetching them anew takes a third of a likelihood.

    glibc keeps freed memory only up to twice the largest block that it has seen freed.
    """
    np.empty(MAX_REUSED_BYTES, dtype=np.uint8)
