"""Schur's algorithm: the columns of L in T = L D L', one at a time, for a Toeplitz matrix T.

On a positive definite matrix it is as stable as Cholesky, which Levinson's recursion is not
(Bojanczyk, Brent, de Hoog and Sweet 1995). `generators` holds two copies of T's first column,
and is overwritten.
"""

import math

from gpbayes.closed_form.solvers.compiled.tools import inlined, loop
from gpbayes.tables.arrays import Indices, Matrix, Vector


@inlined
def _rotate(u: Vector, v: Vector, reflection: float) -> None:
    for i in range(len(u)):
        u[i], v[i] = u[i] - reflection * v[i], v[i] - reflection * u[i]


@inlined
def _add(target: Vector, multiple: float, source: Vector) -> None:
    if multiple != 0:  # The indicator of a gap costs nothing before the gap is reached.
        for i in range(len(target)):
            target[i] += multiple * source[i]


@inlined
def _next_column(generators: Matrix, k: int) -> float:
    """Put column k of L D at the start of the first generator, and return the reflection."""
    if k == 0:
        return 0.0
    reflection: float = generators[1, k] / generators[0, 0]
    _rotate(generators[0, :-k], generators[1, k:], reflection)
    return reflection


@loop
def whiten(generators: Matrix, rows: Matrix, reflections: Vector) -> float:
    """Overwrite each row b with (L √D)⁻¹ b. Return log det T, or infinity if T is not definite."""
    log_det = 0.0
    for k in range(generators.shape[1]):
        reflections[k] = _next_column(generators, k)
        pivot = generators[0, 0]
        if not pivot > 0:
            return math.inf
        log_det += math.log(pivot)
        for row in range(len(rows)):
            _add(rows[row, k + 1 :], -rows[row, k] / pivot, generators[0, 1:])
            rows[row, k] /= math.sqrt(pivot)
    return log_det


@loop
def root_columns(generators: Matrix, first: int, rows: Matrix) -> bool:
    """Fill `rows` with the next columns of L √D, from row and column `first` on.

    The earlier columns must have been made from the same generators. Return whether T is definite
    so far.
    """
    for row in range(len(rows)):
        _next_column(generators, first + row)
        if not generators[0, 0] > 0:
            return False
        scale, column = 1 / math.sqrt(generators[0, 0]), rows[row, row:]
        rows[row, :row] = 0
        for i in range(len(column)):
            column[i] = scale * generators[0, i]
    return True


@loop
def step_up(reflections: Vector, forward: Vector, backward: Vector) -> None:
    """Turn two vectors of zeros into the prediction-error filter and its mirror image."""
    size = len(reflections)
    forward[0] = backward[size - 1] = 1.0
    for k in range(1, size):
        _rotate(forward[: k + 1], backward[size - 1 - k :], reflections[k])


@loop
def inverse_entries(
    filters: Matrix, rows: Indices, columns: Indices, upper: bool, running: Vector, out: Matrix
) -> None:
    """Fill `out` with T⁻¹ at some ascending columns and some of the same rows.

    Each entry of T⁻¹ is its neighbour up the diagonal plus aᵢaⱼ - bᵢbⱼ (Trench 1964), so one
    running sum for each diagonal suffices. `running` starts as zeros, two for each cell of the
    grid. With `upper`, only the upper triangle is computed.
    """
    done, end = 0, columns[-1] + 1
    for k in range(rows[-1] + 1):
        first = k if upper else 0
        row = running[end - k : 2 * end - k]
        a, b, changed = filters[0, first:end], filters[1, first:end], row[first:]
        a_k, b_k = filters[0, k], filters[1, k]
        for i in range(len(a)):
            changed[i] += a_k * a[i] - b_k * b[i]
        if k == rows[done]:
            for j in range(len(columns)):
                out[done, j] = row[columns[j]]
            done += 1
