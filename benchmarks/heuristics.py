"""What each of the closed form's search and sampler heuristics buys, by switching it off.

    python -m benchmarks.heuristics {search,sampler} [--tables 18] [--first 100000]

The tables are simulated, equally many of each family. Give a `--first` seed that no heuristic was
tuned on. Work is counted in evaluations, so a busy machine changes nothing.
"""

import argparse
import math
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import count, islice
from unittest.mock import patch

import numpy as np

from gpbayes.closed_form import ClosedFormEngine
from gpbayes.closed_form.effort import Effort
from gpbayes.closed_form.inference import (
    importance,
    multistart,
    period_scan,
    search,
    starts,
    transport,
)
from gpbayes.closed_form.inference.objective import Objective
from gpbayes.closed_form.inference.optimiser import Optimiser
from gpbayes.closed_form.inference.starts import Starts
from gpbayes.tables.bind import bind
from tests.agreement.simulated import FAMILIES, TURNS, simulate

ESS = 4000
MISSED = 0.1  # Of log density.
RIVAL = 3.0  # A mode within this log density of the highest is likely to hold mass.

# Each heuristic, and the attributes that switch it off.
SEARCH = {
    "candidates from the priors": [(starts, "FROM_PRIOR", 0)],
    "candidates from the data": [(starts, "FROM_PRIOR", 1)],
    "screening of candidates": [(starts, "BATCH", 1)],
    "periodogram": [(starts, "FROM_LINES", 0)],
    "scan of periods": [(period_scan, "SHAPES", ())],
    "multiples of a period": [(starts, "MULTIPLES", ())],
    "short steps in a period": [(Starts, "_span", lambda self, parameter: 0.0)],
    "restarts of one lengthscale or period": [(starts, "RUNGS", ())],
    "their second lengthscale": [(starts, "RUNGS", starts.RUNGS[:1])],
    "further rounds of restarts": [(multistart, "MAX_RESTART_ROUNDS", 1)],
    "restarts along one column": [(Starts, "_along_one_column", lambda self, values: ())],
    "noise-free start": [(Starts, "without_noise", lambda self, values: ())],
    "noise-free start, except for the MAP": [(multistart, "FEW_INPUTS", 0)],
    "start without a term": [(Starts, "without_term", lambda self, values: ())],
    "rival modes as starts": [(search, "MAX_RIVALS", 1)],
    "polish": [(Optimiser, "polish", lambda self, mode: (mode, 0.0))],
}
SAMPLER = {
    "transport map": [(importance, "MAX_TRANSPORT_SIZE", 0)],
    "its emphasis on large ratios": [(transport, "RATIO_POWER", 0)],
    "new components": [(importance, "NEW_COMPONENTS", 0)],
    "EM": [(importance, "EM_STEPS", 0)],
    "EM's emphasis on tails": [(importance, "TAIL_POWER", 0)],
    "leverage of outlying draws": [(importance, "MAX_LEVERAGE", 1)],
    "wide copy": [(importance, "WIDE_SHARE", 1e-12)],
    "prior component": [(importance, "PRIOR_SHARE", 1e-12)],
    "growing rounds": [(importance, "GROWTH", 1)],
    "giving up a frozen proposal": [(importance, "RESTART", math.inf)],
    "settling for a fair proposal": [(importance, "ADAPTING_SHARE", math.inf)],
}
work = Counter()


def count_work() -> None:
    """Count evaluations. An optimisation that another variant has run is counted, not repeated."""
    gradient, likelihoods = Objective.value_and_gradient, Objective.log_likelihoods
    maximise, known = Optimiser.maximise, {}

    def counted_gradient(self, point):
        work["gradients"] += 1
        return gradient(self, point)

    def counted_likelihoods(self, values):
        work["likelihoods"] += len(values)
        return likelihoods(self, values)

    def remembered(self, candidates):
        key = self.objective.criterion, candidates.tobytes(), self.starts.spans.tobytes()
        if key in known:
            work.update(known[key][1])
        else:
            before = work.copy()
            known[key] = maximise(self, candidates), work - before
        return known[key][0]

    Objective.value_and_gradient, Objective.log_likelihoods = counted_gradient, counted_likelihoods
    Optimiser.maximise = remembered


def variants(problem, seed, heuristics, run):
    """What `run` finds, and its work, with nothing off and with each heuristic off."""
    for name, switches in {"nothing": [], **heuristics}.items():
        work.clear()
        with ExitStack() as stack:
            for switch in switches:
                stack.enter_context(patch.object(*switch))
            yield name, run(ClosedFormEngine(problem), seed), work.copy()


def judge_search(problem, seed):
    """Against the best that any variant finds."""

    def run(engine, seed):
        modes = [mode.log_density for mode in engine.modes(seed).modes]
        return modes, engine.optimise(seed), engine.maximum_likelihood(seed)

    results = list(variants(problem, seed, SEARCH, run))
    every_mode = [mode for _, (modes, _, _), _ in results for mode in modes]
    rivals = np.array([mode for mode in every_mode if mode > max(every_mode) - RIVAL])
    best_map = max(found.log_posterior for _, (_, found, _), _ in results)
    best_ml = max(found.log_likelihood for _, (_, _, found), _ in results)
    for name, (modes, map_, ml), done in results:
        yield (
            name,
            {
                "highest mode missed": modes[0] < max(every_mode) - MISSED,
                "a rival missed": abs(rivals[:, None] - modes).min(axis=1).max() > MISSED,
                "MAP missed": map_.log_posterior < best_map - MISSED,
                "ML missed": ml.log_likelihood < best_ml - MISSED,
                **done,
            },
        )


def judge_sampler(problem, seed):
    """An sd is astray if it is a tenth off the median of the variants, as when a tail is missed."""

    def run(engine, seed):
        engine.modes(seed)
        work.clear()
        with patch.object(Effort, "allows_nuts", lambda self, ess: False):
            draws = engine.sample(ESS, seed)
        logs = np.log(draws.flat)
        return draws, np.sqrt(draws.weights @ (logs - draws.weights @ logs) ** 2)

    results = list(variants(problem, seed, SAMPLER, run))
    usual = np.median([sds for _, (_, sds), _ in results], axis=0)
    for name, (draws, sds), done in results:
        yield (
            name,
            {
                "needs NUTS": bool(draws.note),
                "k-hat over 0.5": draws.k_hat > 0.5,
                "an sd astray": abs(sds / usual - 1).max() > 0.1,
                "likelihoods": done["likelihoods"],
            },
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["search", "sampler"])
    parser.add_argument("--tables", type=int, default=18, help="of each family")
    parser.add_argument("--first", type=int, default=100_000)
    options = parser.parse_args()
    judge, totals = (
        {"search": judge_search, "sampler": judge_sampler}[options.part],
        defaultdict(Counter),
    )
    count_work()
    for family in FAMILIES:
        seeds = (seed for seed in count(options.first) if TURNS[seed % len(TURNS)] is family)
        for seed in islice(seeds, options.tables):
            for name, record in judge(bind(*simulate(seed)[:2]), seed):
                totals[name].update({key: int(value) for key, value in record.items()})
    columns = list(totals["nothing"])
    print(f"Totals over {options.tables * len(FAMILIES)} tables.\n")
    print("| Switched off |", " | ".join(columns), "|\n" + "|---" * (1 + len(columns)) + "|")
    for name, total in totals.items():
        print(f"| {name} |", " | ".join(f"{total[column]:,}" for column in columns), "|")


if __name__ == "__main__":
    main()
