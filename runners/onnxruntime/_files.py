"""What all the runners of ONNX files share."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from runparity import Artifact, Contents, InnerTensor, Runner, kit

if TYPE_CHECKING:
    import torch

MODEL = "model.onnx"
# The FX nodes of each ONNX node, for a runtime that refuses a model only when it loads it.
ORIGINS = "origins.json"
# These stand for all of the runtime's optimisers, and for all of the exporter's.
OPTIMISATIONS, EXPORTERS = "graph optimisations", "the optimiser of torch.onnx"
_WITHOUT = "without.json"


def left_out(file: Path) -> list[str]:
    """The optimisers without which the model is to run."""
    listing = file.with_name(_WITHOUT)
    return list(json.loads(listing.read_text())) if listing.exists() else []


class OnnxRunner(Runner):
    packs = True
    formats: Sequence[str] = (".onnx",)
    opset: int | None = None

    def inspect(self, artifact: Artifact) -> Contents:
        from ._adopt import read

        contents, self.compute_dtype = read(artifact)
        return contents

    def adopt(
        self, artifact: Artifact, program: torch.export.ExportedProgram, folder: Path
    ) -> None:
        from ._adopt import weight_files

        shutil.copyfile(artifact.path, folder / MODEL)
        for location, file in weight_files(artifact).items():
            (folder / location).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / location)
        self._leave_out(folder)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        return self._open(folder / MODEL)

    def tap(
        self, folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
    ) -> Sequence[torch.Tensor]:
        from ._tap import tap

        return tap(folder / MODEL, self._open, inputs, keep)

    def unquantise(
        self, folder: Path, nodes: Sequence[str], weights: Sequence[torch.Tensor]
    ) -> Sequence[str]:
        from ._unquantise import unquantise

        return unquantise(folder / MODEL, self._open, nodes, [*map(kit.to_numpy, weights)])

    def _export(self, program: torch.export.ExportedProgram, folder: Path) -> kit.OnnxModel:
        self._leave_out(folder)
        optimise = EXPORTERS not in self.without
        return kit.export_onnx(program, folder / MODEL, self.opset, optimise=optimise)

    def _leave_out(self, folder: Path) -> None:
        if self.without:
            (folder / _WITHOUT).write_text(json.dumps(self.without))

    def _open(self, file: Path) -> Callable[..., Sequence[torch.Tensor]]:
        raise NotImplementedError
