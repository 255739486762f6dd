"""Every built-in runner's bare calls, in each recipe, agree with PyTorch on a plain program."""

import sys

import pytest
import torch

from runparity._service.adapters import make_runner
from runparity._setup.runners import registered_runners

STATE = ["InitializedMutableBufferPass keeps the buffers' initial values"]
BEYOND_CORE = ["operators outside Core ATen that have a kernel are allowed: aten.fill.Tensor"]


class Model(torch.nn.Module):
    def forward(self, x, y):
        return x * y, x + y


def on(name, recipe="", dtype="float32", notes=()):
    marker = name.partition("-")[0]
    marks = [] if marker in ("torch", "onnxruntime") else [getattr(pytest.mark, marker)]
    marks += [pytest.mark.slow] * (marker != "torch")
    return pytest.param(name, recipe, dtype, notes, marks=marks, id=f"{name}-{recipe}-{dtype}")


def bare_calls(name, recipe="", dtype="float32", notes=()):
    runner = make_runner(registered_runners()[name], {})
    runner.recipe = recipe
    return runner, runner.bare_calls([dtype], notes)


@pytest.mark.parametrize(
    ("name", "recipe", "dtype", "notes"),
    [
        on("torch-eager"),
        on("tvm-llvm", dtype="bfloat16"),
        on("iree-cpu", "as-exported", "bfloat16", ["imported with FxImporter", "detach_"]),
        on("iree-cpu", "turbine-decompositions", "uint8"),
        on("iree-cpu", "core-aten"),
        on("iree-onnx"),
        on("executorch-portable", notes=STATE + BEYOND_CORE),
        on("executorch-xnnpack"),
        on("onnxruntime-cpu", dtype="int64"),
        on("openvino-cpu", "core-aten", "bfloat16"),
        on("coreai-cpu", dtype="int64"),
        on("coreml-sim", "as-exported", "int64"),
        on("coreml-sim-fp16", "decomposed"),
    ],
)
def test_bare_calls_run_a_program(name, recipe, dtype, notes):
    runner, text = bare_calls(name, recipe, dtype, notes)
    if reason := runner.unavailable():
        pytest.skip(reason)
    namespace = {"torch": torch, "aten": torch.ops.aten, "sys": sys}
    exec(text, namespace)
    inputs = tuple(torch.tensor([[100, 3], [2, 5]], dtype=getattr(torch, dtype)))
    inputs = tuple(x.clone() for x in inputs)
    actual = namespace["build"](torch.export.export(Model(), inputs))(*inputs)
    torch.testing.assert_close(list(actual), list(Model()(*inputs)), rtol=0, atol=0)


@pytest.mark.parametrize(
    "name", ["torch-inductor", "executorch-coreml", "coreml-ane", "litert-cpu", "executorch-tosa"]
)
def test_the_other_runners_give_python_without_runparity(name):
    _, text = bare_calls(name)
    assert "build" in compile(text, name, "exec").co_names
    assert "runparity" not in text


def test_a_subclass_elsewhere_does_not_inherit_the_calls():
    class Altered(type(bare_calls("torch-eager")[0])):
        pass

    assert Altered().bare_calls([], []) is None
