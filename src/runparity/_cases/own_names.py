"""Gives an export the names that the user's own would have. Some toolchains depend on them."""

import re
from collections.abc import Sequence
from typing import Any

from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec

from runparity._cases.programs import graphs

_STACK = "nn_module_stack"


def restore_names(program: ExportedProgram, held_at: str, inputs: Sequence[str]) -> None:
    """`held_at` is the path of the user's module in the one that was exported."""
    prefix = f"{held_at}."
    nodes = program.graph.find_nodes(op="placeholder")
    taken = {node.name for node in program.graph.nodes}
    wishes, renamed = iter(inputs), {}
    for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
        wish = next(wishes) if spec.kind == InputKind.USER_INPUT else _weight_name(spec, prefix)
        while wish != node.name and wish in taken:
            wish += "_"
        taken.add(wish)
        renamed[node.name] = node.name = node.target = wish
    for each in (*program.graph_signature.input_specs, *program.graph_signature.output_specs):
        each.target = each.target and each.target.removeprefix(prefix)
    for argument in {id(a): a for a in _arguments(program)}.values():
        argument.name = renamed.get(argument.name, argument.name)
    for stored in (program.state_dict, program.constants):
        tensors = {path.removeprefix(prefix): tensor for path, tensor in stored.items()}
        stored.clear()
        stored.update(tensors)
    _restore_module_paths(program, held_at)
    program.graph_module.recompile()


def has_plain_names(program: ExportedProgram) -> bool:
    """Whether every name makes an identifier of its own, so that no toolchain could mind it."""
    specs = program.graph_signature.input_specs
    names = [(spec.target or spec.arg.name).replace(".", "_") for spec in specs]
    is_plain = all(re.fullmatch(r"[a-z][a-z0-9_]*", name) for name in names)
    return is_plain and len(set(names)) == len(names)


def _weight_name(spec: InputSpec, prefix: str) -> str:
    """Export spells `model.fc.weight` as `p_model_fc_weight`."""
    kind, _, path = spec.arg.name.partition("_")
    if not (spec.target or "").startswith(prefix):
        return spec.arg.name
    return f"{kind}_{path[len(prefix) :]}"


def _arguments(program: ExportedProgram) -> list[Any]:
    signature = program.graph_signature
    return [spec.arg for spec in (*signature.input_specs, *signature.output_specs)]


def _restore_module_paths(program: ExportedProgram, held_at: str) -> None:
    def own(path: str) -> str | None:
        """None for what is not the user's."""
        if path == held_at:
            return ""
        return path.removeprefix(f"{held_at}.") if path.startswith(f"{held_at}.") else None

    for node in (node for graph in graphs(program) for node in graph.nodes):
        if stack := node.meta.get(_STACK):
            entries = ((key, own(path), kind) for key, (path, kind) in stack.items())
            kept = {key: (path, kind) for key, path, kind in entries if path is not None}
            node.meta[_STACK] = kept or dict([next(iter(stack.items()))])
    root, *others = program.module_call_graph
    # Guards on dynamic sizes refer to the inputs by the names that they were traced with.
    if root.signature is not None and not program.range_constraints:
        root.signature.forward_arg_names = list(map(str, program.graph_signature.user_inputs))
    for entry in others:
        entry.fqn = own(entry.fqn) or ""
    program.module_call_graph[1:] = [entry for entry in others if entry.fqn]
