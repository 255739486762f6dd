"""ExecuTorch: the portable kernels, and the XNNPACK and Core ML delegates."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from runparity import Artifact, CannotExecute, Contents, InnerTensor, Pass, Runner, UsageError
from runparity.kit import one_of, thread_count, variables

from ._pairing import mispairing

if TYPE_CHECKING:
    import torch


class Portable(Runner):
    """No delegate: every operator runs on a kernel of the runtime's own.

    `transforms` are further passes on the Edge program, each as `module:Class`. `config` holds
    settings of `ExecutorchBackendConfig`.
    """

    name = "executorch-portable"
    packages: Sequence[str] = ("executorch", "torchao")
    packs = True
    formats = (".pte",)
    transforms: Sequence[str] = ()
    config: Mapping[str, Any] = MappingProxyType({})

    def __init__(
        self,
        transforms: Sequence[str] = (),
        config: Mapping[str, Any] | None = None,
        threads: int = 1,
    ) -> None:
        self.threads = thread_count(threads)
        listed = transforms.split() if isinstance(transforms, str) else transforms
        if not isinstance(listed, list | tuple) or not all(":" in str(name) for name in listed):
            raise UsageError(f'option transforms is {transforms!r}. Give ["module:Class", ...].')
        if not isinstance(config, Mapping | None):
            raise UsageError(
                f"option config is {config!r}. Give a table: {{run_reinplace_pass = true}}."
            )
        self.transforms, self.config = list(listed), dict(config or {})

    def unavailable(self) -> str | None:
        if (reason := super().unavailable() or mispairing()) or not (
            self.transforms or self.config
        ):
            return reason
        from executorch.exir import ExecutorchBackendConfig

        try:
            self.transform_passes()
            ExecutorchBackendConfig(**self.config)
        except (AttributeError, ImportError, TypeError, ValueError) as error:
            return f"{error}. Check the options `transforms` and `config`."
        return None

    def describe(self) -> Mapping[str, Any]:
        options = {"transforms": self.transforms, "config": self.config}
        return {name: value for name, value in options.items() if value}

    def transform_passes(self) -> list[Any]:
        """Return fresh passes to run before partitioning."""
        return [resolve_name(name)() for name in self.transforms]

    def partitioners(self) -> list[Any]:
        """Return fresh partitioners. A subclass overrides this to test another delegate."""
        return []

    def cache_key(self) -> Any:
        # A pass from outside the wheel could be edited unseen.
        if not all(name.startswith("executorch.") for name in self.transforms):
            return None
        return variables("FLATC_", "ET_", "EXECUTORCH_")

    @staticmethod
    def preload_runtime() -> None:
        from . import _runtime  # noqa: F401

    def preload(self) -> None:
        from ._lower import warm_up

        self.partitioners()
        warm_up()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._lower import lower
        from ._passes import leaving_out

        steps = self.partitioners(), self.transform_passes()
        with leaving_out(self.without):
            notes, operators = lower(program, *steps, self.config, folder)
        self.record(folder, notes=notes, operators=operators)

    def passes(self, program: torch.export.ExportedProgram, folder: Path) -> list[Pass]:
        from ._passes import watched

        own = [type(each).__name__ for each in self.transform_passes()]
        return watched(lambda: self.compile(program, folder), own)

    def inspect(self, artifact: Artifact) -> Contents:
        from ._adopt import read

        reading = read(artifact)
        suited, self.compute_dtype = "", reading.half_dtype or self.compute_dtype
        if "XnnpackBackend" in reading.delegates:
            suited, self.flushes_subnormals = Xnnpack.name, True
        if "CoreMLBackend" in reading.delegates:
            suited, self.compute_dtype = CoreML.name, self.compute_dtype or "float16"
        return reading.contents._replace(runner=suited)

    def adopt(
        self, artifact: Artifact, program: torch.export.ExportedProgram, folder: Path
    ) -> None:
        from ._adopt import adopt

        self.record(folder, operators=adopt(artifact, folder, bool(self.partitioners())))

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._runtime import Instance

        return Instance(folder)

    def tap(
        self, folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
    ) -> Sequence[torch.Tensor]:
        from ._tap import tap

        return tap(folder, inputs, keep)


class Xnnpack(Portable):
    """The XNNPACK delegate, with the portable kernels for what it leaves."""

    name = "executorch-xnnpack"
    flushes_subnormals = True
    cache_key = Portable.cache_key

    def partitioners(self) -> list[Any]:
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

        return [XnnpackPartitioner()]

    def transform_passes(self) -> list[Any]:
        from executorch.backends.xnnpack.utils.configs import get_transform_passes

        return [*get_transform_passes(), *super().transform_passes()]

    def preload(self) -> None:
        from executorch.backends.xnnpack.partition.graphs import bilinear_2d, sdpa

        super().preload()
        self.transform_passes()
        # The first delegation exports these patterns, which takes seconds.
        sdpa.get_graphs()
        bilinear_2d.get_graphs_dict()


class CoreML(Portable):
    """The Core ML delegate. It lowers anywhere, and executes on macOS."""

    name = "executorch-coreml"
    packages = ("executorch", "torchao", "coremltools")
    packs = False
    cache_key = Portable.cache_key

    def __init__(
        self,
        precision: str = "float16",
        compute_units: str = "all",
        transforms: Sequence[str] = (),
        config: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(transforms, config)
        self.precision = one_of("precision", precision, ("float16", "float32"))
        self.compute_units = one_of(
            "compute_units", compute_units, ("all", "cpu_only", "cpu_and_gpu", "cpu_and_ne")
        )
        self.compute_dtype = self.precision

    def describe(self) -> Mapping[str, Any]:
        own = {"precision": self.precision, "compute_units": self.compute_units, "target": "iOS18"}
        return {**own, **super().describe()}

    def partitioners(self) -> list[Any]:
        import coremltools as ct
        from executorch.backends.apple.coreml.compiler import CoreMLBackend
        from executorch.backends.apple.coreml.partition import CoreMLPartitioner

        specs = CoreMLBackend.generate_compile_specs(
            compute_unit=ct.ComputeUnit[self.compute_units.upper()],
            compute_precision=ct.precision(self.precision),
            minimum_deployment_target=ct.target.iOS18,
        )
        return [CoreMLPartitioner(compile_specs=specs)]

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._runtime import has_backend

        if not has_backend("CoreMLBackend"):
            raise CannotExecute("the Core ML delegate executes only on macOS")
        return super().load(folder)
