"""The 8da4w Llama graph does not lower for Core ML, and the cell says which operators are why."""

import pytest

from harness import spec_of
from runparity._cases.suites import find_rows
from runparity._jobs import job_for

pytestmark = [pytest.mark.executorch, pytest.mark.coreml, pytest.mark.slow]

TORCHAO = ["choose_qparams_affine", "dequantize_affine", "quantize_affine"]
# ExecuTorch's quantised kernels give the other operators their out variants.
DECOMPOSED = ["dequantize_per_channel_group"]


@pytest.mark.parametrize(
    ("name", "library", "operators"),
    [
        ("llama_linear_8da4w[float32_scales]", "torchao", TORCHAO),
        ("llama_linear_decomposed", "quantized_decomposed", DECOMPOSED),
    ],
)
def test_operators_without_out_variants_are_named(make_engine, name, library, operators):
    row = next(row for row in find_rows(["models"])[0] if row.case == name)
    cell = make_engine().evaluate(job_for(row), spec_of("runparity.runners.executorch:CoreML")).cell
    if cell.status == "skipped":
        pytest.skip(cell.message)
    assert (cell.status, cell.stage) == ("unsupported", "compile")
    cause, _, listed = cell.message.partition("\n")[0].rpartition(": ")
    assert "Missing out variants" in cause
    assert listed.split(", ") == [f"{library}::{operator}" for operator in operators]
