"""Explain each term of the trade under the place where a page first uses it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from gpbayes.records.charts import (
    Callout,
    Cell,
    Exhibit,
    Figure,
    Formula,
    Glossary,
    Page,
    TextTable,
)

# Each term, as it is found in a text in the singular or the plural, and its meaning.
TERMS = {
    "closed form": "gpbayes's own program, which computed the fit that this page shows.",
    "PyMC": "A widely used Bayesian library, with which the model was computed a second time.",
    "engine": "A program that computes the model.",
    "Gaussian process": "A model of an unknown smooth function, with its uncertainty.",
    "GP": "Gaussian process: a model of an unknown smooth function, with its uncertainty.",
    "kernel": "The part of the model that says how alike two rows are expected to be.",
    "hyperparameter": "A setting of the model that is learned from the data, such as the noise.",
    "lengthscale": "How far along an input the function takes to change appreciably.",
    "amplitude": "How far the function typically strays from its mean.",
    "dispersion": "The lower it is, the more counts scatter beyond pure chance.",
    "covariate": "A column whose effect is estimated as a single coefficient.",
    "prior": "What the model assumes before it sees the data.",
    "posterior": "What the model concludes after it has seen the data.",
    "sd": "Standard deviation. A value lies within two of them about 95% of the time.",
    "standard error": "How far an estimate would typically move with another sample.",
    "residual": "An observation less its prediction.",
    "log odds": "The logarithm of p / (1 − p), for a probability p.",
    "leave-one-out": "Each row in turn is predicted from all the others.",
    "underlying value": "What the observations would average, without their scatter.",
    "horizon": "How far ahead of the data a forecast looks.",
    "independent window": "A stretch of a backtest that overlaps no other.",
    "backtest": "A forecast of a later part of the table from the part before it.",
    "coverage": "The share of outcomes that fell inside their intervals. It should be as stated.",
    "RMSE": "Root mean squared error: the typical miss, in the data's units. Lower is better.",
    "CRPS": "Continuous ranked probability score: a mean miss that also judges the forecast's "
    "spread, in the data's units. Lower is better.",
    "PIT": "Probability integral transform: the chance that the model gave to a value below the "
    "one observed. Under a right model these are spread evenly from 0 to 1.",
    "elpd": "Expected log predictive density: how probable the model found rows that it had not "
    "seen. Higher is better, among models of the same data.",
    "log score": "The log of the probability that the model gave to the outcome. Higher is better.",
    "AUC": "Area under the ROC curve: how often a row labelled 1 gets a higher probability than "
    "one labelled 0.",
    "Brier score": "The mean squared gap between probability and label. Lower is better.",
    "loess": "A classical smoother that fits a line to the rows near each point.",
    "smoothing spline": "A classical smoother: the curve that best trades closeness for bending.",
    "log marginal likelihood": "How well a setting of the model accounts for the data. Higher is "
    "better, and a gain of 3 or more is worth notice.",
    "likelihood": "How probable the data are under the model.",
    "maximum likelihood": "The settings under which the data are most probable.",
    "MAP": "Maximum a posteriori: the model's single most probable settings, given the data.",
    "draw": "One random sample from a distribution.",
    "Monte Carlo error": "The error that comes of using a limited number of random draws.",
    "importance sampling": "Drawing from a simple distribution and weighting towards the true one.",
    "NUTS": "The No-U-Turn Sampler, which explores a posterior by chains of linked draws.",
    "ESS": "Effective sample size: the number of independent draws that would be as precise.",
    "R-hat": "How far separate chains disagree. It should be very near 1.",
    "k-hat": "How uneven the weights of importance sampling are. Up to 0.7 is reliable.",
    "divergence": "A step at which the sampler lost its way. There should be next to none.",
    "log evidence": "The log of the probability of the data, averaged over the priors.",
    "HSGP": "Hilbert-space Gaussian process: a fast approximation by a sum of waves.",
    "Laplace": "An approximation of a distribution by a bell curve about its peak.",
    "expectation propagation": "An approximation of a distribution that is refined row by row.",
    "Vecchia": "A fast approximation in which each row depends only on its nearest neighbours.",
    "basis function": "One of the simple curves that an approximation adds up.",
    "solver": "The method that does the model's linear algebra.",
    "Student-t": "A distribution like the bell curve, but with room for the odd wild value.",
    "jitter": "A tiny variance that is added to keep the arithmetic stable.",
}


def _pattern(term: str) -> re.Pattern[str]:
    """A word may open a sentence, while an abbreviation has one spelling."""
    return re.compile(rf"\b[{term[0]}{term[0].upper()}]{re.escape(term[1:])}s?\b")


def explained(page: Page) -> Page:
    """The page with a glossary after each exhibit that brings in a term."""
    unexplained = set(TERMS)

    def glossed(exhibits: Sequence[Exhibit], terms: set[str], text: str) -> Iterator[Exhibit]:
        """`text` starts as the heading. Paragraphs stay together, and with what they lead to."""
        for exhibit, following in zip_longest(exhibits, exhibits[1:]):
            yield exhibit
            text = "\n".join([text, *_texts(exhibit)])
            runs_on = isinstance(following, str) or (following and text.endswith(":"))
            if not (isinstance(exhibit, str) and runs_on):
                yield from glossary(text, terms)
                text = ""

    def glossary(text: str, terms: set[str]) -> Iterator[Glossary]:
        candidates = (term for term in terms if term[1:] in text)
        found = sorted((at.start(), t) for t in candidates if (at := _pattern(t).search(text)))
        terms.difference_update(term for _, term in found)
        if found:
            yield Glossary(tuple((term, TERMS[term]) for _, term in found))

    opening = [text for each in page.answers for text in (each.lead, *each.details)]
    opening = opening or [page.headline, *page.reasons]
    first = next(glossary("\n".join([page.subtitle, *opening]), unexplained), None)
    sections = []
    for section in page.sections:
        # A reader may never open a folded section, so what it explains is explained again.
        terms = set(unexplained) if section.folded else unexplained
        exhibits = tuple(glossed(section.exhibits, terms, section.title))
        sections.append(replace(section, exhibits=exhibits))
    return replace(page, glossary=first, sections=tuple(sections))


def _texts(exhibit: Exhibit) -> Iterator[str]:
    match exhibit:
        case str():
            yield exhibit
        case Figure():
            for chart in exhibit.charts:
                yield from (chart.title, chart.x_label, chart.y_label)
                yield from (layer.label for layer in chart.layers)
            yield exhibit.caption
        case TextTable():
            cells = (cell for row in (exhibit.header, *exhibit.rows) for cell in row)
            yield from (
                c if isinstance(c, str) else c.text for c in cells if isinstance(c, str | Cell)
            )
            yield exhibit.caption
        case Formula():
            yield from (part for line in exhibit.lines for part in line)
        case Callout():
            for each in filter(None, (exhibit.title, *exhibit.exhibits, exhibit.figure)):
                yield from _texts(each)
