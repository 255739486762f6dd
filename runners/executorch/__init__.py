"""ExecuTorch: the portable kernels, and the XNNPACK and Core ML delegates."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import Artifact, CannotExecute, Contents, Runner
from runparity.kit import one_of, variables

if TYPE_CHECKING:
    import torch


class Portable(Runner):
    """No delegate: every operator runs on a kernel of the runtime's own."""

    name = "executorch-portable"
    packages: Sequence[str] = ("executorch", "torchao")
    install_hint = "pip install 'runparity[executorch]'"
    packs = True
    formats = (".pte",)

    def partitioners(self) -> list[Any]:
        """Return fresh partitioners. A subclass overrides this to test another delegate."""
        return []

    def cache_key(self) -> Any:
        return variables("FLATC_", "ET_", "EXECUTORCH_")

    def preload_runtime(self) -> None:
        from . import _runtime  # noqa: F401

    def preload(self) -> None:
        from ._lower import warm_up

        self.partitioners()
        warm_up()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._lower import lower

        notes, operators = lower(program, self.partitioners(), folder)
        self.record(folder, notes=notes, operators=operators)

    def inspect(self, artifact: Artifact) -> Contents:
        from ._adopt import read

        reading = read(artifact)
        suited = ""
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


class Xnnpack(Portable):
    """The XNNPACK delegate, with the portable kernels for what it leaves."""

    name = "executorch-xnnpack"
    flushes_subnormals = True
    cache_key = Portable.cache_key

    def partitioners(self) -> list[Any]:
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

        return [XnnpackPartitioner()]

    def preload(self) -> None:
        from executorch.backends.xnnpack.partition.graphs import bilinear_2d, sdpa

        super().preload()
        # The first delegation exports these patterns, which takes seconds.
        sdpa.get_graphs()
        bilinear_2d.get_graphs_dict()


class CoreML(Portable):
    """The Core ML delegate. It lowers anywhere, and executes on macOS."""

    name = "executorch-coreml"
    packages = ("executorch", "torchao", "coremltools")
    install_hint = "pip install 'runparity[executorch,coreml]'"
    packs = False
    cache_key = Portable.cache_key

    def __init__(self, precision: str = "float16", compute_units: str = "all") -> None:
        self.precision = one_of("precision", precision, ("float16", "float32"))
        self.compute_units = one_of(
            "compute_units", compute_units, ("all", "cpu_only", "cpu_and_gpu", "cpu_and_ne")
        )
        self.compute_dtype = self.precision

    def describe(self) -> Mapping[str, Any]:
        return {"precision": self.precision, "compute_units": self.compute_units, "target": "iOS18"}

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
