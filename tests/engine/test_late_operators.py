"""Operators that exist only once a case's function, or its module, has run."""

import pytest

from harness import SCRIPTED_FILE, spec_of
from runparity._cases.suites import find_rows
from runparity._jobs import job_for

LIBRARY = """
import torch
twice = torch.library.custom_op(
    "{name}::twice", lambda x: x * 2, mutates_args=(), schema="(Tensor x) -> Tensor"
)
twice.register_fake(torch.empty_like)
"""
CASES = """
import torch
from runparity import case

X = torch.tensor([1.0, 2.0])

@case
def imported_by_the_function():
    from early_helper import twice
    return (lambda x: twice(x)), X

@case
def imported_by_the_module():
    def forward(x):
        from late_helper import twice
        return twice(x)
    return forward, X

@case(params=[{"factor": 3}, {"factor": 5}])
def defined_by_the_function(factor):
    scale = torch.library.custom_op(
        "inner::scale", lambda x: x * factor, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    scale.register_fake(torch.empty_like)
    return (lambda x: scale(x)), X
"""


@pytest.mark.parametrize("runner", [f"{SCRIPTED_FILE}:Plain", "runparity.runners.pytorch:Eager"])
def test_workers_get_them_too(make_engine, tmp_path_factory, runner):
    folder = tmp_path_factory.getbasetemp() / "late_operators"
    folder.mkdir(exist_ok=True)
    (folder / "early_helper.py").write_text(LIBRARY.format(name="early"))
    (folder / "late_helper.py").write_text(LIBRARY.format(name="late"))
    (folder / "cases.py").write_text(CASES)
    engine = make_engine()
    rows, _ = find_rows([str(folder / "cases.py")])
    cells = [engine.evaluate(job_for(row), spec_of(runner)).cell for row in rows]
    assert [(cell.status, cell.message) for cell in cells] == [("pass", "")] * 4
