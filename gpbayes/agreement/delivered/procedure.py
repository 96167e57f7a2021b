"""The checks of a delivered fit, in their order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from gpbayes.agreement.approximate import shift_check
from gpbayes.agreement.delivered.claims import Claim, Delivery, Probes
from gpbayes.agreement.delivered.columns import BATCHES, claim_differences, in_words
from gpbayes.agreement.evidence import Evidence
from gpbayes.agreement.monte_carlo import Difference, judge, within
from gpbayes.agreement.participant import Participant
from gpbayes.agreement.plan import Pair
from gpbayes.agreement.procedure import at_points, near_points
from gpbayes.agreement.sampling import FEW_DRAWS, optimiser_check, sampler_checks
from gpbayes.agreement.stopping import Round, sightings, to_redraw
from gpbayes.records.capabilities import Operation, Quantity
from gpbayes.records.comparison import Check, EngineFit, Level, Status
from gpbayes.records.engine import Draws, JointDraws
from gpbayes.records.summary import summarise
from gpbayes.records.thinning import representative

# Simulated functions. With so many, an sd that is 4% off shows, or a quantile that is 0.1 sd off.
CONDITIONAL_DRAWS = 512 * BATCHES
SAMPLED_DRAWS = (
    128 * BATCHES
)  # Under a link each is costly, and an approximation has its allowance.
# Hyperparameters behind the answers that are given on demand, if both engines get the same ones.
SHARED_DRAWS = 8
SCREENING_DRAWS = 48  # Behind the first pass over all the rows.
MAX_TABLE_SECONDS = 20.0  # For conditioning again on every draw behind the delivered table.
CONSISTENT = 0.1  # In sds, between two computations of one line by the product itself.
EVERY_ROW = "every row"


def check_convergence(evidence: Evidence, fit: EngineFit) -> None:
    """Where a subset was compared, the fit of the whole table must have converged too.

    No Monte Carlo error is taken from its draws, and each is costly, so fewer will do.
    """
    name, names = f"{evidence.pair.reference.said} on {EVERY_ROW}", evidence.pair.problem.names
    evidence.level = Level.SAMPLING
    if names and fit.map and fit.draws:
        summaries = summarise(fit.draws, names)
        checks = sampler_checks(name, fit.draws, summaries, min_ess=(FEW_DRAWS, FEW_DRAWS / 2))
        evidence.steps[name] = [optimiser_check(name, fit.map), *checks]
        evidence.notes += [f"On {EVERY_ROW}: {fit.draws.note}"] * bool(fit.draws.note)
    if fit.approximation and not fit.approximation.settled:
        said = f"The fit of {EVERY_ROW} had not settled: {fit.approximation.detail}."
        evidence.doubt(f"{name}: settled", said, 1)


def check_with_sampler(evidence: Evidence, delivery: Delivery) -> None:
    """Hold a delivery to the latent functions that the other engine samples for itself."""
    if evidence.status is not Status.PASS:
        return
    with evidence.guarded():
        evidence.start(Level.PREDICTION, "Checking the delivered predictions")
        other = evidence.pair.other
        theirs = other.draws or delivery.draws
        probes = _probes(evidence, delivery, other, theirs)
        ours = delivery.draws
        claims = [probes.as_delivered(), probes.predicted(ours), *probes.on_demand(ours)]
        _hold(evidence, evidence.pair, delivery, _at_the_same_rows(claims), SAMPLED_DRAWS, theirs)


def check_on_every_row(evidence: Evidence, delivery: Delivery, second: Any) -> None:
    """Hold a delivery to an engine that conditions on every row, at the delivered hyperparameters.

    Besides an engine's methods, `second` says how many `seconds` one draw takes, and for how many
    draws its factors are `kept`.
    """
    if evidence.status is Status.FAIL:
        return
    pair = Pair.of(delivery.engine.problem, delivery.engine, second)
    few = representative(delivery.stored, max(2, min(SHARED_DRAWS, second.kept)))
    first, fewer = few.take(np.arange(1)), few.take(np.arange(min(second.kept, len(few.flat))))
    rows = delivery.rows
    if rows.error is not None:  # A forecast brings no error, and NaN would hide its observation.
        rows = replace(rows, error=np.nan_to_num(rows.error))
    with evidence.guarded():
        evidence.start(Level.IDENTITY, f"Checking the delivered fit on {EVERY_ROW}")
        if pair.approximate:
            near_points(evidence, pair, [first.flat[0]], rows, EVERY_ROW)
        else:
            at_points(evidence, pair, [first.flat[0]], rows, EVERY_ROW, explain=False)
        evidence.whole_fit = pair
        if any(check.status is Status.FAIL for check in evidence.checks):
            return
        evidence.start(Level.PREDICTION, "Checking the delivered predictions")
        probes = _probes(evidence, delivery, pair.reference, first)
        simulates = pair.other.can(Operation.JOINT_DRAWS)
        direct = simulates and second.seconds * len(delivery.draws.flat) <= MAX_TABLE_SECONDS
        if simulates:
            claims = [*probes.on_demand(fewer), probes.predicted(few)]
            claims += [probes.as_delivered()] * direct
            _hold(evidence, pair, delivery, claims, CONDITIONAL_DRAWS)
        if not direct:
            evidence.steps["consistency"] = [_consistency(probes)]
        if pair.problem.free and len(evidence.pair.problem) < len(pair.problem):
            evidence.steps["shift"] = [_shift(evidence, pair, few)]


def _probes(evidence: Evidence, delivery: Delivery, side: Participant, draws: Draws) -> Probes:
    moments = side.latent_moments(draws.thin(SCREENING_DRAWS), delivery.rows)
    sd = np.sqrt(moments[Quantity.VARIANCE].clip(0))
    return Probes.choose(delivery, moments[Quantity.MEAN], sd, evidence.rows)


def _at_the_same_rows(claims: Sequence[Claim]) -> list[Claim]:
    """Give the claims one set of rows, so that one run of a sampler serves them all.

    The first claim's rows have every part. The others' are latent, and need only their inputs.
    """
    first = claims[0].query.rows
    blocks = {id(claim.query.rows): claim.query.rows.x for claim in claims}
    starts = dict(zip(blocks, accumulate(map(len, blocks.values()), initial=0), strict=False))
    x = np.vstack(list(blocks.values()))
    rows = replace(first.take(np.arange(len(x)) % len(first)), x=x)
    return [
        replace(c, query=replace(c.query, rows=rows), at=c.at + starts[id(c.query.rows)])
        for c in claims
    ]


def _hold(
    evidence: Evidence,
    pair: Pair,
    delivery: Delivery,
    claims: Sequence[Claim],
    count: int,
    theirs: Draws | None = None,
) -> None:
    """Simulate, under `theirs` or else under each claim's own draws, until the rule says stop."""
    rounds: list[Round] = []
    while not rounds or to_redraw(rounds, frozenset([pair.other.name]), evidence.doublings):
        differences, seed = [*_thinning(delivery)], evidence.seed()
        drawn: dict[object, JointDraws] = {}
        for claim in claims:
            draws, query = theirs or claim.draws, replace(claim.query, level=None)
            if (key := (id(draws), id(query.rows), query.component, query.on_link)) not in drawn:
                drawn[key] = pair.other.joint_draws(draws, query, count, seed)
            differences += claim_differences(pair.problem, claim, drawn[key], sampled=bool(theirs))
        found = judge(
            Level.PREDICTION, differences, sightings(rounds), approximate=pair.approximate
        )
        rounds.append(Round((found,)))
        count *= 2
    evidence.steps[Level.PREDICTION] = list(found.checks)
    if pair is evidence.pair:
        evidence.errors[Level.PREDICTION] = [*found.largest]


