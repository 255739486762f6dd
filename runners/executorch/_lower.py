"""From an exported program to a .pte file."""

import functools
import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from executorch import exir
from executorch.exir.operator.convert import to_out_variant
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch.export import ExportedProgram
from torch.fx import Node

from runparity import LoweredOp
from runparity.kit import DECLINES, explained, failure, label, labels_in, origins, programs
from runparity.kit.torch_internals import OpOverload, schema, spec_violation

from ._graphs import instruction_origins, kernel_name, lowered_operators, operator_name
from ._runtime import MANIFEST, PROGRAM, is_accepted_layout, kernels

_REFUSALS = rf"{DECLINES}|must be contiguous|0 in strides"

# Release 1.2 looks for its own flatc on the PATH, which has it only in an activated environment.
os.environ["PATH"] = os.pathsep.join(
    [*os.get_exec_path(), str(Path(exir.__file__).parents[1] / "data" / "bin")]
)


def warm_up() -> None:
    programs.aten_decompositions()
    _operators_with_kernels()


def lower(
    program: ExportedProgram,
    partitioners: list[Any],
    transforms: list[Any],
    settings: Mapping[str, Any],
    folder: Path,
) -> tuple[list[str], list[LoweredOp]]:
    """Write the program into folder. Return notes on what it took, and its operators."""
    label(programs.calls(program.graph_module))
    notes = []
    unbounded = any(math.isinf(float(span.upper)) for span in program.range_constraints.values())
    if pack_inputs(program):
        notes.append("inputs are passed contiguous: ExecuTorch takes no other strides")
    with explained(_REFUSALS):
        if not partitioners and (table := programs.quantisation_decompositions(program)):
            quantised, program = program, programs.decompose(program, table)
            notes += programs.quantisation_notes(quantised, program)
        edge = _to_edge(program, partitioners, transforms)
        lowered = edge.exported_program()
        operators = lowered_operators(lowered, delegating=bool(partitioners))
        if beyond := _names(filter(_is_beyond_core, programs.calls(lowered.graph_module))):
            notes.append(f"operators outside Core ATen that have a kernel are allowed: {beyond}")
        # The pass matches parts of placeholders' names, so "" stands for every buffer.
        passes = [InitializedMutableBufferPass([""])] if programs.mutated_buffers(lowered) else []
        if passes:
            notes.append("InitializedMutableBufferPass keeps the buffers' initial values")
        if written := programs.mutated_inputs(lowered):
            notes.append("ExecuTorch returns the inputs that it writes to ahead of the outputs")
        # It folds every constant, so other programs would test fewer kernels with it.
        fuses = any(map(_is_quantisation, programs.calls(lowered.graph_module)))
        if fuses:
            notes.append("do_quant_fusion_and_const_prop fuses quantised operators")
        chosen = {"passes": passes, "do_quant_fusion_and_const_prop": fuses, **settings}
        built = _to_executorch(edge, exir.ExecutorchBackendConfig(**chosen))
    _check_kernels(built)
    (folder / PROGRAM).write_bytes(built.buffer)
    manifest = {"origins": instruction_origins(built), "unbounded": unbounded, "written": written}
    (folder / MANIFEST).write_text(json.dumps(manifest))
    return notes, operators


def pack_inputs(program: ExportedProgram) -> bool:
    """Declare inputs in the layout that the runtime will be given. Say whether any changed."""
    strided = [n for n in programs.user_inputs(program) if not is_accepted_layout(n.meta["val"])]
    for node in strided:
        with node.meta["val"].fake_mode:
            node.meta["val"] = node.meta["val"].contiguous()
    return bool(strided)


def _to_edge(program: ExportedProgram, partitioners: list[Any], transforms: list[Any]) -> Any:
    config = exir.EdgeCompileConfig(_core_aten_ops_exception_list=list(_operators_with_kernels()))
    try:
        if not (partitioners or transforms):
            # With nothing to delegate this gives the same graph, and retraces once, not twice.
            return exir.to_edge(program, compile_config=config)
        return exir.to_edge_transform_and_lower(
            program, transforms or None, partitioners, compile_config=config
        )
    except spec_violation() as error:
        if found := re.search(r"torch\._ops\.(\S+) is not in Core ATen opset", str(error)):
            raise _beyond_core(program, found[1]) from error
        if "mismatched dtypes" in str(error):
            raise _mismatched_dtypes(str(error)) from error
        raise
    except (KeyError, NotImplementedError) as error:
        if partitioners and (refusal := _stranded(program, error)):
            raise refusal from error
        raise


