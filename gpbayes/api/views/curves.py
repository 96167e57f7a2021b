"""Ask the engines about many views at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from gpbayes.records.engine import Draws, Engine, Prediction, Predictive, Query
from gpbayes.records.views import Curve, View
from gpbayes.tables.arrays import Vector
from gpbayes.tables.encoding import Rows
from gpbayes.tables.response import Response

type Fitted = Mapping[str, tuple[Engine, Draws]]  # By name, the closed form first.


def answer(
    views: Sequence[View],
    fitted: Fitted,
    response: Response,
    level: float,
    component: str | None = None,
) -> dict[str, str]:
    """Fill in the views' curves. Each engine gets one query, since each draw costs it a factor.

    Returns
    -------
    dict
        The error of each other engine that raised one. A broken engine is what a check is
        there to find, so it must not cost the run its report.
    """
    query = Query(Rows.join([view.rows for view in views]), component, level)
    (own, (closed_form, draws)), *others = fitted.items()
    reference = closed_form.predict(draws, query)
    curves, errors = {own: _curve(reference, response, query)}, {}
    sd = np.where(reference.function.sd > 0, reference.function.sd, np.nan)
    for name, (engine, draws) in others:
        try:
            with np.errstate(all="ignore"):
                prediction = engine.predict(draws, query)
                difference = (prediction.function.mean - reference.function.mean) / sd
                curves[name] = replace(_curve(prediction, response, query), difference=difference)
        except Exception as error:
            errors[name] = f"{type(error).__name__}: {error}"
    start = 0
    for view in views:
        part = slice(start, start := start + len(view.rows))
        for name, curve in curves.items():
            known = {key: values for key, values in vars(curve).items() if values is not None}
            view.curves[name] = Curve(**{key: values[part] for key, values in known.items()})
    return errors


def _curve(prediction: Prediction, response: Response, query: Query) -> Curve:
    def interval(predictive: Predictive) -> tuple[Vector, Vector]:
        if predictive.lower is not None and predictive.upper is not None:
            return response.inverse(predictive.lower), response.inverse(predictive.upper)
        # An outside engine may give moments alone.
        half = NormalDist().inv_cdf((1 + (query.level or 0)) / 2) * predictive.sd
        return response.inverse(predictive.mean - half), response.inverse(predictive.mean + half)

    function, exposure = prediction.function, query.rows.exposure
    curve = Curve(response.inverse(function.mean), *interval(function), function.sd)
    if prediction.observation is None:
        return curve
    lower, upper = np.divide(interval(prediction.observation), 1 if exposure is None else exposure)
    return replace(curve, obs_lower=lower, obs_upper=upper)
