"""The terms of a series, multiplied out into the states that `compiled.semiseparable` works on.

A term is a product of factors, so its exponentials are all the products of theirs. Each product
is a chain of complex states, one for each power of the lag in its polynomial.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpbayes.closed_form.kernels import Gradient, Named, added
from gpbayes.closed_form.kernels.formulas import UnitKernel, formula
from gpbayes.closed_form.solvers.exponentials import Exponentials, Needs, expand
from gpbayes.tables.arrays import Complex, Indices, Mask, Vector
from gpbayes.tables.problem import Term

TOLERANCE = 1e-14  # The share of the whole prior variance below which a harmonic is dropped.
LOOSEST = 1e-9  # The same as a share of its own term's, so that a faint component stays right.
FEWER = 0.8  # The share of the harmonics that is kept each time that there are too many states.
# How many decay times a row may lie from its origin. Further, the exponentials would overflow; and
# a polynomial about a distant origin cancels, which may cost this many roundings of the variance.
MAX_REACH, CANCELLATION = 120.0, 1300.0


class Layout(NamedTuple):
    """Chains, as arrays for the compiled loops.

    An atom is one exponential of one factor, and a chain's exponential is a product of atoms.
    """

    atoms: Complex  # Their rates.
    harmonics: Indices  # k for an atom that is the k-th of a run of harmonics; otherwise 0.
    factors: Indices  # A row for each chain: 2 × atom, plus 1 for the conjugate; padded with -1.
    rates: Complex  # Of each chain.
    features: Indices  # The column of fixed features that multiplies each chain.
    starts: Indices  # Each chain's first state, and then the number of states.
    coefficients: Complex  # For each state p of a chain: that of τᵖ exp(-rate τ) / p!.

    @property
    def size(self) -> int:
        """The number of real states."""
        return 2 * int(self.starts[-1])

    def lengthened(self) -> tuple["Layout", Indices]:
        """Each chain with one more state, as derivatives need; and the old real states' places."""
        starts = self.starts + np.arange(len(self.starts))
        kept = np.delete(np.arange(starts[-1]), starts[1:] - 1)
        coefficients = np.zeros(starts[-1], complex)
        coefficients[kept] = self.coefficients
        longer = self._replace(starts=starts, coefficients=coefficients)
        return longer, (2 * kept[:, None] + np.arange(2)).ravel()


def varying(term: Term) -> list[UnitKernel]:
    """The factors of a term that are not of finite rank."""
    return [formula(factor) for factor in term.factors if not factor.kind.spec.finite_rank]


