"""Every planted fault is caught, in either engine, at the right level and with its cause."""

import pytest

from gpbayes.agreement import compare
from gpbayes.records.comparison import Level, Status
from tests.agreement.faults import FAULTS, first_trouble
from tests.agreement.stages import ENGINES, aliased, plain, rich
from tests.agreement.wrappers import only


@pytest.mark.parametrize("culprit", ENGINES)
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_fault_is_caught_where_it_is_and_explained(fault, culprit):
    comparison = fault.run(culprit)
    assert (comparison.verdict, first_trouble(comparison)) == (fault.verdict, fault.level)
    assert fault.says in " ".join(comparison.reasons)


@pytest.mark.parametrize("stage", [plain, aliased])
def test_without_a_fault_the_same_engines_pass_every_level(stage):
    engines = stage(0)
    comparison = compare(engines.problem, engines.closed_form, engines.pymc, seed=0)
    assert comparison.verdict is Status.PASS
    assert {check.level for check in comparison.checks} == set(Level)


def test_without_a_fault_the_same_engines_are_identical():
    engines = rich(0)
    other = only(engines.pymc, "evaluate", "predict")
    assert compare(engines.problem, engines.closed_form, other, seed=0).verdict is Status.PASS
