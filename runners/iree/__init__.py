"""IREE, through its PyTorch importer or through ONNX."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import (
    Artifact,
    CannotExecute,
    Contents,
    InnerTensor,
    Pass,
    UsageError,
    kit,
)
from runparity.kit import flag_list, thread_count, variables

from .._pass_log import NOT_BUILT
from ..devices import Attachable, Device
from ._tool import RunModule

if TYPE_CHECKING:
    import torch

    from ._artifact import Source

HOST_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)
AARCH64 = (
    *HOST_CPU[:-1],
    "--iree-llvmcpu-target-triple=aarch64-linux-gnu",
    "--iree-llvmcpu-target-cpu=generic",
)
VULKAN = ("--iree-hal-target-device=vulkan",)
# By default float64 is demoted, and float64 inputs are then misread without an error.
_KEEP_FLOAT64 = "--iree-input-demote-f64-to-f32=false"


class IreeCpu(Attachable):
    """Turbine imports the program, iree-compile builds it, and IREE's runtime executes it.

    `target` holds the compiler flags that select the device, and `flags` any others. `driver`
    is the runtime's driver or device URI. On a device iree-run-module executes: the wheel's, or
    the one at the path `runtime` there.
    """

    name = "iree-cpu"
    packages: Sequence[str] = ("iree-base-compiler", "iree-base-runtime", "iree-turbine")
    recipes: Sequence[str] = ("as-exported", "turbine-decompositions", "core-aten")
    packs = True
    flushes_subnormals = True
    formats = (".vmfb",)
    target: Sequence[str] = HOST_CPU
    # Ahead of the user's own.
    flags: Sequence[str] = ()
    driver = "local-sync"
    uses_run_module = False

    def __init__(
        self,
        target: Sequence[str] | None = None,
        flags: Sequence[str] = (),
        driver: str | None = None,
        runtime: str | None = None,
        threads: int = 1,
    ) -> None:
        self.threads = thread_count(threads)
        usual = "local-task" if threads > 1 and self.driver == "local-sync" else self.driver
        target, driver = self.target if target is None else target, driver or usual
        given = [
            *flag_list("target", target),
            *self.flags,
            *flag_list("flags", flags),
            _KEEP_FLOAT64,
        ]
        # A user's setting of the float64 flag comes first, and replaces ours.
        if any(flag.startswith(_KEEP_FLOAT64.partition("=")[0]) for flag in given[:-1]):
            given.pop()
        is_for_cpu = any("llvm-cpu" in flag for flag in given)
        if is_for_cpu and driver.startswith("vulkan") and not any("vulkan" in f for f in given):
            raise UsageError(
                f"its target is the CPU, and the driver {driver!r} cannot load code for that. "
                "Use iree-vulkan, which builds for Vulkan and takes `driver` too."
            )
        self.flags = given
        self.driver = driver
        self.runtime = runtime
        if runtime or self.uses_run_module:
            self.attach({})

    def attach(self, device: Mapping[str, Any]) -> None:
        super().attach(device)
        if HOST_CPU[-1] in self.flags and Device(**device).transport != "local":
            raise UsageError(
                f"its target is this machine's CPU, and device {device['name']} may have another. "
                "Use iree-aarch64, or set the option `target`."
            )

    def inspect_device(self) -> Mapping[str, Any] | None:
        if self.attached:
            return self._tool.hardware
        if not self.driver.startswith("local"):
            with suppress(CannotExecute), closing(self._tool.remote):
                return self._tool.hardware
        return None

    def close(self) -> None:
        if "_tool" in vars(self):
            self._tool.remote.close()

    @cached_property
    def _tool(self) -> RunModule:
        return RunModule(self.attached or Device(), self.flags, self.driver, self.runtime)

    def describe(self) -> Mapping[str, Any]:
        return {"flags": self.flags, "driver": self.driver}

    def cache_key(self) -> Any:
        # A compiler from outside the wheel could be rebuilt unseen.
        return None if os.environ.get("IREE_TOOL_PATH") else variables("IREE_", "TURBINE_")

    def preload_runtime(self) -> None:
        if self.attached:
            from . import _on_device  # noqa: F401
        else:
            from . import _runtime  # noqa: F401

    def preload(self) -> None:
        from . import _compile, _from_torch, _runtime  # noqa: F401

        kit.programs.aten_decompositions()

    def to_mlir(self, program: torch.export.ExportedProgram) -> Source:
        from ._from_torch import to_mlir

        return to_mlir(program, self.recipe or self.recipes[0])

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._artifact import MODULE, write_interface
        from ._compile import build
        from ._passes import without

        source = self.to_mlir(program)
        build(source, without(self.without, self.flags), folder / MODULE)
        write_interface(folder, source.function, program)
        self._mark_state(program, folder)
        self.record(folder, notes=source.notes, operators=source.operators)

    def passes(self, program: torch.export.ExportedProgram, folder: Path) -> list[Pass]:
        from ._passes import watched

        with suppress(*NOT_BUILT):
            return watched(self.to_mlir(program), self.flags)
        return []

    def inspect(self, artifact: Artifact) -> Contents:
        from ._adopt import read

        return read(artifact, None if self.attached else self._tool.uri)

    def adopt(
        self, artifact: Artifact, program: torch.export.ExportedProgram, folder: Path
    ) -> None:
        from ._artifact import MODULE, WEIGHTS, write_interface

        shutil.copyfile(artifact.path, folder / MODULE)
        if artifact.weights:
            shutil.copyfile(artifact.weights, folder / f"{WEIGHTS}{artifact.weights.suffix}")
        write_interface(folder, artifact.method or "main", program, is_adopted=True)
        self._mark_state(program, folder)

    def _mark_state(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._artifact import STATEFUL

        if self.attached and (
            kit.programs.mutates(program) or kit.programs.mutated_buffers(program)
        ):
            (folder / STATEFUL).touch()

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        if self.attached:
            from . import _on_device

            return _on_device.Instance(folder, self._tool, lambda n: self.record(folder, notes=[n]))
        from ._runtime import Instance

        return Instance(folder, self._tool.uri)

    def tap(
        self, folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
    ) -> Sequence[torch.Tensor]:
        if self.attached:
            raise CannotExecute("a module on a device cannot be tapped")
        from ._tap import tap

        return tap(folder, self._tool.uri, inputs, keep)


class IreeCpuO3(IreeCpu):
    """At the highest level of optimisation. IREE's default, and so `iree-cpu`'s, is O0."""

    name = "iree-cpu-o3"
    cache_key = IreeCpu.cache_key
    flags = ("--iree-opt-level=O3",)


class IreeAarch64(IreeCpu):
    """Built for 64-bit Arm Linux, and executed on a device. The default one is local QEMU."""

    name = "iree-aarch64"
    cache_key = IreeCpu.cache_key
    target, uses_run_module = AARCH64, True


class IreeVulkan(IreeCpu):
    """Built as SPIR-V, and executed on a Vulkan device: a GPU if there is one, or else software."""

    name = "iree-vulkan"
    cache_key = IreeCpu.cache_key
    target, driver, uses_run_module = VULKAN, "vulkan", True


class IreeOnnx(IreeCpu):
    """torch.onnx exports the program and iree-import-onnx imports it."""

    name = "iree-onnx"
    packages = ("iree-base-compiler", "iree-base-runtime", "onnx", "onnxscript")
    recipes = ()
    packs = False
    cache_key = IreeCpu.cache_key

    def __init__(
        self,
        target: Sequence[str] | None = None,
        flags: Sequence[str] = (),
        driver: str | None = None,
        opset: int = 18,
        runtime: str | None = None,
        threads: int = 1,
    ) -> None:
        super().__init__(target, flags, driver, runtime, threads)
        self.opset = opset

    def describe(self) -> Mapping[str, Any]:
        return {**super().describe(), "opset": self.opset}

    def preload(self) -> None:
        from . import _compile, _from_onnx, _runtime  # noqa: F401

    def to_mlir(self, program: torch.export.ExportedProgram) -> Source:
        from ._from_onnx import to_mlir

        return to_mlir(program, self.opset)
