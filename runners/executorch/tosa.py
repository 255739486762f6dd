"""ExecuTorch's Arm back end, executed by the TOSA reference model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from runparity import Artifact, Contents, Runner
from runparity.kit import variables

if TYPE_CHECKING:
    import torch


class Tosa(Runner):
    """Tests the lowering that Ethos-U programs go through. It says nothing of the NPU itself."""

    name = "executorch-tosa"
    packages = ("executorch", "torchao", "tosa-tools")
    managed = MappingProxyType({"executorch": "1.4.1", "tosa-tools": "2026.5.0"})
    execution = "simulated"
    packs = True
    formats = (".pte",)

    def __init__(self, specification: str = "TOSA-1.0+FP+INT") -> None:
        self.specification = str(specification).strip()

    def describe(self) -> Mapping[str, Any]:
        return {"specification": self.specification}

    def cache_key(self) -> Any:
        return variables("FLATC_", "ET_", "EXECUTORCH_")

    def preload_runtime(self) -> None:
        from . import _tosa_model  # noqa: F401

    def preload(self) -> None:
        from ._tosa_lower import warm_up

        warm_up(self.specification)

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._tosa_lower import lower

        self.record(folder, operators=lower(program, self.specification, folder))

    def inspect(self, artifact: Artifact) -> Contents:
        from ._tosa_lower import read

        return read(artifact)

    def adopt(
        self, artifact: Artifact, program: torch.export.ExportedProgram, folder: Path
    ) -> None:
        from ._tosa_lower import adopt

        adopt(artifact, folder)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._tosa_model import instance

        return instance(folder)
