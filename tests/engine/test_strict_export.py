import pytest
import torch

from harness import SCRIPTED_FILE, job_of, spec_of
from runparity._engine import subject

PLAIN = f"{SCRIPTED_FILE}:Plain"
X = torch.tensor([1.0, 2.0, 3.0])


class TwoFaced(torch.nn.Module):
    """A strict export sees `strictly`, and everything else sees `otherwise`."""

    def __init__(self, strictly, otherwise):
        super().__init__()
        self.register_buffer("weight", X + 1)
        self.strictly, self.otherwise = strictly, otherwise

    def forward(self, x):
        function = self.strictly if torch.compiler.is_dynamo_compiling() else self.otherwise
        return function(x, self.weight)


def plus(x, y):
    return x + y


def minus_negated(x, y):
    return x - (-y)


def minus(x, y):
    return x - y


def unexportable(x, y):
    if torch.compiler.is_exporting():
        raise RuntimeError("no way")
    return x + y


@pytest.fixture
def evaluate(make_engine):
    def once(strictly, otherwise, refuses="add"):
        row = job_of(lambda: (TwoFaced(strictly, otherwise), X))
        return make_engine().evaluate(row, spec_of(PLAIN, refuses=refuses)).cell

    return once


def test_a_toolchain_that_takes_the_strict_export_is_judged_on_it(evaluate):
    cell = evaluate(minus_negated, plus)
    assert (cell.status, cell.strict_export) == ("pass", True)
    assert cell.notes == ["exported with strict=True: the default ended as unsupported: no add"]
    assert not evaluate(minus_negated, plus, refuses="nothing").strict_export


@pytest.mark.parametrize(
    ("strictly", "refuses", "note"),
    [
        (minus_negated, "add|sub", "a strict export ended as unsupported"),
        (minus, "add", "differs from the module"),
        (unexportable, "add", "no strict export"),
    ],
)
def test_otherwise_the_first_failure_stands(evaluate, strictly, refuses, note):
    cell = evaluate(strictly, plus, refuses)
    assert (cell.status, cell.strict_export) == ("unsupported", False)
    assert note in cell.notes[-1]


@pytest.mark.parametrize(
    ("strictly", "status"), [(plus, "pass"), (minus, "invalid"), (unexportable, "invalid")]
)
def test_a_module_that_exports_only_strictly(evaluate, strictly, status):
    cell = evaluate(strictly, unexportable, refuses="nothing")
    assert (cell.status, cell.strict_export) == (status, strictly is not unexportable)


@pytest.mark.parametrize(("module", "strict_exports"), [(torch.relu, 0), (TwoFaced(plus, plus), 1)])
def test_an_export_that_is_no_different_costs_little(
    make_engine, monkeypatch, module, strict_exports
):
    modes, export = [], subject.export
    monkeypatch.setattr(
        subject,
        "export",
        lambda *args, strict: modes.append(strict) or export(*args, strict=strict),
    )
    engine, row = make_engine(), job_of(lambda: (module, X))
    cells = [engine.evaluate(row, spec_of(PLAIN, refuses=r)).cell for r in ("aten", "add|relu")]
    assert [(cell.status, cell.notes) for cell in cells] == [("unsupported", [])] * 2
    assert modes == [False] + [True] * strict_exports


def test_an_operator_that_a_strict_export_spells_out_gets_its_try(make_engine):
    row = job_of(lambda: ((lambda x: torch.addcdiv(x, x, x + 1, value=2)), X))
    cell = make_engine().evaluate(row, spec_of(PLAIN, refuses="addcdiv")).cell
    assert (cell.status, cell.strict_export) == ("pass", True)
