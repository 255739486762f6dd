"""Runs an IR with the results of its operators as further outputs."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runparity import Grid, InnerTensor

from ._library import ov
from ._runtime import core

_SOURCES = ("Parameter", "ReadValue")
# Between a FakeQuantize that gives codes and the floats that those stand for.
_DEQUANTISING = ("Convert", "Subtract", "Multiply")


def tap(
    file: Path,
    load: Callable[[Path], Callable[..., Sequence[torch.Tensor]]],
    inputs: Sequence[torch.Tensor],
    keep: Callable[[InnerTensor], None],
) -> Sequence[torch.Tensor]:
    model = core().read_model(file)
    nodes, count = _varying(model), len(model.outputs)
    varying = {_name(output) for node in nodes for output in node.outputs()}
    quantised, hidden = _quantised(nodes, varying)
    shown = [
        output
        for node in nodes
        for output in node.outputs()
        if output.get_element_type().is_real() and _name(output) not in hidden
        if _name(output) in quantised or not _is_fused_onwards(output, varying)
    ]
    grids = _grids(quantised)
    told = [
        InnerTensor(
            _name(output), _reads(node), None, None, node.get_friendly_name(), _is_by_channel(node)
        )
        for node in nodes
        for output in node.outputs()
    ]
    model.add_results([ov.op.Result(output) for output in shown])
    ov.save_model(model, tapped := file.with_name("tapped.xml"), compress_to_fp16=False)
    results = load(tapped)(*inputs)
    values = dict(zip(map(_name, shown), results[count:], strict=True))
    for tensor in told:
        value, grid = values.get(tensor.name), grids.get(tensor.name)
        if value is not None and grid:
            value = value.float() / grid.scale + grid.zero_point
        keep(tensor._replace(values=value, grid=grid))
    return results[:count]


def _varying(model: Any) -> list[Any]:
    """The operators whose results depend on the inputs, in order."""
    found: dict[str, Any] = {}
    for node in model.get_ordered_ops():
        is_fed = any(value.get_node().get_name() in found for value in node.input_values())
        if (is_fed or node.get_type_name() in _SOURCES) and node.get_type_name() != "Result":
            found[node.get_name()] = node
    return [node for node in found.values() if node.get_type_name() != "Assign"]


def _quantised(nodes: Sequence[Any], varying: set[str]) -> tuple[dict[str, Any], set[str]]:
    """The floats that lie on a grid, each with its range and levels, and the codes before them."""
    found = {}
    hidden: set[str] = set()
    for node in (node for node in nodes if node.get_type_name() == "FakeQuantize"):
        ends, last = node.input_values()[1:], node.output(0)
        if any(_name(end) in varying for end in ends):
            continue
        # A file from ONNX spells out the way back from the codes.
        if any(not each.output(0).get_element_type().is_real() for each in _readers(last)):
            for end in _dequantised(last, hidden):
                found[_name(end)] = ends[0], ends[1], node.get_levels()
        else:
            found[_name(last)] = ends[2], ends[3], node.get_levels()
    return found, hidden


def _dequantised(output: Any, passed: set[str]) -> list[Any]:
    if output.get_node().get_type_name() == "Multiply":
        return [output]
    passed.add(_name(output))
    onward = (node for node in _readers(output) if node.get_type_name() in _DEQUANTISING)
    return [end for node in onward for end in _dequantised(node.output(0), passed)]


def _grids(quantised: dict[str, Any]) -> dict[str, Grid]:
    if not quantised:
        return {}
    ends = [ov.op.Result(end) for *pair, _ in quantised.values() for end in pair]
    tensors = [ov.Tensor(end.get_element_type(), end.get_output_shape(0)) for end in ends]
    ov.Model(ends, [], []).evaluate(tensors, [])
    arrays = iter(torch.from_numpy(np.array(tensor.data, np.float32)) for tensor in tensors)
    found = {}
    for name, (*_, levels) in quantised.items():
        low, high = itertools.islice(arrays, 2)
        step = ((high - low) / (levels - 1)).where(high != low, 1e-30)
        found[name] = Grid(step, -low / step, 0, levels - 1)
    return found


def _is_fused_onwards(output: Any, varying: set[str]) -> bool:
    """Into its bias or its quantiser. Showing it would take an operator off its integer kernel."""
    readers = _readers(output)
    if len(readers) != 1:
        return bool(readers) and all(node.get_type_name() == "FakeQuantize" for node in readers)
    kind, operands = readers[0].get_type_name(), readers[0].input_values()
    if kind in ("Relu", "Clamp"):
        return _is_fused_onwards(readers[0].output(0), varying)
    is_product = any(
        word in output.get_node().get_type_name() for word in ("MatMul", "Convolution")
    )
    is_bias = kind == "Add" and any(_name(operand) not in varying for operand in operands)
    return kind == "FakeQuantize" or (is_product and is_bias)


def _is_by_channel(node: Any) -> bool:
    if node.get_type_name() not in ("Convolution", "GroupConvolution"):
        return False
    weights = node.input_value(1).get_node()
    while weights.get_type_name() in ("Reshape", "Convert"):
        weights = weights.input_value(0).get_node()
    if weights.get_type_name() != "Multiply":
        return False
    scale = weights.get_input_partial_shape(1)
    is_whole = scale.is_static and len(scale) == len(weights.get_input_partial_shape(0))
    return bool(is_whole and scale[0].get_length() > 1)


def _readers(output: Any) -> list[Any]:
    nodes = (each.get_node() for each in output.get_target_inputs())
    return [node for node in nodes if node.get_type_name() != "ShapeOf"]


def _reads(node: Any) -> list[str]:
    return [] if node.get_type_name() == "ShapeOf" else list(map(_name, node.input_values()))


def _name(output: Any) -> str:
    return f"{output.get_node().get_name()}:{output.get_index()}"
