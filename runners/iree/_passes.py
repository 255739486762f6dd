"""Watching IREE's passes up to code generation, and leaving some out. Only triage does either."""

import re
import subprocess
from collections.abc import Collection, Sequence

from iree.compiler.tools.binaries import find_tool

from runparity import Pass

from ._artifact import Source

# The flag that turns each off, or turns off what it does beyond lowering.
_SWITCHES = {
    "iree-global-opt-decompose-concat": "--iree-opt-outer-dim-concat",
    "iree-global-opt-generalize-linalg-named-ops": "--iree-opt-generalize-matmul",
    "iree-global-opt-propagate-linalg-transpose": "--iree-global-opt-propagate-transposes",
    "iree-util-hoist-into-globals": "--iree-opt-const-expr-hoisting",
    "iree-consteval-jit-globals": "--iree-opt-const-eval",
    "iree-dispatch-creation-fuse-multi-use-elementwise-producer": (
        "--iree-dispatch-creation-fuse-multi-use"
    ),
    "iree-dispatch-creation-form-dispatch-regions": (
        "--iree-dispatch-creation-enable-aggressive-fusion"
    ),
}
_DUMPING = (
    "--compile-to=stream",
    "--mlir-disable-threading",
    "--mlir-print-ir-after-all",
    "--mlir-elide-elementsattrs-if-larger=8",
    "--mlir-elide-resource-strings-if-larger=8",
)
_HEADING = re.compile(
    rb"^// -----// IR Dump After \S+?(?: Failed)?(?: \(|: )([\w-]+)", re.MULTILINE
)


def without(names: Collection[str], flags: Sequence[str]) -> list[str]:
    off = [_SWITCHES[name] for name in names]
    kept = [flag for flag in flags if flag.partition("=")[0] not in off]
    return [*kept, *(f"{flag}=false" for flag in off)]


def watched(source: Source, flags: Sequence[str]) -> list[Pass]:
    every, changing = (
        _dumped(source, flags),
        _dumped(source, [*flags, "--mlir-print-ir-after-change"]),
    )
    passes = [*((name, False) for name in every), *((name, True) for name in changing)]
    return [Pass(name, changed, name in _SWITCHES) for name, changed in passes]


def _dumped(source: Source, flags: Sequence[str]) -> list[str]:
    command = [find_tool("iree-compile"), "-", *_DUMPING, *flags]
    done = subprocess.run(command, input=source.code, capture_output=True, check=False)
    return [name.decode() for name in _HEADING.findall(done.stderr)]
