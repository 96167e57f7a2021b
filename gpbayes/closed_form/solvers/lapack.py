"""The triangular routines that the solvers need, in place and without the interpreter's lock.

Every matrix here is C-ordered with its upper triangle in use. LAPACK is given the transpose, which
is in Fortran order and has a lower triangle.
"""

from ctypes import c_int

import numpy as np

from gpbayes.records.lapack import call
from gpbayes.tables.arrays import Array, Matrix


def cholesky(matrix: Matrix) -> None:
    """Overwrite A with the U of A = U'U, or raise `LinAlgError`."""
    call("dpotrf", b"L", len(matrix), matrix.T, failure := c_int())
    if failure.value:
        raise np.linalg.LinAlgError("The covariance is not positive definite.")


def congruent(matrix: Matrix, lower: Matrix) -> Matrix:
    """The lower triangle of L'A L, in Fortran order, by a quarter of the work of two products."""
    product = np.array(matrix.T, order="F")
    call("dsygst", 2, b"L", len(product), product, np.asfortranarray(lower), c_int())
    return product


def invert(root: Matrix) -> None:
    """Overwrite U with the upper triangle of (U'U)⁻¹."""
    call("dpotri", b"L", len(root), root.T, c_int())


def divide(rows: Array, root: Matrix, transposed: bool = False) -> None:
    """Overwrite a vector, or each row of a matrix, b with b U⁻¹; or with b U'⁻¹."""
    size, how = len(root), b"T" if transposed else b"N"
    if rows.shape[-1] != size:
        raise ValueError(f"Rows of {rows.shape[-1]} do not match a factor of {size}.")
    if rows.ndim == 1:
        call("dtrsv", b"L", how, b"N", size, root.T, rows)
    else:
        call("dtrsm", b"L", b"L", how, b"N", size, len(rows), 1.0, root.T, rows.T)
