"""An .onnx file. The numbers are those of the fields in onnx.proto."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from ._converted import Converted, Node, Value, as_inventory, mapped
from ._dialect import Inventory
from ._protobuf import count, first_text, number, texts, within

_GRAPH, _FUNCTION_NODES = 7, (25, 7)
_NODES, _INITIALISERS, _DECLARED = 1, 5, (11, 12, 13)
_INPUTS, _OUTPUTS, _TYPE, _ATTRIBUTES = 1, 2, 4, 5
_NAME, _INTEGER, _STRING, _TENSOR, _SUBGRAPH = 1, 3, 4, 5, 6
_DIMS, _DATA_TYPE, _TENSOR_NAME, _TENSOR_TYPE = 1, 2, 8, (2, 1)
_DTYPES = {1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64"}
_DTYPES |= {9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16"}
# A file need not give the types of its inner values. Other operators keep their operand's.
_RESULTS = {
    **dict.fromkeys(("Shape", "Size", "ArgMax", "ArgMin", "NonZero"), "int64"),
    **dict.fromkeys(("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"), "bool"),
    **dict.fromkeys(("IsNaN", "IsInf"), "bool"),
    **dict.fromkeys(("MatMulInteger", "ConvInteger"), "int32"),
    **dict.fromkeys(("QuantizeLinear", "DynamicQuantizeLinear"), "uint8"),
    "DequantizeLinear": "float32",
}
_OWN_MEANINGS = {"Max": "maximum", "Min": "minimum", "Sum": "add", "Trilu": "triu"}


class Onnx(Converted):
    title = "an .onnx"

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        if path.suffix.lower() != ".onnx" or path.is_dir():
            return None
        with mapped(path, "a whole ONNX model") as model:
            nodes = [n for graph in within(model, _GRAPH) for n in _in(graph, defaultdict(Value))]
            local: dict[str, Value] = defaultdict(Value)
            nodes += [n for node in within(model, *_FUNCTION_NODES) for n in _of(node, local)]
        return as_inventory("onnx", nodes, "onnxruntime-cpu")


def _in(graph: memoryview, values: dict[str, Value]) -> Iterator[Node]:
    for declared in (each for field in _DECLARED for each in within(graph, field)):
        value = values[first_text(declared, _NAME)]
        value.dtype = _DTYPES.get(number(declared, *_TENSOR_TYPE, 1), "")
        value.rank = len([*within(declared, *_TENSOR_TYPE, 2, 1)])
    for tensor in within(graph, _INITIALISERS):
        dtype = _DTYPES.get(number(tensor, _DATA_TYPE), "")
        values[first_text(tensor, _TENSOR_NAME)] = Value(dtype, count(tensor, _DIMS), True)
    for node in within(graph, _NODES):
        yield from _of(node, values)


def _of(node: memoryview, values: dict[str, Value]) -> Iterator[Node]:
    name = first_text(node, _TYPE)
    inputs, outputs = ([values[n] for n in texts(node, side) if n] for side in (_INPUTS, _OUTPUTS))
    given = {first_text(each, _NAME): each for each in within(node, _ATTRIBUTES)}
    absent = memoryview(b"")
    mode, form = (first_text(given.get(key, absent), _STRING) for key in ("mode", "approximate"))
    stated = number(given.get("to", absent), _INTEGER)
    stated = stated or number(given.get("value", absent), _TENSOR, _DATA_TYPE)
    for value in outputs[:1]:
        value.dtype = value.dtype or _DTYPES.get(stated) or _RESULTS.get(name, "")
    options = ["approximate=tanh"] if form == "tanh" else []
    options += ["groups"] if number(given.get("group", absent), _INTEGER) > 1 else []
    aten = _OWN_MEANINGS.get(name, "")
    if name == "Resize":
        aten = {"linear": "resize_bilinear", "cubic": "upsample_bicubic2d"}.get(
            mode, "resize_nearest"
        )
    yield Node(name, inputs, outputs, options, aten)
    for graph in within(node, _ATTRIBUTES, _SUBGRAPH):
        yield from _in(graph, values)
