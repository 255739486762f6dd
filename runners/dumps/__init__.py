"""Readers of the graphs that toolchains save or print, for `runparity coverage`.

They parse and never execute, and import no toolchain.
"""

from ._archive import ExportArchive
from ._dialect import Dialect
from ._fx import GraphLog
from ._mil import MilPackage, MilText
from ._mlir import Mlir
from ._onnx import Onnx
from ._openvino import OpenVinoIr
from ._pte import Pte
from ._tflite import TfLite
from ._tvmscript import TvmScript

# The first that recognises a file reads it. A graph log may quote the MIL of its delegates.
DIALECTS: tuple[Dialect, ...] = (
    ExportArchive(),
    MilPackage(),
    Onnx(),
    Pte(),
    TfLite(),
    OpenVinoIr(),
    GraphLog(),
    TvmScript(),
    Mlir(),
    MilText(),
)
