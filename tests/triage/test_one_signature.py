"""`bisect` and `reduce` agree on what is the same failure."""

from types import SimpleNamespace

import pytest

from made_runs import cell
from runparity._triage.bisect_sighting import is_same
from runparity._triage.inquiry import Inquiry


@pytest.mark.parametrize("status", ["error", "unsupported"])
@pytest.mark.parametrize(("other", "is_one"), [("aten.sort", True), ("aten.cumsum", False)])
def test_refusals_of_two_operators_are_two_failures(status, other, is_one):
    ops = ["aten.cumsum.default", "aten.sort.default"]
    first, second = (
        cell(name, status, stage="compile", message=f"failed to legalize {op}", ops=ops)
        for name, op in [("first", "aten.sort"), ("second", other)]
    )
    assert is_same(first, second) == is_one
    assert Inquiry.fails_alike(SimpleNamespace(sought=first), second) == is_one
