"""Reads lowered graphs: what each delegate took, and where each instruction came from."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from executorch.exir.delegate import executorch_call_delegate
from executorch.exir.schema import DelegateCall, KernelCall
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from runparity import LoweredOp
from runparity.kit import dependent_outputs, origins
from runparity.kit.programs import calls, user_inputs, user_outputs
from runparity.kit.torch_internals import schema_if_any

_DELEGATE = "delegate"
# A step without a name only passes values on.
_Step = tuple[str | None, bool, list[Node], Node]


def operator_name(node: Node) -> str | None:
    """Spell an ATen or Edge operator as `aten.add.Tensor`; None for graph plumbing."""
    schema = schema_if_any(node.target)
    if schema is None:
        return None
    return f"{schema.name.replace('::', '.')}.{schema.overload_name or 'default'}"


def lowered_operators(program: ExportedProgram, *, delegating: bool) -> list[LoweredOp]:
    """List the operators, inside delegates too: one delegate may serve unrelated outputs."""
    steps = list(_steps(program.graph_module, delegated=False))
    feeds = dependent_outputs([(reads, [node]) for *_, reads, node in steps], user_outputs(program))
    return [
        LoweredOp(name, outputs, delegated if delegating else None)
        for (name, delegated, _, _), outputs in zip(steps, feeds, strict=True)
        if name
    ]


def kernel_name(operator: Any) -> str:
    """Spell an operator of a .pte file as the runtime's registry does."""
    return f"{operator.name}.{operator.overload}".rstrip(".")


def instruction_origins(built: Any) -> dict[int, list[str]]:
    """Name the exported nodes behind each instruction of an ExecutorchProgramManager."""
    plan = built.executorch_program.execution_plan[0]
    instructions: defaultdict[str, list[int]] = defaultdict(list)
    for index, instruction in enumerate(plan.chains[0].instructions):
        call = instruction.instr_args
        if isinstance(call, KernelCall):
            instructions[kernel_name(plan.operators[call.op_index]).replace("::", ".")] += [index]
        elif isinstance(call, DelegateCall):
            instructions[_DELEGATE] += [index]
    sources = defaultdict(list)
    for node in calls(built.exported_program().graph_module):
        if inner := _delegate_of(node):
            sources[_DELEGATE].append(origins(calls(inner.graph_module)))
        elif name := operator_name(node):
            sources[name].append(origins([node]))
    # Calls of one kernel are emitted in the graph's order, unless the emitter adds its own.
    return {
        index: names
        for name, indices in instructions.items()
        if len(indices) == len(sources[name])
        for index, names in zip(indices, sources[name], strict=True)
    }


def _delegate_of(node: Any) -> ExportedProgram | None:
    if not isinstance(node, Node) or node.target is not executorch_call_delegate:
        return None
    holder: Any = node.args[0]
    inner: ExportedProgram = getattr(node.graph.owning_module, holder.target).original_module
    return inner


def _steps(module: GraphModule, *, delegated: bool) -> Iterator[_Step]:
    for node in module.graph.nodes:
        if inner := _delegate_of(node):
            for argument, placeholder in zip(node.args[1:], user_inputs(inner), strict=False):
                yield None, True, [argument], placeholder
            yield from _steps(inner.graph_module, delegated=True)
            results = user_outputs(inner)
            for user in node.users:
                index: Any = user.args[1] if user.op == "call_function" else None
                exact = isinstance(index, int) and index < len(results)
                yield None, True, [results[index]] if exact else results, user
        elif node.op == "call_function":
            yield operator_name(node), delegated, node.all_input_nodes, node
        elif node.op == "get_attr":
            branch = getattr(module, node.target, None)
            if isinstance(branch, GraphModule):
                for name, taken, _, _ in _steps(branch, delegated=delegated):
                    yield name, taken, [], node
