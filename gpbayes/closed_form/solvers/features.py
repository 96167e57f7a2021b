"""Kernels of finite rank, as features: k(x, x') = u(x)'u(x')."""

import math
from collections import Counter
from functools import reduce
from itertools import combinations_with_replacement

import numpy as np

from gpbayes.closed_form.kernels import standardised
from gpbayes.closed_form.repeats import Groups
from gpbayes.spec.kernels import Kind
from gpbayes.tables.arrays import Matrix
from gpbayes.tables.problem import KernelFactor, Term

FINITE_KINDS = (Kind.CONSTANT, Kind.LINEAR, Kind.POLYNOMIAL, Kind.GROUP)


def is_finite(term: Term) -> bool:
    """Whether a term has finite rank."""
    return all(factor.kind in FINITE_KINDS for factor in term.factors)


def rank(term: Term, x: Matrix) -> int:
    """How many features a term has on some rows."""
    return math.prod(_rank(factor, x) for factor in term.factors)


def features(term: Term, x: Matrix, known: Matrix) -> Matrix:
    """u(x) at unit amplitude. A group has a feature for each level among the rows `known`."""
    return reduce(
        lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(x), -1),
        (_features(factor, x, known) for factor in term.factors),
    )


def _rank(factor: KernelFactor, x: Matrix) -> int:
    match factor.kind:
        case Kind.LINEAR:
            return len(factor.columns)
        case Kind.POLYNOMIAL:
            return math.comb(len(factor.columns) + factor.degree, factor.degree)
        case _:
            return len(Groups.of(x[:, factor.columns]))


def _features(factor: KernelFactor, x: Matrix, known: Matrix) -> Matrix:
    match factor.kind:
        case Kind.LINEAR:
            return standardised(factor, x)
        case Kind.POLYNOMIAL:  # The multinomial expansion of (1 + s's)^degree.
            s = np.column_stack([np.ones(len(x)), standardised(factor, x)])
            monomials = []
            for chosen in combinations_with_replacement(range(s.shape[1]), factor.degree):
                repeats = math.prod(map(math.factorial, Counter(chosen).values()))
                weight = math.sqrt(math.factorial(factor.degree) / repeats)
                monomials.append(weight * s[:, chosen].prod(axis=1))
            return np.column_stack(monomials)
        case _:  # A group; a constant is the group of no columns.
            labels = known[Groups.of(known[:, factor.columns]).first][:, factor.columns]
            member: Matrix = (x[:, None, factor.columns] == labels).all(axis=2).astype(float)
            return member
