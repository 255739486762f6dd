"""What crosses between PyTorch and Core ML, whose arrays have three types and at least one axis."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from torch.export import ExportedProgram

from runparity.kit import from_numpy, restored, spell_dtype, to_numpy, write_back
from runparity.kit.programs import user_outputs

from ._program import Array, Arrays, Program

# Takes the inputs by name and returns the outputs in order, as Core ML would deliver them.
Predict = Callable[[Arrays], Sequence[Array]]

_OUTPUTS_FILE = "outputs.json"
_BUFFERS_FILE = "buffers.safetensors"


@dataclass
class Boundary:
    """What the package forgets: PyTorch's dtype and rank of each output, and the first state."""

    outputs: Sequence[tuple[str, int]]
    buffers: Sequence[Array]

    @classmethod
    def of(cls, program: ExportedProgram) -> Boundary:
        examples = [node.meta["val"] for node in user_outputs(program)]
        outputs = [(spell_dtype(tensor.dtype), tensor.dim()) for tensor in examples]
        mutated = set(program.graph_signature.buffers_to_mutate.values())
        buffers = dict(program.named_buffers())
        # coremltools makes a state of each mutated buffer, in the signature's order.
        names = [name for name in program.graph_signature.buffers if name in mutated]
        return cls(outputs, [to_numpy(buffers[name]) for name in names])

    @classmethod
    def of_package(cls, mil: Program, buffers: Sequence[Array]) -> Boundary:
        """A user's own gives its outputs as they are. Without buffers, its state is zeros."""
        zeros = [np.zeros([size or 0 for size in state.shape], state.dtype) for state in mil.states]
        return cls([(dtype, 1) for dtype in mil.output_dtypes()], buffers or zeros)

    def save(self, folder: Path) -> None:
        (folder / _OUTPUTS_FILE).write_text(json.dumps(self.outputs))
        save_file({str(i): array for i, array in enumerate(self.buffers)}, folder / _BUFFERS_FILE)

    @classmethod
    def load(cls, folder: Path) -> Boundary:
        buffers = load_file(folder / _BUFFERS_FILE)
        outputs = json.loads((folder / _OUTPUTS_FILE).read_text())
        return cls(outputs, [buffers[str(index)] for index in range(len(buffers))])

    def initial_state(self, mil: Program) -> Arrays:
        """A new Core ML state is all zeros: whoever deploys the model writes these into it."""
        return {
            state.name: _narrow(buffer, state.dtype)
            for state, buffer in zip(mil.states, self.buffers, strict=True)
        }

    def wrap(
        self, predict: Predict, mil: Program, carriers: Mapping[str, str]
    ) -> Callable[..., list[torch.Tensor]]:
        def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
            feed = {
                declared.name: _narrow(np.atleast_1d(to_numpy(tensor)), declared.dtype)
                for declared, tensor in zip(mil.main.inputs, inputs, strict=True)
            }
            fed = [(array, array.tobytes()) for array in feed.values()]
            outputs = [
                from_numpy(_restore(array, dtype, rank, carriers))
                for array, (dtype, rank) in zip(predict(feed), self.outputs, strict=True)
            ]
            # Only a changed one, since narrowing has lost what the others held.
            for tensor, (array, before) in zip(inputs, fed, strict=True):
                if array.tobytes() != before:
                    write_back(tensor, array.astype(to_numpy(tensor).dtype))
            return outputs

        return run


def _narrow(array: Array, dtype: str) -> Array:
    """The package takes nothing wider, so what does not fit is lost, and the answer shows it."""
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def _restore(array: Array, dtype: str, rank: int, carriers: Mapping[str, str]) -> Array:
    if rank == 0 and array.shape == (1,):
        array = array.reshape(())
    return restored(array, dtype, carriers)
