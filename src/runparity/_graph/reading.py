"""From a case to its graph."""

import functools
import linecache
import operator
import re
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.proxy import TracerBase

from runparity._api.cases import Case
from runparity._base.errors import UsageError
from runparity._base.torch_internals import pytree, range_of
from runparity._cases import flatten
from runparity._cases.export import export
from runparity._graph.graph import Bounds, Branch, Graph, Origin, Ref, Sample, Step, Weight
from runparity._graph.namespace import Namespace

_KINDS = {"PARAMETER": "parameter", "BUFFER": "buffer", "CONSTANT_TENSOR": "constant"}
_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TORCH = Path(torch.__file__).parent
# The private packages of runparity.
_CORE = str(Path(__file__).parents[1] / "_")
_HARNESS = f"{flatten.__name__}.{flatten.Flat.__name__}"
# Export puts these back by itself.
_CHECKS = ("aten._assert_tensor_metadata.default",)


def read_graph(
    case: Case,
    arguments: flatten.Arguments,
    vectors: Sequence[flatten.FlatVector],
    *,
    strict: bool = False,
    location: str = "",
) -> Graph:
    """`vectors` become the samples. `location` is the case's, as FILE:LINE."""
    example = arguments.flatten(case.example, case.dynamic_shapes is not None)
    # Export keeps only the frames of methods named `forward`, which loses functions' lines.
    with mock.patch.object(TracerBase, "_filter_traceback_frames", _users_frame):
        program = export(case, arguments, example.calls[0], strict=strict)
    return graph_of(program, vectors, location)


def graph_of(
    program: ExportedProgram, vectors: Sequence[flatten.FlatVector], location: str = ""
) -> Graph:
    """The graph of a functional program ends with the writes to its buffers."""
    reader = _Reader(program, location)
    inputs, weights = reader.placeholders()
    steps, returns = reader.body(program.graph_module, [*map(Ref, reader.names)])
    samples = tuple(Sample.of(vector, inputs) for vector in vectors)
    positions = enumerate(program.graph_signature.output_specs)
    outputs = tuple(returns[i].name for i, spec in positions if spec.kind.name == "USER_OUTPUT")
    specs = zip(program.graph_signature.input_specs, reader.names, strict=True)
    buffers = {spec.target: Ref(name) for spec, name in specs}
    for value, spec in zip(returns, program.graph_signature.output_specs, strict=True):
        if spec.kind.name == "BUFFER_MUTATION":
            buffer, copy = buffers[spec.target], torch.ops.aten.copy_.default
            steps.append(Step(f"{buffer.name}_write", copy, (buffer, value), {}, ()))
    used = {*outputs, *(name for step in steps for name in step.reads)}
    weights = {name: weight for name, weight in weights.items() if name in used}
    return Graph(tuple(steps), outputs, weights, samples, frozenset(reader.scalars), reader.dynamic)


def _is_users(file: str) -> bool:
    return not (file.startswith(("<", _CORE)) or Path(file).is_relative_to(_TORCH))


def _users_frame(_: object, frames: traceback.StackSummary) -> traceback.StackSummary:
    for frame in reversed(frames):
        if frame.filename == flatten.__file__:
            break
        if _is_users(frame.filename):
            return traceback.StackSummary.from_list([frame])
    return traceback.StackSummary()


