"""A module as coremltools takes it from `torch.jit.trace`."""

from typing import Any

import coremltools as ct
import numpy as np
import torch
from torch.export import ExportedProgram

from runparity.kit.programs import user_inputs

# The types that a model takes. The others cross as the runner's `boundary_dtypes` say.
_CARRIERS = {torch.float16: np.float16, torch.bool: np.bool_}
# A range needs an end.
_LARGEST_SIZE = 2**20


def traced(module: torch.nn.Module, program: ExportedProgram) -> tuple[Any, dict[str, Any]]:
    """With what `convert` must be told of a trace. The functional program knows that."""
    inputs = [_input(node.meta["val"], program) for node in user_inputs(program)]
    signature, own = program.graph_signature, dict(module.named_buffers())
    mutated = set(signature.buffers_to_mutate.values())
    paths = [f"model.{name}" for name in signature.buffers if name in mutated]
    states = [
        ct.StateType(ct.TensorType(shape=own[path].shape, dtype=np.float16), name=path)
        for path in paths
    ]
    with torch.no_grad():
        example = tuple(tensor.clone() for tensor in program.example_inputs[0])
        # The check would compare later calls with the first, which state makes differ.
        trace = torch.jit.trace(module, example, check_trace=False)
    return trace, {"inputs": inputs, "states": states or None}


def _input(value: torch.Tensor, program: ExportedProgram) -> Any:
    def size_of(size: Any) -> Any:
        if isinstance(size, int):
            return size
        bounds = program.range_constraints[size.node.expr]
        most = int(min(bounds.upper, _LARGEST_SIZE))
        return ct.RangeDim(min(int(bounds.lower), 1), most, size.node.hint)

    usual = np.float32 if value.is_floating_point() else np.int32
    shape = tuple(map(size_of, value.shape))
    return ct.TensorType(shape=shape, dtype=_CARRIERS.get(value.dtype, usual))
