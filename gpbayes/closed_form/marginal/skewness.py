"""Give the Normal marginals of expectation propagation the shape of the exact posterior.

A Normal keeps an upper tail that the likelihood cuts off, and that tail rules the mean and sd of a
rate near zero. With q for the approximation and εⱼ for site j's likelihood over its stand-in,

    p(f) ∝ q(f) E[∏ εⱼ(fⱼ) | f]  ≈  q(f) ∏ E[εⱼ(fⱼ)^kⱼ | f]^(1/kⱼ).

With every kⱼ = 1 this is the factorised correction of Cseke and Heskes (2011), which treats sites
as independent given f and so cuts a long run of zeros too hard. Here kⱼ counts the sites that move
with site j, so the product is also exact for groups of sites that move as one. Only its correlation
with each site matters of f, so it may equally be one term of the function, or a contrast.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import ndtri, softmax

from gpbayes.closed_form.functionals import LinearFunctionals
from gpbayes.closed_form.likelihoods.links import InverseLink
from gpbayes.closed_form.marginal.ep import GRID, Sites
from gpbayes.closed_form.marginal.linked import Linked
from gpbayes.closed_form.mixture import Mixture
from gpbayes.closed_form.quantiles import MIN_TAIL, SCORES, Quantiles, interpolate
from gpbayes.closed_form.solvers.dense import Dense
from gpbayes.closed_form.solvers.protocol import Structure
from gpbayes.closed_form.workers import Workers
from gpbayes.records.engine import Predictive, Query
from gpbayes.tables.arrays import Array, Indices, Mask, Matrix, Vector
from gpbayes.tables.groups import Groups

# A marginal is tabulated at these Normal scores, from -7 to 20. They are densest at 2, near the
# likelihood's cut, and reach the far tail that holds the second moment of a forecast rate.
_U = np.arange(-2, 2.7, 0.08)
NODES = 2 + 2.5 * np.sinh(_U)
LOG_MASSES = np.log(np.cosh(_U)) - NODES**2 / 2
# The correlation of f with a site is the cosine of an angle, and each site's factor is tabulated
# at these angles. They are densest at 0, where the factor changes fastest.
LEVELS, BUNCHING = 22, 1.25
ANGLES = np.pi * np.linspace(0, 1, LEVELS) ** BUNCHING
MIN_CORRELATION = 0.15  # A site's effect is of third order in its correlation.
# On a large table, the sites are cut into blocks, and each block looks at the sites nearest to it.
BLOCK_SITES, WINDOW_SITES = 300, 600
ROWS_AT_ONCE = 1_000
MAX_EXPONENT = 600.0
# Seconds on one core: for each pair of sites in a window, and for each wide site.
PAIR_COST, WIDE_COST = 4e-8, 5e-5


@dataclass(frozen=True, eq=False)
class Skewed(Mixture):
    """A mixture whose components have been reshaped. Its means and variances are still EP's."""

    table: Array  # (draw, row, score)
    function: Mixture  # The true moments of what was asked for: of the rate, or of f itself.

    def take(self, rows: slice | Indices) -> "Skewed":
        means, variances = self.means[:, rows], self.variances[:, rows]
        return Skewed(self.weights, means, variances, self.table[:, rows], self.function.take(rows))

    @cached_property
    def quantiles(self) -> Quantiles:
        return Quantiles(self.weights, SCORES, self.table)

    def quantile(self, probability: float) -> Vector:
        return self.quantiles.quantile(probability)

    def summary(self, level: float | None) -> Predictive:
        mean, variance = self.function.moments()
        return replace(super().summary(level), mean=mean, variance=variance)

    def through(self, link: InverseLink) -> Mixture:
        return self.function


