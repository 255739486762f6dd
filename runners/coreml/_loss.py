"""Measures what compressing a converted model did to its weights."""

import re

import numpy as np

from ._program import Array, Operation, Program
from ._simulator.registry import OPERATORS

# coremltools names a compressed weight after the constant that it replaces.
_SUFFIX = re.compile(r"_(quantized|palettized)(_\d+)?$")


def loss_note(weights: str, before: Program, after: Program) -> str:
    """The reference keeps PyTorch's weights, so the cell must say whether the package did."""
    known = {operation.outputs[0].name for operation in _expansions(before)}
    errors = [
        _relative_error(before.constants[_SUFFIX.sub("", name)], _expanded(operation, after))
        for operation in _expansions(after)
        if (name := operation.outputs[0].name) not in known
    ]
    if not errors:
        return f"weights={weights} compressed no weight"
    changed = [error for error in errors if error]
    if not changed:
        return f"weights={weights} compressed {len(errors)} of the weights, without loss"
    return (
        f"weights={weights} compressed {len(errors)} of the weights, {len(changed)} with loss: "
        f"up to {np.max(changed):.2g} of a weight's norm. A mismatch may be that loss alone"
    )


def _expansions(program: Program) -> list[Operation]:
    operations = (inner for outer in program.main.operations for inner in outer.walk())
    return [operation for operation in operations if operation.kind.startswith("constexpr_")]


def _expanded(operation: Operation, program: Program) -> Array:
    arguments = {key: program.constants[names[0]] for key, names in operation.inputs.items()}
    return np.asarray(OPERATORS[operation.kind].function(**arguments), operation.outputs[0].dtype)


def _relative_error(original: Array, expanded: Array) -> float:
    differs = (original != expanded) & ~(np.isnan(original) & np.isnan(expanded))
    error = float(np.linalg.norm(original[differs].astype(np.float64) - expanded[differs]))
    norm = float(np.linalg.norm(original[np.isfinite(original)].astype(np.float64)))
    return error / norm if norm else error
