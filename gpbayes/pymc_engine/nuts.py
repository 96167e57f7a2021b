"""Four chains of nutpie's NUTS on any log density, run until they have mixed."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from gpbayes.pymc_engine.atlas import Atlas
from gpbayes.pymc_engine.chain import Chain, Tuning
from gpbayes.pymc_engine.modes import Mode, side_by_side, symmetric_root
from gpbayes.tables.arrays import Array, Matrix

CHAINS = 4
# Whitening leaves the first attempt little to learn. The second is much more careful, because that
# costs a third more for each draw, and a late divergence costs the whole attempt.
ATTEMPTS = (Tuning(60, 0.8), Tuning(120, 0.97), Tuning(250, 0.993), Tuning(400, 0.999))
MOST_R_HAT = 1.01  # Vehtari et al. (2021), as is the least tail ESS of 100 a chain.
LEAST_TAIL_ESS = 100 * CHAINS
FEWEST_DRAWS = 100  # Of a chain, before its diagnostics mean anything.
HOPELESS_R_HAT = 1.1  # Beyond it, a fresh start is quicker than more draws.
MOST_DRAWS_PER_EFFECTIVE = 16  # The budget of an attempt.


@dataclass(frozen=True)
class Chains:
    """Draws as (chain, draw, variable); the sampler's statistics and "logp" as (chain, draw)."""

    points: Array
    stats: dict[str, Any]


def sample(
    atlas: Atlas,
    ess: int,
    seed: int,
    threads: int,
    monitored: Callable[[Array], Array] = lambda points: points,
) -> Chains:
    """Draw until everything `monitored` has mixed and has `ess` effective draws.

    After a divergence or a hopeless R-hat it starts afresh, with charts fitted to the draws so far,
    a longer warm-up and a higher acceptance target. The last attempt is returned as it is.
    """
    rng = np.random.default_rng(seed)
    budget = MOST_DRAWS_PER_EFFECTIVE * max(ess, LEAST_TAIL_ESS) // CHAINS
    for attempt in ATTEMPTS:
        may_retry = attempt is not ATTEMPTS[-1]
        length = max(ess // CHAINS, FEWEST_DRAWS)
        with ExitStack() as stack:
            running = [
                stack.enter_context(closing(Chain(atlas, start, attempt, budget, rng)))
                for start in _dispersed(atlas, rng)
            ]
            while True:
                chains = _first_draws(running, length, threads)
                shortfall, r_hat = _shortfall(monitored(chains.points), ess)
                if may_retry and (chains.stats["diverging"].any() or r_hat > HOPELESS_R_HAT):
                    break
                if shortfall <= 1:
                    return chains
                if length == budget:
                    break
                length = min(int(length * np.clip(shortfall, 1.05, 1.5)), budget)
        atlas = _refitted(atlas, chains.points)
    return chains


def _first_draws(running: list[Chain], length: int, threads: int) -> Chains:
    points, stats = zip(*side_by_side(lambda c: c.draws(length), running, threads), strict=True)
    return Chains(np.array(points), {name: np.array([s[name] for s in stats]) for name in stats[0]})


def _dispersed(atlas: Atlas, rng: np.random.Generator) -> Matrix:
    """A start for each chain, drawn in towards the mode where the density is far below normal."""
    starts = rng.normal(size=(CHAINS, len(atlas.modes[0].point)))
    top = atlas.density(np.zeros(starts.shape[1]))[0]
    for start in starts:
        for _ in range(30):
            if atlas.density(start)[0] > top - 5 - len(start):
                break
            start /= 2
    return starts


def _shortfall(draws: Array, ess: int) -> tuple[float, float]:
    """How many times longer the chains should be, and their worst R-hat."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    bulk = array_stats.ess(draws, **axes).min()
    tail = array_stats.ess(draws, **axes, method="tail", prob=(0.05, 0.95)).min()
    r_hat = array_stats.rhat(draws, **axes).max()
    # R-hat's excess over 1 falls in proportion to the length of chains that mix.
    needs = [ess / bulk, min(ess, LEAST_TAIL_ESS) / tail, (r_hat - 1) / (MOST_R_HAT - 1)]
    return float(np.nan_to_num(np.max(needs), nan=np.inf)), float(np.nan_to_num(r_hat, nan=np.inf))


def _refitted(atlas: Atlas, points: Array) -> Atlas:
    """Move and shape each chart to fit its draws, the old chart counting as a few more of them."""
    size = points.shape[-1]
    charts, z = atlas.locate(points.reshape(-1, size))
    modes = []
    for chart, mode in enumerate(atlas.modes):
        own, old = z[charts == chart], 10 * size
        centre = own.sum(axis=0) / (len(own) + old)
        spread = ((own - centre).T @ (own - centre) + old * np.eye(size)) / (len(own) + old)
        factor = symmetric_root(mode.factor @ spread @ mode.factor.T)
        height = np.log(len(own) + 1) - np.linalg.slogdet(factor)[1]
        modes.append(Mode(mode.point + mode.factor @ centre, float(height), factor))
    return Atlas(atlas.target, modes, atlas.symmetries)
