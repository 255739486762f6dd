"""What a finished .pte says of the graphs that it has handed to XNNPACK."""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from executorch.backends.xnnpack.serialization import xnnpack_graph_serialize as serialize
from executorch.exir._serialize._flatbuffer import _flatc_decompile

XNNPACK = "XnnpackBackend"
# flatc writes the bounds of a clamp so.
_NOT_JSON = re.compile(r": -?(?:inf|nan)\b")


class Delegated(NamedTuple):
    """XNNPACK's names for the types of its constants and of its other tensors."""

    weights: set[str]
    activations: set[str]
    # Of the constants that are stored outside the graphs.
    keys: set[str]


def delegated(program: Any, plan: Any) -> Delegated:
    found = Delegated(set(), set(), set())
    for graph in _graphs(program, plan):
        found.keys.update(
            filter(None, (each.get("named_key") for each in graph.get("constant_data", ())))
        )
        for value in (each["xvalue_union"] for each in graph.get("xvalues", ())):
            tensor = value.get("tensor_value", value)
            side = found.weights if tensor.get("constant_buffer_idx") else found.activations
            side.add(tensor.get("datatype", "").removeprefix("xnn_datatype_"))
    return found


def _graphs(program: Any, plan: Any) -> Iterator[dict[str, Any]]:
    header, schema = serialize.XNNHeader, Path(serialize.__file__).with_name("schema.fbs")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "graph.bin")
        for index in {each.processed.index for each in plan.delegates if each.id == XNNPACK}:
            data = program.backend_delegate_data[index].data
            place = header.from_bytes(data[: header.EXPECTED_LENGTH])
            file.write_bytes(data[place.flatbuffer_offset :][: place.flatbuffer_size])
            _flatc_decompile(folder, str(schema), str(file), ["--raw-binary"])
            yield json.loads(_NOT_JSON.sub(": null", file.with_suffix(".json").read_text()))
