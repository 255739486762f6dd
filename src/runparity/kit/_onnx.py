"""From an exported program to an ONNX file."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram

from runparity._api.runner import LoweredOp
from runparity.kit import programs
from runparity.kit._dataflow import dependent_outputs
from runparity.kit._failures import DECLINES, explained, label

_REFUSALS = rf"{DECLINES}|No ONNX function found"


class OnnxModel(NamedTuple):
    """`name` is the graph's. The file holds `mutated_buffers` as constants, losing their writes."""

    name: str
    operators: list[LoweredOp]
    notes: list[str]
    mutated_buffers: list[str]


def export_onnx(program: ExportedProgram, path: Path, opset: int | None = None) -> OnnxModel:
    """Write the program with torch.onnx, which needs onnx and onnxscript."""
    label(programs.calls(program.graph_module))
    notes = []
    with explained(_REFUSALS):
        if quantisation := programs.quantisation_decompositions(program):
            quantised, program = program, programs.decompose(program, quantisation)
            notes += programs.quantisation_notes(quantised, program)
        exported: Any = torch.onnx.export(program, dynamo=True, opset_version=opset, verbose=False)
        exported.save(path)
    if buffers := programs.mutated_buffers(exported.exported_program):
        notes.append("ONNX holds buffers as constants: writes last for one call only")
    graph = exported.model.graph
    feeds = dependent_outputs([(node.inputs, node.outputs) for node in graph], graph.outputs)
    operators = [
        LoweredOp(f"onnx.{node.op_type}", outputs)
        for node, outputs in zip(graph, feeds, strict=True)
    ]
    return OnnxModel(graph.name, operators, notes, buffers)
