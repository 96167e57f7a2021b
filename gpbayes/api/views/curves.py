"""Ask the engines about many views at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gpbayes.records.engine import Draws, Engine, Prediction, Query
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
) -> None:
    """Fill in the views' curves. Each engine gets one query, since each draw costs it a factor."""
    query = Query(Rows.join([view.rows for view in views]), component, level)
    predictions = {name: engine.predict(draws, query) for name, (engine, draws) in fitted.items()}
    reference = next(iter(predictions.values()))
    ends = np.cumsum([len(view.rows) for view in views])
    for name, prediction in predictions.items():
        whole = _curve(prediction, response, query.rows.exposure)
        if prediction is not reference:
            apart, sd = prediction.function.mean - reference.function.mean, reference.function.sd
            whole = replace(whole, difference=apart / np.where(sd > 0, sd, np.nan))
        for view, end in zip(views, ends, strict=True):
            part = slice(end - len(view.rows), end)
            view.curves[name] = Curve(
                **{key: values[part] for key, values in vars(whole).items() if values is not None}
            )


def _curve(prediction: Prediction, response: Response, exposure: Vector | None) -> Curve:
    function, observation = prediction.function, prediction.observation
    assert function.lower is not None
    assert function.upper is not None
    centre, lower, upper = map(response.inverse, (function.mean, function.lower, function.upper))
    curve = Curve(centre, lower, upper, function.sd)
    if observation is None or observation.lower is None or observation.upper is None:
        return curve
    per = 1 if exposure is None else exposure
    return replace(
        curve,
        obs_lower=response.inverse(observation.lower) / per,
        obs_upper=response.inverse(observation.upper) / per,
    )
