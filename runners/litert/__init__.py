"""LiteRT, through litert-torch."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from runparity import Artifact, Contents, InnerTensor, Runner
from runparity.kit import thread_count, variables

if TYPE_CHECKING:
    import torch


class LiteRtCpu(Runner):
    """`litert_torch.convert`, then LiteRT's interpreter with its default delegate, XNNPACK."""

    name = "litert-cpu"
    packages = ("litert-torch", "litert-converter", "ai-edge-litert")
    managed = MappingProxyType({"litert-torch": "0.10.0"})
    packs = True
    formats = (".tflite",)
    flushes_subnormals = True
    boundary_dtypes = MappingProxyType({"int64": "int32", "float64": "float32"})

    def __init__(self, threads: int = 1) -> None:
        self.threads = thread_count(threads)

    def cache_key(self) -> Any:
        return variables("LITERT_", "LAYOUT_OPTIMIZE_", "ENABLE_GROUP_NORM_", "JAX_")

    def preload_runtime(self) -> None:
        from . import _runtime  # noqa: F401

    def preload(self) -> None:
        from . import _convert  # noqa: F401

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._convert import convert

        self.record(folder, notes=convert(program, folder))

    def inspect(self, artifact: Artifact) -> Contents:
        from ._adopt import read

        contents, self.compute_dtype = read(artifact)
        return contents

    def adopt(
        self, artifact: Artifact, program: torch.export.ExportedProgram, folder: Path
    ) -> None:
        from ._adopt import read
        from ._runtime import MODEL, describe_file

        shutil.copyfile(artifact.path, folder / MODEL)
        contents, _ = read(artifact)
        sides = [[port.name for port in side or ()] for side in (contents.inputs, contents.outputs)]
        describe_file(folder, contents.method, sides)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._runtime import instance

        return instance(folder, self.boundary_dtypes)

    def tap(
        self, folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
    ) -> Sequence[torch.Tensor]:
        from ._tap import tap

        return tap(folder, inputs, keep)