def _thinning(delivery: Delivery) -> Iterator[Difference]:
    """The draws that are kept must have uniform ranks among those that were sampled."""
    posterior = delivery.posterior
    for kind, draws in (("stored", delivery.stored), ("predictions'", delivery.draws)):
        for i, name in enumerate(delivery.engine.problem.names):
            order = np.argsort(posterior.flat[:, i])
            masses = np.append(0, posterior.weights[order].cumsum())
            ends = [posterior.flat[order, i].searchsorted(draws.flat[:, i], s) for s in _SIDES]
            offsets = masses[ends].mean(axis=0) - 0.5
            error = 1 / math.sqrt(12 * len(offsets))
            # These factors turn shifts of the ranks into those of a Normal, in sds.
            for what, size, scale in (
                ("centre", offsets.mean(), 2 * math.sqrt(math.pi)),
                ("spread", 2 * abs(offsets).mean() - 0.5, math.pi),
            ):
                subject = f"the {what} of the {kind} draws of {name}"
                yield Difference("thinning", subject, scale * size, scale * error)


_SIDES: tuple[Any, ...] = ("left", "right")


def _consistency(probes: Probes) -> Check:
    """The delivered table must be what `predict`, which was checked under fewer draws, gives."""
    delivery = probes.delivery
    rows = delivery.rows.take(probes.lines)
    given, again = (
        delivery.table.iloc[probes.lines],
        delivery.predict(delivery.draws, rows, None, delivery.exceeds),
    )
    step, found = probes.problem.likelihood.spec.support.discrete, []
    for of in ("", "obs_"):
        sd = np.fmax((again[f"{of}upper"] - again[f"{of}lower"]) / 4, again[f"{of}sd"]).to_numpy()
        for name in ("mean", "sd", "lower", "upper", "median"):
            ours, theirs = (table[of + name].to_numpy() for table in (given, again))
            quantile = name not in ("mean", "sd")
            apart = (abs(ours - theirs) - (step and quantile and bool(of))).clip(0)
            apart = apart / (sd + np.finfo(float).tiny)
            may_be_blank = np.isnan(theirs) | (probes.problem.skewed and not quantile)
            apart = np.where(np.isnan(apart), np.where(may_be_blank, 0, np.inf), apart)
            line = int(apart.argmax())
            subject = f"{in_words(of + name)} in line {probes.lines[line] + 1:,} of the predictions"
            detail = f"{ours[line]:.5g} as delivered, and {theirs[line]:.5g} when predicted again"
            found.append(Difference("consistency", subject, apart[line], 0, detail))
    if delivery.exceeds is not None:
        ours, theirs = (table["p_exceeds"].to_numpy() for table in (given, again))
        line = int((apart := np.nan_to_num(abs(ours - theirs), nan=1)).argmax())
        subject = f"{in_words('p_exceeds')} in line {probes.lines[line] + 1:,} of the predictions"
        detail = f"{ours[line]:.5g} as delivered, and {theirs[line]:.5g} when predicted again"
        # A Normal that shifts by one sd moves a probability by 1 / √(2π) at most.
        found.append(Difference("consistency", subject, apart[line] * math.tau**0.5, 0, detail))
    worst = max(found, key=lambda each: each.size)
    check = within(Level.PREDICTION, worst, CONSISTENT, Status.INCONCLUSIVE)
    return replace(check, message=check.message.replace("The engines", "Two computations", 1))


def _shift(evidence: Evidence, pair: Pair, draws: Draws) -> Check:
    """Tie the delivered draws to the second engine's likelihood of the whole table."""
    theirs = np.array([pair.other.evaluate(values).log_likelihood for values in draws.flat])
    check = shift_check(pair, draws.stats["log_likelihood"].ravel(), theirs)
    if pair.approximate:
        evidence.notes.append(check.message)
    return replace(check, name=f"{check.name} ({EVERY_ROW})")
