"""PyTorch itself as a runner: the control, which shows what the harness alone does to a case."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import Runner

if TYPE_CHECKING:
    import torch

_PROGRAM = "program.pt2"


class Eager(Runner):
    """The exported program, operator by operator, on any of PyTorch's devices."""

    name = "torch-eager"
    packages = ("torch",)

    def __init__(self, device: str = "cpu") -> None:
        self.device = device

    def describe(self) -> Mapping[str, Any]:
        return {"device": self.device}

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        import torch

        torch.export.save(program, folder / _PROGRAM)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        import torch
        from torch.export.passes import move_to_device_pass

        program = torch.export.load(folder / _PROGRAM)
        if self.device != "cpu":
            program = move_to_device_pass(program, self.device)
        module = program.module()

        def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
            with torch.no_grad():
                outputs = module(*(tensor.to(self.device) for tensor in inputs))
            return [tensor.to("cpu", copy=True) for tensor in outputs]

        return run
