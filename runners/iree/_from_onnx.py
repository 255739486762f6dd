"""From an exported program, through ONNX, to MLIR in the ONNX dialect."""

import tempfile
from pathlib import Path

from iree.compiler.tools.import_onnx import __main__ as import_onnx
from torch.export import ExportedProgram

from runparity.kit import explained, export_onnx

from ._artifact import Source


def to_mlir(program: ExportedProgram, opset: int) -> Source:
    with tempfile.TemporaryDirectory() as scratch:
        file, code = Path(scratch, "model.onnx"), Path(scratch, "model.mlir")
        model = export_onnx(program, file, opset)
        with explained():
            import_onnx.main(import_onnx.parse_arguments([str(file), "-o", str(code)]))
            return Source(code.read_bytes(), model.name, model.operators, model.notes)
