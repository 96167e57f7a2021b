"""What moved between two runs by more than Monte Carlo error explains."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd

from gpbayes.api.predictions import EXCEEDS, LAST_COLUMNS
from gpbayes.records.folder import FORMAT, PREDICTIONS, read_result
from gpbayes.records.paths import is_private
from gpbayes.spec.errors import InputError, listed
from gpbayes.suites.outcomes import Result, Suite

FALSE_ALARM_RATE = 0.001  # The chance that a whole suite reports anything when nothing moved.
# An optimum has no Monte Carlo error. Moving a tenth of a posterior sd from it lowers the log
# likelihood by this much, which is far more than the optimiser's own tolerance.
LOG_LIKELIHOOD_TOLERANCE = 0.005
MODE_TOLERANCE = 0.1  # In posterior sds.


@dataclass(frozen=True)
class EstimatePair:
    """One Monte Carlo figure in both runs."""

    what: str
    before: float
    after: float
    error: float  # Of their difference.


def read_run(folder: Path) -> Result:
    """A folder's result, if it has one, with its table of predictions where that was kept."""
    result = read_result(folder)
    if PREDICTIONS in result.get("files", ()):
        with suppress(OSError, ValueError):
            result["predictions"] = pd.read_csv(folder / PREDICTIONS, dtype=str, na_filter=False)
    return result


def earlier_results(folder: Path, names: Sequence[str]) -> dict[str, Result]:
    """Read what an earlier run holds for these members. It may be one model's own folder."""
    found = {name: read_run(folder / name) for name in names}
    if len(names) == 1 and not found[names[0]]:
        found = {names[0]: read_run(folder)}
    results = {name: result for name, result in found.items() if "engines" in result}
    if not results:
        raise InputError(
            f"{folder} holds no result of {listed(names)}. Give --against the folder that an "
            "earlier run of the same models wrote."
        )
    if any(result["format"] > FORMAT for result in results.values()):
        raise InputError(f"{folder} was written by a newer gpbayes. Upgrade to compare with it.")
    return results


def with_changes(
    suite: Suite, against: Path, earlier: Mapping[str, Result], now: Mapping[str, Result]
) -> Suite:
    """Add to each outcome what moved, and what differed between its two runs."""
    pairs = {name: (was, result) for name, was, result in _shared(earlier, now)}
    moved = changes(pairs)
    for name, pair in pairs.items():
        if moved[name] and (differences := _causes(*pair)):
            moved[name] += (f"The two runs differ in {listed(differences)}.",)
    outcomes = tuple(replace(o, moved=moved.get(o.name)) for o in suite.outcomes)
    alone = [outcome.label for outcome in outcomes if outcome.moved is None]
    notes = (f"Not compared, for want of a result in both runs: {listed(alone)}.",) if alone else ()
    shown = against.resolve().name if is_private(against) else str(against)
    return replace(suite, outcomes=outcomes, against=shown, notes=suite.notes + notes)


def changes(pairs: Mapping[str, tuple[Result, Result]]) -> dict[str, tuple[str, ...]]:
    """Say, for each member's earlier and later result, what moved."""
    estimates = {name: list(_estimates(*pair)) for name, pair in pairs.items()}
    tests = max(sum(map(len, estimates.values())), 1)
    limit = NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / (2 * tests))  # Bonferroni.
    return {
        name: (
            *_conclusions(*pair),
            *_optima(*pair),
            *_predictions(*pair, limit),
            *(
                f"{e.what} went from {e.before:.5g} to {e.after:.5g}, "
                f"by {abs(e.after - e.before) / e.error:.1f} Monte Carlo errors."
                for e in estimates[name]
                if abs(e.after - e.before) > limit * e.error
            ),
        )
        for name, pair in pairs.items()
    }


def _causes(before: Result, after: Result) -> list[str]:
    """List what was different about the two runs, and so may be why something moved."""
    old, new = before["provenance"], after["provenance"]
    libraries = [
        f"{package} ({old['versions'][package]} to {version})"
        for package, version in new["versions"].items()
        if old["versions"].get(package, version) != version
    ]
    software = {run.get("resume", {}).get("software") for run in (before, after)} - {None}
    return [
        *(["the data"] if old["data_hash"] != new["data_hash"] else []),
        *(["the model"] if _declared(before) != _declared(after) else []),
        *(["the seed"] if old["seed"] != new["seed"] else []),
        *(libraries or (["the installed code"] if len(software) > 1 else [])),
    ]