def _stranded(program: ExportedProgram, error: Exception) -> Exception | None:
    """A delegate that gives up ends the lowering before the out variants are looked for."""
    if isinstance(error, NotImplementedError):
        words = str(error).rstrip(".")
    elif error.args and isinstance(error.args[0], torch.dtype):
        words = f"The delegate has no type for {error.args[0]}"
    else:
        return None
    # Export's own operators, which unpack tensor subclasses, do not outlive the lowering.
    custom = {op for op in programs.operators(program) if op.namespace not in ("aten", "export")}
    if missing := sorted(schema(op).name for op in custom if not _has_out_variant(op)):
        nodes = programs.calls(program.graph_module)
        return _refusal(f"{words}. Missing out variants, to run without it", missing, nodes)
    return None


def _has_out_variant(operator: OpOverload) -> bool:
    try:
        to_out_variant(operator)
    except (AssertionError, RuntimeError):  # It asserts on an operator that works in place.
        return False
    return True


def _beyond_core(program: ExportedProgram, first: str) -> Exception:
    """The verifier stops at the first such operator. Larger programs get the whole list."""
    if len(programs.user_outputs(program)) > 3:
        program = programs.decompose(program, programs.core_decompositions(program))
        nodes = [
            node
            for node in programs.calls(program.graph_module)
            if _is_beyond_core(node) and node.target not in _operators_with_kernels()
        ]
    else:
        nodes = [n for n in programs.calls(program.graph_module) if operator_name(n) == first]
    cause = f"not in the Core ATen opset, and without a kernel: {_names(nodes) or first}"
    return failure(cause, refused=True, nodes=origins(nodes))


def _mismatched_dtypes(text: str) -> Exception:
    found = re.findall(r"Operator: <EdgeOpOverload: ([\w.]+)>.* with args: (.*)", text)
    listed = "; ".join(f"{name} {dtypes.replace('torch.', '')}" for name, dtypes in found)
    cause = f"the Edge dialect does not allow these dtypes: {listed or text}"
    return failure(cause, refused=True, nodes=labels_in(text))


def _to_executorch(edge: Any, config: Any) -> Any:
    nodes = list(programs.calls(edge.exported_program().graph_module))
    try:
        return edge.to_executorch(config)
    except Exception as error:
        found = re.search(r"Missing out variants: \{(.*)\}", f"{error} {error.__cause__}")
        if not found:
            raise
        missing = sorted(re.findall(r"'([^']+)'", found[1]))
        raise _refusal("Missing out variants", missing, nodes) from error


def _check_kernels(built: Any) -> None:
    """Refuse now what the runtime would refuse at load, where it names no node."""
    needed = set(map(kernel_name, built.executorch_program.execution_plan[0].operators))
    if missing := sorted(needed - kernels()):
        nodes = programs.calls(built.exported_program().graph_module)
        raise _refusal("the runtime has no kernel for", missing, nodes)


def _refusal(words: str, missing: list[str], nodes: Iterable[Node]) -> Exception:
    """`missing` holds names such as `aten::add.out`, with or without the overload."""
    prefixes = tuple(f"{name.replace('::', '.')}." for name in missing)
    culprits = [node for node in nodes if f"{operator_name(node)}.".startswith(prefixes)]
    return failure(f"{words}: {', '.join(missing)}", refused=True, nodes=origins(culprits))


@functools.cache
def _operators_with_kernels() -> frozenset[Any]:
    names = {k.removeprefix("aten::").partition(".")[0] for k in kernels() if k.startswith("aten:")}
    packets = [getattr(torch.ops.aten, name) for name in names if hasattr(torch.ops.aten, name)]
    return frozenset(getattr(packet, name) for packet in packets for name in packet.overloads())


def _is_quantisation(node: Node) -> bool:
    return (operator_name(node) or "").startswith(("quantized_decomposed.", "torchao."))


def _is_beyond_core(node: Node) -> bool:
    name = operator_name(node) or ""
    if not name.startswith("aten.") or name.startswith(("aten._assert", "aten.sym_")):
        return False
    operator: Any = node.target
    if not isinstance(operator, OpOverload):
        operator = operator._op
    # Views become their view_copy twins on the way to the Edge dialect.
    return not (operator.is_view or {torch.Tag.core, torch.Tag.view_copy} & set(operator.tags))


def _names(nodes: Iterable[Node]) -> str:
    return ", ".join(sorted({str(operator_name(node)) for node in nodes}))
