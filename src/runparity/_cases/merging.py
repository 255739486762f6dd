"""Independent programs as one graph, with separate inputs and outputs."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export.graph_signature import (
    ExportGraphSignature,
    InputKind,
    InputSpec,
    OutputKind,
    OutputSpec,
    TensorArgument,
)

from runparity._base.torch_internals import FakeTensorMode, pytree

_INPUT_ORDER = (
    InputKind.PARAMETER,
    InputKind.BUFFER,
    InputKind.CONSTANT_TENSOR,
    InputKind.USER_INPUT,
)


def member_prefix(index: int) -> str:
    """Starts the name of each of a member's nodes, so that a toolchain's error points at it."""
    return f"m{index}_"


class SideBySide(torch.nn.Module):
    """The same as modules. Each takes so many of the inputs."""

    def __init__(self, members: Sequence[torch.nn.Module], counts: Sequence[int]) -> None:
        super().__init__()
        self.members, self.counts = torch.nn.ModuleList(members), list(counts)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs: list[torch.Tensor] = []
        for member, count in zip(self.members, self.counts, strict=True):
            outputs += member(*inputs[:count])
            inputs = inputs[count:]
        return tuple(outputs)


def merge(programs: Sequence[ExportedProgram]) -> ExportedProgram:
    """The programs must be static and flat: no branches, and no mutation."""
    graph = torch.fx.Graph()
    copies: dict[torch.fx.Node, torch.fx.Node] = {}
    input_specs, state, constants = _copy_inputs(programs, graph, copies)
    outputs: list[torch.fx.Node] = []
    for index, program in enumerate(programs):
        for node in program.graph.nodes:
            if node.op == "output":
                outputs += [copies[result] for result in node.args[0]]
            elif node.op != "placeholder":
                args, kwargs = torch.fx.map_arg((node.args, node.kwargs), copies.__getitem__)
                name = member_prefix(index) + node.name
                copies[node] = graph.create_node(node.op, node.target, args, kwargs, name)
                copies[node].meta = dict(node.meta)
    _share_fake_mode(graph)
    graph.output(tuple(outputs))
    output_specs = [
        OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(o.name), None) for o in outputs
    ]
    example = tuple(tensor for program in programs for tensor in program.example_inputs[0])
    call = ModuleCallSignature(
        inputs=[],
        outputs=[],
        in_spec=pytree.tree_structure((example, {})),
        out_spec=pytree.tree_structure(tuple(range(len(outputs)))),
    )
    return ExportedProgram(
        root=torch.fx.GraphModule(torch.nn.Module(), graph),
        graph=graph,
        graph_signature=ExportGraphSignature(input_specs, output_specs),
        state_dict=state,
        range_constraints={},
        module_call_graph=[ModuleCallEntry("", call)],
        example_inputs=(example, {}),
        constants=constants,
    )


def _share_fake_mode(graph: torch.fx.Graph) -> None:
    """Each export has its own mode of fake tensors, and a program may have only one."""
    # It imports SymPy, which a run that only replays does not need.
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    def remake(fake: torch.Tensor) -> torch.Tensor:
        made = torch.empty_strided(fake.shape, fake.stride(), dtype=fake.dtype)
        return made.requires_grad_(fake.requires_grad)

    with FakeTensorMode(shape_env=ShapeEnv()):
        for node in graph.nodes:
            node.meta["val"] = pytree.tree_map_only(torch.Tensor, remake, node.meta.get("val"))


def _copy_inputs(
    programs: Sequence[ExportedProgram],
    graph: torch.fx.Graph,
    copies: dict[torch.fx.Node, torch.fx.Node],
) -> tuple[list[InputSpec], dict[str, Any], dict[str, Any]]:
    inputs = [
        (index, program, node, spec)
        for index, program in enumerate(programs)
        for node, spec in zip(
            program.graph.nodes, program.graph_signature.input_specs, strict=False
        )
    ]
    specs: list[InputSpec] = []
    state: dict[str, Any] = {}
    constants: dict[str, Any] = {}
    for index, program, node, spec in sorted(inputs, key=lambda i: _INPUT_ORDER.index(i[3].kind)):
        copy = copies[node] = graph.placeholder(member_prefix(index) + node.name)
        copy.meta = dict(node.meta)
        target = spec.target and copy.name
        if spec.target in program.state_dict:
            state[copy.name] = program.state_dict[spec.target]
        elif spec.target:
            constants[copy.name] = program.constants[spec.target]
        specs.append(dataclasses.replace(spec, arg=TensorArgument(copy.name), target=target))
    return specs, state, constants
