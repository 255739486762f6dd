"""Whether a strict export could give a toolchain another program than the default one."""

from collections.abc import Iterator

import torch
from torch.export import ExportedProgram

from runparity._base.torch_internals import schema
from runparity._cases.programs import graphs, operators, state_of, target_name

# A strict export spells these out when they are given a factor.
_REWRITTEN = {"aten::addcdiv", "aten::addcdiv_", "aten::addcmul_", "aten::add_"}


def may_differ(program: ExportedProgram) -> bool:
    """The modes record nearly all calls alike. They differ in how they find the tensors that a
    module holds, the values that a branch captures, and what is known of a symbolic size.
    """
    return (
        bool(state_of(program) or program.range_constraints)
        or len(list(graphs(program))) > 1
        or any(schema(operator).name in _REWRITTEN for operator in operators(program))
    )


def is_same_graph(one: ExportedProgram, other: ExportedProgram) -> bool:
    """But for names, and for the order of the weights."""
    return list(_outline(one)) == list(_outline(other))


def _outline(program: ExportedProgram) -> Iterator[object]:
    kinds = {spec.arg.name: spec.kind.name for spec in program.graph_signature.input_specs}
    numbers: dict[torch.fx.Node, int] = {}

    def mention(node: torch.fx.Node) -> str:
        kind = kinds.get(node.name, "") if node.graph is program.graph else ""
        return f"{kind}%{numbers.setdefault(node, len(numbers))}"

    yield [spec.kind.name for spec in program.graph_signature.output_specs]
    yield sorted(map(str, program.range_constraints.values()))
    for graph in graphs(program):
        for node in graph.nodes:
            if node.op not in ("placeholder", "get_attr"):
                operands = torch.fx.map_arg((node.args, node.kwargs), mention)
                yield mention(node), target_name(node.target), repr(operands)
