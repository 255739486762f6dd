"""PyTorch itself as a runner: eager, which is the control, and compiled by Inductor."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import CannotExecute, Runner, kit
from runparity.kit import compiler_version, explained, variables

from .devices import local_record, with_gpu

if TYPE_CHECKING:
    import torch

_PROGRAM = "program.pt2"


class Eager(Runner):
    """The exported program, operator by operator. It shows what the harness alone does."""

    name = "torch-eager"
    packages = ("torch",)

    def __init__(self, device: str = "cpu") -> None:
        self.device = device

    def describe(self) -> Mapping[str, Any]:
        return {"device": self.device}

    def cache_key(self) -> Any:
        return {}

    def hardware(self) -> Mapping[str, Any] | None:
        if self.device == "cpu":
            return None
        import torch

        kind = self.device.partition(":")[0]
        backend: Any = getattr(torch, kind, None)
        named = hasattr(backend, "get_device_name") and backend.is_available()
        if not named:
            return {**local_record(), "device": kind}
        driver = f"{kind} {getattr(torch.version, kind, None) or torch.version.hip or ''}".strip()
        return with_gpu(local_record(), backend.get_device_name(self.device), driver)

    def preload(self) -> None:
        import torch.export.passes  # noqa: F401

        kit.torch_internals.import_serialiser()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        import torch

        # They would be pickled, and nothing here reads them.
        program.example_inputs = None
        with explained():
            torch.export.save(program, folder / _PROGRAM)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        import torch

        return self._on_device(self._moved(torch.export.load(folder / _PROGRAM)).module())

    def _moved(self, program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
        import torch
        from torch.export.passes import move_to_device_pass

        if self.device == "cpu":
            return program
        try:
            torch.empty(1, device=self.device)
        except (AssertionError, ImportError, RuntimeError) as error:
            raise CannotExecute(f"PyTorch has no device {self.device!r} here") from error
        return move_to_device_pass(program, self.device)

    def _on_device(self, function: Callable[..., Any]) -> Callable[..., Sequence[torch.Tensor]]:
        import torch

        def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
            with torch.no_grad(), explained():
                moved = [tensor.to(self.device) for tensor in inputs]
                outputs = function(*moved)
            for tensor, seen in zip(inputs, moved, strict=True):
                if seen is not tensor:
                    kit.write_back(tensor, kit.to_numpy(seen.cpu()))
            # Copied, since an output may be a view of a buffer that the next call changes.
            return [tensor.to("cpu", copy=True) for tensor in outputs]

        return run


class Inductor(Eager):
    """The program compiled ahead of time by Inductor. `flags` are Inductor's settings."""

    name = "torch-inductor"
    packs = True

    def __init__(self, device: str = "cpu", flags: Mapping[str, Any] | None = None) -> None:
        super().__init__(device)
        self.flags = dict(flags or {})

    def unavailable(self) -> str | None:
        if any(map(shutil.which, (os.environ.get("CXX", "g++"), "clang++"))):
            return super().unavailable()
        return "Inductor needs a C++ compiler. Install g++, or name one in CXX."

    def describe(self) -> Mapping[str, Any]:
        return {**super().describe(), "flags": self.flags}

    def cache_key(self) -> Any:
        compilers = (os.environ.get("CXX", "g++"), "clang++")
        settings = variables("TORCHINDUCTOR_", "AOT_INDUCTOR_", "AOTINDUCTOR_", "ATEN_CPU_")
        return [settings, *map(compiler_version, compilers)]

    def preload(self) -> None:
        kit.torch_internals.import_inductor_compiler()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        import torch

        if program.example_inputs is None:
            program.example_inputs = (_examples(program), {})
        with torch.no_grad(), explained():
            kit.torch_internals.inductor().aoti_compile_and_package(
                self._moved(program),
                package_path=str(folder / _PROGRAM),
                inductor_configs={"compile_threads": 1, **self.flags},
            )

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        load = kit.torch_internals.inductor().aoti_load_package
        with explained():
            return self._on_device(load(str(folder / _PROGRAM)))


def _examples(program: torch.export.ExportedProgram) -> tuple[torch.Tensor, ...]:
    """Inductor wants example inputs, and reads only their shapes, strides and dtypes."""
    import torch

    fakes = [node.meta["val"] for node in kit.programs.user_inputs(program)]

    def hints(sizes: Sequence[Any]) -> list[int]:
        return [size if isinstance(size, int) else size.node.hint for size in sizes]

    return tuple(
        torch.empty_strided(hints(f.shape), hints(f.stride()), dtype=f.dtype) for f in fakes
    )
