"""TVM, through Relax's PyTorch front end."""

from __future__ import annotations

import os
import platform
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import (
    Artifact,
    CannotExecute,
    Contents,
    InnerTensor,
    Misfit,
    Pass,
    Runner,
    UsageError,
    kit,
)
from runparity.kit import compiler_version, one_of, thread_count

from ..devices import FETCH, Attachable, local_record, machine_name, with_gpu
from ._helper import Target, decode, encode, parse_device

if TYPE_CHECKING:
    import torch

    from ._over_rpc import OverRpc
    from ._over_shell import OverShell
    from ._runtime import Instance

_LINKERS = ("g++", "gcc", "clang++", "clang", "c++", "cc")
_AARCH64 = {"kind": "llvm", "mtriple": "aarch64-linux-gnu", "mattr": ["+neon"]}
_AARCH64_LINKER = "aarch64-linux-gnu-g++"
# Beside a user's own library: the name of its function, and its weights under their own suffix.
_FUNCTION, _WEIGHTS = "function.txt", "weights"


class TvmLlvm(Attachable):
    """Relax imports the program, `tvm.compile` builds a library, and Relax's VM executes it.

    `target` is what `tvm.target.Target` takes, and `flags` the `config` of a `PassContext`.
    `linker` is the C++ compiler that links, and `device` what `tvm.device` takes.
    `pipeline` is `tvm.compile`'s "default", or the "fused" one that Relax has for the target.
    `transforms` name passes of `relax.transform` to run before it.
    """

    name = "tvm-llvm"
    packages = ("apache-tvm", "apache-tvm-ffi")
    packs = True
    formats = (".so", ".dylib")
    target: str | Mapping[str, Any] = "llvm"
    linker: str | None = None
    pipeline = "default"
    is_cross_compiled = False

    def __init__(
        self,
        target: str | Mapping[str, Any] | None = None,
        flags: Mapping[str, Any] | None = None,
        linker: str | None = None,
        device: str = "cpu",
        pipeline: str | None = None,
        transforms: Sequence[str] = (),
        threads: int = 1,
    ) -> None:
        self.threads = thread_count(threads)
        target = self.target if target is None else target
        if not isinstance(target, str | Mapping) or (isinstance(target, str) and " -" in target):
            raise UsageError(
                f'option target is {target!r}. Give a name or a table: {{kind = "llvm", '
                'mcpu = "znver3"}.'
            )
        if not isinstance(flags, Mapping | None):
            raise UsageError(f"option flags is {flags!r}. Give a table of PassContext settings.")
        self.target = target if isinstance(target, str) else dict(target)
        self.flags = dict(flags or {})
        self.linker = self.linker if linker is None else linker
        self.device = device
        self.pipeline = one_of("pipeline", pipeline or self.pipeline, ("default", "fused"))
        self.transforms = transforms.split() if isinstance(transforms, str) else list(transforms)
        if self.is_cross_compiled:
            self.attach({})

    def unavailable(self) -> str | None:
        if self._compiler() or Runner.unavailable(self):
            return super().unavailable() or self._wrong_transform()
        cure = f"Run: {FETCH}" if self.linker == _AARCH64_LINKER else "Install it."
        return f"TVM links with a C++ compiler, and {self.linker or 'g++'} is missing. {cure}"

    def inspect_device(self) -> Mapping[str, Any] | None:
        if self.attached:
            return self._link.hardware
        if self.device.partition(":")[0] == "cpu":
            return None
        import tvm

        gpu = tvm.device(self.device)
        if not gpu.exist:
            return None
        return with_gpu(local_record(), str(gpu.device_name), f"{self.device} {gpu.driver_version}")

    def close(self) -> None:
        if "_link" in vars(self):
            self._link.close()

    def describe(self) -> Mapping[str, Any]:
        return {
            "target": self.target,
            "flags": self.flags,
            "linker": self.linker,
            "device": self.device,
            **({"pipeline": self.pipeline} if self.pipeline != "default" else {}),
            **({"transforms": self.transforms} if self.transforms else {}),
        }

    def cache_key(self) -> Any:
        # A library from outside the wheel could be rebuilt unseen.
        return None if os.environ.get("TVM_LIBRARY_PATH") else compiler_version(self._compiler())

    def preload_runtime(self) -> None:
        if not self.attached:
            from . import _runtime  # noqa: F401
        elif self.attached.rpc:
            from . import _over_rpc  # noqa: F401

    def preload(self) -> None:
        from . import _compile, _runtime  # noqa: F401

        kit.programs.aten_decompositions()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._compile import link, to_relax

        module, notes, operators = to_relax(program)
        link(self._build(module, disabled_pass=list(self.without)), self.linker, folder)
        self.record(folder, notes=notes, operators=operators)

    def passes(self, program: torch.export.ExportedProgram, folder: Path) -> list[Pass]:
        from ._compile import to_relax
        from ._passes import watched

        return watched(
            lambda watcher: self._build(to_relax(program)[0], instruments=[watcher]),
            self.transforms,
        )

    def _build(self, module: Any, **context: Any) -> Any:
        from ._compile import build

        is_fused = self.pipeline == "fused"
        return build(module, self.target, self.transforms, is_fused, config=self.flags, **context)

    def _wrong_transform(self) -> str | None:
        for name in self.transforms:
            from tvm import relax

            try:
                getattr(relax.transform, name)()
            except (AttributeError, TypeError):
                return (
                    f"relax.transform has no pass {name!r} without arguments. Check `transforms`."
                )
        return None

    def inspect(self, artifact: Artifact) -> Contents:
        if not self.attached:
            from ._adopt import read

            return read(artifact, self.device)
        if artifact.weights or artifact.method not in (None, "main"):
            raise Misfit("on a device only `main` is called, and without separate weights.")
        return Contents("main", cpu_features=None)

    def adopt(
        self, artifact: Artifact, program: torch.export.ExportedProgram, folder: Path
    ) -> None:
        from ._compile import name_by_content

        name_by_content(shutil.copyfile(artifact.path, folder / "model.so"))
        (folder / _FUNCTION).write_text(artifact.method or "main")
        if artifact.weights:
            shutil.copyfile(artifact.weights, folder / f"{_WEIGHTS}{artifact.weights.suffix}")

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        if self.attached:
            return lambda *inputs: self._call_on_device(library(folder), inputs)
        return self._instance(folder)

    def tap(
        self, folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
    ) -> Sequence[torch.Tensor]:
        if self.attached:
            raise CannotExecute("a library on a device cannot be tapped")
        from ._tap import Watcher

        instance = self._instance(folder)
        instance.watch(Watcher(kit.Trace(keep, inputs)))
        return instance(*inputs)

    def _instance(self, folder: Path) -> Instance:
        from ._runtime import Instance

        function = (folder / _FUNCTION).read_text() if (folder / _FUNCTION).exists() else None
        weights = next(folder.glob(f"{_WEIGHTS}.*"), None)
        return Instance(library(folder), self.device, function, weights)

    def _call_on_device(self, built: Path, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Each call has a VM of its own: the front end gives a program no state to keep."""
        request = encode(self._target, self._link.name_of(built), inputs)
        tensors = decode(*self._link.execute(built, request, self.deadline))
        count = len(tensors) - len(inputs)
        for tensor, seen in zip(inputs, tensors[count:], strict=True):
            kit.write_back(tensor, kit.to_numpy(seen))
        return tensors[:count]

    def _compiler(self) -> str | None:
        linkers = [self.linker] if self.linker else [os.environ.get("CXX", "c++"), *_LINKERS]
        return next(filter(shutil.which, linkers), None)

    @cached_property
    def _target(self) -> Target:
        table = self.target if isinstance(self.target, dict) else {}
        host = table["host"] if isinstance(table.get("host"), Mapping) else table
        machine = machine_name(host.get("mtriple") or platform.machine())
        return Target(machine, self._compiler() or "c++", *parse_device(self.device))

    @cached_property
    def _link(self) -> OverRpc | OverShell:
        assert self.attached
        if self.attached.rpc:
            from ._over_rpc import OverRpc

            return OverRpc(self.attached, self._target)
        from ._over_shell import OverShell

        return OverShell(self.attached, self._target)


class TvmLlvmFused(TvmLlvm):
    """With Relax's pipeline for the target, which fuses operators and folds constants."""

    name = "tvm-llvm-fused"
    cache_key = TvmLlvm.cache_key
    pipeline = "fused"


class TvmAarch64(TvmLlvm):
    """Built for 64-bit Arm Linux, and executed on a device. The default one is local QEMU."""

    name = "tvm-aarch64"
    cache_key = TvmLlvm.cache_key
    target, linker, is_cross_compiled = _AARCH64, _AARCH64_LINKER, True


def library(folder: Path) -> Path:
    """Return the shared library that `compile` wrote into folder."""
    return next(path for path in folder.iterdir() if path.suffix == ".so")
