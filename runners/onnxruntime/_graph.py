"""An ONNX graph as a network of named values, from which pieces can be cut."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, inliner, numpy_helper


class Graph:
    """`nodes` are in an order in which they can run. `varying` values depend on the inputs."""

    def __init__(self, file: Path) -> None:
        model = onnx.load(file, "protobuf", load_external_data=False)
        self.model = inliner.inline_local_functions(model) if model.functions else model
        self.folder = file.parent
        self._connect()

    def _connect(self) -> None:
        graph = self.model.graph
        self.stored = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs = [value.name for value in graph.input if value.name not in self.stored]
        self.outputs = [value.name for value in graph.output]
        self.producers = {name: node for node in graph.node for name in node.output if name}
        self.nodes = self.behind([n for node in graph.node for n in node.output if n], ())
        self.readers: dict[str, list[Any]] = defaultdict(list)
        self.varying = set(self.inputs)
        for node in self.nodes:
            for name in reads_of(node):
                self.readers[name].append(node)
            if self.varying.intersection(reads_of(node)):
                self.varying.update(filter(None, node.output))

    def take_branch(self, node: Any, condition: bool) -> None:
        """Put the nodes of one branch in the place of an If, unless their names are taken."""
        branch, graph = (
            attribute(node, "then_branch" if condition else "else_branch", None),
            self.model.graph,
        )
        own = {name for inner in branch.node for name in inner.output if name}
        if own.isdisjoint({*self.producers, *self.stored} - {*node.output}):
            results = zip(branch.output, node.output, strict=True)
            links = [helper.make_node("Identity", [v.name], [n]) for v, n in results if v.name != n]
            graph.initializer.extend(branch.initializer)
            graph.node.extend([*branch.node, *links])
            graph.node.remove(node)
            self._connect()

    def behind(self, wanted: Iterable[str], known: Collection[str]) -> list[Any]:
        """The nodes that compute these values from known ones. Some tools leave theirs unsorted."""
        found: dict[int, Any] = {}
        seen, waiting = set(), [(name, False) for name in reversed([*wanted])]
        while waiting:
            name, is_ready = waiting.pop()
            if is_ready:
                found.setdefault(id(self.producers[name]), self.producers[name])
            elif name in self.producers and name not in known and name not in seen:
                seen.add(name)
                reads = reversed(reads_of(self.producers[name]))
                waiting += [(name, True), *((read, False) for read in reads)]
        return list(found.values())

    def piece(self, wanted: Sequence[str], known: Mapping[str, Any]) -> Any:
        """A model that gives the wanted values. It takes the known arrays that it needs."""
        nodes = self.behind(wanted, known)
        made = {name for node in nodes for name in node.output}
        read = dict.fromkeys([*(name for node in nodes for name in reads_of(node)), *wanted])
        inputs = [_declared(name, known[name]) for name in read if name in known.keys() - made]
        outputs = [onnx.ValueInfoProto(name=name) for name in wanted]
        stored = [self.stored[name] for name in read if name in self.stored]
        return self.with_graph(helper.make_graph(nodes, "piece", inputs, outputs, stored))

    def with_graph(self, graph: Any) -> Any:
        # Earlier versions want their weights listed as inputs.
        version = max(self.model.ir_version, 4)
        return helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=version)

    def constant(self, name: str) -> Any:
        """Its array, if the file stores it as it is."""
        node = self.producers.get(name)
        if node is not None and node.op_type == "Identity":
            return self.constant(node.input[0])
        if node is not None and node.op_type == "Constant" and node.attribute[0].name == "value":
            return numpy_helper.to_array(node.attribute[0].t)
        if name not in self.stored:
            return None
        # Reading separate weights would otherwise leave them in the graph.
        tensor = onnx.TensorProto()
        tensor.CopyFrom(self.stored[name])
        return numpy_helper.to_array(tensor, str(self.folder))


def reads_of(node: Any) -> list[str]:
    """Its inputs, and what its branches take from outside."""
    return list(dict.fromkeys(filter(None, [*node.input, *_captured(node)])))


def attribute(node: Any, name: str, default: Any) -> Any:
    found = (helper.get_attribute_value(each) for each in node.attribute if each.name == name)
    return next(found, default)


def _captured(node: Any) -> Iterator[str]:
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [*(name for inner in graph.node for name in reads_of(inner))]
        yield from (name for name in [*read, *(v.name for v in graph.output)] if name not in own)


def _declared(name: str, array: Any) -> Any:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )
