"""TVM, through Relax's PyTorch front end."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import Runner, UsageError

if TYPE_CHECKING:
    import torch

_LINKERS = ("g++", "gcc", "clang++", "clang", "c++", "cc")


class TvmLlvm(Runner):
    """Relax imports the program, `tvm.compile` builds a library, and Relax's VM executes it.

    `target` is what `tvm.target.Target` takes, and `flags` the `config` of a `PassContext`.
    `linker` is the C++ compiler that links, and `device` what `tvm.device` takes. To execute
    elsewhere, override `load`.
    """

    name = "tvm-llvm"
    packages = ("apache-tvm", "apache-tvm-ffi")
    install_hint = "pip install 'runparity[tvm]'"
    packs = True

    def __init__(
        self,
        target: str | Mapping[str, Any] = "llvm",
        flags: Mapping[str, Any] | None = None,
        linker: str | None = None,
        device: str = "cpu",
    ) -> None:
        if not isinstance(target, str | Mapping) or (isinstance(target, str) and " -" in target):
            raise UsageError(
                f'option target is {target!r}. Give a name or a table: {{kind = "llvm", '
                'mcpu = "znver3"}.'
            )
        if not isinstance(flags, Mapping | None):
            raise UsageError(f"option flags is {flags!r}. Give a table of PassContext settings.")
        self.target = target if isinstance(target, str) else dict(target)
        self.flags = dict(flags or {})
        self.linker = linker
        self.device = device

    def unavailable(self) -> str | None:
        if reason := super().unavailable():
            return reason
        linkers = [self.linker] if self.linker else [os.environ.get("CXX", "c++"), *_LINKERS]
        if any(map(shutil.which, linkers)):
            return None
        return f"TVM links with a C++ compiler, and {self.linker or 'g++'} is missing. Install it."

    def describe(self) -> Mapping[str, Any]:
        return {
            "target": self.target,
            "flags": self.flags,
            "linker": self.linker,
            "device": self.device,
        }

    def preload_runtime(self) -> None:
        from . import _runtime  # noqa: F401

    def preload(self) -> None:
        from .._programs import aten_decompositions
        from . import _compile, _runtime  # noqa: F401

        aten_decompositions()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._compile import build, to_relax

        module, notes, operators = to_relax(program)
        build(module, self.target, self.flags, self.linker, folder)
        self.record(folder, notes=notes, operators=operators)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._runtime import Instance

        return Instance(library(folder), self.device)


def library(folder: Path) -> Path:
    """Return the shared library that `compile` wrote into folder."""
    return next(path for path in folder.iterdir() if path.suffix == ".so")
