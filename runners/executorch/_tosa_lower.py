"""From an exported program, through a .pte file, to the TOSA graphs in it."""

import json
from pathlib import Path
from typing import Any

from executorch import exir
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.schema import DelegateCall, Tensor
from torch.export import ExportedProgram

from runparity import Artifact, Contents, LoweredOp, Misfit, Unsupported
from runparity.kit import DECLINES, explained, failure, label, origins, programs

from ._adopt import port_of
from ._graphs import kernel_name, lowered_operators, operator_name
from ._lower import pack_inputs
from ._tosa_model import PLAN

_BACKEND = "TOSABackend"
_NO_CPU = "the reference model runs only what the TOSA delegate takes"


class _AllOrNothing(TOSAPartitioner):  # type: ignore[misc]
    """No CPU stands behind the reference model. The refusal comes before the slow passes."""

    def partition(self, exported_program: ExportedProgram) -> Any:
        result = super().partition(exported_program)
        nodes = programs.calls(result.tagged_exported_program.graph_module)
        if left := [n for n in nodes if operator_name(n) and "delegation_tag" not in n.meta]:
            names = ", ".join(sorted({str(operator_name(node)) for node in left}))
            raise failure(f"the TOSA delegate leaves {names}", refused=True, nodes=origins(left))
        return result


def warm_up(specification: str) -> None:
    programs.aten_decompositions()
    TOSAPartitioner(TosaCompileSpec(specification))


def lower(program: ExportedProgram, specification: str, folder: Path) -> list[LoweredOp]:
    label(programs.calls(program.graph_module))
    pack_inputs(program)
    if program.range_constraints:
        raise Unsupported("the reference model takes no dynamic sizes")
    with explained(rf"{DECLINES}|must be contiguous|0 in strides"):
        edge = exir.to_edge_transform_and_lower(
            program,
            partitioner=[_AllOrNothing(TosaCompileSpec(specification))],
            compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
        )
        operators = lowered_operators(edge.exported_program(), delegating=True)
        built = edge.to_executorch().executorch_program
    if problem := _obstacle(built.execution_plan[0]):
        raise Unsupported(problem)
    _unpack(built, built.execution_plan[0], folder)
    return operators


def read(artifact: Artifact) -> Contents:
    _, plan = _method(artifact)
    if problem := _obstacle(plan):
        raise Misfit(f"{problem}.")
    sides = ([port_of(plan.values[i].val) for i in side] for side in (plan.inputs, plan.outputs))
    return Contents(plan.name, next(sides), next(sides))


def adopt(artifact: Artifact, folder: Path) -> None:
    _unpack(*_method(artifact), folder)


def _method(artifact: Artifact) -> tuple[Any, Any]:
    built = deserialize_pte_binary(artifact.path.read_bytes()).program
    plans = {plan.name: plan for plan in built.execution_plan}
    return built, plans[artifact.choose_method(list(plans), "forward")]


def _obstacle(plan: Any) -> str:
    others = set(map(kernel_name, plan.operators))
    if others := others | {each.id for each in plan.delegates if each.id != _BACKEND}:
        return f"{_NO_CPU}, and not {', '.join(sorted(others))}"
    calls = [step.instr_args for step in plan.chains[0].instructions]
    if not calls or not all(isinstance(call, DelegateCall) for call in calls):
        return f"{_NO_CPU}, which is not the whole program"
    values = [plan.values[i].val for i in {*plan.outputs, *(i for c in calls for i in c.args)}]
    if not all(isinstance(value, Tensor) and not value.data_buffer_idx for value in values):
        return f"{_NO_CPU}, and no constants or buffers outside it"
    return ""


def _unpack(built: Any, plan: Any, folder: Path) -> None:
    for number, delegate in enumerate(plan.delegates):
        data = built.backend_delegate_data[delegate.processed.index].data
        (folder / f"{number}.tosa").write_bytes(data)
    calls = [step.instr_args for step in plan.chains[0].instructions]
    tensors = {
        index: [port_of(value.val).dtype, list(value.val.sizes), list(value.val.dim_order)]
        for index, value in enumerate(plan.values)
        if isinstance(value.val, Tensor)
    }
    steps = [[f"{call.delegate_index}.tosa", list(call.args)] for call in calls]
    facts = {"inputs": plan.inputs, "outputs": plan.outputs, "steps": steps, "tensors": tensors}
    (folder / PLAN).write_text(json.dumps(facts))
