"""The basis solver against dense Cholesky, on counts small enough for both.

    python benchmarks/approximations.py

Both use Laplace's approximation, so the differences are the solver's alone. They are taken at the
basis solver's mode, in every cell, the gaps included. The mode's own error is one Newton step on
the dense gradient, in posterior sds.
"""

import numpy as np
from large_tables import COUNTS, DISPERSION, EPIDEMIC, SMOOTH, panel

from gpbayes.closed_form import ClosedFormEngine
from gpbayes.records.engine import Draws, Query
from gpbayes.tables.bind import bind
from gpbayes.tables.reading import read_table

CASES = {"low rank": (20, 156, SMOOTH), "high rank": (12, 520, EPIDEMIC)}
STEP = 1e-3  # Relative, for the curvature.


def errors(sites, weeks, scales):
    table = panel(sites, weeks, scales)
    problem = bind(COUNTS, table)
    basis, dense = ClosedFormEngine(problem, "basis"), ClosedFormEngine(problem, "dense")
    mode = basis.optimise(0, np.array([*scales, 1.0, 0.5, np.log(40), DISPERSION])).values
    ours, exact = basis.evaluate(mode), dense.evaluate(mode)
    moved = [basis.evaluate(mode + step).gradient for step in np.diag(STEP * mode)]
    covariance = np.linalg.inv((ours.gradient - moved) / (STEP * mode[:, None]))
    shift = covariance @ exact.gradient / np.sqrt(covariance.diagonal())
    query = Query(problem.encoding.encode(read_table(table)))
    rate, exact_rate = (e.predict(Draws.point(mode), query).function for e in (basis, dense))
    return (
        f"{len(problem):,}",
        f"{abs(ours.log_likelihood - exact.log_likelihood):.2g}",
        f"{np.abs(shift).max():.2g}",
        f"{np.abs((rate.mean - exact_rate.mean) / exact_rate.sd).max():.2g}",
        f"{np.abs(rate.sd / exact_rate.sd - 1).max():.2%}",
    )


if __name__ == "__main__":
    print("| Field | Rows | Log likelihood | Mode | Mean rate | Sd of the rate |")
    print("|---|---|---|---|---|---|")
    for name, case in CASES.items():
        print(f"| {name} | {' | '.join(errors(*case))} |", flush=True)
