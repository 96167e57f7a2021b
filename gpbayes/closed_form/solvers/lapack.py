"""Triangular routines of SciPy's LAPACK, called in place and without Python's global lock.

The wrappers in `scipy.linalg` hold the lock, so threads that use them take turns. Every matrix
here is C-ordered with its upper triangle in use, which Fortran sees as a lower triangle.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from gpbayes.tables.arrays import Array, Matrix

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def cholesky(matrix: Matrix) -> None:
    """Overwrite A with the U of A = U'U, or raise `LinAlgError`."""
    size, failure = _integer(len(matrix)), ctypes.c_int()
    _routine("dpotrf")(b"L", size, _address(matrix), size, ctypes.byref(failure))
    if failure.value:
        raise np.linalg.LinAlgError("The covariance is not positive definite.")


def invert(root: Matrix) -> None:
    """Overwrite U with the upper triangle of (U'U)⁻¹."""
    size = _integer(len(root))
    _routine("dpotri")(b"L", size, _address(root), size, ctypes.byref(ctypes.c_int()))


def divide(rows: Array, root: Matrix, transposed: bool = False) -> None:
    """Overwrite a vector, or each row of a matrix, b with b U⁻¹; or with b U'⁻¹."""
    size, how = _integer(len(root)), b"T" if transposed else b"N"
    if rows.shape[-1] != len(root):
        raise ValueError(f"Rows of {rows.shape[-1]} do not match a factor of {len(root)}.")
    if rows.ndim == 1:
        _routine("dtrsv")(b"L", how, b"N", size, _address(root), size, _address(rows), _integer(1))
    elif len(rows):
        one, count = ctypes.byref(ctypes.c_double(1)), _integer(len(rows))
        _routine("dtrsm")(
            b"L", b"L", how, b"N", size, count, one, _address(root), size, _address(rows), size
        )


@cache
def _routine(name: str) -> Callable[..., None]:
    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    return ctypes.CFUNCTYPE(None)(_capsule_address(capsule, _capsule_name(capsule)))


def _integer(value: int) -> object:
    return ctypes.byref(ctypes.c_int(value))


def _address(array: Array) -> object:
    """`from_buffer` refuses an array that is read-only or not C-contiguous."""
    if array.dtype != np.float64:
        raise TypeError(f"LAPACK was given {array.dtype}, not float64.")
    return ctypes.byref(ctypes.c_double.from_buffer(array.data))
