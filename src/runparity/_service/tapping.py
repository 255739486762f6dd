"""A worker's answers about the inside of a user's own file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from runparity._api.runner import Runner
from runparity._api.taps import InnerTensor
from runparity._base.tensors import layout, raw_bytes

_Tensors = Sequence[torch.Tensor]
_Answer = tuple[dict[str, Any], _Tensors]


class TensorWriter:
    """Writes inner tensors to a folder as they come, so that no process need hold them all.

    `entries` describe them in order. The values of each are in a file named by its place.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.entries: list[dict[str, Any]] = []

    def __call__(self, tensor: InnerTensor) -> None:
        entry: dict[str, Any] = {"name": tensor.name, "reads": [*tensor.reads], "node": tensor.node}
        entry["is_by_channel"] = tensor.is_by_channel
        values, grid = tensor.values, tensor.grid
        if values is not None and values.numel() and (grid or values.is_floating_point()):
            values = values.contiguous()
            (self._folder / str(len(self.entries))).write_bytes(raw_bytes(values))
            entry["dtype"], entry["shape"], _ = layout(values)
            entry["grid"] = grid and [torch.as_tensor(part).tolist() for part in grid]
        self.entries.append(entry)


def _tap(runner: Runner, folder: Path, inputs: _Tensors, into: str) -> _Answer:
    outputs = runner.tap(folder, inputs, writer := TensorWriter(Path(into)))
    return {"entries": writer.entries}, outputs


def _excerpt(
    runner: Runner, folder: Path, inputs: _Tensors, known: list[str], result: str
) -> _Answer:
    code, operators, given, weights = runner.excerpt(folder, inputs, known, result)
    told = {"code": code, "operators": [*operators], "inputs": [*given], "weights": [*weights]}
    return told, [*given.values(), *weights.values()]


def _unquantise(runner: Runner, folder: Path, weights: _Tensors, nodes: list[str]) -> _Answer:
    return {"nodes": [*runner.unquantise(folder, nodes, weights)]}, []


REQUESTS: dict[str, Callable[..., _Answer]] = {
    "tap": _tap,
    "excerpt": _excerpt,
    "unquantise": _unquantise,
}
