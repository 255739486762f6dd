"""Each runner's tap, on a file from its own toolchain with two faults in it."""

import copy

import pytest
import torch
from inside.files import WRITERS

slow = pytest.mark.slow


def kind(suffix, precision, runner, *marks):
    return pytest.param(suffix, precision, runner, marks=marks, id=f"{suffix}-{precision}")


@pytest.mark.parametrize(
    ("suffix", "precision", "runner"),
    [
        kind("xml", "int8", "openvino-cpu", pytest.mark.openvino),
        kind("xml", "float16", "openvino-cpu", pytest.mark.openvino, slow),
        kind("pte", "float32", "executorch-xnnpack", pytest.mark.executorch, slow),
        kind("pte", "int8", "executorch-xnnpack", pytest.mark.executorch, slow),
        kind("mlpackage", "float16", "coreml-sim-fp16", pytest.mark.coreml, slow),
        kind("so", "float32", "tvm-llvm", pytest.mark.tvm, slow),
        kind("aimodel", "float32", "coreai-cpu", pytest.mark.coreai, slow),
        kind("vmfb", "float32", "iree-cpu", pytest.mark.iree, slow),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_two_faults_are_placed(nets, check, tmp_path, suffix, precision, runner):
    model, inputs = nets.vision()
    faulty, path = copy.deepcopy(model), tmp_path / f"net.{suffix}"
    faulty.blocks[0].conv1.weight.normal_(std=0.05)
    faulty.head.bias.zero_()
    WRITERS[suffix, precision](faulty, [inputs], path)
    cell = check(model, inputs, path, runner)
    wrong = {layer.name: layer.fault for layer in cell.layers if layer.status == "mismatch"}
    assert wrong == {"blocks.0.conv1": "", "head": "its bias is missing"}, cell.notes
    assert (cell.status, cell.inside.paired) == ("mismatch", cell.inside.total)


@slow
def test_a_tflite_file(nets, check, make_engine, shared_pool, tmp_path):
    """LiteRT is installed apart, so its runner makes the file."""
    from harness import job_of
    from runparity._setup.config import load_config
    from runparity._setup.runners import resolve_runner

    model, inputs = nets.vision()
    faulty, engine = copy.deepcopy(model), make_engine()
    faulty.blocks[1].conv1.weight.mul_(1.1)
    column = engine.column(resolve_runner("litert-cpu", load_config(None), shared_pool))
    program = engine.subject(job_of(lambda: (faulty, inputs))).compile_input
    with column.compiled(program, engine.new_attempt()) as build:
        (path := tmp_path / "net.tflite").write_bytes((build.folder / "model.tflite").read_bytes())
    cell = check(model, inputs, path, "litert-cpu")
    wrong = {layer.name: layer.fault for layer in cell.layers if layer.status == "mismatch"}
    assert wrong == {"blocks.1.conv1": "its weights are scaled by 1.1"}, cell.notes


@slow
@pytest.mark.iree
def test_a_module_without_traces_names_the_flag(nets, check, tmp_path):
    from runparity.runners.iree import IreeCpu

    model, inputs = nets.misfused()
    IreeCpu().compile(torch.export.export(model, inputs), tmp_path)
    cell = check(model, inputs, next(tmp_path.glob("*.vmfb")), "iree-cpu", layers=True)
    assert (cell.status, cell.layers) == ("pass", [])
    assert any("--iree-flow-trace-dispatch-tensors" in note for note in cell.notes)
