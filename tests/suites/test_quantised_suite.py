"""The quantised suite is really quantised, and its verdicts tell right from wrong."""

import pytest
import torch
from runparity.suites.quantised._inputs import Activation
from runparity.suites.quantised._pt2e import TENSOR
from runparity.suites.quantised._rows import NotQuantised

from harness import build_row, spec_of
from runparity import Rng
from runparity._cases.suites import find_rows
from runparity._jobs import job_for
from runparity._runs.operator_index import EXPORTED, Index, shipped_index

pytestmark = pytest.mark.executorch

ROWS = {row.case: row for row in find_rows(["quantised"])[0]}
SAMPLE = ["conv2d_relu_static_channel", "add_tied_results_static_tensor", "linear_tokens_8da4w"]
ZEROS = """
import torch
from runparity.runners.pytorch import Eager


class Zeros(Eager):
    def load(self, folder):
        run = super().load(folder)
        return lambda *inputs: [torch.zeros_like(output) for output in run(*inputs)]
"""


def test_a_quantiser_that_skips_an_operator_is_caught():
    with pytest.raises(NotQuantised, match="left tanh in floating point"):
        TENSOR.quantise(torch.nn.Tanh(), [(Rng(0).normal(4, 4),)], ["tanh"])


@pytest.mark.parametrize(("name", "zero_point"), [("lowest", -128), ("zero", 0), ("highest", 127)])
def test_calibration_finds_the_grid_that_the_vectors_aim_at(name, zero_point):
    graph = build_row(ROWS[f"zero_point_{name}_static_tensor"]).module.graph
    first = next(node for node in graph.nodes if ".quantize_per_tensor" in str(node.target))
    assert first.args[1:3] == (Activation().step, zero_point)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in SAMPLE else [pytest.mark.slow]) for n in ROWS]
)
def test_pytorch_passes_and_zeros_fail(make_engine, tmp_path_factory, name):
    zeros = tmp_path_factory.getbasetemp() / "zeros.py"
    zeros.write_text(ZEROS)
    engine, job = make_engine(), job_for(ROWS[name])
    cell = engine.evaluate(job, spec_of("runparity.runners.pytorch:Eager")).cell
    assert cell.status == "pass"
    assert tuple(cell.ops) == Index.load(shipped_index()).rows[cell.row][EXPORTED]
    assert engine.evaluate(job, spec_of(f"{zeros}:Zeros")).cell.status == "mismatch"
