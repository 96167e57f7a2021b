"""Leave-one-out scores that compare between models with different inputs.

A model leaves out together the rows that repeat its inputs. One more input, however useless, tells
those rows apart, and each is then predicted from its repeats: a far easier task.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gpbayes.assess.leave_one_out import LeftOut
from gpbayes.assess.subject import Subject, engine_for
from gpbayes.closed_form.repeats import Groups
from gpbayes.tables.arrays import Vector


def rescored(subjects: Mapping[str, Subject]) -> dict[str, Vector]:
    """Each row's elpd when only rows that repeat the inputs of every model are left out together.

    The models that already leave out just those are not in the result.
    """
    common = Groups.of(np.hstack([subject.problem.rows.x for subject in subjects.values()]))
    scores = {}
    for name, subject in subjects.items():
        rows = subject.problem.rows
        if len(Groups.of(rows.x)) < len(common):
            # No kernel reads this column, so the model is the same.
            apart = replace(rows, x=np.column_stack([rows.x, common.index]))
            engine = engine_for(replace(subject.problem, rows=apart))
            scores[name] = LeftOut.of(replace(subject, engine=engine)).elpd
    return scores
