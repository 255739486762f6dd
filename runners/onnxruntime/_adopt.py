"""Reads an .onnx file that somebody else built."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import onnx
from onnx import TensorProto, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from runparity import Artifact, Contents, Misfit, Port

from ._files import OPTIMISATIONS

_DROPOUT = (
    "it was exported in training mode, with dropout. ONNX Runtime may optimise that away, but "
    "another runtime would give random answers"
)
_HALVES = {TensorProto.BFLOAT16: "bfloat16", TensorProto.FLOAT16: "float16"}
_NARROW = re.compile(r"(?:U?INT|FLOAT)([248])(?:E.*)?")
_ROUNDS_ACTIVATIONS = re.compile(r"QuantizeLinear|DynamicQuantize.*|Q[A-Z].*|.*Integer.*")
_HOLDS_WEIGHTS = re.compile(rf"{_ROUNDS_ACTIVATIONS.pattern}|DequantizeLinear|.*NBits|.*Quantized")
# With this `accuracy_level`, MatMulNBits rounds its activations to int8.
_INT8_LEVEL = 4


def read(artifact: Artifact) -> tuple[Contents, str | None]:
    """Also give the half-precision type in which it computes or keeps its weights, if any."""
    graph = _graph(artifact.path)
    if not graph.output:
        raise ValueError("it has no graph")
    weights = list(weight_files(artifact, graph).values())
    stored = {tensor.name: tensor for tensor in _tensors(graph)}
    nodes = [node for each in _graphs(graph) for node in each.node]
    scaled = {
        node.input[0] if node.op_type == "DequantizeLinear" else node.output[0]: node
        for node in graph.node
        if node.op_type in ("QuantizeLinear", "DequantizeLinear")
    }
    inputs, outputs = (
        [_port(value, scaled.get(value.name), stored) for value in side]
        for side in ([value for value in graph.input if value.name not in stored], graph.output)
    )
    contents = Contents(
        artifact.choose_method([graph.name], graph.name),
        inputs,
        outputs,
        next(iter(weights), None),
        more_weights=weights[1:],
        bits=min((bits for node in nodes for bits in _bits(node, stored)), default=0),
        block=_block(nodes),
        quantises_activations=any(map(_rounds_activations, nodes)),
        optimisations=[OPTIMISATIONS],
        notes=[_DROPOUT] if any(_drops_out(node, stored, nodes) for node in nodes) else [],
    )
    types = {tensor.data_type for tensor in stored.values()}
    types |= {_attribute(node, "to") for node in nodes if node.op_type == "Cast"}
    types |= {value.type.tensor_type.elem_type for value in graph.input}
    return contents, next((name for kind, name in _HALVES.items() if kind in types), None)


def weight_files(artifact: Artifact, graph: Any = None) -> dict[str, Path]:
    """Its separate weights, by the paths by which it refers to them."""
    external = filter(uses_external_data, _tensors(graph or _graph(artifact.path)))
    locations = sorted({str(ExternalDataInfo(tensor).location) for tensor in external})
    files = {location: artifact.path.parent / location for location in locations}
    if artifact.weights and len(files) == 1:
        files = dict.fromkeys(files, artifact.weights)
    for location, file in files.items():
        if PurePath(location).is_absolute() or ".." in PurePath(location).parts:
            raise Misfit(f"its weights are outside its folder, in {location}. Save it again.")
        if not file.is_file():
            raise Misfit(f"its weights are in {location}, which is missing. Put that beside it.")
    return files


def _graph(path: Path) -> Any:
    return onnx.load(path, "protobuf", load_external_data=False).graph


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("g"):
            yield from _graphs(attribute.g)


def _tensors(graph: Any) -> Iterator[Any]:
    for each in _graphs(graph):
        yield from each.initializer
        attributes = (attribute for node in each.node for attribute in node.attribute)
        yield from (attribute.t for attribute in attributes if attribute.HasField("t"))


def _attribute(node: Any, name: str) -> int:
    return next((int(each.i) for each in node.attribute if each.name == name), 0)


def _bits(node: Any, stored: dict[str, Any]) -> Iterator[int]:
    if node.op_type == "MatMulBnb4":
        yield 4
    elif _HOLDS_WEIGHTS.fullmatch(node.op_type):
        types = (stored[name].data_type for name in node.input if name in stored)
        found = (_NARROW.fullmatch(TensorProto.DataType.Name(kind)) for kind in types)
        yield from (_attribute(node, "bits") or int(match[1]) for match in found if match)


def _block(nodes: list[Any]) -> int:
    """Only MatMulNBits is sure to have its blocks along the axis that is summed."""
    quantised = [node for node in nodes if _HOLDS_WEIGHTS.fullmatch(node.op_type)]
    if any(node.op_type != "MatMulNBits" for node in quantised):
        return 0
    return max((_attribute(node, "block_size") for node in quantised), default=0)


def _drops_out(node: Any, stored: dict[str, Any], nodes: list[Any]) -> bool:
    if node.op_type != "Dropout" or len(node.input) < 3:
        return False
    made = (
        n.attribute[0].t for n in nodes if n.op_type == "Constant" and node.input[2] in n.output
    )
    is_training = next(made, stored.get(node.input[2]))
    return is_training is not None and bool(numpy_helper.to_array(is_training))


def _rounds_activations(node: Any) -> bool:
    is_rounding = bool(_ROUNDS_ACTIVATIONS.fullmatch(node.op_type))
    return is_rounding or _attribute(node, "accuracy_level") == _INT8_LEVEL


def _port(value: Any, quantiser: Any, stored: dict[str, Any]) -> Port:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        raise Misfit(f"{value.name} is no tensor. Export it with tensors only.")
    dims = tensor.shape.dim
    # Some tools write a size that varies as -1, or as 0.
    sizes = [size.dim_value if size.dim_value > 0 else None for size in dims]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    shape = sizes if tensor.HasField("shape") else None
    port = Port(value.name, dtype, shape, [size.dim_param for size in dims])
    if not (quantiser and all(name in stored for name in quantiser.input[1:])):
        return port
    scale, *zero = (
        numpy_helper.to_array(stored[n]).astype(float).ravel() for n in quantiser.input[1:]
    )
    return port._replace(scale=scale.tolist(), offset=(-scale * zero[0]).tolist() if zero else ())
