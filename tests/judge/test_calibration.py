import pytest
from calibration.score import PROBLEMS, trials


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_no_false_alarm_and_no_miss_over_20_seeds(problem):
    results = list(trials(problem, range(20)))
    assert len(results) >= 20 * len(problem.variants)
    assert {t.label: t.verdict.message for t in results if not t.is_right} == {}
    faults = [t for t in results if t.variant.kinds]
    misnamed = [t.label for t in faults if t.verdict.kind not in t.variant.kinds]
    # The kind rests on the pattern of the errors, which chance may blur.
    assert len(misnamed) <= len(faults) / 20, set(misnamed)


def test_the_calibration_is_large_enough():
    is_fault = [bool(variant.kinds) for problem in PROBLEMS for variant in problem.variants]
    assert is_fault.count(True) >= 40
    assert is_fault.count(False) >= 40