@dataclass(frozen=True, eq=False)
class SkewCorrection:
    """The sites under each draw of the hyperparameters."""

    model: Linked
    sites: Sequence[Sites]
    weights: Vector

    @cached_property
    def wide(self) -> Mask:
        """The sites whose likelihood is far from Gaussian across their marginal."""
        variance = sum(w * each.sd**2 for w, each in zip(self.weights, self.sites, strict=True))
        return np.asarray(variance > self.model.link.normal_below)

    def apply(
        self, query: Query, latent: Mixture, workers: Workers
    ) -> Iterator[tuple[Indices, Mixture]]:
        """Reshape the marginals of a query, and yield them a block of its answers at a time."""
        weights = np.ones((len(query.rows), 1)) if query.weights is None else query.weights
        stencils = query.rows.x.reshape(*weights.shape, -1)
        x, terms = stencils[:, 0], self.model.problem.terms_of(query.component)
        scale = np.asarray if query.latent else self.model.link
        if not self.wide.any():
            yield np.arange(len(x)), latent
            return
        for rows, window in self._pieces(x):
            part = latent.take(rows)
            if self.wide[window].any():
                points = stencils[rows].reshape(-1, x.shape[1])
                sums = LinearFunctionals(terms, points, weights[rows], self.model.x[window])
                part = self._reshaped(window, sums, scale, part, workers)
            yield rows, part

    def cost(self, x: Matrix) -> float:
        """Roughly the seconds that reshaping these rows takes under one draw, on one core."""
        return sum(
            PAIR_COST * len(window) ** 2 + WIDE_COST * wide
            for _, window in (self._pieces(x) if self.wide.any() else ())
            if (wide := int(self.wide[window].sum()))
        )

    def _pieces(self, x: Matrix) -> Iterator[tuple[Indices, Indices]]:
        """As many rows as are reshaped at once, and their window."""
        for block, window in self._blocks(x):
            for rows in np.array_split(block, -(-len(block) // ROWS_AT_ONCE)):
                yield rows, window

    def _blocks(self, x: Matrix) -> Iterator[tuple[Indices, Indices]]:
        """The rows nearest to each block of sites, and the window of sites around that block."""
        if len(self.model.x) <= WINDOW_SITES:
            yield np.arange(len(x)), np.arange(len(self.model.x))
            return
        lengths = self._lengths()
        tree = KDTree(self.model.x / lengths, leafsize=BLOCK_SITES)
        blocks = np.array_split(tree.indices, 2 ** int(np.ceil(np.log2(tree.n / BLOCK_SITES))))
        number = np.repeat(np.arange(len(blocks)), [*map(len, blocks)])[np.argsort(tree.indices)]
        home = Groups.of(number[tree.query(x / lengths)[1], None])
        for rows in np.split(home.order, home.starts[1:]):
            own = blocks[number[tree.query(x[rows[0]] / lengths)[1]]]
            nearest = tree.query(tree.data[own].mean(axis=0), WINDOW_SITES)[1]
            yield rows, np.union1d(own, nearest)

    def _lengths(self) -> Vector:
        """The shortest distance along each column over which the function changes."""
        named, x = self.sites[int(self.weights.argmax())].named, self.model.x
        lengths = np.full(x.shape[1], np.inf)
        for factor in (factor for term in self.model.problem.terms for factor in term.factors):
            for position, column in enumerate(factor.columns):
                length = float(x[:, column].std()) or 1.0
                if factor.lengthscales and not factor.period:
                    length = named[factor.lengthscales[position]]
                lengths[column] = min(lengths[column], length)
        return lengths

    def _reshaped(
        self,
        window: Indices,
        sums: LinearFunctionals,
        scale: Callable[[Array], Array],
        latent: Mixture,
        workers: Workers,
    ) -> Skewed:
        model, local = self.model, np.flatnonzero(self.wide[window])
        solver = Dense(Structure(model.problem.terms, model.x[window], False))

        def reshape(draw: int) -> tuple[Matrix, Vector, Vector]:
            sites = self.sites[draw]
            noise, named = sites.variance[window], sites.named
            factor, cross = solver.factorise(named, noise), sums.cross(named)
            # The posterior covariance with a site is k'A⁻¹ times its pseudo-observation's variance.
            gain = factor.solve(np.diag(noise)[:, local])
            among = solver.kernel.full(named)[local] @ gain
            site_sd = np.sqrt(np.maximum(among.diagonal(), 1e-100))
            covariance, prior = cross @ gain, sums.prior_variance(named)
            sd = np.sqrt(np.maximum(prior - factor.explained(cross), 1e-12 * prior + 1e-100))
            among = (among / np.outer(site_sd, site_sd)).clip(-1, 1)
            factors = _site_factors(model, sites, window[local], among)
            correlation = (covariance / np.outer(sd, site_sd)).clip(-1, 1)
            masses = softmax(_combined(factors, correlation) + LOG_MASSES, axis=1)
            f = latent.means[draw, :, None] + np.sqrt(latent.variances[draw, :, None]) * NODES
            function = scale(f)
            mean = np.vecdot(masses, function)
            variance = np.vecdot(masses, (function - mean[:, None]) ** 2)
            return interpolate(_nominal_scores(), _scores(masses), f), mean, variance

        results = [reshape(0), *workers.map(reshape, range(1, len(self.sites)))]
        table, *moments = map(np.array, zip(*results, strict=True))
        function = Mixture(latent.weights, *moments)
        return Skewed(latent.weights, latent.means, latent.variances, table, function)


def _site_factors(model: Linked, sites: Sites, wide: Indices, correlation: Matrix) -> Array:
    """log E[ε^k | f] / k for each site, at every angle and node: (angle, site, node)."""
    log_ratio = sites.log_ratio(model, wide, np.concatenate([NODES, GRID]))
    own, on_grid = np.hsplit(log_ratio - log_ratio[:, -(len(GRID) + 1) // 2, None], [len(NODES)])
    # Two sites move together by the fourth power of their correlation, and the less so the nearer
    # they are to f, which is given. Both powers were chosen against an exact filter. Neighbours
    # count by their leverage, which keeps ε^k integrable.
    leverage = sites.sd[wide] ** 2 / sites.variance[wide]
    others = np.maximum(np.square(np.maximum(correlation, 0) ** 2) @ leverage / leverage - 1, 0)
    k = 1 + np.outer(np.sin(ANGLES[1:]).clip(0), others)[..., None]
    powers = np.exp((k * on_grid).clip(-MAX_EXPONENT, MAX_EXPONENT))
    return np.concatenate([own[None].clip(-MAX_EXPONENT), np.log(powers @ _conditionals()) / k])


def _combined(factors: Array, correlation: Matrix) -> Matrix:
    """Add up the sites' factors for each point, interpolating between angles: (point, node)."""
    count, (points, sites) = factors.shape[1], np.nonzero(abs(correlation) > MIN_CORRELATION)
    position = (np.arccos(correlation[points, sites]) / np.pi) ** (1 / BUNCHING) * (LEVELS - 1)
    level = np.minimum(position.astype(np.intp), LEVELS - 2)
    starts = np.searchsorted(points, np.arange(len(correlation) + 1))
    shape, flat = (len(correlation), LEVELS * count), factors.reshape(-1, len(NODES))
    return np.asarray(
        sum(
            csr_array((share, (level + up) * count + sites, starts), shape) @ flat
            for up, share in enumerate([level + 1 - position, position - level])
        )
    )


@cache
def _conditionals() -> Array:
    """The mass of a site's score on `GRID`, given each node: (angle, grid, node)."""
    angles = ANGLES[1:, None, None]
    sd = np.maximum(np.sin(angles), (GRID[1] - GRID[0]) / 2)
    return np.asarray(softmax(-0.5 * ((GRID[:, None] - np.cos(angles) * NODES) / sd) ** 2, axis=1))


def _scores(masses: Array) -> Array:
    """The Normal score of the distribution function at each node."""
    return np.asarray(ndtri((masses.cumsum(axis=-1) - masses / 2).clip(MIN_TAIL, 1 - MIN_TAIL)))


@cache
def _nominal_scores() -> Vector:
    """What `_scores` gives at the `SCORES` of a Normal, so that the rule's own bias cancels."""
    return np.interp(SCORES, NODES, _scores(softmax(LOG_MASSES)))
