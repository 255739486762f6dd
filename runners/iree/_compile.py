"""Runs iree-compile and reads its diagnostics."""

import hashlib
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from iree.compiler.tools.binaries import find_tool

from runparity.kit import DECLINES, failure, labels_in

from ._artifact import Source

# None of these changes the code that is generated.
_QUIET_AND_QUICK = (
    "--mlir-disable-threading",
    "--mlir-print-op-on-diagnostic=false",
    # The failed IR shows every operator that is left, where the error names one at most.
    "--mlir-print-ir-after-failure",
    "--mlir-print-debuginfo",
    "--mlir-print-local-scope",
    "--mlir-elide-elementsattrs-if-larger=8",
    "--mlir-elide-resource-strings-if-larger=8",
)
_DUMP = "// -----// IR Dump After "
_REFUSALS = rf"{DECLINES}|failed to legalize operation"
_TORCH_OPERATOR = re.compile(r'(?:= |^\s*)"?(torch\.(?:aten|prims)\.[\w.]+)')
_UNKNOWN_OPERATOR = re.compile(r'torch\.operator(?: |".*name = )"([\w.]+)"')
_MAX_LOG = 20_000

# A recipe that changes nothing in a refused program is refused without compiling it again.
_last_failure: dict[bytes, subprocess.CompletedProcess[bytes]] = {}


def build(source: Source, flags: Sequence[str], output: Path) -> None:
    """Compile in a subprocess, since LLVM's flags are global and its assertions abort."""
    key = hashlib.sha256(repr(flags).encode() + source.code).digest()
    command = [find_tool("iree-compile"), "-", *_QUIET_AND_QUICK, *flags, "-o", str(output)]
    process = _last_failure.get(key) or subprocess.run(
        command, input=source.code, capture_output=True, check=False
    )
    diagnostics, _, dump = process.stderr.decode(errors="replace").partition(_DUMP)
    sys.stderr.write(diagnostics[:_MAX_LOG])
    _last_failure.clear()
    if process.returncode < 0:
        died = subprocess.CalledProcessError(process.returncode, "iree-compile")
        words = re.search(r"Assertion .* failed|(?:LLVM ERROR|error): .*", diagnostics)
        raise failure(words[0] if words else "it gave no diagnostic", refused=False) from died
    if process.returncode:
        _last_failure[key] = process
        raise _explain(diagnostics, dump)


def _explain(diagnostics: str, dump: str) -> Exception:
    error = re.search(r"^(.*?)error: (.+)", f"{diagnostics}\n{dump}", re.MULTILINE)
    if not error:
        cause = diagnostics.strip().partition("\n")[0] or "iree-compile failed in silence"
        return failure(cause, refused=False, detail=diagnostics)
    # After the words may come the operation itself, whose numbering differs between programs.
    cause, nodes = error[2].partition(": %")[0], labels_in(error[1])
    refused = re.search(_REFUSALS, cause, re.IGNORECASE) is not None
    if refused and (left := _unlowered(dump, cause)):
        cause = f"failed to legalize {', '.join(sorted({name for name, _ in left}))}"
        nodes = [node for _, line in left for node in labels_in(line)]
    return failure(cause, refused=refused, nodes=nodes, detail=diagnostics)


def _unlowered(dump: str, cause: str) -> list[tuple[str, str]]:
    """Find the operators that have no lowering, each with its line of IR."""
    failed_pass = dump.partition("\n")[0]
    if "torch-finalizing-backend-type-conversion" in failed_pass.lower():
        patterns = [_TORCH_OPERATOR, _UNKNOWN_OPERATOR]
    elif "'torch.operator'" in cause and "onnx" not in failed_pass.lower():
        patterns = [_UNKNOWN_OPERATOR]
    else:
        return []
    return [
        (found[1], line)
        for line in dump.splitlines()
        for pattern in patterns
        if (found := pattern.search(line))
    ]
