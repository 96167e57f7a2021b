"""``gpbayes fit``."""

from functools import partial
from typing import Annotated

import typer

from gpbayes.cli.options import (
    MODEL,
    FailOnFindings,
    Jobs,
    ModelOptions,
    Out,
    Seed,
    Subject,
    taking,
)


@taking(MODEL)
def fit(
    subject: Subject,
    options: ModelOptions,
    method: Annotated[
        str,
        typer.Option(
            metavar="bayes|map|ml", help="Average over the hyperparameters, or estimate them."
        ),
    ] = "bayes",
    out: Out = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    fail_on_findings: FailOnFindings = False,
) -> None:
    """Fit with the closed form alone and write a report."""
    from gpbayes.spec.model_file import read_study

    study = read_study(subject, options)
    from gpbayes.api.fit import fit_study
    from gpbayes.cli.run import run_and_exit

    verb = partial(fit_study, method=method)
    run_and_exit(verb, study, out=out, seed=seed, jobs=jobs, fail_on_findings=fail_on_findings)
