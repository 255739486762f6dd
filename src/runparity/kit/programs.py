"""Questions about an exported program, and PyTorch's documented ways of preparing one."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import GraphModule, Node

from runparity._base.dtypes import spell_dtype
from runparity._base.torch_internals import OpOverload, schema

Decompositions = Mapping[Any, Callable[..., Any]]


def calls(module: GraphModule) -> Iterator[Node]:
    """Yield every node that calls something, in the graph's branches and loops too."""
    for part in module.modules():
        if isinstance(part, GraphModule):
            yield from (node for node in part.graph.nodes if node.op == "call_function")


def operators(program: ExportedProgram) -> Iterator[OpOverload]:
    """Yield every operator that the program calls, in its branches and loops too."""
    for node in calls(program.graph_module):
        if isinstance(node.target, OpOverload):
            yield node.target


def in_place_nodes(program: ExportedProgram) -> list[Node]:
    return [
        node
        for node in calls(program.graph_module)
        if isinstance(node.target, OpOverload) and schema(node.target).is_mutable
    ]


def mutates(program: ExportedProgram) -> bool:
    return bool(in_place_nodes(program))


def user_inputs(program: ExportedProgram) -> list[Node]:
    names = program.graph_signature.user_inputs
    return [node for node in program.graph.find_nodes(op="placeholder") if node.name in names]


def user_outputs(program: ExportedProgram) -> list[Node]:
    results: Any = program.graph.output_node().args[0]
    specs = zip(results, program.graph_signature.output_specs, strict=True)
    return [result for result, spec in specs if spec.kind == OutputKind.USER_OUTPUT]


def output_dtypes(program: ExportedProgram) -> list[str]:
    return [spell_dtype(node.meta["val"].dtype) for node in user_outputs(program)]


def mutated_buffers(program: ExportedProgram) -> list[str]:
    """Name the buffers that a functionalised program writes to."""
    return sorted(program.graph_signature.buffers_to_mutate.values())


def mutated_inputs(program: ExportedProgram) -> list[int]:
    """The positions of the inputs that a functionalised program writes to."""
    signature = program.graph_signature
    return [*map(signature.user_inputs.index, signature.user_inputs_to_mutate.values())]


@functools.cache
def aten_decompositions() -> Decompositions:
    """The table that leads to Core ATen. Building it costs as much as a small compile."""
    return _default_decompositions()


def core_decompositions(program: ExportedProgram) -> Decompositions:
    """PyTorch's default table. Only a fresh one knows libraries that were imported since."""
    if all(operator.namespace == "aten" for operator in operators(program)):
        return aten_decompositions()
    return _default_decompositions()


def quantisation_decompositions(program: ExportedProgram) -> Decompositions:
    """torchao's own definitions of its operators in ATen, if the program calls any."""
    if all(operator.namespace != "torchao" for operator in operators(program)):
        return {}
    return {op: rule for op, rule in _default_decompositions().items() if op.namespace == "torchao"}


def quantisation_notes(before: ExportedProgram, after: ExportedProgram) -> list[str]:
    had, has = (any(op.namespace == "torchao" for op in operators(p)) for p in (before, after))
    note = "torchao's operators are decomposed: no integer kernel is tested"
    return [note] if had and not has else []


def decompose(program: ExportedProgram, table: Decompositions) -> ExportedProgram:
    """Functionalise and decompose, skipping the slow retrace where it has nothing to do."""
    settled = all(_is_settled(node, table) for node in calls(program.graph_module))
    return program if settled else program.run_decompositions(dict(table))


def _is_settled(node: Node, table: Decompositions) -> bool:
    target = node.target
    if not node.users:
        return False
    if not isinstance(target, OpOverload):
        return getattr(target, "__name__", "") == "getitem"
    return (
        target.namespace == "aten"
        and torch.Tag.core in target.tags
        and target not in table
        and target not in aten_decompositions()
        and not target.is_view
        and not schema(target).is_mutable
    )


def _default_decompositions() -> Decompositions:
    return torch.export.default_decompositions().materialize()
