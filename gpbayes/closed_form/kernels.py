"""The kernels and their derivatives (Rasmussen and Williams, chapter 4).

Each is evaluated on a flat list of `Pairs`. Hyperparameters are numbers, or columns of shape
(draws, 1), which give a row of covariances for each draw.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from gpbayes.closed_form.pairs import Pairs
from gpbayes.spec.kernels import Kind
from gpbayes.tables.arrays import Array, Matrix, Vector
from gpbayes.tables.problem import KernelFactor, Term

type Named = Mapping[str, float]  # Every hyperparameter, fixed ones too.
type Batch = Mapping[str, Array]  # The same for many draws: a column for each.
type Gradient = dict[str, float]  # By the natural parameters; one that is absent has slope 0.

# exp(-150) is nothing beside rounding error, and smaller numbers lead to slow subnormal arithmetic.
FASTEST_DECAY = 150.0


def covariance(terms: Sequence[Term], named: Named | Batch, pairs: Pairs) -> Array:
    """The covariance of each pair: the sum over terms of amplitude² times their factors."""
    first, *others = (_term(term, named, pairs) for term in terms)
    return sum(others, first)


def gradient(terms: Sequence[Term], named: Named, pairs: Pairs, weights: Vector) -> Gradient:
    """The derivatives of ``weights @ covariance``, without a matrix of derivatives.

    A term is a product, so its derivative is the term times that of one factor's logarithm.
    """
    slopes: list[Gradient] = []
    for term in terms:
        weighted = _term(term, named, pairs)
        weighted *= weights
        slopes.append({term.amplitude: 2 * weighted.sum() / named[term.amplitude]})
        slopes += [dict(_log_slopes(factor, named, pairs, weighted)) for factor in term.factors]
    return added(slopes)


def added(gradients: Iterable[Gradient]) -> Gradient:
    """The gradient of a sum."""
    total: Counter[str] = Counter()
    for each in gradients:
        total.update(each)
    return dict(total)


def prior_variance(terms: Sequence[Term], named: Named, x: Matrix) -> Vector:
    """k(x, x) for each row."""
    if all(map(stationary, terms)):
        return np.full(len(x), sum(named[term.amplitude] ** 2 for term in terms))
    return covariance(terms, named, Pairs(x, x))


def correlation_at(
    terms: Sequence[Term], named: Named, origin: Vector, column: int, distances: Vector
) -> Vector:
    """The prior correlation between one row of inputs and rows further along one column.

    It is NaN where the function has no variance, as a line has none at its centre.
    """
    moved = np.tile(origin.astype(float), (len(distances), 1))
    moved[:, column] += distances
    variances = prior_variance(terms, named, moved) * prior_variance(terms, named, origin[None])
    with np.errstate(invalid="ignore"):
        return covariance(terms, named, Pairs(moved, origin)) / np.sqrt(variances)


def stationary(term: Term) -> bool:
    """Whether the term depends on two rows only through |x - x'|, column by column."""
    return not any(factor.kind.standardised for factor in term.factors)


def columns_of(terms: Iterable[Term]) -> tuple[int, ...]:
    """The input columns that some terms read."""
    return tuple(sorted({c for term in terms for factor in term.factors for c in factor.columns}))


def correlation(factor: KernelFactor, named: Named | Batch, pairs: Pairs) -> Array:
    """One kernel at unit amplitude."""
    if factor.kind is Kind.PERIODIC:
        sine = np.sin(_angle(factor, named, pairs))
        return _decay(2 * (sine / named[factor.lengthscales[0]]) ** 2)
    if not factor.kind.radial:
        return pairs.remember(factor, lambda: _without_parameters(factor, pairs))
    match factor.kind:
        case Kind.RBF:
            return _decay(_squared_radius(factor, named, pairs, times=0.5))
        case Kind.MATERN12:
            return _decay(np.sqrt(_squared_radius(factor, named, pairs)))
        case Kind.MATERN32:
            s: Array = np.sqrt(_squared_radius(factor, named, pairs, times=3))
            return _decay(s) * (1 + s)
        case Kind.MATERN52:
            s = np.sqrt(_squared_radius(factor, named, pairs, times=5))
            return _decay(s) * (1 + s * (1 + s / 3))
        case _:  # The rational quadratic.
            alpha = named[str(factor.alpha)]
            return _decay(alpha * np.log1p(_squared_radius(factor, named, pairs) / (2 * alpha)))