@dataclass(frozen=True, eq=False)
class _Product:
    """The chains of one term, for each of its fixed features."""

    term: Term
    features: int
    factors: list[Exponentials]
    chosen: Indices  # (factor, chain): 2 × the factor's exponential, plus 1 for the conjugate.
    rates: Complex  # (factor, chain)
    weights: Complex  # (factor, chain)
    doubled: Vector  # 2 where a chain also stands for its conjugate.

    @classmethod
    def of(cls, term: Term, features: int, named: Named, needs: Needs) -> "_Product":
        factors = [expand(kernel, named, needs) for kernel in varying(term)]
        # An envelope comes last, since the weights of the cycles decide how fine it must be.
        factors.sort(key=lambda factor: factor.envelope)
        chosen, strength = np.empty((0, 1), np.intp), np.ones(1)
        for factor in factors:
            signed = np.flatnonzero(np.c_[factor.rates.imag >= 0, factor.rates.imag > 0])
            low, high = (np.broadcast_to(e, factor.rates.shape)[signed // 2] for e in factor.serves)
            sizes = np.ones(len(signed)) if factor.envelope else _shares(factor, signed)
            wanted = (low < strength[:, None]) & (strength[:, None] <= high)
            old, new = np.nonzero(wanted & (np.outer(strength, abs(sizes)) > needs.tolerance))
            chosen, strength = np.vstack([chosen[:, old], signed[new]]), strength[old]
            strength = strength * abs(sizes[new])
        rates = np.array([_signed(f.rates, each) for f, each in zip(factors, chosen, strict=True)])
        weights = np.array([_shares(f, each) for f, each in zip(factors, chosen, strict=True)])
        frequencies = rates.imag.sum(axis=0)
        kept = frequencies >= 0
        doubled = np.where(frequencies[kept] > 0, 2.0, 1.0)
        return cls(
            term, features, factors, chosen[:, kept], rates[:, kept], weights[:, kept], doubled
        )

    @property
    def polynomial(self) -> Vector:
        return np.array(max((factor.polynomial for factor in self.factors), key=len))

    @property
    def size(self) -> int:
        return 2 * self.features * len(self.doubled) * len(self.polynomial)

    def coefficients(self, named: Named) -> Complex:
        """(chain, power)."""
        weights = named[self.term.amplitude] ** 2 * self.doubled * self.weights.prod(axis=0)
        return np.outer(weights, self.polynomial)

    def gradient(self, named: Named, sums: Complex) -> Iterator[Gradient]:
        """From the `sums` of `Chains.gradient`."""
        coefficients, powers = self.coefficients(named), np.arange(len(self.polynomial))
        sums = sums.reshape(self.features, len(coefficients), len(powers) + 1).sum(axis=0)
        plain = coefficients * sums[:, :-1]
        whole, lagged = plain.sum(axis=1), (coefficients * sums[:, 1:]) @ (powers + 1)
        yield {self.term.amplitude: 2 * float(whole.sum().real) / named[self.term.amplitude]}
        for factor, chosen, rates in zip(self.factors, self.chosen, self.rates, strict=True):
            for name, slopes in factor.weight_slopes.items():
                yield {name: float((_signed(slopes / factor.weights, chosen) @ whole).real)}
            stretched = (plain @ powers).sum() if len(factor.polynomial) > 1 else 0
            for name, slope in factor.rate_slopes.items():
                yield {name: slope * float((stretched - rates @ lagged).real)}


class Chains:
    """Some terms at one set of hyperparameters, in at most `max_size` real states if they can be.

    `features` is the number of fixed features that multiply each term, and `span` the longest lag.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        features: Sequence[int],
        named: Named,
        span: float,
        max_size: int,
        tolerance: float = TOLERANCE,
    ) -> None:
        self.named, variances = named, [named[term.amplitude] ** 2 for term in terms]
        needs = [
            Needs(span, min(tolerance * sum(variances) / each, LOOSEST), max_size // 2)
            for each in variances
        ]
        while True:
            self.products = [
                _Product.of(term, count, named, own)
                for term, count, own in zip(terms, features, needs, strict=True)
            ]
            self.size = sum(product.size for product in self.products)
            runs = [len(f.rates) - 1 for p in self.products for f in p.factors if f.harmonic]
            if self.size <= max_size or max(runs, default=0) <= 1:
                break
            needs = [replace(each, max_harmonics=int(FEWER * max(runs))) for each in needs]
        # The prior variance of the harmonics that there was no room for.
        self.lost = sum(
            variance * factor.lost
            for variance, product in zip(variances, self.products, strict=True)
            for factor in product.factors
        )

    @cached_property
    def layout(self) -> Layout:
        """The chains in order of term, then of feature."""
        atoms: list[Complex] = []
        harmonics, parts, column = [], [], 0
        width = max(len(product.factors) for product in self.products)
        for product in self.products:
            factors = np.full((len(product.doubled), width), -1)
            for place, (factor, chosen) in enumerate(
                zip(product.factors, product.chosen, strict=True)
            ):
                used, at = np.unique(chosen // 2, return_inverse=True)
                factors[:, place] = 2 * (sum(map(len, atoms)) + at) + chosen % 2
                atoms.append(factor.rates[used])
                harmonics.append(used * factor.harmonic * (used == np.arange(len(used))))
            coefficients, each = product.coefficients(self.named), np.ones(len(factors), np.intp)
            own = factors, product.rates.sum(axis=0), each * coefficients.shape[1]
            parts += [
                (*own, each * (column + k), coefficients.ravel()) for k in range(product.features)
            ]
            column += product.features
        factors, rates, lengths, features, coefficients = map(
            np.concatenate, zip(*parts, strict=True)
        )
        starts = np.r_[0, lengths.cumsum()]
        return Layout(
            np.hstack(atoms), np.hstack(harmonics), factors, rates, features, starts, coefficients
        )

    @property
    def reach(self) -> float:
        """How far a row may lie from its origin. A faint term can afford to cancel more."""
        variances = np.array([self.named[p.term.amplitude] ** 2 for p in self.products])
        reach = math.inf
        for product, share in zip(self.products, variances / variances.sum(), strict=True):
            degree, rate = len(product.polynomial) - 1, product.rates.real.sum(axis=0).max()
            decays = (CANCELLATION / share) ** (1 / (2 * degree)) if degree else MAX_REACH
            reach = min(reach, min(decays, MAX_REACH) / rate if rate else math.inf)
        return reach

    def states_of(self, terms: Sequence[Term]) -> Mask:
        """Which real states belong to some of the terms."""
        wanted = [product.term in terms for product in self.products]
        return np.repeat(wanted, [product.size for product in self.products])

    def gradient(self, sums: Complex) -> Gradient:
        """The gradient of ½ tr(M K).

        For each state p of the lengthened chains, `sums` holds the sum of M τᵖ exp(-rate τ) / p!
        over the lower triangle and half of the diagonal.
        """
        counts = [p.size // 2 + p.features * len(p.doubled) for p in self.products]
        each = zip(self.products, np.split(sums, np.cumsum(counts)[:-1]), strict=True)
        return added(part for product, own in each for part in product.gradient(self.named, own))


def _signed(values: Complex, chosen: Indices) -> Complex:
    return np.where(chosen % 2, values[chosen // 2].conj(), values[chosen // 2])


def _shares(factor: Exponentials, chosen: Indices) -> Complex:
    """The weights, when an exponential that oscillates shares its own with its conjugate."""
    return _signed(np.where(factor.rates.imag > 0, factor.weights / 2, factor.weights), chosen)
