"""ExecuTorch: the portable kernels, and the XNNPACK and Core ML delegates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import Runner

if TYPE_CHECKING:
    import torch

PROGRAM = "model.pte"


class Portable(Runner):
    """No delegate: every operator runs on a kernel of the runtime's own."""

    name = "executorch-portable"
    packages: Sequence[str] = ("executorch",)
    install_hint = "pip install 'runparity[executorch]'"
    packs = True

    def partitioners(self) -> list[Any]:
        return []

    def preload(self) -> None:
        from . import _lower, _runtime  # noqa: F401

        self.partitioners()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from executorch.exir import to_edge_transform_and_lower

        edge = to_edge_transform_and_lower(program, partitioner=self.partitioners())
        (folder / PROGRAM).write_bytes(edge.to_executorch().buffer)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._runtime import Instance

        return Instance(folder / PROGRAM)


class Xnnpack(Portable):
    """The XNNPACK delegate, with the portable kernels for what it leaves."""

    name = "executorch-xnnpack"
    flushes_subnormals = True

    def partitioners(self) -> list[Any]:
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

        return [XnnpackPartitioner()]
