"""From an exported program to MLIR in the torch dialect."""

import io
from typing import Any

import torch
from iree.compiler.extras.fx_importer import FxImporter
from iree.turbine import aot
from torch.export import ExportedProgram

from runparity import LoweredOp
from runparity.kit import DECLINES, dependent_outputs, explained, failure, label, origins, programs

from ._artifact import Source

_FUNCTION = "main"
_PLUMBING = ("torch.constant.", "torch.prim.", "torch.vtensor.")
_REFUSALS = rf"{DECLINES}|Could not map Torch dtype|Unknown conversion from"
# Turbine stores larger weights through NumPy, which has no bfloat16.
_INLINE_ELEMENTS = 1024


def to_mlir(program: ExportedProgram, recipe: str) -> Source:
    label(programs.calls(program.graph_module))
    notes = []
    with explained(_REFUSALS):
        if recipe == "as-exported":
            if _detach_out_of_place(program):
                notes.append("detach_, which export puts after a tensor literal, is read as detach")
            _refuse_in_place(program)
        else:
            core = programs.core_decompositions(program) if recipe == "core-aten" else {}
            # Turbine's table is kept throughout: IREE lowers no Core ATen batch norm.
            table = {**core, **aot.current_aot_decompositions()}
            exported, program = program, programs.decompose(program, table)
            notes += programs.quantisation_notes(exported, program)
        if _has_large_bfloat16(program) and not programs.mutated_buffers(program):
            importer = FxImporter()
            importer.import_frozen_program(program, func_name=_FUNCTION)
            module = importer.module_op
            notes.append("imported with FxImporter: Turbine cannot store bfloat16 weights")
        else:
            module = aot.export(program).mlir_module
        code = io.BytesIO()
        module.write_bytecode(code)
    return Source(code.getvalue(), _FUNCTION, _operators(module), notes)


def _detach_out_of_place(program: ExportedProgram) -> bool:
    """It touches no value, and would cost the program its first recipe. Say if any was found."""
    nodes = [n for n in programs.in_place_nodes(program) if str(n.target) == "aten.detach_.default"]
    for node in nodes:
        node.target = torch.ops.aten.detach.default
    return bool(nodes)


def _refuse_in_place(program: ExportedProgram) -> None:
    """Imported as they stand, writes to a view or a buffer would be lost."""
    if nodes := programs.in_place_nodes(program):
        names = ", ".join(sorted({str(node.target) for node in nodes}))
        cause = f"the importer takes only functional programs, and these write in place: {names}"
        raise failure(cause, refused=True, nodes=origins(nodes))


def _has_large_bfloat16(program: ExportedProgram) -> bool:
    return any(
        isinstance(weight, torch.Tensor)
        and weight.dtype == torch.bfloat16
        and weight.numel() > _INLINE_ELEMENTS
        for weight in (*program.state_dict.values(), *program.constants.values())
    )


def _operators(module: Any) -> list[LoweredOp]:
    function = next(
        op
        for op in module.regions[0].blocks[0].operations
        if op.operation.name == "func.func" and op.attributes["sym_name"].value == _FUNCTION
    )
    *body, end = (op.operation for op in function.regions[0].blocks[0].operations)
    feeds = dependent_outputs([(list(op.operands), list(op.results)) for op in body], end.operands)
    names = [op.attributes["name"].value if op.name == "torch.operator" else op.name for op in body]
    return [
        LoweredOp(name, outputs)
        for name, outputs in zip(names, feeds, strict=True)
        if name.startswith("torch.") and not name.startswith(_PLUMBING)
    ]
