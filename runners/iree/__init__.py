"""IREE, through its PyTorch importer or through ONNX."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import Runner

from .._options import flag_list

if TYPE_CHECKING:
    import torch

    from ._artifact import Source

HOST_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)
# By default float64 is demoted, and float64 inputs are then misread without an error.
_KEEP_FLOAT64 = "--iree-input-demote-f64-to-f32=false"


class IreeCpu(Runner):
    """Turbine imports the program, iree-compile builds it, and IREE's runtime executes it.

    `target` holds the compiler flags that select the device, and `flags` any others. `driver`
    is the runtime's driver or device URI. To execute elsewhere, override `load`.
    """

    name = "iree-cpu"
    packages: Sequence[str] = ("iree-base-compiler", "iree-base-runtime", "iree-turbine")
    install_hint = "pip install 'runparity[iree]'"
    recipes: Sequence[str] = ("as-exported", "turbine-decompositions", "core-aten")
    packs = True
    flushes_subnormals = True

    def __init__(
        self,
        target: Sequence[str] = HOST_CPU,
        flags: Sequence[str] = (),
        driver: str = "local-sync",
    ) -> None:
        given = [*flag_list("target", target), *flag_list("flags", flags), _KEEP_FLOAT64]
        # A user's setting of the float64 flag comes first, and replaces ours.
        if any(flag.startswith(_KEEP_FLOAT64.partition("=")[0]) for flag in given[:-1]):
            given.pop()
        self.flags = given
        self.driver = driver

    def describe(self) -> Mapping[str, Any]:
        return {"flags": self.flags, "driver": self.driver}

    def preload_runtime(self) -> None:
        from . import _runtime  # noqa: F401

    def preload(self) -> None:
        from .._programs import aten_decompositions
        from . import _compile, _from_torch, _runtime  # noqa: F401

        aten_decompositions()

    def to_mlir(self, program: torch.export.ExportedProgram) -> Source:
        from ._from_torch import to_mlir

        return to_mlir(program, self.recipe or self.recipes[0])

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._artifact import MODULE, write_interface
        from ._compile import build

        source = self.to_mlir(program)
        build(source, self.flags, folder / MODULE)
        write_interface(folder, source.function, program)
        self.record(folder, notes=source.notes, operators=source.operators)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._runtime import Instance

        return Instance(folder, self.driver)


class IreeOnnx(IreeCpu):
    """torch.onnx exports the program and iree-import-onnx imports it."""

    name = "iree-onnx"
    packages = ("iree-base-compiler", "iree-base-runtime", "onnx", "onnxscript")
    install_hint = "pip install 'runparity[iree-onnx]'"
    recipes = ()
    packs = False

    def __init__(
        self,
        target: Sequence[str] = HOST_CPU,
        flags: Sequence[str] = (),
        driver: str = "local-sync",
        opset: int = 18,
    ) -> None:
        super().__init__(target, flags, driver)
        self.opset = opset

    def describe(self) -> Mapping[str, Any]:
        return {**super().describe(), "opset": self.opset}

    def preload(self) -> None:
        from . import _compile, _from_onnx, _runtime  # noqa: F401

    def to_mlir(self, program: torch.export.ExportedProgram) -> Source:
        from ._from_onnx import to_mlir

        return to_mlir(program, self.opset)
