"""Reads and rewrites the graph that a .pte hands to XNNPACK."""

import functools
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import flatbuffers
from executorch.backends.xnnpack.serialization import xnnpack_graph_serialize as serialize
from executorch.exir._serialize._flatbuffer import _run_flatc

# The flags of a value that crosses the edge of the delegate.
IS_INPUT, IS_OUTPUT = 1, 2
_ALIGNMENT = 16
_NO_VALUE = 2**32 - 1


class XnnpackGraph:
    """`graph` may be changed. `tensors` and `quantisers` are its values', by their ids."""

    def __init__(self, blob: bytes) -> None:
        header = serialize.XNNHeader.from_bytes(blob[: serialize.XNNHeader.EXPECTED_LENGTH])
        packed = blob[header.flatbuffer_offset :][: header.flatbuffer_size]
        self._identifier = bytes(packed[4:8])
        self._constants = blob[header.constant_data_offset :][: header.constant_data_size]
        self.graph = _schema().XNNGraphT.InitFromPackedBuf(packed)
        self.tensors: dict[int, Any] = {}
        self.quantisers: dict[int, Any] = {}
        for value in (each.xvalueUnion for each in self.graph.xvalues or ()):
            tensor = getattr(value, "tensorValue", value)
            self.tensors[tensor.idOut] = tensor
            self.quantisers[tensor.idOut] = getattr(value, "quantParams", None)

    def nodes(self) -> Iterator[tuple[str, list[int], list[int]]]:
        """In order: its kind, and the ids of what it reads and of what it writes."""
        kinds = {
            number: name for name, number in vars(_schema().XNodeUnion).items() if name[0] == "X"
        }
        for node in self.graph.xnodes or ():
            kind = kinds[node.xnodeUnionType]
            ids = {k: v for k, v in vars(node.xnodeUnion).items() if k.endswith("Id")}
            if count := re.fullmatch(r"XNNConcatenate(\d)", kind):
                ids = {k: v for k, v in ids.items() if k <= f"input{count[1]}Id" or k == "outputId"}
            reads, writes = (
                [v for k, v in ids.items() if k.startswith("output") == side and v != _NO_VALUE]
                for side in (False, True)
            )
            yield kind.removeprefix("XNN"), reads, writes

    def to_bytes(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.graph.Pack(builder), self._identifier)
        packed = bytes(builder.Output())
        start = _aligned(serialize.XNNHeader.EXPECTED_LENGTH)
        end = start + _aligned(len(packed))
        header = serialize.XNNHeader(start, len(packed), end, len(self._constants)).to_bytes()
        return bytes((header.ljust(start, b"\0") + packed).ljust(end, b"\0") + self._constants)


def type_of(tensor: Any) -> str:
    """XNNPACK's name, such as fp32 or qint8."""
    names = (
        k for k, v in vars(_schema().XNNDatatype).items() if k[0] == "x" and v == tensor.datatype
    )
    return str(next(names)).removeprefix("xnn_datatype_")


@functools.cache
def _schema() -> Any:
    """The classes that flatc generates. Its JSON would round every scale to six decimals."""
    source = Path(serialize.__file__).with_name("schema.fbs")
    with tempfile.TemporaryDirectory() as folder:
        _run_flatc(["--python", "--gen-object-api", "--gen-onefile", "-o", folder, str(source)])
        code = Path(folder, "schema_generated.py").read_text()
    # It calls the makers of unions by names with other capitals than those that it defines.
    code = re.sub(r"\w+Creator(?=\()", lambda found: found[0].lower(), code)
    module = ModuleType("xnnpack_schema")
    exec(code, vars(module))
    return module


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
