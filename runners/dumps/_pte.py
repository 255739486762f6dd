"""A .pte file, with the graphs that it hands to XNNPACK.

The numbers are the places of the fields in ExecuTorch's program.fbs and XNNPACK's schema.fbs.
"""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from ._converted import Converted, Node, Value, as_inventory, mapped
from ._dialect import Inventory
from ._flatbuffer import Table

_XNNPACK = "XnnpackBackend"
_RUNNERS = {_XNNPACK: "executorch-xnnpack", "CoreMLBackend": "executorch-coreml"}
_RUNNERS["TOSABackend"] = "executorch-tosa"
_PLANS, _INLINE_DATA, _SEGMENTS = 1, 3, 4
_VALUES, _CHAINS, _OPERATORS, _DELEGATES, _INSTRUCTIONS = 2, 5, 6, 7, 2
_KERNEL_CALL, _DELEGATE_CALL = 1, 2
_TENSOR, _STRING, _TENSOR_LISTS = 5, 6, (10, 11)
_SIZES, _DIM_ORDER, _BUFFER, _ALLOCATION = 2, 3, 5, 6
_CHANNELS_LAST = (0, 2, 3, 1)
# In the extended header of a .pte, and in the header of XNNPACK's data.
_SEGMENT_BASE_AT, _XNN_GRAPH_AT = 24, 10
_DTYPES = {0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32"}
_DTYPES |= {7: "float64", 11: "bool", 15: "bfloat16"}
_XNN_DTYPES = {1: "float32", 2: "float16", 3: "int8", 4: "uint8", 9: "int8", 14: "bfloat16"}
# XNodeUnion, in order, each with the fields of its inputs and then of its output.
_XNN_NODES = """
Add:0,1,2 FullyConnected:0,1,3 Softmax:0,1 Sigmoid:0,1 StaticTranspose:2,3 Clamp:0,1
Conv2d:15,16,18 Div:0,1,2 StaticResizeBilinear2D:2,3 StaticConstantPad:3,4 AvgPooling2d:10,11
Minimum:0,1,2 DepthwiseConv2d:15,16,18 MaxPooling2d:10,11 Multiply:0,1,2 Subtract:0,1,2 Floor:0,1
Convert:0,1 GlobalAvgPooling2d:0,1 StaticReshape:2,3 ArgMaxPooling2d:6,7 SquareRoot:0,1
Ceiling:0,1 Hardswish:0,1 LeakyReLU:1,2 Maximum:0,1,2 Negate:0,1 Square:0,1 ELU:1,2 Abs:0,1
PReLU:0,1,2 Concatenate2:1,2,5 Concatenate3:1,2,3,5 Concatenate4:1,2,3,4,5 StaticSlice:3,4
ScaledDotProductAttention:0,1,2,5 BatchMatrixMultiply:0,1,2 Concatenate5:1,2,3,4,7,5
ConvTranspose2d:15,16,18 ReciprocalSquareRoot:0,1 Log:0,1 Gelu:0,1 Tanh:0,1 Exp:0,1 Sin:0,1
Copy:0,1 Cos:0,1
"""
_XNN_KINDS = dict(enumerate(_XNN_NODES.split(), 1))


class Pte(Converted):
    title = "a .pte"

    def read(self, path: Path, text: str, recorded: Collection[str]) -> Inventory | None:
        if path.suffix.lower() != ".pte" or path.is_dir():
            return None
        with mapped(path, "what `write_to_file` writes") as data:
            if bytes(data[4:6]) != b"ET":
                raise ValueError("another format")
            plans = Table(data).tables(_PLANS)
            nodes = [node for plan in plans for node in _in(plan, data)]
            delegates = {each.text(0) for plan in plans for each in plan.tables(_DELEGATES)}
        runner = next((r for name, r in _RUNNERS.items() if name in delegates), "")
        notes = [
            f"The operators within {name} cannot be read. To count them, give the model."
            for name in sorted(delegates - {_XNNPACK})
        ]
        return as_inventory("executorch-pte", nodes, runner or "executorch-portable", notes)


def _in(plan: Table, data: memoryview) -> Iterator[Node]:
    held = [(each.number(0, "B"), _inner(each, 1)) for each in plan.tables(_VALUES)]
    tensors = {n: _tensor(table) for n, (kind, table) in enumerate(held) if kind == _TENSOR}
    operators, delegates = plan.tables(_OPERATORS), plan.tables(_DELEGATES)
    for step in (each for chain in plan.tables(_CHAINS) for each in chain.tables(_INSTRUCTIONS)):
        kind, call = step.number(0, "B"), _inner(step, 1)
        if kind == _DELEGATE_CALL:
            yield from _delegated(delegates[call.number(0)], data)
        elif kind == _KERNEL_CALL:
            arguments = call.numbers(1)
            places = [
                place
                for n in arguments
                for place in (held[n][1].numbers(0) if held[n][0] in _TENSOR_LISTS else [n])
                if place in tensors
            ]
            # The results come last: as the arguments `out`, and again as what is returned.
            last = arguments[-1]
            results = held[last][1].numbers(0) if held[last][0] in _TENSOR_LISTS else [last]
            operands = [place for place in places if place not in results] or places[:1]
            options = ["outside_delegate"]
            if operands and held[operands[0]][1].numbers(_DIM_ORDER, "B") == _CHANNELS_LAST:
                options.append("channels_last")
            if any(held[n][0] == _STRING and held[n][1].text(0) == "tanh" for n in arguments):
                options.append("approximate=tanh")
            name = operators[call.number(0)].text(0)
            aten = name.rpartition("::")[2].removesuffix("_copy")
            inputs, outputs = (
                [tensors[n] for n in side if n in tensors] for side in (operands, results)
            )
            yield Node(name, inputs, outputs, options, aten)


def _inner(table: Table, field: int) -> Table:
    if (found := table.table(field)) is None:
        raise ValueError("a table is missing")
    return found


def _tensor(table: Table) -> Value:
    is_constant = bool(table.number(_BUFFER)) and table.table(_ALLOCATION) is None
    return Value(_DTYPES.get(table.number(0, "b"), ""), len(table.numbers(_SIZES)), is_constant)


def _delegated(delegate: Table, data: memoryview) -> Iterator[Node]:
    if delegate.text(0) != _XNNPACK:
        yield Node(delegate.text(0), [], [])
        return
    program, reference = Table(data), _inner(delegate, 1)
    if reference.number(0, "b"):
        segment = program.tables(_SEGMENTS)[reference.number(1)]
        blob = data[struct.unpack_from("<Q", data, _SEGMENT_BASE_AT)[0] + segment.number(0, "Q") :]
    else:
        blob = program.tables(_INLINE_DATA)[reference.number(1)].raw(0)
    graph = Table(blob[struct.unpack_from("<I", blob, _XNN_GRAPH_AT)[0] :])
    values: dict[int, Value] = defaultdict(Value)
    for entry in graph.tables(2):
        is_quantised = entry.number(0, "B") == 2
        tensor = _inner(_inner(entry, 1), 0) if is_quantised else _inner(entry, 1)
        dtype = _XNN_DTYPES.get(tensor.number(0, "h"), "")
        values[tensor.number(6)] = Value(dtype, tensor.number(1), bool(tensor.number(3)))
    for node in graph.tables(1):
        kind = node.number(0, "B")
        name, _, fields = _XNN_KINDS.get(kind, f"Node{kind}").partition(":")
        ends = [values[_inner(node, 1).number(int(field))] for field in fields.split(",") if field]
        yield Node(f"XNN{name}", ends[:-1], ends[-1:], aten=name)
        if name != "Clamp" and node.table(3):
            yield Node("XNNClamp", ends[-1:], ends[-1:], aten="clamp")
