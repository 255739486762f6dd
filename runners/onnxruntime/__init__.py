"""ONNX Runtime, through torch.onnx."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import Excerpt, Pass, UsageError, kit

from ._files import EXPORTERS, MODEL, OnnxRunner

if TYPE_CHECKING:
    import torch

CPU = "CPUExecutionProvider"


class OnnxRuntimeCpu(OnnxRunner):
    """torch.onnx exports the program, and one execution provider runs all of it."""

    name = "onnxruntime-cpu"
    packages: Sequence[str] = ("onnxruntime", "onnx", "onnxscript")

    def __init__(
        self,
        provider: str = CPU,
        provider_options: Mapping[str, Any] | None = None,
        opset: int | None = None,
        threads: int = 1,
    ) -> None:
        self.threads = kit.thread_count(threads)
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

        model = self._export(program, folder)
        # A session picks the kernels. Only here can its refusal name the FX nodes.
        open_session(folder / MODEL, self.provider, self.provider_options, model.origins)
        self.record(folder, notes=model.notes, operators=model.operators)

    def passes(self, program: torch.export.ExportedProgram, folder: Path) -> list[Pass]:
        from ._session import optimisers

        self._export(program, folder)
        own = optimisers(folder / MODEL, self.provider, self.provider_options)
        return [Pass(EXPORTERS, True, True), *own]

    def excerpt(
        self, folder: Path, inputs: Sequence[torch.Tensor], known: Sequence[str], result: str
    ) -> Excerpt:
        from ._excerpt import excerpt

        provider = self.provider, self.provider_options
        return excerpt(folder / MODEL, self._open, provider, inputs, known, result)

    def _open(self, file: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._session import instance, open_session

        return instance(open_session(file, self.provider, self.provider_options))


class OnnxRuntimeTorchScript(OnnxRuntimeCpu):
    """The same through torch.onnx's older exporter, which traces the module."""

    name = "onnxruntime-torchscript"
    packages = ("onnxruntime", "onnx")
    needs_module = True
    formats = ()

    def preload(self) -> None:
        from . import _session, _torchscript  # noqa: F401

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._torchscript import taken_inputs

        run, taken = super().load(folder), taken_inputs(folder / MODEL)
        return lambda *inputs: run(*(inputs[place] for place in taken))

    def _export(self, program: torch.export.ExportedProgram, folder: Path) -> kit.OnnxModel:
        from ._torchscript import export

        self._leave_out(folder)
        folds = EXPORTERS not in self.without
        return export(self.module, program, folder / MODEL, self.opset, folds_constants=folds)
