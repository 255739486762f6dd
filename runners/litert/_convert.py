"""From an exported program to a .tflite file."""

import re
from pathlib import Path
from typing import Any

import litert_torch
import torch
from torch.export import Dim, ExportedProgram

from runparity.kit import DECLINES, explained, programs

from ._runtime import MODEL, SIGNATURE, describe_call

_REFUSALS = rf"{DECLINES}|Lowering not found|failed to legalize|neither a custom op nor a flex op"


class _Model(torch.nn.Module):
    """The converter exports a module itself. That of a program cannot be put in eval mode."""

    def __init__(self, program: ExportedProgram) -> None:
        super().__init__()
        self.inner, self.training = program.module(), False

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.inner(*inputs)


def convert(program: ExportedProgram, folder: Path) -> list[str]:
    """Write the file into folder. Return notes on what that took."""
    litert_torch.config.show_progress = False
    describe_call(folder, program, SIGNATURE)
    given, inputs = program, program.example_inputs[0]
    with explained(_REFUSALS, _tidied), torch.no_grad():
        if table := programs.quantisation_decompositions(program):
            program = programs.decompose(program, table)
        shapes = (_dynamic_shapes(given),) if given.range_constraints else None
        model = litert_torch.convert(_Model(program), inputs, dynamic_shapes=shapes)
        model.export(str(folder / MODEL))
    return programs.quantisation_notes(given, program)


def _tidied(cause: str) -> str:
    """Without the place in generated code and the dump of the operation, which vary."""
    return re.sub(r"<eval_with_key>[.:\d]+ error: |: %\w+(:\d+)? = .*", "", cause)


def _dynamic_shapes(program: ExportedProgram) -> tuple[dict[int, Any], ...]:
    values = (node.meta["val"] for node in programs.user_inputs(program))
    return tuple(
        {axis: Dim.DYNAMIC for axis, size in enumerate(value.shape) if not isinstance(size, int)}
        for value in values
    )
