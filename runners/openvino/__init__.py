"""OpenVINO, through its own converter of exported programs."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import Artifact, Contents, InnerTensor, Pass, Runner
from runparity.kit import one_of, thread_count, variables

if TYPE_CHECKING:
    import torch

_MODEL = "model.xml"
# An empty file beside a model that is to run with OpenVINO's own defaults.
_AS_USUAL = "as-usual"
# The CPU's fusion of elementwise operators, and an empty file beside a model that goes without it.
_SNIPPETS = "Snippets"
_PRECISIONS = {"f32": None, "f16": "float16", "bf16": "bfloat16"}


class OpenVinoCpu(Runner):
    """`convert_model`, then `compile_model` for one device with `precision` as its hint.

    By itself OpenVINO computes in bfloat16 on some CPUs, and in float16 on others. Without a
    `precision`, a user's own file runs so, and what is compiled here runs in float32.
    """

    name = "openvino-cpu"
    packages = ("openvino",)
    recipes = ("as-exported", "core-aten")
    packs = True
    formats = (".xml",)

    def __init__(self, device: str = "CPU", precision: str | None = None, threads: int = 1) -> None:
        self.threads = thread_count(threads)
        self.device = str(device).strip().upper()
        self.is_chosen = precision is not None
        self.precision = one_of("precision", precision or "f32", list(_PRECISIONS))
        self.compute_dtype = _PRECISIONS[self.precision]

    def unavailable(self) -> str | None:
        if (reason := super().unavailable()) or self.device == "CPU":
            return reason
        from ._runtime import core

        found = core().available_devices
        if self.device in (*found, *(name.partition(".")[0] for name in found)):
            return None
        return f"OpenVINO finds no device {self.device} here. Choose from: {', '.join(found)}."

    def describe(self) -> Mapping[str, Any]:
        return {"device": self.device, "precision": self.precision}

    def hardware(self) -> Mapping[str, Any] | None:
        if self.device == "CPU":
            return None
        from ._runtime import core

        return {"device": core().get_property(self.device, "FULL_DEVICE_NAME")}

    def cache_key(self) -> Any:
        return variables("OV_", "ONEDNN_", "DNNL_")

    def preload_runtime(self) -> None:
        from . import _runtime  # noqa: F401

    def preload(self) -> None:
        from ._convert import warm_up

        warm_up()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._convert import convert

        notes, operators = convert(program, folder / _MODEL, self.recipe == "core-aten")
        if _SNIPPETS in self.without:
            (folder / _SNIPPETS).touch()
        self.record(folder, notes=notes, operators=operators)

    def passes(self, program: torch.export.ExportedProgram, folder: Path) -> list[Pass]:
        """A release build lets no other be turned off. The device repeats the converter's."""
        return [Pass(_SNIPPETS, True, True)] if self.device == "CPU" else []

    def inspect(self, artifact: Artifact) -> Contents:
        from ._adopt import read
        from ._runtime import usual_precision

        contents, has_half_weights = read(artifact)
        if not self.is_chosen:
            self.precision = usual_precision(self.device)
            self.compute_dtype = _PRECISIONS[self.precision]
            # By default it also rounds the activations that meet such weights.
            rounds = contents.quantises_activations or bool(contents.bits)
            contents = contents._replace(quantises_activations=rounds)
        if self.compute_dtype and not self.is_chosen:
            note = (
                f"OpenVINO computes in {self.compute_dtype} here unless told otherwise, so the "
                'file is run and judged so. For float32, give the runner precision = "f32"'
            )
            contents = contents._replace(notes=[note])
        if has_half_weights and self.compute_dtype == "bfloat16":
            self.weights_dtype = "float16"
        elif has_half_weights:
            self.compute_dtype = "float16"
        return contents

    def adopt(
        self, artifact: Artifact, program: torch.export.ExportedProgram, folder: Path
    ) -> None:
        shutil.copyfile(artifact.path, folder / _MODEL)
        shutil.copyfile(artifact.require_weights(".bin"), (folder / _MODEL).with_suffix(".bin"))
        if not self.is_chosen:
            (folder / _AS_USUAL).touch()

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        return self._open(folder / _MODEL)

    def tap(
        self, folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
    ) -> Sequence[torch.Tensor]:
        from ._tap import tap

        return tap(folder / _MODEL, self._open, inputs, keep)

    def _open(self, file: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._runtime import instance

        precision = None if file.with_name(_AS_USUAL).exists() else self.precision
        return instance(file, self.device, precision, not file.with_name(_SNIPPETS).exists())
