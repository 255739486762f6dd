"""What each built-in runner must carry across its boundary."""

import subprocess
import sys
from importlib.metadata import entry_points

import pytest
import torch

from runparity import Unsupported, UsageError
from runparity._service.fingerprint import fingerprint

PORTABLE = pytest.param("executorch-portable", marks=pytest.mark.executorch)
XNNPACK = pytest.param("executorch-xnnpack", marks=pytest.mark.executorch)
IREE = pytest.param("iree-cpu", marks=pytest.mark.iree)
ONNX = pytest.param("iree-onnx", marks=pytest.mark.iree)
TVM = pytest.param("tvm-llvm", marks=pytest.mark.tvm)
COREML = pytest.param("coreml-sim", marks=pytest.mark.coreml)
EAGER = "torch-eager"
INDUCTOR = pytest.param("torch-inductor", marks=pytest.mark.slow)


@pytest.mark.parametrize("name", [PORTABLE, XNNPACK, IREE, ONNX, TVM, EAGER, INDUCTOR])
def test_dtypes_and_odd_signatures_cross_exactly(build, name):
    typed = (
        torch.tensor([1 + 2.0**-40], dtype=torch.float64),
        torch.tensor([1.5], dtype=torch.float16),
        torch.tensor([2.0**100], dtype=torch.bfloat16),
        torch.tensor([2**40 + 1]),
        torch.tensor([-60], dtype=torch.int8),
        torch.tensor([100], dtype=torch.uint8),
        torch.tensor(3.0),
        torch.zeros(0, 3),
    )
    inputs = (torch.ones(2), torch.ones(1), torch.tensor([True, False]), *typed)

    def function(passed, unused, flags, *typed):
        return (passed, passed, ~flags, *(tensor + tensor for tensor in typed))

    build(name, function, inputs).assert_agrees(inputs, rtol=0, atol=0)


@pytest.mark.parametrize("name", [PORTABLE, XNNPACK, IREE, ONNX, TVM, COREML, EAGER])
def test_a_toolchain_installed_from_its_wheels_can_be_cached(make_runner, name):
    assert fingerprint(make_runner(name)).for_cache is not None


@pytest.mark.parametrize("name", [PORTABLE, IREE, TVM, EAGER])
def test_strided_inputs_and_dynamic_sizes(build, name):
    def inputs(size):
        image = torch.randn(1, 2, 3, 4).to(memory_format=torch.channels_last)
        return torch.randn(size, 3), image, torch.randn(3, 4).t(), torch.randn(3).expand(2, 3)

    def function(rows, image, transposed, expanded):
        return rows.sum(1), image + image, transposed + transposed, expanded.sum(0)

    dynamic = ({0: torch.export.Dim("rows", max=16)}, None, None, None)
    build(name, function, inputs(4), dynamic=dynamic).assert_agrees(*map(inputs, (1, 16, 4)))


@pytest.mark.parametrize("name", [PORTABLE, XNNPACK, IREE, EAGER, INDUCTOR])
def test_state_starts_from_its_initial_value_in_every_instance(build, counter, name):
    inputs = (torch.ones(2),)
    recipe = "turbine-decompositions" if name == "iree-cpu" else None
    built = build(name, counter, inputs, recipe=recipe)
    built.assert_agrees(inputs, inputs, inputs)
    built.assert_agrees(inputs)


@pytest.mark.parametrize("name", [ONNX, TVM])
def test_dropped_state_is_noted_and_not_repaired(build, counter, name):
    built = build(name, counter, (torch.ones(2),))
    instance = built.load()
    assert instance(torch.ones(2))[0].tolist() == instance(torch.ones(2))[0].tolist() == [41, 5]
    assert "one call only" in built.notes


