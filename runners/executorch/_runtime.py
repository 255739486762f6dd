"""Executes a .pte file."""

from pathlib import Path

import torch
from executorch.runtime import Runtime


class Instance:
    def __init__(self, path: Path) -> None:
        self._program = Runtime.get().load_program(path.read_bytes())
        self._method = self._program.load_method("forward")

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        return list(self._method.execute([tensor.contiguous() for tensor in inputs]))
