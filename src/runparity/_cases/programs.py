"""Questions about an exported program."""

from collections.abc import Iterator
from types import FunctionType
from typing import Any

import torch
from torch.export import ExportedProgram

from runparity._base.tensors import layout
from runparity._base.torch_internals import OpOverload, schema


def graphs(program: ExportedProgram) -> Iterator[torch.fx.Graph]:
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield module.graph


def operators(program: ExportedProgram) -> list[Any]:
    """The operators that the program calls, each once, in its branches and loops too."""
    targets = (node.target for graph in graphs(program) for node in graph.nodes)
    return list(dict.fromkeys(t for t in targets if isinstance(t, OpOverload)))


def has_state(program: ExportedProgram) -> bool:
    """Whether it writes to a buffer or an input."""

    def is_given(value: Any) -> bool:
        while getattr(getattr(value, "target", None), "is_view", False):
            value = value.args[0]
        return getattr(value, "op", "") == "placeholder"

    calls = (node for node in program.graph.nodes if isinstance(node.target, OpOverload))
    writes = (node for node in calls if schema(node.target).is_mutable)
    is_functional = bool(program.graph_signature.buffers_to_mutate)
    return is_functional or any(is_given(node.args[0]) for node in writes)


def graph_facts(program: ExportedProgram) -> Iterator[object]:
    """Symbols print under names that come from the inputs' names, so they repeat."""
    yield [(spec.kind.name, spec.target) for spec in program.graph_signature.input_specs]
    yield [(spec.kind.name, spec.target) for spec in program.graph_signature.output_specs]
    yield sorted((str(symbol), str(bounds)) for symbol, bounds in program.range_constraints.items())
    for graph in graphs(program):
        for node in graph.nodes:
            yield node.op, node.name, target_name(node.target), node.args, dict(node.kwargs)
            value = node.meta.get("val")
            if isinstance(value, torch.Tensor):
                yield value.dtype, str(value.shape), str(value.stride())
    yield [layout(tensor) for tensor in program.example_inputs[0]]


def target_name(target: object) -> str:
    """A function prints with its address, which differs between processes."""
    if isinstance(target, FunctionType):
        return f"{target.__module__}.{target.__qualname__}"
    return str(target)


def state_of(program: ExportedProgram) -> list[torch.Tensor]:
    """Parameters, buffers and constants, in the order of the graph's inputs."""
    stored = {**program.state_dict, **program.constants}
    values = (stored[spec.target] for spec in program.graph_signature.input_specs if spec.target)
    return [value for value in values if isinstance(value, torch.Tensor)]
