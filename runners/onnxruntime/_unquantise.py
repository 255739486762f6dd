"""Rewrites a quantised ONNX file as if ONNX Runtime's quantiser had excluded some of its nodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ._graph import Graph, attribute, reads_of
from ._tap import Load, run_piece

_QUANTISE, _DEQUANTISE = "QuantizeLinear", "DequantizeLinear"
_INTEGER = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}
# The quantiser gives these the codes of their input, if that has any.
_PASSING = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "MaxPool", "Resize", "Split")
# A weight of the model that is further than this from the file's, as a share of it, is another.
_SAME_WEIGHT = 0.5


def unquantise(file: Path, load: Load, names: Sequence[str], weights: Sequence[Any]) -> list[str]:
    """Return the nodes that were changed, under the names that they had before quantising."""
    if not names:
        return []
    rewriter = _Rewriter(Graph(file), load, set(names), weights)
    changed = rewriter.rewrite()
    onnx.save(rewriter.model(), file)
    return changed


class _Rewriter:
    def __init__(self, graph: Graph, load: Load, names: set[str], weights: Sequence[Any]) -> None:
        self._graph, self._load, self._weights = graph, load, weights
        self._chosen = [node for node in graph.nodes if node.name in names]
        self._names = names

    def rewrite(self) -> list[str]:
        changed = []
        for node in self._chosen:
            if node.op_type in _INTEGER and self._dynamic(node):
                changed.append(node.name.removesuffix("_quant"))
            elif node.op_type == "MatMulNBits" and self._packed(node):
                changed.append(node.name.rpartition("_Q")[0] or node.name)
            elif self._table(node) or self._is_between_quantisers(node):
                changed.append(node.name)
        for node in [node for node in self._graph.nodes if self._is_unwanted(node)]:
            self._bypass(node)
        for node in (node for node in self._chosen if node.name in changed):
            for name in node.input:
                self._restore(self._graph.producers.get(name))
        return changed

    def model(self) -> Any:
        graph, model = self._graph, self._graph.model
        nodes = graph.behind(graph.outputs, ())
        read = {name for node in nodes for name in reads_of(node)}
        stored = [tensor for name, tensor in graph.stored.items() if name in read]
        inputs = [value for value in model.graph.input if value.name in graph.inputs]
        return graph.with_graph(
            helper.make_graph(nodes, "main", inputs, model.graph.output, stored)
        )

    def _is_between_quantisers(self, node: Any) -> bool:
        sources = (self._graph.producers.get(name) for name in node.input)
        is_fed = any(source is not None and source.op_type == _DEQUANTISE for source in sources)
        return is_fed and node.op_type not in (_QUANTISE, _DEQUANTISE, "Shape", *_PASSING)

    def _is_unwanted(self, node: Any) -> bool:
        """A value stays quantised if a quantised node writes it or reads it."""
        if node.op_type != _QUANTISE or node.input[0] not in self._graph.varying:
            return False
        users = [*self._writers(node.input[0]), *self._readers(node.output[0])]
        quantised = [user for user in users if self._is_quantised(user)]
        return bool(quantised) and all(user.name in self._names for user in quantised)

    def _is_quantised(self, node: Any) -> bool:
        readers = self._graph.readers[node.output[0]]
        is_written = any(reader.op_type in (_QUANTISE, "Relu", "Clip") for reader in readers)
        return self._is_between_quantisers(node) and is_written

    def _writers(self, name: str) -> list[Any]:
        node = self._graph.producers.get(name)
        if node is not None and node.op_type in (_QUANTISE, _DEQUANTISE, *_PASSING):
            return self._writers(node.input[0])
        return [] if node is None else [node]

    def _readers(self, name: str) -> list[Any]:
        onward = (_QUANTISE, _DEQUANTISE, *_PASSING)
        return [
            user
            for node in self._graph.readers[name]
            for user in (self._readers(node.output[0]) if node.op_type in onward else [node])
        ]

    def _bypass(self, quantise: Any) -> None:
        """Where the codes begin at zero, the quantiser may have left out a ReLU or a ReLU6."""
        graph, source = self._graph, quantise.input[0]
        scale, zero = (graph.constant(name) for name in [*quantise.input, ""][1:3])
        ends = []
        if zero is not None and zero.size == 1 and zero == (codes := np.iinfo(zero.dtype)).min:
            top = scale * (codes.max - codes.min)
            ends = [0, 6] if np.isclose(top, 6, rtol=1e-3) else [0]
        names = [self._store(np.array(end, scale.dtype)) for end in ends]
        for node in graph.readers[quantise.output[0]]:
            if node.op_type == _DEQUANTISE:
                self._put(helper.make_node("Clip", [source, *names], [*node.output]))

    def _restore(self, dequantise: Any) -> None:
        if dequantise is None or dequantise.op_type != _DEQUANTISE:
            return
        stored = self._dequantised(dequantise.input, attribute(dequantise, "axis", 1))
        if stored is not None:
            self._put(
                helper.make_node("Identity", [self._store(self._own(stored))], dequantise.output)
            )

    def _dynamic(self, node: Any) -> bool:
        """The file has: quantise the input, multiply codes, cast, multiply by both scales."""
        graph = self._graph
        source = graph.producers.get(node.input[0])
        casts = graph.readers[node.output[0]]
        scalings = graph.readers[casts[0].output[0]] if casts else []
        if source is None or source.op_type != "DynamicQuantizeLinear" or len(scalings) != 1:
            return False
        both = graph.producers.get(scalings[0].input[1])
        scale = next((n for n in both.input if n not in graph.varying), "") if both else ""
        axis = 0 if node.op_type == "ConvInteger" else -1
        stored = self._dequantised([node.input[1], scale, *node.input[3:]], axis)
        if stored is None:
            return False
        operands = [source.input[0], self._store(self._own(stored))]
        plain = helper.make_node(_INTEGER[node.op_type], operands, scalings[0].output)
        plain.attribute.extend(node.attribute)
        self._put(plain)
        return True

    def _packed(self, node: Any) -> bool:
        """The runtime unpacks its weights, as the product with an identity."""
        if any(node.input[4:]):
            return False
        identity = np.eye(attribute(node, "K", 0), dtype=self._graph.constant(node.input[2]).dtype)
        stored = run_piece(self._graph, self._load, node.output, {node.input[0]: identity})[
            node.output[0]
        ]
        self._put(
            helper.make_node("MatMul", [node.input[0], self._store(self._own(stored))], node.output)
        )
        return True

    def _table(self, gather: Any) -> bool:
        readers = self._graph.readers[gather.output[0]]
        if gather.op_type != "Gather" or [node.op_type for node in readers] != [_DEQUANTISE]:
            return False
        stored = self._dequantised([gather.input[0], *readers[0].input[1:]], 0)
        if stored is not None:
            operands = [self._store(self._own(stored)), gather.input[1]]
            plain = helper.make_node("Gather", operands, readers[0].output)
            plain.attribute.extend(gather.attribute)
            self._put(plain)
        return stored is not None

    def _dequantised(self, names: Sequence[str], axis: int) -> Any:
        arrays = [self._graph.constant(name) for name in names]
        if any(array is None for array in arrays) or arrays[1].ndim > 1:
            return None
        codes, scale, zero = [*arrays, np.zeros(())][:3]
        shape = [-1 if n == axis % codes.ndim else 1 for n in range(codes.ndim)]
        return (
            codes.astype(scale.dtype) - zero.astype(scale.dtype).reshape(shape)
        ) * scale.reshape(shape)

    def _own(self, stored: Any) -> Any:
        """The model's weights that these were quantised from, or else these."""
        sized = [weight for weight in self._weights if weight.size == stored.size]
        forms = [form.reshape(stored.shape) for weight in sized for form in (weight, weight.T)]
        best = min(forms, key=lambda form: np.linalg.norm(form - stored), default=stored)
        is_same = np.linalg.norm(best - stored) < _SAME_WEIGHT * np.linalg.norm(best)
        return best.astype(stored.dtype) if is_same else stored

    def _store(self, array: Any) -> str:
        name = f"unquantised {len(self._graph.stored)}"
        self._graph.stored[name] = numpy_helper.from_array(np.asarray(array, order="C"), name)
        return name

    def _put(self, node: Any) -> None:
        self._graph.producers[node.output[0]] = node
