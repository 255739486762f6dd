"""Apple's Core AI, whose own runtime also executes on Linux."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from runparity import Artifact, Contents, InnerTensor, Runner

if TYPE_CHECKING:
    import torch


class CoreAiCpu(Runner):
    """coreai-torch converts the program, and the runtime in Apple's wheel executes it."""

    name = "coreai-cpu"
    packages = ("coreai-torch", "coreai-core")
    packs = True
    formats = (".aimodel",)
    boundary_dtypes = MappingProxyType({"int64": "int32", "float64": "float32"})

    def cache_key(self) -> Any:
        return {}

    def preload_runtime(self) -> None:
        from . import _runtime  # noqa: F401

    def preload(self) -> None:
        from ._convert import decompositions

        decompositions()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._convert import convert

        self.record(folder, notes=convert(program, folder))

    def inspect(self, artifact: Artifact) -> Contents:
        from ._runtime import read

        contents = read(artifact)
        if any(port.dtype == "float16" for port in contents.outputs or ()):
            self.compute_dtype = "float16"
        return contents

    def adopt(
        self, artifact: Artifact, program: torch.export.ExportedProgram, folder: Path
    ) -> None:
        from ._runtime import ASSET, describe_call

        shutil.copytree(artifact.path, folder / ASSET)
        describe_call(folder, program.run_decompositions({}), artifact.method or "main", True)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._runtime import instance

        return instance(folder, self.boundary_dtypes)

    def tap(
        self, folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
    ) -> Sequence[torch.Tensor]:
        from ._tap import tap

        return tap(folder, self.boundary_dtypes, inputs, keep)
