"""From an exported program to an .mlpackage, by coremltools' documented path."""

import io
import re
import shutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import coremltools as ct
import numpy as np
import torch
from torch.export import ExportedProgram

from runparity import Unsupported

from ._boundary import output_examples

_REFUSAL = re.compile(
    r"not (yet |currently )?(supported|implemented|handled)|unsupported|(does not|only) supports?"
    r"|is only supported|expects tensor or scalar of dtype from type domain",
    re.IGNORECASE,
)
# The functions of coremltools that know what is being converted, and the variable that holds it.
_CULPRIT_VARIABLES = {
    "_extract_inputs_from_exir_program": "node",
    "_construct_ct_tensor_type_from_torch": "name",
    "from_exir_node": "node",
    "convert_single_node": "node",
    "_add_const": "name",
    "apply_pipeline": "pass_name",
}
_PROGRESS_BAR = re.compile(r"(\r(Converting PyTorch Frontend|Running MIL)[^\r\n]*)+\n?")


class ConversionError(Exception):
    """coremltools failed, in words that are no refusal."""


def decompose(program: ExportedProgram, *, fully: bool) -> ExportedProgram:
    """coremltools takes only functional programs, which an empty table gives."""
    decomposed: ExportedProgram = program.run_decompositions(None if fully else {})
    return decomposed


def convert(program: ExportedProgram, package: Path, target: str, *, in_fp16: bool) -> None:
    # The converter widens fp16 arithmetic and narrows the outputs of its fp16 recipe, so the
    # type of those outputs is asked for. Any other is left to it, and a wrong one shows.
    asked = {torch.float16: np.float16, torch.float32: np.float32 if in_fp16 else None}
    asked[torch.float64] = asked[torch.float32]
    outputs = [ct.TensorType(dtype=asked.get(out.dtype)) for out in output_examples(program)]
    shutil.rmtree(package, ignore_errors=True)
    try:
        with _without_progress_bars():
            ct.convert(
                program,
                outputs=outputs,
                minimum_deployment_target=ct.target[target],
                compute_precision=ct.precision.FLOAT16 if in_fp16 else ct.precision.FLOAT32,
                package_dir=str(package),
                skip_model_load=True,
            )
    except MemoryError:
        raise
    except Exception as error:
        raise _explained(error, program) from error


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    printed = io.StringIO()
    try:
        with redirect_stderr(printed):
            yield
    finally:
        sys.stderr.write(_PROGRESS_BAR.sub("", printed.getvalue()))


def _explained(error: Exception, program: ExportedProgram) -> Exception:
    place = _place(error, program)
    if isinstance(error, KeyError) and error.args and isinstance(error.args[0], torch.dtype):
        return Unsupported(f"{place}coremltools has no type for {error.args[0]}")
    text = " ".join(str(error).split())
    if isinstance(error, NotImplementedError) or _is_refusal(error, text):
        return Unsupported(f"{place}{text}")
    return ConversionError(f"{place}{type(error).__name__}: {text}")


def _is_refusal(error: Exception, text: str) -> bool:
    if isinstance(error, TypeError):
        # Python's own "unsupported operand" is a slip of the converter, not a refusal.
        return "unsupported ScalarType" in text
    return _REFUSAL.search(text) is not None


def _place(error: Exception, program: ExportedProgram) -> str:
    """Name the node or the pass at fault. coremltools' exceptions do not, but its frames do."""
    nodes = {node.name: node for node in program.graph.nodes}
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        variable = _CULPRIT_VARIABLES.get(frame.f_code.co_name, "")
        culprit = frame.f_locals.get(variable)
        name = getattr(culprit, "name", culprit)
        if variable == "pass_name":
            return f"pass {name}: "
        if name in nodes:
            return f"{_describe(nodes[name])}: "
    return ""


def _describe(node: torch.fx.Node) -> str:
    if node.op == "placeholder":
        return f"input {node.name}"
    # Decomposing renames nodes; the caller knows the one that this came from.
    origin = next(iter(node.meta.get("from_node", ())), node)
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    return f"{node.target} at node {origin.name}" if is_operator else f"node {origin.name}"
