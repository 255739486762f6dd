"""From an exported program to Relax, and from there to a shared library."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tvm
from torch.export import ExportedProgram
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program

from runparity import LoweredOp
from runparity.kit import DECLINES, dependent_outputs, explained, failure, label, origins, programs

from ._failures import shorten

_REFUSALS = (
    rf"{DECLINES}|CodeGenVM cannot handle this intrinsic|(?:Unresolved|unknown) intrinsic"
    r"|only applies to|requires the input tensor to have \w+ dtype"
)


def to_relax(program: ExportedProgram) -> tuple[Any, list[str], list[LoweredOp]]:
    """Return the IRModule, notes on what it took, and its operators."""
    label(programs.calls(program.graph_module))
    with explained(_REFUSALS, shorten):
        # The front end's own first step, done here to know which nodes it then refuses.
        core = programs.decompose(program, programs.core_decompositions(program))
        module = _convert(core)
    notes = programs.quantisation_notes(program, core)
    if programs.mutated_buffers(core):
        notes.append("the front end binds buffers as constants: writes last for one call only")
    return module, notes, _operators(module["main"])


def build(
    module: Any, target: Any, transforms: Sequence[str], is_fused: bool, **context: Any
) -> Any:
    """`context` holds the arguments of a PassContext."""
    with explained(_REFUSALS, shorten), tvm.transform.PassContext(**context):
        for name in transforms:
            if name not in context.get("disabled_pass", ()):
                module = getattr(relax.transform, name)()(module)
        target = tvm.target.Target(target)
        chosen = {"relax_pipeline": relax.get_default_pipeline(target)} if is_fused else {}
        return tvm.compile(module, target=target, **chosen)


def link(built: Any, linker: str | None, folder: Path) -> None:
    path = folder / "model.so"
    with explained(_REFUSALS, shorten):
        built.export_library(str(path), **({"cc": linker} if linker else {}))
    name_by_content(path)


def name_by_content(path: Path) -> None:
    """The loader returns the old code for a path that it has open."""
    with path.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    path.rename(path.with_name(f"model-{digest[:16]}.so"))


def _convert(program: ExportedProgram) -> Any:
    try:
        return from_exported_program(program, run_ep_decomposition=False)
    except AssertionError as error:
        if not str(error).startswith("Unsupported function types"):
            raise
        missing = sorted(re.findall(r"'([^']+)'", str(error)))
        nodes = programs.calls(program.graph_module)
        culprits = [node for node in nodes if getattr(node.target, "__name__", "") in missing]
        cause = f"Unsupported function types: {', '.join(missing)}"
        raise failure(cause, refused=True, nodes=origins(culprits)) from error


def _operators(function: Any) -> list[LoweredOp]:
    bindings = [binding for block in function.body.blocks for binding in block.bindings]
    result = function.body.body
    for binding in reversed(bindings):
        if binding.var.same_as(result):
            result = binding.value
    outputs = result.fields if isinstance(result, relax.Tuple) else [result]
    steps = [(relax.analysis.free_vars(binding.value), [binding.var]) for binding in bindings]
    feeds = dependent_outputs(steps, outputs)
    return [
        LoweredOp(str(binding.value.op.name), fed)
        for binding, fed in zip(bindings, feeds, strict=True)
        if isinstance(getattr(binding.value, "op", None), tvm.ir.Op)
    ]
