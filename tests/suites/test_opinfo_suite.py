"""The opinfo suite, on the OpInfo database of the installed PyTorch."""

import fnmatch
import random
import sys
from unittest import SkipTest

import pytest
import torch
from runparity.suites.opinfo import _database
from runparity.suites.opinfo._left_out import LEFT_OUT

from harness import build_row
from runparity import UsageError
from runparity._cases.suites import find_rows

pytest.importorskip("expecttest")


def collect(cap=""):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUNPARITY_OPINFO_SAMPLES", cap)
        sys.modules.pop("runparity.suites.opinfo.cases", None)
        try:
            return {row.id.removeprefix("opinfo/"): row for row in find_rows(["opinfo"])[0]}
        finally:
            sys.modules.pop("runparity.suites.opinfo.cases", None)


@pytest.fixture(scope="module")
def rows():
    return collect()


def test_most_operators_are_there_but_no_random_or_uninitialised_one(rows):
    names = {row.definition.name for row in rows.values()}
    assert len(names) > 550
    assert {"add[1]-float16", "nn.functional.conv2d[0]-float32", "gcd[0]-int64"} <= rows.keys()
    assert "add[2]-float32" not in rows
    assert not names & {"empty_like", "randn", "bernoulli", "nn.functional.dropout", "resize_"}


@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="other tables differ")
def test_the_left_out_operators_exist():
    names = {operator.name for operator in _database.operators()}
    for pattern in " ".join(LEFT_OUT.values()).split():
        assert fnmatch.filter(names, pattern), pattern


def test_an_id_means_the_same_inputs_under_any_cap(rows):
    fewer = collect(" 1 ")
    assert fewer.keys() == {name for name, row in rows.items() if row.label == "0"}
    first, again = (build_row(r["addmm[0]-float32"]).vectors[0].calls[0] for r in (rows, fewer))
    assert all(torch.equal(a, b) and a.numel() > 1 for a, b in zip(first, again, strict=True))


def test_a_case_calls_its_operator_on_portable_inputs(rows):
    row = rows["maximum[0]-float32"]
    cases = []
    for seed in (1, 2):
        random.seed(0)
        torch.manual_seed(seed)
        cases.append(row.definition(dtype=torch.float32, number=0))
    inputs, again = (case.vectors[0].calls[0] for case in cases)
    assert all(map(torch.equal, inputs, again))
    assert torch.equal(cases[0].module(*inputs), torch.maximum(*inputs))


def test_a_sample_that_does_not_export_is_skipped(rows):
    with pytest.raises(SkipTest, match="does not export"):
        build_row(rows["cov[0]-float32"])


def test_loading_leaves_torch_settings_open(rows):
    assert not torch.backends.flags_frozen()


@pytest.mark.parametrize("cap", ["0", "-1", "1.5", "many"])
def test_a_bad_cap_is_refused(cap):
    with pytest.raises(UsageError, match=r"RUNPARITY_OPINFO_SAMPLES .* whole number"):
        collect(cap)


@pytest.mark.parametrize("module", [None, sys])
def test_a_moved_database_is_named(monkeypatch, module):
    monkeypatch.setitem(sys.modules, "torch.testing._internal.common_methods_invocations", module)
    with pytest.raises(UsageError, match=r"op_db, which has moved .* run the ops suite"):
        collect()


def test_a_missing_dependency_names_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "expecttest", None)
    with pytest.raises(UsageError, match="pip install expecttest"):
        collect()
