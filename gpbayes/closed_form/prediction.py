"""The latent function at new rows, under many draws of the hyperparameters."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace

import numpy as np
from scipy.special import ndtr, ndtri

from gpbayes.closed_form.functionals import LinearFunctionals
from gpbayes.closed_form.marginal.base import Conditioned, Marginal, Scores
from gpbayes.closed_form.marginal.ep import Sites
from gpbayes.closed_form.marginal.latent import Latent
from gpbayes.closed_form.marginal.linked import Linked
from gpbayes.closed_form.marginal.skewness import SkewCorrection, Skewed
from gpbayes.closed_form.mixture import Mixture
from gpbayes.closed_form.quantiles import interpolate
from gpbayes.closed_form.solvers.protocol import TargetPoints
from gpbayes.closed_form.solvers.series_sums import LongSeries, SeriesFunctionals
from gpbayes.closed_form.workers import Workers
from gpbayes.records.engine import Draws, Prediction, Predictive, Query
from gpbayes.spec.errors import InputError
from gpbayes.tables.arrays import Indices, Matrix, Vector
from gpbayes.tables.groups import Groups

HELD_ENTRIES = 2**23  # At most this many means, and as many variances, are held at once: 128 MB.
PIECE_ENTRIES = 2**16  # Fewer are summarised at once, since each may need 60 quadrature nodes.
MAX_FUNCTIONALS = 2048  # At once. A finite-rank term may have a feature for each of their rows.
FEW_DRAWS = 4  # With so few draws, finding a warm start costs more than it saves.
AT_DATA_SHARE = 0.25  # The shortcut at the data pays once this share of its rows is asked for.
# The budget for the covariances behind joint draws; and the fewest draws of the hyperparameters,
# which then add an error of under a fifth of what the hyperparameters' uncertainty does.
JOINT_OPERATIONS, MIN_DISTINCT_DRAWS = 1e11, 32
CANCELLED = 1e-6  # A variance this far below its row's noise loses six digits by the shortcut.


class PosteriorPredictive:
    """One query under some draws. Equal draws are worked out once."""

    def __init__(self, marginal: Marginal, workers: Workers, draws: Draws, query: Query) -> None:
        self.marginal, self.workers, self.query = marginal, workers, query
        self.terms = marginal.problem.terms_of(query.component)
        kept, count = draws.weights > 0, draws.flat.shape[1]
        latent = None if draws.latent is None else draws.latent.reshape(len(kept), -1)
        whole = (draws.flat if latent is None else np.hstack([draws.flat, latent]))[kept]
        alike = Groups.of(whole)
        self.values, self.weights = whole[alike.first, :count], alike.sums(draws.weights[kept])
        self.latent = None if latent is None else whole[alike.first, count:]
        self.sites: dict[int, Sites] = {}  # By draw, where the posterior is an approximation.
        if len(self.values) > FEW_DRAWS and latent is None:
            with suppress(np.linalg.LinAlgError):
                central = marginal.problem.named(self.weights @ self.values)
                self.marginal = marginal.near(central)
                copies = self.marginal.copies(central, len(self.values))
                self.values = self.values.repeat(copies, axis=0)
                self.weights = self.weights.repeat(copies) / copies

    def predict(self) -> Prediction:
        """The function and a new observation; or a component, on the latent scale."""
        batch, query = self.marginal.batch(self.values), self.query

        def summarise(at: Indices, latent: Mixture) -> Prediction:
            if query.latent:
                prediction = Prediction(latent.summary(query.level))
            else:
                some = replace(query, rows=query.rows.take(at))
                prediction = self.marginal.predictive(latent, batch, some)
            if query.threshold is None:
                return prediction
            function = replace(prediction.function, exceeds=_above(latent, query.threshold))
            return replace(prediction, function=function)

        # The latent moments alone stay those of EP, whose mean is as smooth as the prior's draws.
        skewed = not query.latent or query.level is not None or query.threshold is not None
        order, parts = self._in_pieces(summarise, skewed=skewed)
        function = _joined(Predictive, [part.function for part in parts], order)
        observations = [part.observation for part in parts if part.observation]
        return Prediction(
            function, None if self.query.latent else _joined(Predictive, observations, order)
        )

    def score(self, y: Vector) -> Scores:
        """Judge an observation at each row."""
        batch, rows = self.marginal.batch(self.values), self.query.rows
        order, parts = self._in_pieces(
            lambda at, latent: self.marginal.scores(latent, batch, rows.take(at), y[at]),
            skewed=False,
        )
        return _joined(Scores, parts, order)

    def quantiles(self, probabilities: Vector) -> Matrix:
        """Those of the latent function: (row, probability)."""
        order, parts = self._in_pieces(
            lambda _, latent: latent.quantiles.pooled.at(ndtri(probabilities))[0], skewed=True
        )
        return np.concatenate(parts)[order]

    def covariance(self) -> Matrix:
        """The mean of the draws' covariances, plus the covariance of their means."""
        targets = self._targets(self.query.rows.x)
        means, within = [], np.zeros(targets.own.shape)
        for draw, weight in enumerate(self.weights):
            posterior = self._posterior(draw)
            mean, covariance = posterior.factor.joint(posterior.weights, targets)
            means.append(mean + self._offset(posterior))
            within += weight * covariance
        offsets = np.array(means) - self.weights @ np.array(means)
        total: Matrix = within + offsets.T * self.weights @ offsets
        return total

    def draws(self, count: int, seed: int) -> tuple[Matrix, Matrix | None]:
        """Latent functions, each under a draw of the hyperparameters; and observations of them."""
        rng, rows = np.random.default_rng(seed), self.query.rows
        alike = Groups.of(rows.x)
        targets = self._targets(rows.x[alike.first])
        distinct = self._distinct_draws(targets, count)
        ticks = (np.arange(count) % distinct + rng.random()) / distinct  # Systematic resampling.
        chosen = rng.permutation(np.searchsorted(np.cumsum(self.weights)[:-1], ticks))
        used = np.unique(chosen).tolist()
        streams = dict(zip(used, rng.spawn(len(used)), strict=True))
        latent = np.empty((count, len(rows)))

        def fill(draw: int) -> None:
            posterior, slots = self._posterior(draw), chosen == draw
            drawn = posterior.factor.draws(posterior.weights, targets, slots.sum(), streams[draw])
            latent[slots] = drawn[:, alike.index] + self._offset(posterior)

        self.workers.map(fill, used)
        if self.query.component:
            return latent, None
        if (correction := self._correction()) and correction.wide.any():
            self._skew(latent, chosen)
        observed = np.empty_like(latent)
        for draw in used:
            named, slots = self.marginal.problem.named(self.values[draw]), chosen == draw
            observed[slots] = self.marginal.observe(latent[slots], named, rows, streams[draw])
        return latent, observed

    def _distinct_draws(self, targets: TargetPoints, count: int) -> int:
        """Functions share draws of the hyperparameters where each needs a large covariance."""
        if self.marginal.solver.draws_quickly(targets.x):
            return count
        size, known = len(targets.x), len(targets.data)
        operations = size**3 / 3 + size * known * (size + known)
        return min(count, max(MIN_DISTINCT_DRAWS, int(JOINT_OPERATIONS / operations)))

    def _skew(self, latent: Matrix, chosen: Indices) -> None:
        """Move each Normal draw to the same quantile of its row's marginal: a Gaussian copula."""
        for rows, marginals in self._marginals(skewed=True):
            table, sd = marginals.quantiles, np.sqrt(marginals.variances + np.finfo(float).tiny)
            for draw in np.unique(chosen):
                cells = np.ix_(chosen == draw, rows)
                scores = (latent[cells] - marginals.means[draw]) / sd[draw]
                latent[cells] = interpolate(scores.T, table.scores, table.values[draw]).T

    def _in_pieces[Part](
        self, summarise: Callable[[Indices, Mixture], Part], *, skewed: bool
    ) -> tuple[Indices, list[Part]]:
        """Summaries of a few rows at a time, and the order that restores the rows of the query."""
        step, done, parts = max(1, PIECE_ENTRIES // len(self.values)), [np.empty(0, int)], []
        for rows, latent in self._marginals(skewed=skewed):
            cuts = (slice(start, start + step) for start in range(0, len(rows), step))
            pieces = [(rows[cut], latent.take(cut)) for cut in cuts]
            parts += self.workers.map(lambda piece: summarise(*piece), pieces)
            done.append(rows)
        return np.argsort(np.concatenate(done)), parts

    def _marginals(self, *, skewed: bool) -> Iterator[tuple[Indices, Mixture]]:
        """The latent function, some rows at a time. If not `skewed`, it is left as Normals."""
        for rows, latent in self._chunks():
            if skewed and len(rows) and (correction := self._correction()):
                for some, part in correction.apply(self.query.take(rows), latent, self.workers):
                    yield rows[some], part
            else:
                yield rows, latent

    def _correction(self) -> SkewCorrection | None:
        if not (self.sites and isinstance(self.marginal, Linked)):
            return None
        draws = sorted(self.sites)
        weights = self.weights[draws] / self.weights[draws].sum()
        return SkewCorrection(self.marginal, [self.sites[draw] for draw in draws], weights)

    def _posterior(self, draw: int) -> Conditioned:
        if self.latent is not None and isinstance(self.marginal, Latent):
            named = self.marginal.problem.named(self.values[draw])
            return self.marginal.given_latent(named, self.latent[draw])
        posterior = condition(self.marginal, self.values[draw], draw, len(self.values))
        if isinstance(self.marginal, Linked):
            self.sites[draw] = Sites.of(posterior)
        return posterior

    def _chunks(self) -> Iterator[tuple[Indices, Mixture]]:
        """The latent function at as many rows at a time as memory allows."""
        if self.query.weights is not None:
            yield from self._functionals()
            return
        x, positions = self.query.rows.x, self._positions()
        seen, new = np.flatnonzero(positions >= 0), np.flatnonzero(positions < 0)
        count = max(
            math.ceil(len(x) / max(1, HELD_ENTRIES // len(self.values))),
            math.ceil(len(new) / self.marginal.solver.targets_at_once),
        )
        # Each chunk conditions again, so it takes both old and new rows.
        for chunk in range(count):
            own, other = (
                rows[len(rows) * chunk // count : len(rows) * (chunk + 1) // count]
                for rows in (seen, new)
            )
            yield np.concatenate([own, other]), self._mixture(positions[own], x[other])

    def _functionals(self) -> Iterator[tuple[Indices, Mixture]]:
        """The same for weighted sums of rows. Except in a long series, each costs a solve."""
        solver, width = self.marginal.solver, len(self.query.rows) // len(self.query)
        long = LongSeries.behind(solver) if self.query.simultaneous else None
        if long:
            most = min(HELD_ENTRIES // len(self.values), long.series.targets_at_once // width)
        else:
            held = max(len(self.values), len(self.marginal.x)) * width
            most = min(MAX_FUNCTIONALS, HELD_ENTRIES // held)
        step = max(1, most)
        for start in range(0, len(self.query), step):
            some = self.query.take(slice(start, start + step))
            assert some.weights is not None
            given = self.terms, some.rows.x, some.weights
            own = SeriesFunctionals(long, *given) if long else solver.functionals(*given)
            sums = own or LinearFunctionals(*given, self.marginal.x)

            def moments(draw: int, sums: LinearFunctionals = sums) -> tuple[Vector, Vector]:
                posterior = self._posterior(draw)
                mean, variance = sums.moments(posterior.factor, posterior.weights)
                return mean + self._offset(posterior) * sums.weights.sum(axis=1), variance

            each = [moments(0), *self.workers.map(moments, range(1, len(self.values)))]
            yield start + np.arange(len(some)), Mixture(self.weights, *np.stack(each, axis=1))

    def _mixture(self, positions: Indices, x: Matrix) -> Mixture:
        """At some `positions` in the data, and then at the rows x."""
        moments = np.empty((2, len(self.values), len(positions) + len(x)))
        targets = self._targets(x)

        def fill(draw: int) -> None:
            posterior = self._posterior(draw)
            at_data, elsewhere = np.hsplit(moments[:, draw], [len(positions)])
            if len(positions):
                at_data[:] = self._at_data(posterior, positions)
            if len(x):
                elsewhere[:] = posterior.factor.moments(posterior.weights, targets)
            moments[0, draw] += self._offset(posterior)

        fill(0)  # The first draw runs alone, so that the tables of lags are built once.
        self.workers.map(fill, range(1, len(self.values)))
        return Mixture(self.weights, moments[0], np.maximum(moments[1], 0, out=moments[1]))

    def _at_data(self, posterior: Conditioned, positions: Indices) -> tuple[Vector, Vector]:
        """By the shortcut, except at rows so noisy that it would cancel most of its digits."""
        mean, variance = (each[positions] for each in posterior.at_data)
        lost = np.flatnonzero(variance < CANCELLED * posterior.variance[positions])
        step = self.marginal.solver.targets_at_once
        for start in range(0, len(lost), step):
            rows = lost[start : start + step]
            targets = self._targets(self.marginal.x[positions[rows]])
            mean[rows], variance[rows] = posterior.factor.moments(posterior.weights, targets)
        return mean, variance

    def _positions(self) -> Indices:
        """Where each row asked for is in the data; -1 where the shortcut does not serve."""
        data, x = self.marginal.x, self.query.rows.x
        if self.query.component is None and len(x) >= AT_DATA_SHARE * len(data):
            alike = Groups.of(np.vstack([data, x]))
            first = alike.first[alike.index[len(data) :]]  # The sort is stable: data come first.
            if (first < len(data)).sum() >= AT_DATA_SHARE * len(data):
                return np.where(first < len(data), first, -1)
        return np.full(len(x), -1)

    def _targets(self, x: Matrix) -> TargetPoints:
        return TargetPoints(self.terms, x, self.marginal.x)

    def _offset(self, posterior: Conditioned) -> float:
        return posterior.mean if self.marginal.problem.has_mean(self.query.component) else 0.0


def _above(latent: Mixture, threshold: float) -> Vector:
    """The probability that each row's latent function is above a value."""
    if isinstance(latent, Skewed):
        scores = latent.quantiles.score(np.full((latent.means.shape[1], 1), threshold))[..., 0]
    else:
        with np.errstate(over="ignore"):
            scores = (threshold - latent.means) / np.sqrt(latent.variances + np.finfo(float).tiny)
        scores[(scores == 0) & (latent.variances == 0)] = np.inf  # A constant is not above itself.
    return np.asarray((latent.weights @ ndtr(-scores)).clip(0, 1))


def condition(marginal: Marginal, values: Vector, draw: int = 0, draws: int = 1) -> Conditioned:
    """The posterior at hyperparameters that a caller gave, or a message."""
    named = marginal.problem.named(values)
    try:
        return marginal.component(named, draw, draws)
    except np.linalg.LinAlgError:
        settings = ", ".join(f"{name} = {value:.3g}" for name, value in named.items())
        raise InputError(
            f"The covariance is singular at {settings}. Give the noise a larger value."
        ) from None


def reshaping_cost(marginal: Marginal, values: Vector, x: Matrix) -> float:
    """What `SkewCorrection` would cost at these rows, under one draw."""
    if len(x) and isinstance(marginal, Linked):
        with suppress(np.linalg.LinAlgError):  # Predicting may succeed from its warm start.
            sites = Sites.of(marginal.condition(marginal.problem.named(values)))
            return SkewCorrection(marginal, [sites], np.ones(1)).cost(x)
    return 0.0


def _joined[Record: (Predictive, Scores)](
    kind: type[Record], parts: Sequence[Record], order: Indices
) -> Record:
    """One record from those of the pieces. Fields that they leave as None stay so."""
    joined = {}
    for field in fields(kind):
        columns: list[Vector] = [getattr(part, field.name) for part in parts]
        if not parts or getattr(parts[0], field.name) is not None:
            joined[field.name] = np.concatenate([np.empty(0), *columns])[order]
    return kind(**joined)