class _Reader:
    """`location` is that of the case, which stands in where no line of the user's makes a call."""

    def __init__(self, program: ExportedProgram, location: str) -> None:
        self._program, self._location = program, location
        self._names = Namespace()
        self.names: list[str] = []
        self.scalars: set[str] = set()
        self.dynamic: dict[str, Bounds] = {}

    def placeholders(self) -> tuple[list[str], dict[str, Weight]]:
        program, inputs, weights = self._program, [], {}
        stored: dict[Any, Any] = {**program.state_dict, **program.constants}
        nodes = program.graph.find_nodes(op="placeholder")
        for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
            self.names.append(name := self._name(node))
            if spec.kind.name == "USER_INPUT":
                inputs.append(name)
            elif spec.kind.name in _KINDS:
                weights[name] = Weight(stored[spec.target].detach(), _KINDS[spec.kind.name])
            else:
                raise UsageError(
                    f"the graph takes {node.name}, which is no tensor, so it cannot be taken "
                    "apart. Write a case for the part of the model that does without it."
                )
        return inputs, weights

    def body(self, module: GraphModule, inputs: Sequence[Any]) -> tuple[list[Step], Any]:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        steps: list[Step] = []
        for node in module.graph.nodes:
            if node.op == "get_attr":
                values[node] = operator.attrgetter(node.target)(module)
            elif node.op == "call_function" and node not in values:
                steps += self._steps(node, values)
        return steps, _plain(module.graph.output_node().args[0], values)

    def _steps(self, node: Node, values: dict[Node, Any]) -> Iterator[Step]:
        args, kwargs = _plain(node.args, values), _plain(node.kwargs, values)
        parts = [user for user in node.users if user.target is operator.getitem]
        picks: dict[Node, Any] = {part: part.args[1] for part in parts}
        if (wrapped := _wrapped(node, args)) is not None:
            steps, returns = self.body(wrapped[0], wrapped[1:])
            values.update({part: returns[index] for part, index in picks.items()})
            yield from steps
            return
        if str(node.target) in _CHECKS:
            return
        value = node.meta.get("val")
        if unpacks := isinstance(value, tuple | list):
            results = [""] * len(value)
            for part, index in picks.items():
                results[index] = results[index] or self._name(part, f"{node.name}_{index}")
                values[part] = Ref(results[index])
        else:
            results = [self._name(node)] if value is not None or node.users else []
            values[node] = Ref(results[0]) if results else None
        args = pytree.tree_map_only(GraphModule, functools.partial(self._branch, node), args)
        name = results[0] if results and not unpacks else self._names.fresh(node.name)
        yield Step(name, node.target, args, kwargs, tuple(results), unpacks, self._origin(node))

    def _branch(self, caller: Node, module: GraphModule) -> Branch:
        inputs = [self._names.fresh("a") for _ in module.graph.find_nodes(op="placeholder")]
        steps, returns = self.body(module, [*map(Ref, inputs)])
        return Branch(
            self._names.fresh(f"{caller.name}_branch"), tuple(inputs), tuple(steps), returns
        )

    def _name(self, node: Node, wish: str = "") -> str:
        name, value = self._names.fresh(wish or node.name), node.meta.get("val")
        if not isinstance(value, torch.Tensor):
            self.scalars.add(name)
        elif bounds := dict(self._bounds(value)):
            self.dynamic[name] = bounds
        return name

    def _bounds(self, value: torch.Tensor) -> Iterator[tuple[int, tuple[int, int | None]]]:
        ranges = self._program.range_constraints
        for axis, size in enumerate(value.shape):
            if isinstance(size, torch.SymInt) and (symbols := size.node.expr.free_symbols):
                span = range_of(size.node.expr, {s: ranges[s] for s in symbols if s in ranges})
                least = max(int(span.lower), 0) if span.lower.is_Integer else 0
                yield axis, (least, int(span.upper) if span.upper.is_Integer else None)

    def _origin(self, node: Node) -> Origin:
        stack = node.meta.get("nn_module_stack", {}).values()
        owned = [entry for entry in stack if not str(entry[1]).endswith(_HARNESS)]
        path, kind = owned[-1] if owned else ("", "")
        module = (path, str(kind).rpartition(".")[2])
        frames = _FRAME.findall(node.meta.get("stack_trace") or "")
        if frames := [frame for frame in frames if _is_users(frame[0])]:
            file, line = frames[-1]
            return Origin(*module, file, int(line), linecache.getline(file, int(line)).strip())
        file, _, line = self._location.rpartition(":")
        is_known = line.isdigit() and _is_users(file)
        return Origin(*module, file, int(line)) if is_known else Origin(*module)


def _wrapped(node: Node, args: Sequence[Any]) -> Sequence[Any] | None:
    """The graph and operands of a `with` block that changes nothing at inference."""
    name = getattr(node.target, "__name__", "")
    if name == "wrap_with_set_grad_enabled":
        return args[1:]
    return args[4:] if name == "wrap_with_autocast" and not args[2] else None


def _plain(argument: Any, values: dict[Node, Any]) -> Any:
    """With values for nodes, and ordinary containers for those of FX."""
    if isinstance(argument, dict):
        return {key: _plain(item, values) for key, item in argument.items()}
    if isinstance(argument, tuple | list):
        items = [_plain(item, values) for item in argument]
        return tuple(items) if isinstance(argument, tuple) else items
    return values[argument] if isinstance(argument, Node) else argument
