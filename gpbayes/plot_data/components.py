"""Each additive part of a fitted function, along the input that it changes fastest with."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from gpbayes.closed_form.kernels import columns_of
from gpbayes.closed_form.kernels.resolution import finest_step
from gpbayes.plot_data import grids
from gpbayes.plot_data.curves import Fitted, answer
from gpbayes.plot_data.grids import Named
from gpbayes.records.plot_data import Component, Transect
from gpbayes.records.run import Run
from gpbayes.tables.problem import Problem

CYCLES = 5  # Enough to show a season's shape and its drift; more would blur into a band.
MAX_COMPONENTS = 12
MAX_GROUPS = 4  # A part that differs by group is shown for each of so many, or else for one.


def components(run: Run, fitted: Fitted, named: Named) -> tuple[Component, ...]:
    """The components of a model that has several. A constant has no input to be shown along."""
    problem = run.problem
    if len(problem.components) < 2:
        return ()
    own = dict.fromkeys(term.component for term in problem.kernel_terms)
    names = [name for name in own if columns_of(problem.terms_of(name))]
    parts = (part for name in names for part in _component(run, fitted, named, name))
    return tuple(islice(parts, MAX_COMPONENTS))


def _component(run: Run, fitted: Fitted, named: Named, name: str) -> Iterator[Component]:
    first, cycles, period = component_view(run.problem, named, name)
    views = _by_group(run.problem, name, first)
    answer(views, fitted, run.problem, run.level, name)
    for view in views:
        size = float(np.ptp(view.curves["closed_form"].centre)) if period else None
        yield Component(name, view, cycles, size)


def _by_group(problem: Problem, name: str, view: Transect) -> list[Transect]:
    """The view for each group, if the part reads one column of a few labels beside its input."""
    others = set(problem.encoding.behind(columns_of(problem.terms_of(name)))) - {view.along}
    groups = list(others - set(problem.encoding.continuous))
    if len(groups) != 1 or len(codes := np.unique(problem.rows.x[:, groups[0]])) > MAX_GROUPS:
        return [view]
    rows = grids.varied(grids.typical(problem), groups[0], codes)
    return [grids.transect(problem, held, view.along, view.x) for held in rows]


def component_view(
    problem: Problem, named: Named, name: str | tuple[str, ...] | None
) -> tuple[Transect, int, float]:
    """The rows at which to show a part, how many cycles they cover, and its period or 0."""
    terms, x = problem.terms_of(name), problem.rows.x
    steps = {i: finest_step(terms, named, i) for i in problem.encoding.behind(columns_of(terms))}
    along = max(steps, key=lambda i: np.ptp(x[:, i]) / steps[i])
    step, cycles, period = steps[along], 0, grids.longest_period(terms, named, along)
    values = grids.across(problem, along, step)
    if along in problem.encoding.continuous:
        start, end = max(values[0], values[-1] - grids.MAX_CURVE_POINTS * step), values[-1]
        if period and end - values[0] > min(CYCLES * period, end - start) >= period:
            cycles = min(CYCLES, int((end - start) / period))
            start = end - cycles * period
        values = grids.spaced(start, end, step / 2)
    return grids.transect(problem, grids.typical(problem), along, values), cycles, period
