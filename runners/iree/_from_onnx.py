"""From an exported program, through ONNX, to MLIR in the ONNX dialect."""

import tempfile
from pathlib import Path
from typing import Any

import torch
from iree.compiler.tools.import_onnx import __main__ as import_onnx
from torch.export import ExportedProgram

from runparity import LoweredOp

from .. import _programs
from .._dataflow import dependent_outputs
from .._failures import DECLINES, explained, label
from ._artifact import Source

_REFUSALS = rf"{DECLINES}|No ONNX function found"


def to_mlir(program: ExportedProgram, opset: int) -> Source:
    label(_programs.calls(program.graph_module))
    notes = []
    with explained(_REFUSALS), tempfile.TemporaryDirectory() as scratch:
        if quantisation := _programs.quantisation_decompositions(program):
            quantised, program = program, _programs.decompose(program, quantisation)
            notes += _programs.quantisation_notes(quantised, program)
        exported: Any = torch.onnx.export(program, dynamo=True, opset_version=opset, verbose=False)
        model, code = Path(scratch, "model.onnx"), Path(scratch, "model.mlir")
        exported.save(model)
        import_onnx.main(import_onnx.parse_arguments([str(model), "-o", str(code)]))
        text = code.read_bytes()
    if _programs.mutated_buffers(exported.exported_program):
        notes.append("ONNX holds buffers as constants: writes last for one call only")
    graph = exported.model.graph
    feeds = dependent_outputs([(node.inputs, node.outputs) for node in graph], graph.outputs)
    operators = [
        LoweredOp(f"onnx.{node.op_type}", outputs)
        for node, outputs in zip(graph, feeds, strict=True)
    ]
    return Source(text, graph.name, operators, notes)
