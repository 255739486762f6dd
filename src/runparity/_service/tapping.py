"""Writes a file's inner tensors to a folder as they come, so that no process holds them all."""

from pathlib import Path
from typing import Any

import torch

from runparity._api.taps import InnerTensor
from runparity._base.tensors import layout, raw_bytes


class TensorWriter:
    """`entries` describe them in order. The values of each are in a file named by its place."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.entries: list[dict[str, Any]] = []

    def __call__(self, tensor: InnerTensor) -> None:
        entry: dict[str, Any] = {"name": tensor.name, "reads": [*tensor.reads], "node": tensor.node}
        values, grid = tensor.values, tensor.grid
        if values is not None and values.numel() and (grid or values.is_floating_point()):
            values = values.contiguous()
            (self._folder / str(len(self.entries))).write_bytes(raw_bytes(values))
            entry["dtype"], entry["shape"], _ = layout(values)
            entry["grid"] = grid and [torch.as_tensor(part).tolist() for part in grid]
        self.entries.append(entry)
