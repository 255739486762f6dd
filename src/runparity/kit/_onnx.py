"""From an exported program to an ONNX file."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram

from runparity._api.runner import LoweredOp, Unsupported
from runparity._base.torch_tables import keep_onnx_registry
from runparity.kit import programs
from runparity.kit._dataflow import dependent_outputs
from runparity.kit._failures import DECLINES, explained, label, labels_in

_REFUSALS = rf"{DECLINES}|No ONNX function found"
_TRACE = "pkg.torch.onnx.stack_trace"


class OnnxModel(NamedTuple):
    """`name` is the graph's. The file holds `mutated_buffers` as constants, losing their writes."""

    name: str
    operators: list[LoweredOp]
    notes: list[str]
    mutated_buffers: list[str]
    # For each ONNX node, the FX nodes that it came from.
    origins: dict[str, list[str]]


def warm_up_onnx() -> None:
    """The exporter's first call imports onnxscript, and builds its tables, which are then kept."""
    keep_onnx_registry()
    torch.onnx.export(torch.export.export(torch.nn.ReLU(), (torch.ones(1),)), verbose=False)


def export_onnx(
    program: ExportedProgram, path: Path, opset: int | None = None, *, optimise: bool = True
) -> OnnxModel:
    """Write the program with torch.onnx, which needs onnx and onnxscript."""
    label(programs.calls(program.graph_module))
    notes = []
    with explained(_REFUSALS):
        if quantisation := programs.quantisation_decompositions(program):
            quantised, program = program, programs.decompose(program, quantisation)
            notes += programs.quantisation_notes(quantised, program)
        exported: Any = torch.onnx.export(
            program, dynamo=True, opset_version=opset, optimize=optimise, verbose=False
        )
        exported.save(path)
    # The exporter only logs that it could not convert.
    if opset and (kept := exported.model.opset_imports.get("", opset)) != opset:
        raise Unsupported(f"torch.onnx cannot convert it to opset {opset}, and keeps opset {kept}")
    if buffers := programs.mutated_buffers(exported.exported_program):
        notes.append("ONNX holds buffers as constants: writes last for one call only")
    graph = exported.model.graph
    feeds = dependent_outputs([(node.inputs, node.outputs) for node in graph], graph.outputs)
    operators = [
        LoweredOp(f"onnx.{node.op_type}", outputs)
        for node, outputs in zip(graph, feeds, strict=True)
    ]
    traces = {node.name: node.metadata_props.get(_TRACE, "") for node in graph}
    origins = {name: labels_in(trace) for name, trace in traces.items()}
    return OnnxModel(graph.name, operators, notes, buffers, origins)
