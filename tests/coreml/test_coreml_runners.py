"""The conversion and the boundary, on the real coremltools."""

import sys

import numpy as np
import pytest
import torch
from runparity.runners.coreml import CoreMLSim, CoreMLSimFp16
from runparity.runners.coreml._boundary import _restore

from runparity import CannotExecute, Unsupported
from runparity._api.runner import read_facts

pytestmark = pytest.mark.coreml

T = torch.tensor


def test_types_and_ranks_cross_the_boundary(build):
    def function(long, short, flag, half, scalar, empty, unused):
        total = long + 1
        return total, total, short + short, ~flag, half * 2.5, scalar * 2, empty.sin(), half

    inputs = (
        T([7]),
        T([3]).short(),
        T([True, False]),
        T([2.0]).half(),
        T(1.5),
        torch.ones(0, 2),
        T([0.0]),
    )
    folder = build(CoreMLSim(), function, inputs)
    torch.testing.assert_close(CoreMLSim().load(folder)(*inputs), list(function(*inputs)))
    outputs = {op.name: op.outputs for op in read_facts(folder)[1]}
    assert (outputs["logical_not"], outputs["sin"]) == ([3], [6])


def test_what_the_boundary_loses_stays_lost(build):
    inputs = T([2**40 + 5]), T([1 + 2**-40], dtype=torch.float64)
    folder = build(CoreMLSim(), lambda long, double: (long + 1, double * 2), inputs)
    long, double = CoreMLSim().load(folder)(*inputs)
    assert (long.dtype, long.item()) == (torch.int64, 6)
    assert (double.dtype, double.item()) == (torch.float64, 2)


@pytest.mark.parametrize(
    ("array", "dtype"),
    [(np.int32([40000]), "int16"), (np.float32([2]), "bool"), (np.float32([3]), "int64")],
)
def test_restoring_a_type_never_repairs_an_answer(array, dtype):
    assert _restore(array, dtype, 1, CoreMLSim.boundary_dtypes).dtype == array.dtype


def test_a_defect_of_the_converter_shows(build):
    inputs = T([1.0]), T([10.0])
    folder = build(CoreMLSim(), lambda x, y: torch.add(x, y, alpha=3), inputs)
    assert CoreMLSim().load(folder)(*inputs)[0].item() == 11


def test_the_fp16_recipe_computes_in_fp16_and_returns_float32(build):
    inputs = (T([2048.0, 0.25]),)
    (result,) = CoreMLSimFp16().load(build(CoreMLSimFp16(), lambda x: x + 1, inputs))(*inputs)
    assert (result.dtype, result.tolist()) == (torch.float32, [2048, 1.25])


def test_state_starts_from_the_buffers_in_each_instance(build, counter):
    folder = build(CoreMLSim(), counter, (T([1.0]),))
    for _ in range(2):
        instance = CoreMLSim().load(folder)
        assert [instance(T([1.0]))[0].item() for _ in range(3)] == [106, 207, 408]
    assert "fp16" in read_facts(folder)[0][0]


def test_one_package_serves_the_sizes_in_its_range(build):
    shapes = (({0: torch.export.Dim("rows", min=2, max=8)},),)
    folder = build(CoreMLSim(), lambda x: x.flatten().cumsum(0), (torch.ones(3, 2),), shapes)
    instance = CoreMLSim().load(folder)
    assert [instance(torch.ones(rows, 2))[0][-1] for rows in (2, 8)] == [4, 16]
    with pytest.raises(CannotExecute, match="sizes 2 to 8"):
        instance(torch.ones(9, 2))


def test_a_transformer_layer_agrees_with_torch(build):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, activation="gelu").eval()
    inputs = (torch.randn(5, 2, 8),)
    (result,) = CoreMLSim().load(build(CoreMLSim(), layer, inputs))(*inputs)
    torch.testing.assert_close(result, layer(*inputs))


def test_the_second_recipe_takes_what_the_first_refuses(build, capfd):
    runner, inputs = CoreMLSim(), (T([1.0, 2.0]),)

    def function(x):
        return x.sin().deg2rad()

    with pytest.raises(
        Unsupported, match=r"no converter for aten\.deg2rad\.default at node deg2rad$"
    ):
        build(runner, function, inputs)
    runner.recipe = "decomposed"
    torch.testing.assert_close(
        runner.load(build(runner, function, inputs))(*inputs)[0], function(*inputs)
    )
    assert "Running MIL" not in capfd.readouterr().err


def test_a_type_that_core_ml_lacks_is_unsupported(build):
    with pytest.raises(Unsupported, match=r"no input of torch\.bfloat16: input inputs_1$"):
        build(CoreMLSim(), lambda x, y: (x + 1, y + 1), (T([1.0]), T([1.0]).bfloat16()))


def test_a_slip_of_the_converter_is_an_error_that_names_the_node(build, monkeypatch):
    from coremltools.converters.mil.frontend.torch.torch_op_registry import _TORCH_OPS_REGISTRY
    from runparity.runners.coreml._failures import ConversionError

    monkeypatch.setitem(_TORCH_OPS_REGISTRY.name_to_func_mapping, "cos", lambda *_: None + 1)
    with pytest.raises(ConversionError, match=r"^aten\.cos\.default at node cos: TypeError"):
        build(CoreMLSim(), lambda x: x.sin().cos(), (T([1.0]),))


def test_loading_needs_no_coremltools(build, monkeypatch):
    folder = build(CoreMLSim(), torch.neg, (T([1.0]),))
    for name in list(sys.modules):
        if name.startswith("runparity.runners.coreml."):
            monkeypatch.delitem(sys.modules, name)
        elif name.startswith("coremltools"):
            monkeypatch.setitem(sys.modules, name, None)
    assert CoreMLSim().load(folder)(T([1.0]))[0].item() == -1
