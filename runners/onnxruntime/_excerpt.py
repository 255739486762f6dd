"""Cuts a few nodes out of an ONNX file, as text that holds neither its weights nor its names."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from runparity import Excerpt, Unsupported
from runparity.kit import from_numpy

from ._graph import reads_of
from ._tap import Load, graph_for, run_piece

_CODE = """\
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnx.reference
import onnxruntime

PIECE = r'''
{text}
'''
WEIGHTS = {weights!r}


def prepared(arrays):
    model = onnx.parser.parse_model(PIECE)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(arrays[n], n) for n in WEIGHTS)
    return model, {{port.name: arrays[port.name] for port in model.graph.input}}


def run(arrays):
    model, feed = prepared(arrays)
    session = onnxruntime.InferenceSession(model.SerializeToString(), None, [{provider!r}])
    return session.run(None, feed)[0]


def reference(arrays):
    model, feed = prepared(arrays)
    return onnx.reference.ReferenceEvaluator(model).run(None, feed)[0]
"""


def excerpt(
    file: Path,
    load: Load,
    provider: tuple[str, Mapping[str, Any]],
    inputs: Sequence[torch.Tensor],
    known: Sequence[str],
    result: str,
) -> Excerpt:
    graph, given = graph_for(file, inputs)
    # A size may be read from a tensor far back, which would bring the whole model along.
    sizes = [node.output[0] for node in graph.nodes if node.op_type in ("Shape", "Size")]
    constants = [node.output[0] for node in graph.nodes if node.op_type == "Constant"]
    edge = {*known, *sizes, *given} - {result}
    nodes = graph.behind([result], edge)
    if any(each.HasField("g") for node in nodes for each in node.attribute):
        raise Unsupported("the piece has branches or loops")
    read = dict.fromkeys(name for node in nodes for name in reads_of(node))
    computed = [name for name in read if name in edge and name not in given]
    given |= run_piece(graph, load, computed, given) if computed else {}
    stored = {n: graph.constant(n) for n in read if n in graph.stored or n in constants}
    stored = {name: array for name, array in stored.items() if array is not None}
    weights = {name: array for name, array in stored.items() if _is_weight(array)}
    settings = {n: a for n, a in (stored | given).items() if n in {*stored, *sizes} - {*weights}}
    fed = {name: given[name] for name in read if name in given and name not in settings}
    piece = graph.piece([result], {**fed, **stored, **settings})
    del piece.graph.initializer[:]
    ports = [port for port in piece.graph.input if port.name in fed]
    del piece.graph.input[:]
    piece.graph.input.extend(ports)
    piece.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in settings.items())
    names = _rename(piece.graph)
    code = _CODE.format(
        text=onnx.printer.to_text(piece), weights=[names[n] for n in weights], provider=provider
    )
    arrays = ({names[n]: from_numpy(a) for n, a in side.items()} for side in (fed, weights))
    return Excerpt(code, [node.op_type for node in piece.graph.node], *arrays)


def _is_weight(array: Any) -> bool:
    """Not a shape, a mask or a single number."""
    return bool(array.size > 1 and array.dtype not in (np.int64, np.bool_))


def _rename(graph: Any) -> Mapping[str, str]:
    numbers = itertools.count()
    names: dict[str, str] = defaultdict(lambda: f"v{next(numbers)}", {"": ""})
    for value in (*graph.input, *graph.initializer):
        value.name = names[value.name]
    for node in graph.node:
        node.input[:], node.output[:] = (
            [names[n] for n in side] for side in (node.input, node.output)
        )
        for field in ("name", "doc_string", "metadata_props"):
            node.ClearField(field)
    graph.output[0].name = names[graph.output[0].name]
    return names
