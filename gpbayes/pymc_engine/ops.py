"""Two PyTensor operations whose gradients are much cheaper than those that autodiff would find."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from scipy.linalg.blas import dsyr

from gpbayes.pymc_engine import lapack
from gpbayes.tables.arrays import Indices

type Tensor = Any  # A PyTensor variable, or a number or array that can stand for one.


class GaussianTerms(Op):  # type: ignore[misc]
    """-½ (log det C + sign v'C⁻¹v) for C = matrix + diag(diagonal); -inf if C has no factor.

    The gradient in C is ½ (sign αα' - C⁻¹) with α = C⁻¹v (Rasmussen and Williams, equation 5.9).
    It costs a quarter as much as differentiating the factorisation. Only the upper triangle of the
    matrix is read, so that triangle carries all of the gradient.
    """

    __props__ = ("sign",)

    def __init__(self, sign: int) -> None:
        self.sign = sign

    def make_node(self, matrix: Tensor, diagonal: Tensor, vector: Tensor) -> Apply:
        inputs = [pt.as_tensor(x) for x in (matrix, diagonal, vector)]
        return Apply(self, inputs, [pt.dscalar(), *(x.type() for x in inputs)])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        matrix, diagonal, vector = inputs
        work = lapack.lower_triangle(matrix.T)
        on_diagonal = np.einsum("ii->i", work)
        on_diagonal += diagonal
        value, weights = -np.inf, np.zeros(len(vector))
        if lapack.cholesky(work):
            whitened = lapack.solve_lower(work, vector)
            value = -np.log(on_diagonal).sum() - 0.5 * self.sign * (whitened @ whitened)
            weights = lapack.solve_lower(work, whitened, transposed=True)
            lapack.invert_from_cholesky(work)
            dsyr(-self.sign, weights, a=work, lower=True, overwrite_a=True)
            np.negative(work, out=work)
            on_diagonal *= 0.5
        results = (np.array(value), work.T, on_diagonal.copy(), -self.sign * weights)
        for cell, result in zip(outputs, results, strict=True):
            cell[0] = result

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Tensor]:
        return [cotangents[0] * gradient for gradient in outputs[1:]]

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [(), *arguments[-1]]


def gaussian_terms(matrix: Tensor, diagonal: Tensor, vector: Tensor, sign: int = 1) -> Tensor:
    """The value of `GaussianTerms`; the diagonal may be one number for all rows."""
    vector = pt.as_tensor(vector)
    return GaussianTerms(sign)(matrix, diagonal * np.ones(vector.type.shape), vector)[0]


class _Indexed(Op):  # type: ignore[misc]
    """An operation between a vector of `size` entries and an array of positions in it."""

    def __init__(self, index: Indices, size: int) -> None:
        self.index, self.size = index, size


class Spread(_Indexed):
    """vector[index]."""

    def make_node(self, vector: Tensor) -> Apply:
        return Apply(self, [pt.as_tensor(vector)], [pt.tensor(shape=self.index.shape)])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = inputs[0].take(self.index)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Tensor]:
        return [Collect(self.index, self.size)(cotangents[0])]


class Collect(_Indexed):
    """For each position, the sum of an array's entries where the index has that position."""

    def make_node(self, array: Tensor) -> Apply:
        return Apply(self, [pt.as_tensor(array)], [pt.tensor(shape=(self.size,))])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.bincount(self.index.ravel(), inputs[0].ravel(), self.size)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Tensor]:
        return [Spread(self.index, self.size)(cotangents[0])]
