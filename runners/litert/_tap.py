"""Runs a .tflite with the results of its operators as further outputs of its graph.

The interpreter's own option for that would split the delegate at every operator.
"""

import json
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from ai_edge_litert import schema_py_generated as schema

from runparity import CannotExecute, InnerTensor
from runparity.kit import from_numpy, grid_for

from ._runtime import CALL, MODEL, opened

_OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_KINDS = schema.TensorType
_SHOWN = (_KINDS.FLOAT32, _KINDS.FLOAT16, _KINDS.INT8, _KINDS.UINT8, _KINDS.INT16)
# Where a subgraph's table of fields has its outputs.
_OUTPUTS_FIELD = 8


def tap(
    folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
) -> list[torch.Tensor]:
    data, about = bytearray((folder / MODEL).read_bytes()), json.loads((folder / CALL).read_text())
    model = schema.Model.GetRootAs(data)
    signatures = map(model.SignatureDefs, range(model.SignatureDefsLength()))
    numbers = {each.SignatureKey().decode(): each.SubgraphIndex() for each in signatures}
    graph = model.Subgraphs(number := numbers.get(about["signature"], 0))
    told = _told(model, graph)
    given, own = _listed(graph.InputsAsNumpy()), _listed(graph.OutputsAsNumpy())
    shown = [i for i in told if graph.Tensors(i).Type() in _SHOWN and i not in given]
    tapped = folder / "tapped.tflite"
    tapped.write_bytes(_with_outputs(data, graph, list(dict.fromkeys([*own, *shown]))))
    interpreter, instance = opened(tapped, about)
    outputs = instance(*inputs)
    fed = dict(zip(given, inputs, strict=True))
    for index, tensor in told.items():
        if graph.Tensors(index).Type() in _SHOWN:
            array = fed[index].numpy() if index in fed else interpreter.get_tensor(index, number)
            grid = _grid(graph.Tensors(index), array)
            tensor = tensor._replace(values=from_numpy(array), grid=grid)
        keep(tensor)
    return outputs


def _told(model: Any, graph: Any) -> dict[int, InnerTensor]:
    """The tensors that depend on the inputs, by index and in order."""
    found = {index: InnerTensor(str(index)) for index in _listed(graph.InputsAsNumpy())}
    for place, operator in enumerate(map(graph.Operators, range(graph.OperatorsLength()))):
        code = model.OperatorCodes(operator.OpcodeIndex())
        kind = _OPERATORS.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "")
        reads = [str(index) for index in _listed(operator.InputsAsNumpy()) if index in found]
        is_convolution = kind in ("CONV_2D", "DEPTHWISE_CONV_2D")
        about = graph.Tensors(operator.Inputs(1)).Quantization() if is_convolution else None
        is_by_channel = bool(about and about.ScaleLength() > 1)
        for index in _listed(operator.OutputsAsNumpy()) if reads else ():
            found[index] = InnerTensor(
                str(index), reads, None, None, f"{place}: {kind}", is_by_channel
            )
    return found


def _with_outputs(data: bytearray, graph: Any, outputs: Sequence[int]) -> bytes:
    """The new list goes at the end, so that weights which lie outside the flatbuffer stay put."""
    field = graph._tab.Pos + graph._tab.Offset(_OUTPUTS_FIELD)
    end = len(data) + -len(data) % 4
    if end >= 2**31:
        raise CannotExecute("a .tflite of over 2 GiB cannot be tapped")
    vector = struct.pack(f"<I{len(outputs)}i", len(outputs), *outputs)
    patched = data.ljust(end, b"\0") + vector
    struct.pack_into("<I", patched, field, end - field)
    return bytes(patched)


def _grid(tensor: Any, array: Any) -> Any:
    about = tensor.Quantization()
    if array.dtype.kind == "f" or not (about and about.ScaleLength()):
        return None
    return grid_for(
        array, about.ScaleAsNumpy(), about.ZeroPointAsNumpy(), about.QuantizedDimension()
    )


def _listed(indices: Any) -> list[int]:
    """The generated reader gives 0 for a list that is left out."""
    return [] if isinstance(indices, int) else indices.tolist()