@pytest.mark.parametrize("name", [PORTABLE, IREE, TVM])
def test_a_refusal_names_every_culprit_and_no_bystander(build, name):
    def function(x):
        return x.sin(), x.lgamma(), x.cos(), torch.special.i0e(x)

    with pytest.raises(Unsupported) as raised:
        build(name, function, (torch.ones(3),))
    cause, nodes, *_ = str(raised.value).splitlines()
    assert "lgamma" in cause
    assert "special_i0e" in cause
    assert nodes == "FX nodes: lgamma, special_i0e"


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        pytest.param("executorch-portable", "aten.{}.default", marks=pytest.mark.executorch),
        pytest.param("iree-cpu", "torch.aten.{}", marks=pytest.mark.iree),
        pytest.param("tvm-llvm", "relax.{}", marks=pytest.mark.tvm),
    ],
)
def test_operators_are_recorded_with_the_outputs_they_feed(build, name, prefix):
    def function(x, y):
        shared = x.sin()
        return shared, y.cos(), shared.exp()

    built = build(name, function, (torch.ones(2), torch.ones(2)))
    feeds = {operator.name: operator.outputs for operator in built.operators}
    expected = {"sin": [0, 2], "cos": [1], "exp": [2]}
    assert feeds == {prefix.format(key): outputs for key, outputs in expected.items()}
    assert all(operator.delegated is None for operator in built.operators)


@pytest.mark.parametrize("name", [PORTABLE, IREE])
def test_torchao_runs_decomposed_and_says_so(build, quantised, name):
    inputs = (torch.randn(2, 64),)
    built = build(name, quantised, inputs, recipe="core-aten" if name == "iree-cpu" else None)
    built.assert_agrees(inputs, atol=0.02, rtol=0)
    assert "no integer kernel" in built.notes


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("iree-cpu", {"flags": ["O3"]}, "option flags"),
        ("tvm-llvm", {"target": "llvm -mcpu=znver3"}, "option target"),
        ("tvm-llvm", {"flags": ["fast"]}, "option flags"),
        ("executorch-coreml", {"precision": "int8"}, "Choose from: float16, float32"),
    ],
)
def test_a_bad_option_names_its_cure(make_runner, name, options, words):
    with pytest.raises(UsageError, match=words):
        make_runner(name, **options)


@pytest.mark.parametrize("name", [PORTABLE, XNNPACK, IREE, ONNX, TVM, EAGER])
def test_no_adapter_changes_an_input_itself(build, name):
    signalling = torch.tensor([0x7F800001, -(2**31), 1], dtype=torch.int32).view(torch.float32)
    inputs = (
        signalling,
        torch.tensor([0x7C01, 1], dtype=torch.int16).view(torch.float16),
        torch.tensor([2.0**100], dtype=torch.bfloat16),
        torch.tensor([200], dtype=torch.uint8),
        torch.tensor(2**40 + 1),
        torch.randn(3, 4).t(),
        torch.tensor([True, False]),
    )

    def bits():
        return [tensor.flatten().contiguous().view(torch.uint8).tolist() for tensor in inputs]

    before = bits()
    build(name, lambda *xs: (*(x + x for x in xs[:-1]), ~xs[-1]), inputs).load()(*inputs)
    assert bits() == before


def test_every_built_in_runner_opts_in_to_the_cache_itself():
    points = entry_points(group="runparity.runners")
    classes = [point.load() for point in points if point.module.startswith("runparity.")]
    assert classes
    assert [c.name for c in classes if not (c.needs_module or "cache_key" in vars(c))] == []


def test_describing_a_runner_imports_no_toolchain():
    script = """
import json, sys
from runparity.runners import executorch, iree, pytorch, tvm
for runner in (executorch.Xnnpack(), executorch.CoreML(), iree.IreeCpu(), iree.IreeOnnx(),
               tvm.TvmLlvm(), pytorch.Eager(), pytorch.Inductor()):
    json.dumps([runner.describe(), runner.unavailable(), runner.hardware()])
print(sorted({"torch", "numpy", "executorch", "iree", "tvm"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
