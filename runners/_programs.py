"""Questions about an exported program, and PyTorch's documented ways of preparing one."""

from collections.abc import Iterator

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind


def operators(program: ExportedProgram) -> Iterator[torch._ops.OpOverload]:  # type: ignore[type-arg]
    """Yield every operator that the program calls, in its branches and loops too."""
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                if isinstance(node.target, torch._ops.OpOverload):
                    yield node.target


def mutates(program: ExportedProgram) -> bool:
    return any(operator._schema.is_mutable for operator in operators(program))


def user_output_positions(program: ExportedProgram) -> list[int]:
    specs = program.graph_signature.output_specs
    return [index for index, spec in enumerate(specs) if spec.kind == OutputKind.USER_OUTPUT]
