"""TVM, through Relax's PyTorch front end."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from runparity import Runner

if TYPE_CHECKING:
    import torch

LIBRARY = "model.so"


class TvmLlvm(Runner):
    name = "tvm-llvm"
    packages = ("apache-tvm", "apache-tvm-ffi")
    install_hint = "pip install 'runparity[tvm]'"
    packs = True

    def preload(self) -> None:
        os.environ.setdefault("TVM_NUM_THREADS", "1")
        import tvm.relax.frontend.torch  # noqa: F401

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        import tvm
        from tvm.relax.frontend.torch import from_exported_program

        built = tvm.compile(from_exported_program(program), target="llvm")
        built.export_library(str(folder / LIBRARY))

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        import tvm
        from tvm import relax

        from .._arrays import from_numpy, to_numpy

        machine = relax.VirtualMachine(tvm.runtime.load_module(str(folder / LIBRARY)), tvm.cpu())

        def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
            outputs = machine["main"](*(tvm.runtime.tensor(to_numpy(t)) for t in inputs))
            return [from_numpy(output.numpy()) for output in outputs]

        return run
