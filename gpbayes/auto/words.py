"""Say in plain words what a chosen model holds."""

import numpy as np

from gpbayes.auto.choice import STRONG_GAIN, Choice
from gpbayes.records.formatting import number
from gpbayes.spec.errors import listed
from gpbayes.spec.noise import Varying
from gpbayes.tables.arrays import Vector
from gpbayes.tables.problem import Term
from gpbayes.tables.rough import rough_latent

# A term is mentioned if its fitted curve stands out from its own uncertainty, and varies by these
# shares of the noise and of y. A curve that is a large part of y needs nothing else.
MIN_SHARE_OF_NOISE, MIN_SHARE_OF_Y, LARGE_SHARE_OF_Y = 0.3, 0.01, 0.4
SMOOTHNESS_WORDS = {0: "rough", 1: "fairly smooth", 2: "smooth", np.inf: "very smooth"}


def findings_in_words(choice: Choice) -> tuple[str, ...]:
    """A sentence for each thing that was found: the terms by size, the scale and the noise."""
    best, given = choice.best, choice.model.chosen_for
    assert given
    problem, lines = best.problem, []
    label = problem.likelihood.spec.link.latent or problem.response.label
    curves = {term: best.curve(term.component) for term in problem.kernel_terms}
    y = rough_latent(problem)
    least = max(MIN_SHARE_OF_NOISE * best.named.get("noise", 0), MIN_SHARE_OF_Y * y.std())
    for term, curve in sorted(curves.items(), key=lambda each: -each[1].mean.std()):
        size, seasonal = float(curve.mean.std()), any(factor.period for factor in term.factors)
        clear = (
            size > max(least, np.sqrt(curve.variance.mean())) or size > LARGE_SHARE_OF_Y * y.std()
        )
        if seasonal or clear:
            what = _term(choice, term, curve.mean)
            what = what if clear else what.replace("A", "Perhaps a weak", 1)
            lines.append(f"{what}, with an sd of {number(size, 2)} in {label}.")
    if choice.gain is None and not lines:
        lines = [f"No trend, season or other pattern: {problem.response.name} looks like noise."]
    elif choice.gain is not None and choice.gain < STRONG_GAIN:
        lines = ["Nothing stands out clearly from noise, so the terms are shrunk to little."]
    elif not lines:
        lines = ["Neighbouring rows are alike, but no one term stands out."]
    if best.model.transform != given.transform:
        lines.append(f"The changes are taken to scale with the level, so the model fits {label}.")
    return (*lines, *_noise(choice))


def _term(choice: Choice, term: Term, curve: Vector) -> str:
    problem, named, axis = choice.best.problem, choice.best.named, choice.axis
    first = term.factors[0]
    columns = listed(problem.encoding.names[column] for column in first.columns)
    alone = axis if axis and first.columns == (axis.column,) else None
    if first.period and alone:
        return f"A season that repeats every {alone.distance(named[first.period])} along {columns}"
    if first.kind.spec.inputs == "labels":
        return f"{'A curve' if term.factors[1:] else 'An offset'} for each {columns}"
    if not first.kind.spec.radial:
        if not alone:
            return f"A straight-line trend in {columns}"
        rises = np.cov(alone.of(problem.rows), curve)[0, 1] > 0
        return f"A {'rising' if rises else 'falling'} trend along {columns}"
    smoothness = SMOOTHNESS_WORDS[first.kind.spec.derivatives]
    if alone:
        reach = alone.distance(named[first.lengthscales[0]], 2)
        return f"{smoothness.capitalize()} swings along {columns} that last about {reach}"
    together = " together" if len(first.columns) > 1 else ""
    return f"A {smoothness} effect of {columns}{together}"


def _noise(choice: Choice) -> list[str]:
    model, given = choice.model, choice.model.chosen_for
    assert given
    if model.likelihood != given.likelihood:
        if model.likelihood.spec.heavy_tailed:
            return ["Some rows lie far from the rest, so the noise is Student's t."]
        if model.likelihood.spec.support.bounded:
            return [f"{model.y} is always 0 or 1, so the likelihood is the Bernoulli."]
        return [f"{model.y} holds counts that reach 0, so the likelihood is the negative binomial."]
    if isinstance(model.noise, Varying) and not isinstance(given.noise, Varying):
        return [f"The noise changes in size along {listed(model.noise.columns)}."]
    return []
