"""ONNX Runtime, through torch.onnx."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import Artifact, Contents, Excerpt, InnerTensor, Runner, UsageError, kit

if TYPE_CHECKING:
    import torch

CPU = "CPUExecutionProvider"
_MODEL = "model.onnx"
# An empty file beside a model that is to run as it is.
UNOPTIMISED = "unoptimised"


class OnnxRuntimeCpu(Runner):
    """torch.onnx exports the program, and one execution provider runs all of it."""

    name = "onnxruntime-cpu"
    packages = ("onnxruntime", "onnx", "onnxscript")
    packs = True
    formats = (".onnx",)

    def __init__(
        self,
        provider: str = CPU,
        provider_options: Mapping[str, Any] | None = None,
        opset: int | None = None,
    ) -> None:
        if not isinstance(provider_options, Mapping | None):
            raise UsageError(f"option provider_options is {provider_options!r}. Give a table.")
        self.provider, self.opset = str(provider).strip(), opset
        self.provider_options = dict(provider_options or {})
        if self.provider != CPU:
            # Other providers come in builds with names of their own, such as onnxruntime-gpu.
            builds = packages_distributions().get("onnxruntime", ["onnxruntime"])
            self.packages = (builds[0], *self.packages[1:])

    def unavailable(self) -> str | None:
        if (reason := super().unavailable()) or self.provider == CPU:
            return reason
        from ._session import providers

        if self.provider in providers():
            return None
        return f"this build has no {self.provider}. Choose from: {', '.join(providers())}."

    def describe(self) -> Mapping[str, Any]:
        return {"provider": self.provider, **self.provider_options, "opset": self.opset}

    def hardware(self) -> Mapping[str, Any] | None:
        return None if self.provider == CPU else {"device": self.provider}

    def cache_key(self) -> Any:
        return {}

    def preload_runtime(self) -> None:
        from . import _session  # noqa: F401

    def preload(self) -> None:
        from . import _session  # noqa: F401

        kit.warm_up_onnx()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._session import open_session

        model = kit.export_onnx(program, folder / _MODEL, self.opset)
        # A session picks the kernels. Only here can its refusal name the FX nodes.
        open_session(folder / _MODEL, self.provider, self.provider_options, model.origins)
        self.record(folder, notes=model.notes, operators=model.operators)

    def inspect(self, artifact: Artifact) -> Contents:
        from ._adopt import read

        contents, self.compute_dtype = read(artifact)
        return contents

    def adopt(
        self, artifact: Artifact, program: torch.export.ExportedProgram, folder: Path
    ) -> None:
        from ._adopt import OPTIMISATIONS, weight_files

        shutil.copyfile(artifact.path, folder / _MODEL)
        for location, file in weight_files(artifact).items():
            (folder / location).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / location)
        if OPTIMISATIONS in self.without:
            (folder / UNOPTIMISED).touch()

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        return self._open(folder / _MODEL)

    def tap(
        self, folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
    ) -> Sequence[torch.Tensor]:
        from ._tap import tap

        return tap(folder / _MODEL, self._open, inputs, keep)

    def excerpt(
        self, folder: Path, inputs: Sequence[torch.Tensor], known: Sequence[str], result: str
    ) -> Excerpt:
        from ._excerpt import excerpt

        provider = self.provider, self.provider_options
        return excerpt(folder / _MODEL, self._open, provider, inputs, known, result)

    def unquantise(
        self, folder: Path, nodes: Sequence[str], weights: Sequence[torch.Tensor]
    ) -> Sequence[str]:
        from ._unquantise import unquantise

        return unquantise(folder / _MODEL, self._open, nodes, [*map(kit.to_numpy, weights)])

    def _open(self, file: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._session import instance, open_session

        return instance(open_session(file, self.provider, self.provider_options))