def _without_parameters(factor: KernelFactor, pairs: Pairs) -> Vector:
    if not factor.kind.standardised:  # A group; a constant is the group of no columns.
        apart = sum((pairs.lag(column) for column in factor.columns), np.zeros(len(pairs)))
        return np.where(apart == 0, 1.0, 0.0)
    s, t = (standardised(factor, side) for side in (pairs.left, pairs.right))
    inner: Vector = np.einsum("...c,...c->...", s, t).ravel()
    match factor.kind:
        case Kind.LINEAR:
            return inner
        case Kind.POLYNOMIAL:
            power: Vector = (1 + inner) ** factor.degree
            return power
        case _:  # The spline: a Wiener process, integrated outwards from the centre.
            near, far = np.minimum(abs(s), abs(t)).ravel(), np.maximum(abs(s), abs(t)).ravel()
            return np.where(inner > 0, near**2 * (3 * far - near) / 6, 0.0)


def standardised(factor: KernelFactor, x: Array) -> Array:
    """The s on which linear, polynomial and spline kernels act."""
    s: Array = (x[..., list(factor.columns)] - np.array(factor.centre)) / np.array(factor.scale)
    return s


def _log_slopes(
    factor: KernelFactor, named: Named, pairs: Pairs, weights: Vector
) -> Iterator[tuple[str, float]]:
    """``weights @ d log k / d parameter`` for each parameter of one factor."""
    if factor.kind is Kind.PERIODIC:
        name, period = factor.lengthscales[0], str(factor.period)
        angle, length = _angle(factor, named, pairs), named[name]
        yield name, 4 * float(weights @ np.sin(angle) ** 2) / length**3
        yield period, 2 * float(weights @ (angle * np.sin(2 * angle))) / (length**2 * named[period])
    elif factor.kind.radial:
        names, groups = _by_lengthscale(factor)
        sums = pairs.squared_distances(groups) @ (weights * _steepness(factor, named, pairs))
        yield from ((name, each / named[name] ** 3) for name, each in zip(names, sums, strict=True))
        if factor.alpha:
            u = _squared_radius(factor, named, pairs, times=0.5 / named[factor.alpha])
            yield factor.alpha, float(weights @ (u / (1 + u) - np.log1p(u)))


def _steepness(factor: KernelFactor, named: Named, pairs: Pairs) -> Array | float:
    """-(d log k / dr) / r of a radial kernel."""
    steepness: Array | float
    match factor.kind:
        case Kind.RBF:
            steepness = 1.0
        case Kind.MATERN12:  # At r = 0 it multiplies a distance of 0, and the limit is 0.
            r = np.sqrt(_squared_radius(factor, named, pairs))
            steepness = np.divide(1, r, out=r, where=r > 0)
        case Kind.MATERN32:
            steepness = 3 / (1 + np.sqrt(_squared_radius(factor, named, pairs, times=3)))
        case Kind.MATERN52:
            s2 = _squared_radius(factor, named, pairs, times=5)
            steepness = 5 / (3 + s2 / (1 + np.sqrt(s2)))
        case _:
            u = _squared_radius(factor, named, pairs, times=0.5 / named[str(factor.alpha)])
            steepness = 1 / (1 + u)
    return steepness


def _term(term: Term, named: Named | Batch, pairs: Pairs) -> Array:
    first, *others = term.factors
    product = named[term.amplitude] ** 2 * correlation(first, named, pairs)
    for factor in others:
        product *= correlation(factor, named, pairs)
    return product


def _decay(exponent: Array) -> Array:
    """exp(-exponent)."""
    decay: Array = np.maximum(-exponent, -FASTEST_DECAY)
    return np.exp(decay, out=decay)


def _squared_radius(
    factor: KernelFactor, named: Named | Batch, pairs: Pairs, times: float = 1.0
) -> Array:
    """A multiple of r², the squared distance in lengthscales."""
    names, groups = _by_lengthscale(factor)
    distances = pairs.squared_distances(groups)
    rates = times / np.hstack([named[name] for name in names]) ** 2
    squared: Array = rates * distances[0] if len(names) == 1 else rates @ distances
    return squared


def _angle(factor: KernelFactor, named: Named | Batch, pairs: Pairs) -> Array:
    column = factor.columns[0]
    return np.pi / named[str(factor.period)] * pairs.remember(column, lambda: pairs.lag(column))


@cache
def _by_lengthscale(factor: KernelFactor) -> tuple[tuple[str, ...], tuple[tuple[int, ...], ...]]:
    """A factor's lengthscales, each once, and the columns that each of them divides."""
    names = tuple(dict.fromkeys(factor.lengthscales))
    served = list(zip(factor.columns, factor.lengthscales, strict=True))
    return names, tuple(tuple(c for c, each in served if each == name) for name in names)
