"""Runs an ONNX file piece by piece, with the results of its nodes as further outputs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from runparity import Grid, InnerTensor
from runparity.kit import from_numpy, grid_for, to_numpy

from ._graph import Graph, attribute, reads_of

Load = Callable[[Path], Callable[..., Sequence[torch.Tensor]]]

# The results of one piece should take about so much memory, however deep the model is.
_PIECE_BYTES = 2**27
_FEWEST_RESULTS, _MOST_RESULTS = 16, 400
# A range that follows its input cuts nothing off. A code this far out stands for that.
_UNBOUNDED = 4096
# Where an operator that gives codes takes their scale. Its zero point comes next.
_SCALE_AT = {
    "QuantizeLinear": 1,
    "QLinearConcat": 0,
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), 6),
    **dict.fromkeys(("QGemm", "QLinearWhere"), 7),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearSoftmax"), 3),
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu"), 3),
}


def tap(
    file: Path, load: Load, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
) -> list[torch.Tensor]:
    graph, known = graph_for(file, inputs)
    order = [name for node in graph.nodes for name in node.output if name in graph.varying]
    waiting = [name for name in order if _is_shown(graph, name)]
    waiting += [name for name in graph.outputs if name not in {*waiting, *known}]
    untold, grids, count = [*graph.inputs, *order], _Grids(graph, known), _FEWEST_RESULTS
    while waiting:
        # A node's results stay together, or it would run twice.
        last = graph.producers.get(waiting[:count][-1])
        while count < len(waiting) and last and graph.producers.get(waiting[count]) is last:
            count += 1
        wanted, waiting = waiting[:count], waiting[count:]
        known |= run_piece(graph, load, wanted, known)
        told = untold.index(wanted[-1]) + 1 if waiting and wanted[-1] in untold else len(untold)
        for name in untold[:told]:
            keep(_told(graph, name, known.get(name), grids))
        del untold[:told]
        size = sum(known[name].nbytes for name in wanted) / len(wanted)
        count = int(np.clip(_PIECE_BYTES / (size + 1), _FEWEST_RESULTS, _MOST_RESULTS))
        needed = {name for node in graph.behind(waiting, known) for name in reads_of(node)}
        for name in known.keys() - needed - {*graph.outputs}:
            del known[name]
    return [from_numpy(known[name]) for name in graph.outputs]


def graph_for(file: Path, inputs: Sequence[torch.Tensor]) -> tuple[Graph, dict[str, Any]]:
    """With its inputs by name. A merged decoder is one If, on an input, around two whole models."""
    graph = Graph(file)
    known = dict(zip(graph.inputs, map(to_numpy, inputs), strict=True))
    for node in [node for node in graph.nodes if node.op_type == "If"]:
        cast = graph.producers.get(node.input[0])
        condition = cast.input[0] if cast and cast.op_type == "Cast" else node.input[0]
        if condition in known:
            graph.take_branch(node, bool(known[condition].item()))
    return graph, known


def run_piece(
    graph: Graph, load: Load, wanted: Sequence[str], known: Mapping[str, Any]
) -> dict[str, Any]:
    # Beside the file, so that it finds separate weights.
    piece, spare = graph.piece(wanted, known), graph.folder / "piece.onnx"
    onnx.save(piece, spare)
    try:
        results = load(spare)(*(from_numpy(known[value.name]) for value in piece.graph.input))
    finally:
        spare.unlink()
    return dict(zip(wanted, map(to_numpy, results), strict=True))


def _is_shown(graph: Graph, name: str) -> bool:
    """Not the floats around a quantised operator, so that it still runs on its integer kernel."""
    node = graph.producers[name]
    if name in graph.outputs:
        return True
    if not graph.readers[name] or node.op_type == "DequantizeLinear":
        return False
    is_container = any(word in node.op_type for word in ("Sequence", "Optional"))
    if is_container and node.op_type not in ("SequenceAt", "ConcatFromSequence"):
        return False
    source = graph.producers.get(node.input[0]) if node.op_type == "Cast" else node
    is_unscaled = source is not None and source.op_type in ("MatMulInteger", "ConvInteger")
    return not (is_unscaled or _is_only_quantised(graph, name))


def _is_only_quantised(graph: Graph, name: str) -> bool:
    return bool(graph.readers[name]) and all(
        node.op_type == "QuantizeLinear"
        or (node.op_type in ("Relu", "Clip") and _is_only_quantised(graph, node.output[0]))
        for node in graph.readers[name]
    )


def _told(graph: Graph, name: str, array: Any, grids: "_Grids") -> InnerTensor:
    node = graph.producers.get(name)
    # A tensor's shape carries none of its values.
    reads = reads_of(node) if node and node.op_type not in ("Shape", "Size") else []
    told = InnerTensor(name, reads)
    if node:
        told = told._replace(node=node.name, is_by_channel=_is_by_channel(graph, node))
    if array is None:
        return told
    return told._replace(values=from_numpy(array), grid=grids.of(name, array))


def _is_by_channel(graph: Graph, node: Any) -> bool:
    scale = graph.constant(node.input[4]) if node.op_type == "QLinearConv" else None
    weights = graph.producers.get(node.input[1]) if node.op_type == "Conv" else None
    if weights and weights.op_type == "DequantizeLinear" and attribute(weights, "axis", 1) == 0:
        scale = graph.constant(weights.input[1])
    return scale is not None and scale.size > 1


class _Grids:
    def __init__(self, graph: Graph, known: Mapping[str, Any]) -> None:
        self._graph, self._known = graph, known
        self._found: dict[str, Grid | None] = {}

    def of(self, name: str, codes: Any) -> Grid | None:
        if codes.dtype.kind in "iu" and codes.itemsize <= 2:
            self._found[name] = self._grid(name, codes)
        return self._found.get(name)

    def _grid(self, name: str, codes: Any) -> Grid | None:
        """What its reader takes the codes for, or else what their writer meant."""
        node = self._graph.producers.get(name)
        for reader in self._graph.readers[name]:
            if reader.op_type == "DequantizeLinear" and reader.input[0] == name:
                return self._read(reader, reader.input[1:], codes)
        if node is None:
            return None
        if node.op_type == "DynamicQuantizeLinear":
            grid = self._read(node, node.output[1:], codes) if name == node.output[0] else None
            return grid and grid._replace(lowest=-_UNBOUNDED, highest=_UNBOUNDED)
        if node.op_type in _SCALE_AT:
            return self._read(node, node.input[_SCALE_AT[node.op_type] :][:2], codes)
        moved = self._found.get(node.input[0]) if node.input else None
        return moved if moved and torch.as_tensor(moved.scale).numel() == 1 else None

    def _read(self, node: Any, names: Sequence[str], codes: Any) -> Grid | None:
        arrays = [self._known.get(name, self._graph.constant(name)) for name in names if name]
        if any(array is None or array.ndim > 1 for array in arrays):
            return None
        return grid_for(codes, arrays[0], [*arrays, 0][1], attribute(node, "axis", 1))
