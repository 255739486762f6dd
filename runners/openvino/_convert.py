"""From an exported program to OpenVINO's IR."""

import json
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from torch.export import ExportedProgram

from runparity import LoweredOp
from runparity.kit import DECLINES, dependent_outputs, explained, failure, label, origins, programs

from ._library import ov
from ._runtime import TAKEN

_PLUMBING = ("Parameter", "Constant", "Result")


def warm_up() -> None:
    import_module("openvino.frontend.pytorch.fx_decoder")
    programs.aten_decompositions()


def convert(
    program: ExportedProgram, file: Path, decomposed: bool
) -> tuple[list[str], list[LoweredOp]]:
    """Write the IR. Return notes on what that took, and its operators."""
    label(programs.calls(program.graph_module))
    writes_buffers = program.graph_signature.buffers and programs.mutates(program)
    notes = ["OpenVINO holds buffers as constants"] if writes_buffers else []
    with explained():
        if decomposed:
            given, table = program, programs.core_decompositions(program)
            program = programs.decompose(program, table)
            notes += programs.quantisation_notes(given, program)
        try:
            model = ov.convert_model(program)
        except ov.frontend.OpConversionFailure as error:
            raise _unconverted(program, str(error)) from error
        # By default this would round the weights to float16.
        ov.save_model(model, file, compress_to_fp16=False)
    # The converter drops the inputs that nothing reads.
    if len(model.inputs) < len(program.graph_signature.user_inputs):
        names = [node.name for node in program.module().graph.find_nodes(op="placeholder")]
        taken = [i for i, name in enumerate(names) if any(name in p.names for p in model.inputs)]
        file.with_name(TAKEN).write_text(json.dumps(taken))
    return notes, _operators(model)


def _unconverted(program: ExportedProgram, report: str) -> Exception:
    """The report ends in a summary, which lists the operators that lack a rule or that failed."""
    lacking, failed = (
        ", ".join(re.findall(rf"^-- {words}: (.+)", report, re.MULTILINE))
        for words in ("No conversion rule found for operations", "Conversion is failed for")
    )
    names = f"{lacking}, {failed}".split(", ")
    nodes = origins(n for n in programs.calls(program.graph_module) if str(n.target) in names)
    if lacking:
        return failure(f"no conversion rule for {lacking}", refused=True, nodes=nodes)
    refused = re.search(DECLINES, report, re.IGNORECASE) is not None
    cause = f"the conversion fails for {failed}" if failed else report.strip().splitlines()[-1]
    return failure(cause, refused=refused, nodes=nodes, detail=report)


def _operators(model: Any) -> list[LoweredOp]:
    nodes = model.get_ordered_ops()
    steps = [([v.get_node().name for v in node.input_values()], [node.name]) for node in nodes]
    feeds = dependent_outputs(steps, [result.name for result in model.get_results()])
    return [
        LoweredOp(f"openvino.{node.get_type_name()}", outputs)
        for node, outputs in zip(nodes, feeds, strict=True)
        if node.get_type_name() not in _PLUMBING
    ]
