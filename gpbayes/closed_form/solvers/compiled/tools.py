"""How the loops are compiled."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

# No loop allocates, so none needs Numba's reference counts. Fusing a product with a sum is the
# only liberty taken with arithmetic.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}


def loop[F: Callable[..., Any]](function: F) -> F:
    """A function to call from Python: cached on disk, and run without the global lock."""
    return cast(F, njit(cache=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A step of a loop."""
    compiler = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(F, compiler(function))


def _zeros_on_stack(axes: int) -> Any:
    """Make a function that gives zeros, with the length of a tuple along each axis.

    A tuple's length is part of its type. The compiler therefore unrolls every loop over such an
    array and keeps it in registers, as if the algebra had been written out for that size.
    """

    def typed(_: Any, like: Any) -> Any:
        kind = types.Array(types.float64, axes, "C")

        def build(context: Any, builder: Any, *_: Any) -> Any:
            room = ir.ArrayType(ir.DoubleType(), like.count**axes)
            data = cgutils.alloca_once(builder, room, zfill=True)
            array = context.make_array(kind)(context, builder)
            populate_array(
                array,
                data=builder.bitcast(data, array.data.type),
                shape=[cgutils.intp_t(like.count)] * axes,
                strides=[cgutils.intp_t(8 * like.count**axis) for axis in reversed(range(axes))],
                itemsize=8,
                meminfo=None,
            )
            return array._getvalue()

        return kind(like), build

    return intrinsic(typed)


small_vector, small_matrix = _zeros_on_stack(1), _zeros_on_stack(2)