def _declared(result: Result) -> Result:
    """The model without its mean and priors, whose defaults change with the data."""
    return {key: part for key, part in result["model"].items() if key not in ("mean", "priors")}


def _conclusions(before: Result, after: Result) -> Iterator[str]:
    if before.get("verdict", after["verdict"]) != after["verdict"]:
        yield f"The verdict went from {before['verdict']} to {after['verdict']}."
    old, new = ({finding["name"] for finding in r["findings"]} for r in (before, after))
    yield from (f"The finding {name} is new." for name in sorted(new - old))
    yield from (f"The finding {name} is gone." for name in sorted(old - new))
    old, new = (set(result["model"]["priors"]) for result in (before, after))
    if old != new:
        yield f"Only one of the runs fits {', '.join(sorted(old ^ new))}."


def _optima(before: Result, after: Result) -> Iterator[str]:
    for engine, old, new in _shared(before["engines"], after["engines"]):
        maxima = [fit.get("ml", {}).get("log_marginal_likelihood") for fit in (old, new)]
        if None not in maxima and abs(maxima[0] - maxima[1]) > LOG_LIKELIHOOD_TOLERANCE:
            yield (
                f"{engine}: the highest log marginal likelihood went from {maxima[0]:.3f} "
                f"to {maxima[1]:.3f}."
            )
        modes = (fit.get("map", {}).get("parameters", {}) for fit in (old, new))
        for name, was, now in _shared(*modes):
            sd = new.get("posterior", {}).get(name, {}).get("sd")
            if sd and abs(now - was) > MODE_TOLERANCE * sd:
                yield f"{engine}: the MAP of {name} went from {was:.5g} to {now:.5g}."


def _estimates(before: Result, after: Result) -> Iterator[EstimatePair]:
    for engine, old, new in _shared(before["engines"], after["engines"]):
        for name, was, now in _shared(old.get("posterior", {}), new.get("posterior", {})):
            for figure, error in (("mean", "mcse"), ("spread", "spread_mcse")):
                if was.get(error) and now.get(error):
                    what = f"{engine}: the posterior {figure} of {name}"
                    both = math.hypot(was[error], now[error])
                    yield EstimatePair(what, was[figure], now[figure], both)


def _predictions(before: Result, after: Result, limit: float) -> Iterator[str]:
    """Compare the function at the rows that both runs predicted.

    A prediction's sd includes the spread of the draws' means, so sd / √draws bounds its error.
    """
    if not all({"predictions", "predicted_over"} <= run.keys() for run in (before, after)):
        return
    old, new = before["predictions"], after["predictions"]
    # Releases differ in their columns of figures, so only the inputs have to match.
    figures = (*LAST_COLUMNS, EXCEEDS)
    earlier, inputs = ([name for name in table if name not in figures] for table in (old, new))
    if not inputs or inputs != earlier or not {"mean", "sd"} <= set(old):
        return
    old, new = (table.drop_duplicates(inputs).set_index(inputs) for table in (old, new))
    old, new = old.align(new, join="inner")
    was, now = (t[["mean", "sd"]].apply(pd.to_numeric, errors="coerce") for t in (old, new))
    # A run with one draw used a point estimate, which has no Monte Carlo error.
    draws = [run["predicted_over"] for run in (before, after) if run["predicted_over"] > 1]
    allowed = max(limit * math.sqrt(sum(1 / count for count in draws)), MODE_TOLERANCE)
    gaps = (now - was).abs().div(np.maximum(was["sd"], now["sd"]), axis=0)
    for figure, gap in gaps.items():
        if moved := int((gap > allowed).sum()):
            row = int(gap.argmax())
            where = listed(f"{k} = {v}" for k, v in new.index.to_frame().iloc[row].items())
            yield (
                f"The predictive {figure} moved at {moved:,} of {len(gap):,} rows, most at "
                f"{where}: from {was[figure].iloc[row]:.5g} to {now[figure].iloc[row]:.5g}."
            )


def _shared[Value](
    old: Mapping[str, Value], new: Mapping[str, Value]
) -> Iterator[tuple[str, Value, Value]]:
    return ((key, old[key], new[key]) for key in new if key in old)
