"""From a module to an ONNX file, by torch.onnx's older exporter."""

import warnings
from pathlib import Path

import onnx
import torch
from torch.export import ExportedProgram

from runparity import LoweredOp
from runparity.kit import OnnxModel, dependent_outputs, explained, programs

from ._graph import reads_of

_INPUT = "input_"


def export(
    module: torch.nn.Module,
    program: ExportedProgram,
    file: Path,
    opset: int | None,
    *,
    folds_constants: bool,
) -> OnnxModel:
    """`program` only tells the example, and which of its axes are dynamic."""
    shapes = {
        f"{_INPUT}{place}": node.meta["val"].shape
        for place, node in enumerate(programs.user_inputs(program))
    }
    axes = {
        name: {axis: str(size) for axis, size in enumerate(shape) if not isinstance(size, int)}
        for name, shape in shapes.items()
    }
    with explained(), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            module,
            tuple(tensor.clone() for tensor in program.example_inputs[0]),
            file,
            dynamo=False,
            input_names=list(shapes),
            dynamic_axes=axes,
            opset_version=opset,
            do_constant_folding=folds_constants,
        )
    graph = onnx.load(file, load_external_data=False).graph
    steps = [(reads_of(node), node.output) for node in graph.node]
    feeds = dependent_outputs(steps, [value.name for value in graph.output])
    operators = [
        LoweredOp(f"onnx.{node.op_type}", outputs)
        for node, outputs in zip(graph.node, feeds, strict=True)
    ]
    return OnnxModel(graph.name, operators, [], [], {})


def taken_inputs(file: Path) -> list[int]:
    """The exporter drops those that nothing reads, and may put a suffix on a name."""
    inputs = onnx.load(file, load_external_data=False).graph.input
    return [int(value.name.removeprefix(_INPUT).partition(".")[0]) for value in inputs]
