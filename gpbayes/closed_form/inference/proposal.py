"""A mixture of multivariate Student-t distributions, to draw from and to fit to weighted draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gpbayes.tables.arrays import Matrix, Vector

SMALLEST_SHARE = 0.002  # A component that explains less of the posterior is dropped.


@dataclass(frozen=True, eq=False)
class Student:
    """One component, with its share of the mixture."""

    share: float
    centre: Vector
    scatter: Matrix
    degrees: float

    @cached_property
    def root(self) -> Matrix:
        """The lower Cholesky factor of the scatter."""
        return np.linalg.cholesky(self.scatter).astype(float)

    def draw(self, count: int, rng: np.random.Generator) -> Matrix:
        """A Normal, stretched by the root of an inverse chi-square."""
        stretch = np.sqrt(self.degrees / rng.chisquare(self.degrees, (count, 1)))
        normal = rng.standard_normal((count, len(self.centre))) @ self.root.T
        draws: Matrix = self.centre + stretch * normal
        return draws

    def distances(self, points: Matrix) -> Vector:
        """Squared Mahalanobis distances from the centre."""
        whitened = np.linalg.inv(self.root) @ (points - self.centre).T
        squares: Vector = np.einsum("ij,ij->j", whitened, whitened)
        return squares

    def log_density(self, distances: Vector) -> Vector:
        """The log of the share times the density."""
        size, degrees = len(self.centre), self.degrees
        constant = (
            math.log(self.share)
            + math.lgamma((degrees + size) / 2)
            - math.lgamma(degrees / 2)
            - size / 2 * math.log(degrees * math.pi)
            - np.log(self.root.diagonal()).sum()
        )
        heights: Vector = constant - (degrees + size) / 2 * np.log1p(distances / degrees)
        return heights

    def refitted(self, points: Matrix, weights: Vector, distances: Vector) -> Self:
        """The M step. The old scatter counts as a few draws, which keeps the new one regular."""
        size, share = len(self.centre), weights.sum()
        pull = weights * (self.degrees + size) / (self.degrees + distances)
        centre = pull @ points / pull.sum()
        scatter = (points - centre).T * pull @ (points - centre) / share
        trust = 1 / (1 + (size + 2) * (weights @ weights) / share**2)
        scatter = trust * scatter + (1 - trust) * self.scatter
        return replace(self, share=float(share), centre=centre, scatter=scatter)


@dataclass(frozen=True, eq=False)
class Proposal:
    """The mixture. Its shares sum to one."""

    components: tuple[Student, ...]

    @classmethod
    def of(cls, components: Sequence[Student]) -> Self:
        """A mixture whose shares are in proportion to those given."""
        total = sum(each.share for each in components)
        return cls(tuple(replace(each, share=each.share / total) for each in components))

    def scaled(self, share: float) -> list[Student]:
        """The components, to make up that share of a larger mixture."""
        return [replace(each, share=share * each.share) for each in self.components]

    def with_component_at(self, point: Vector, share: float) -> Self:
        """Add a component, shaped like the nearest one."""
        nearest = min(self.components, key=lambda each: each.distances(point[None])[0])
        return self.of([*self.scaled(1 - share), replace(nearest, share=share, centre=point)])

    def draw(self, count: int, rng: np.random.Generator) -> Matrix:
        """Independent draws, in random order."""
        counts = rng.multinomial(count, [each.share for each in self.components])
        draws = [each.draw(n, rng) for each, n in zip(self.components, counts, strict=True)]
        return rng.permutation(np.vstack(draws))

    def log_density(self, points: Matrix) -> Vector:
        """The log density at each point."""
        parts = np.array([each.log_density(each.distances(points)) for each in self.components])
        top = parts.max(axis=0)
        heights: Vector = top + np.log(np.exp(parts - top).sum(axis=0))
        return heights

    def refitted(self, points: Matrix, weights: Vector) -> Self:
        """One step of expectation-maximisation, for weights that sum to one."""
        distances = [each.distances(points) for each in self.components]
        parts = np.array(
            [each.log_density(d) for each, d in zip(self.components, distances, strict=True)]
        )
        claims = np.exp(parts - parts.max(axis=0))
        claims *= weights / claims.sum(axis=0)
        return self.of(
            [
                each.refitted(points, claim, distance)
                for each, claim, distance in zip(self.components, claims, distances, strict=True)
                if claim.sum() > SMALLEST_SHARE
            ]
        )
