import math
from types import SimpleNamespace

import pytest
import torch

from engine.data.scripts import scripted
from harness import PACKING, SCRIPTED, SCRIPTED_FILE, job_of, spec_of
from runparity import Case, Previous, Vector
from runparity._workers.executor import Response, _call

PLAIN = f"{SCRIPTED_FILE}:Plain"
SCRIBBLING = spec_of(PLAIN, scribbles=True)


def test_the_message_names_the_input_and_an_element(make_engine):
    cell = make_engine().evaluate(job_of(lambda: scripted("overwrite")), spec_of(SCRIPTED)).cell
    assert (cell.status, cell.kind) == ("mismatch", "overwritten-input")
    assert cell.message == "input 0 was overwritten: 2 became 7.5 at [1]; 1 of 3 changed"
    first = cell.vectors[0]
    assert (first.max_abs_error, first.max_finite_error, first.wrong_elements) == (5.5, 5.5, 1)


def test_wrong_outputs_are_not_hidden(make_engine):
    row = job_of(lambda: scripted("overwrite_wrong"))
    cell = make_engine().evaluate(row, spec_of(SCRIPTED)).cell
    assert (cell.kind, cell.vectors[0].wrong_elements) == ("overwritten-input", 4)
    assert "The outputs are wrong too (values): expected" in cell.message


@pytest.mark.parametrize(
    "last",
    [
        torch.zeros(2),
        torch.tensor(math.nan),
        torch.tensor([math.inf], dtype=torch.float64),
        torch.ones(2, 3, dtype=torch.bfloat16).t(),
        torch.tensor([3]),
        torch.tensor([1 + 2j]),
    ],
)
def test_any_changed_bit_fails_with_no_perfect_figure(make_engine, last):
    row = job_of(lambda: ((lambda x, _: x + 1), (torch.ones(2), last)))
    (vector,) = make_engine().evaluate(row, SCRIBBLING).cell.vectors
    assert vector.message.startswith("input 1 was overwritten")
    assert min(vector.max_abs_error, vector.finite_error, vector.max_ulps) > 0
    assert vector.wrong_elements > 0
    assert vector.allowance_used > 1
    assert vector.snr_db < 0


def test_an_overwritten_previous_does_not_spoil_the_output_that_it_was(make_engine):
    x = torch.ones(2)
    calls = [(x, torch.zeros(2, dtype=torch.int64)), (x, Previous(0))]
    row = job_of(lambda: Case(lambda x, total: total + x.long(), [Vector("steps", calls=calls)]))
    cell = make_engine().evaluate(row, SCRIBBLING).cell
    assert cell.message == "call 1: input 1 was overwritten: 1 became -1 at [0]; 2 of 2 changed"


def test_a_pack_with_an_overwritten_input_is_compiled_again_without_its_owner(
    make_engine, tmp_path
):
    faults = ("nothing", "overwrite", *["nothing"] * 6)
    rows = [job_of(lambda f=f: scripted(f), f"case{i}") for i, f in enumerate(faults)]
    passes = make_engine().evaluate_packed(rows, spec_of(PACKING, diary=str(tmp_path / "diary")))
    assert [outcome.cell.case for outcome in passes] == [f"case{i}" for i in (0, *range(2, 8))]
    assert (tmp_path / "diary").read_text().count("compile") == 2


def test_an_input_that_the_module_writes_to_may_change(make_engine):
    subject = make_engine().subject(job_of(lambda: (torch.Tensor.add_, (torch.ones(2),) * 2)))
    assert subject.inputs_changed_by_pytorch(subject.vectors[0]) == {0}


def test_what_pytorch_itself_changes_blames_no_runtime(make_engine):
    def normalise(x, mean, variance):
        return torch.nn.functional.batch_norm(x, mean, variance, training=True)

    inputs = torch.arange(6.0).reshape(3, 2), torch.zeros(2), torch.ones(2)
    cell = make_engine().evaluate(job_of(lambda: (normalise, inputs)), spec_of(PLAIN)).cell
    assert cell.status == "pass", cell.message


def test_a_stray_write_into_the_workers_own_copy_is_no_overwritten_input():
    class Spoilt:
        """Its copy of the input is damaged, so it reports the unchanged input as changed."""

        def ask(self, attempt, request, blobs, layouts, **_):
            message = {"layouts": layouts, "changed": [0]}
            return SimpleNamespace(message=message, blobs=[bytearray(blobs[0])] * 2)

    response = Response()
    _call(Spoilt(), SimpleNamespace(order=(), width=0), [torch.ones(3)], response, None)
    assert (len(response.outputs), response.overwrites) == (1, [])
