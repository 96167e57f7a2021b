"""Four chains of nutpie's NUTS on any log density, run until they have mixed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import nutpie
import pyarrow
from arviz_stats.base import array_stats
from nutpie.compiled_pyfunc import from_pyfunc

from gpbayes.pymc_engine.atlas import Atlas
from gpbayes.pymc_engine.modes import Mode, side_by_side, symmetric_root
from gpbayes.tables.arrays import Array, Matrix

CHAINS = 4
# Warm-up steps and acceptance target of each attempt. Whitening leaves the first little to learn.
ATTEMPTS = ((60, 0.8), (150, 0.92), (300, 0.98), (500, 0.995))
DEEPEST_TREE = 8  # A whitened posterior that needs more than 256 steps a draw is beyond repair.
MOST_R_HAT = 1.01  # Vehtari et al. (2021), as is the least tail ESS of 100 a chain.
LEAST_TAIL_ESS = 100 * CHAINS
HOPELESS_R_HAT = 1.1  # Beyond it, a fresh start is quicker than more draws.
MOST_DRAWS_PER_EFFECTIVE = 16  # The budget of an attempt.
STATISTICS = (
    "diverging",
    "depth",
    "maxdepth_reached",
    "n_steps",
    "energy",
    "step_size",
    "mean_tree_accept",
)


@dataclass(frozen=True)
class Chains:
    """Draws as (chain, draw, variable), and the sampler's statistics with "logp" as (chain, draw)."""

    points: Array
    stats: dict[str, Any]
    last: Matrix  # Where each chain stopped, in the atlas's coordinates.

    def then(self, more: Self) -> Self:
        """These chains, continued."""
        stats = {name: np.hstack([stat, more.stats[name]]) for name, stat in self.stats.items()}
        return type(self)(np.hstack([self.points, more.points]), stats, more.last)


def sample(
    atlas: Atlas,
    ess: int,
    seed: int,
    threads: int,
    monitored: Callable[[Array], Array] = lambda points: points,
) -> tuple[Chains, int]:
    """Draw until everything `monitored` has mixed and has `ess` effective draws.

    After a divergence or a hopeless R-hat it starts afresh, with charts fitted to the draws so far,
    a longer warm-up and a higher acceptance target.

    Returns
    -------
    The last attempt's chains, whatever their quality, and the number of attempts.
    """
    rng = np.random.default_rng(seed)
    first = max(round(1.1 * ess / CHAINS), 50)
    for attempt, (warm_up, target) in enumerate(ATTEMPTS, start=1):
        may_retry = attempt < len(ATTEMPTS)
        chains = _run(atlas, _dispersed(atlas, rng), warm_up, first, target, rng, threads)
        while not (may_retry and chains.stats["diverging"].any()):
            shortfall, r_hat = _shortfall(monitored(chains.points), ess)
            if shortfall <= 1:
                return chains, attempt
            drawn = chains.points.shape[1]
            room = MOST_DRAWS_PER_EFFECTIVE * first - drawn
            if room <= 0 or (may_retry and r_hat > HOPELESS_R_HAT):
                break
            more = min(int(drawn * np.clip(1.1 * shortfall - 1, 0.25, 2)), room)
            chains = chains.then(_run(atlas, chains.last, warm_up, more, target, rng, threads))
        atlas = _refitted(atlas, chains.points)
    return chains, len(ATTEMPTS)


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


def _run(
    atlas: Atlas,
    starts: Matrix,
    warm_up: int,
    draws: int,
    target: float,
    rng: np.random.Generator,
    threads: int,
) -> Chains:
    """One call of nutpie for each chain, so that each has its own start and seed."""
    size = starts.shape[1]

    def chain(start: Array, seed: int) -> tuple[Array, dict[str, Any], Array]:
        model = from_pyfunc(
            size,
            lambda: atlas.density,
            lambda *_: lambda z: {"z": z.copy()},
            [np.dtype("float64")],
            [(size,)],
            ["z"],
            make_initial_point_fn=lambda _: start.copy(),
        )
        trace = nutpie.sample(
            model,
            draws=draws,
            tune=warm_up,
            chains=1,
            cores=1,
            seed=seed,
            target_accept=target,
            maxdepth=DEEPEST_TREE,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,  # The blocking call would swallow Ctrl-C.
        ).wait()
        (positions,), (table,) = trace.get_arrow_trace()
        z = np.array(pyarrow.array(positions.column("z")).flatten()).reshape(-1, size)[warm_up:]
        stats = {name: table.column(name).to_numpy()[warm_up:] for name in (*STATISTICS, "logp")}
        chooser = np.random.default_rng(seed)
        landed = [atlas.land(*draw, chooser) for draw in zip(z, stats["logp"], strict=True)]
        stats["logp"] = np.array([height for _, height in landed])
        return np.array([point for point, _ in landed]), stats, z[-1]

    seeds = rng.integers(2**63, size=CHAINS).tolist()
    results = side_by_side(lambda pair: chain(*pair), zip(starts, seeds, strict=True), threads)
    points, stats, last = zip(*results, strict=True)
    stacked = {name: np.array([each[name] for each in stats]) for name in stats[0]}
    return Chains(np.array(points), stacked, np.array(last))
