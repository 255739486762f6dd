"""What passes between the importers, the compiler and whatever executes the module."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from runparity import LoweredOp, Misfit
from runparity.kit import spell_dtype
from runparity.kit.programs import user_outputs

MODULE = "model.vmfb"
# An empty file, for what executes each call in a new process.
STATEFUL = "stateful"
# Followed by the suffix of a user's own file of weights, by which IREE knows its format.
WEIGHTS = "weights"
_INTERFACE = "interface.json"
_MISFIT = re.compile(r"(?:INVALID_ARGUMENT; |^)([^;\n]*mismatch[^\n]*?)(?:; while|$)", re.MULTILINE)


class Source(NamedTuple):
    """A program in MLIR, as bytecode or text."""

    code: bytes
    function: str
    operators: Sequence[LoweredOp]
    notes: Sequence[str]


class Interface(NamedTuple):
    """The entry point, and the outputs as PyTorch declares them. A dynamic size is None."""

    function: str
    dtypes: list[str]
    shapes: list[list[int | None]]
    is_adopted: bool = False

    def refuse_misfit(self, error: str) -> None:
        """A module declares no inputs, so only a call shows that a user's file takes others."""
        if self.is_adopted and (found := _MISFIT.search(error)):
            raise Misfit(f"it takes other inputs: {found[1].strip()}")

    def restore_sign(self, index: int, output: torch.Tensor) -> torch.Tensor:
        """MLIR's integers have no sign, so IREE may swap int8 and uint8. No bit changes."""
        given = spell_dtype(output.dtype)
        declared = self.dtypes[index] if index < len(self.dtypes) else given
        signless = declared.removeprefix("u") == given.removeprefix("u")
        return output.view(getattr(torch, declared)) if signless else output


def write_interface(
    folder: Path, function: str, program: torch.export.ExportedProgram, is_adopted: bool = False
) -> None:
    outputs = [node.meta["val"] for node in user_outputs(program)]
    dtypes = [spell_dtype(output.dtype) for output in outputs]
    shapes = [[n if isinstance(n, int) else None for n in output.shape] for output in outputs]
    interface = Interface(function, dtypes, shapes, is_adopted)
    (folder / _INTERFACE).write_text(json.dumps(interface._asdict()))


def read_interface(folder: Path) -> Interface:
    return Interface(**json.loads((folder / _INTERFACE).read_text()))
