"""From checks to a verdict, a headline and the reasons for it."""

from collections.abc import Iterator, Sequence

from gpbayes.agreement.evidence import Evidence
from gpbayes.agreement.monte_carlo import MATERIAL
from gpbayes.agreement.participant import in_words
from gpbayes.records.capabilities import Quantity
from gpbayes.records.comparison import Check, Comparison, Level, Status

MAX_REASONS = 3  # One fault trips many checks, and the first few say it best.


def conclude(evidence: Evidence) -> Comparison:
    """Assemble the comparison."""
    pair, levels, scope = evidence.pair, evidence.levels, evidence.scope
    checks = [*evidence.checks, *_substance(evidence), *_coverage(evidence)]
    unreached = [level for level in levels if all(check.level is not level for check in checks)]
    verdict = Status.worst(check.status for check in checks)
    if verdict is Status.PASS and unreached:
        verdict = Status.INCONCLUSIVE
    troubles = [check for check in checks if check.status is verdict is not Status.PASS]
    troubles.sort(key=_usefulness)
    said = list(dict.fromkeys(check.message for check in troubles))[:MAX_REASONS]
    hints = [*evidence.hints, *evidence.advice.on_failure()] if verdict is Status.FAIL else []
    reasons = [*said[:1], *hints, *said[1:], *_approximations(evidence)]
    reasons += [f"{s.subject}: {s.draws.note}" for s in pair.sides if s.draws and s.draws.note]
    reasons += _scope(evidence, unreached, len(checks) if verdict is Status.PASS else 0)
    reasons += filter(None, [*evidence.notes, *evidence.advice.notes, scope.obstacle])
    rows = len(pair.problem)
    return Comparison(
        verdict,
        _headline(evidence, verdict, troubles),
        tuple(reasons),
        tuple(checks),
        levels,
        rows,
        {side.name: side.fit for side in pair.sides},
        len(evidence.whole_fit.problem) if evidence.whole_fit else rows,
    )


def _substance(evidence: Evidence) -> Iterator[Check]:
    """A prior and a sampler's diagnostics say nothing about the fit to the data."""
    if evidence.status is Status.PASS and all(
        check.level is Level.SAMPLING or check.name == Quantity.LOG_PRIOR
        for check in evidence.checks
    ):
        said = (
            "Nothing that depends on the data was compared. A pass takes a likelihood, "
            "predictions, a mode or draws."
        )
        yield Check(Level.IDENTITY, "substance", Status.INCONCLUSIVE, 0, 1, said)


def _coverage(evidence: Evidence) -> Iterator[Check]:
    rows, total = len(evidence.pair.problem), evidence.scope.total_rows
    if evidence.scope.require_full and rows < total:
        said = (
            f"Every row was required, and the posteriors were compared on {rows:,} of {total:,}. "
            f"{evidence.scope.obstacle}"
        )
        yield Check(Level.POSTERIOR, "scope", Status.INCONCLUSIVE, total - rows, 0, said.strip())


def _usefulness(check: Check) -> tuple[int, float]:
    """By level. Exact checks stay in the order that one causes the next; others go worst first."""
    sampled = check.level in (Level.POSTERIOR, Level.PREDICTION) and check.limit > 0
    return list(Level).index(check.level), -check.value / check.limit if sampled else 0.0


def _headline(evidence: Evidence, verdict: Status, troubles: Sequence[Check]) -> str:
    rows, total, scope = len(evidence.pair.problem), evidence.scope.total_rows, ""
    if rows < total:
        what = "posteriors" if evidence.pair.problem.free else "engines"
        scope = f" The {what} were compared on a subset, {rows:,} of {total:,} rows"
        scope += ", and the delivered fit on every row." if evidence.whole_fit else "."
    if verdict is Status.PASS:
        return f"The implementations agree.{scope}"
    if verdict is Status.FAIL:
        return f"The implementations differ, first at the {troubles[0].level} level.{scope}"
    where = f", at the {troubles[0].level} level" if troubles else ""
    return f"The comparison is inconclusive{where}.{scope}"


def _approximations(evidence: Evidence) -> Iterator[str]:
    differences = [each for step in evidence.errors.values() for each in step]
    on_subset = len(evidence.pair.problem) < evidence.scope.total_rows
    whose = "On the subset, its" if on_subset else "Its"
    for side in evidence.pair.sides:
        if approximation := side.approximation:
            said = f"{side.subject} uses {approximation.name} ({approximation.detail})"
            if not differences:
                yield f"{said}. Its error was not measured."
                continue
            worst = max(differences, key=lambda each: abs(each.size))
            error = f" ± {worst.error:.2f}" if worst.error else ""
            yield (
                f"{said}. {whose} largest error in a mean or median is {abs(worst.size):.2f}"
                f"{error} posterior sd, in {worst.subject}; the limit is {MATERIAL}."
            )
    if evidence.whole_fit and (third := evidence.whole_fit.other.approximation):
        yield f"The computation on every row is itself approximate: {third.name}."


def _scope(evidence: Evidence, unreached: Sequence[Level], held: int) -> Iterator[str]:
    pair, levels = evidence.pair, evidence.levels
    if not levels:
        yield (
            f"{pair.other.subject} offers nothing to compare. An engine needs one of the methods "
            "evaluate, optimise, sample and predict."
        )
        return
    if held:
        yield f"{f'All {held} checks' if held > 1 else 'The one check'} held, at {_named(levels)}."
    if unreached:
        yield f"The comparison did not reach {_named(unreached)}."
    lacks = [q for q in Quantity if q in pair.other.capabilities.lacks]
    missing = [level for level in Level if level not in levels]
    latent = not pair.problem.likelihood.spec.conjugate
    if not pair.problem.free:
        yield "Every parameter is fixed, so there is no optimum or posterior to compare."
    elif latent and missing == [Level.OPTIMUM] and Quantity.LOG_LIKELIHOOD in lacks:
        yield (
            f"For this likelihood {pair.other.said} has no marginal likelihood, so no optimum is "
            "compared."
        )
        lacks = [q for q in lacks if q not in (Quantity.LOG_LIKELIHOOD, Quantity.GRADIENT)]
    elif missing:
        usual = f"{pair.other.subject} does not offer what it takes to check {_named(missing)}."
        yield evidence.advice.missing or usual
    if lacks:
        yield f"Not compared, since {pair.other.said} has none: {', '.join(map(in_words, lacks))}."
    if pair.other.capabilities.fixed_draws and Level.POSTERIOR in levels and not held:
        yield f"The draws of {pair.other.said} are given, so only {pair.reference.said} redrew."


def _named(levels: Sequence[Level]) -> str:
    *first, last = levels
    return f"the {', '.join(first)} and {last} levels" if first else f"the {last} level"
