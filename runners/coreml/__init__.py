"""Core ML: one conversion, evaluated by a simulator anywhere or by Core ML itself on a Mac."""

from __future__ import annotations

import platform
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from runparity import Artifact, Contents, InnerTensor, Misfit, Pass, Runner, UsageError, kit
from runparity.kit import one_of

from ._weights import COMPRESSIONS

if TYPE_CHECKING:
    import torch

    from ._boundary import Predict
    from ._native import Model
    from ._program import Arrays, Program

PACKAGE = "model.mlpackage"
# The first target with state and fused attention, and the macOS release that runs it.
TARGET = "iOS18"
MINIMUM_MACOS = 15


class _CoreML(Runner):
    packages = ("coremltools",)
    recipes: Sequence[str] = ("as-exported", "decomposed")
    formats: Sequence[str] = (".mlpackage",)
    boundary_dtypes = MappingProxyType(
        {
            **dict.fromkeys(("int64", "int16", "int8", "uint8"), "int32"),
            **dict.fromkeys(("float64", "bool"), "float32"),
        }
    )

    def __init__(self, weights: str = "unchanged", traced: bool = False) -> None:
        if not isinstance(traced, bool):
            raise UsageError(f"option traced is {traced!r}. Give true or false.")
        if traced or self.needs_module:
            self.needs_module, self.recipes = True, ()
        self.weights = one_of("weights", weights, ("unchanged", *COMPRESSIONS))
        self.compression = COMPRESSIONS.get(self.weights)
        if self.compression:
            # The note on the loss belongs to one case, not to a pack.
            self.packs = False

    def describe(self) -> Mapping[str, Any]:
        return {
            "minimum_deployment_target": TARGET,
            "compute_precision": self.compute_dtype or "float32",
            **({"weights": self.weights} if self.compression else {}),
            **({"traced": True} if self.needs_module else {}),
        }

    def cache_key(self) -> Any:
        return {}

    def preload(self) -> None:
        from . import _boundary, _convert, _package  # noqa: F401

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        from ._boundary import Boundary
        from ._convert import compress, convert, prepare
        from ._failures import check_input_types
        from ._loss import loss_note
        from ._package import read_package
        from ._passes import leaving_out

        check_input_types(program)
        # Of a traced module, the program only tells the inputs, the outputs and the state.
        is_enough = self.needs_module and not program.graph_signature.buffers
        prepared = (
            program if is_enough else prepare(program, decomposed=self.recipe == "decomposed")
        )
        package, module = folder / PACKAGE, self.module if self.needs_module else None
        in_fp16 = self.compute_dtype == "float16"
        with leaving_out(self.without):
            model = convert(prepared, package, TARGET, module, in_fp16=in_fp16)
        mil = read_package(package)
        notes = [*kit.programs.quantisation_notes(program, prepared), *mil.notes()]
        if self.compression:
            compress(model, package, self.compression, prepared)
            original, mil = mil, read_package(package)
            notes.append(loss_note(self.weights, original, mil))
        mil.save(folder)
        Boundary.of(prepared).save(folder)
        self.record(folder, notes=notes, operators=mil.lowered_ops())

    def passes(self, program: torch.export.ExportedProgram, folder: Path) -> list[Pass]:
        from ._passes import watched

        return watched(lambda: self.compile(program, folder))

    def inspect(self, artifact: Artifact) -> Contents:
        from ._adopt import computes_in_half, read

        contents, mil = read(artifact)
        if contents.method != "main" and self.execution == "native":
            raise Misfit("Core ML itself is asked only for `main`. Use --runner coreml-sim.")
        self.compute_dtype = "float16" if computes_in_half(mil) else None
        simulator = CoreMLSimFp16 if self.compute_dtype else CoreMLSim
        is_native = contents.method == "main" and not CoreMLCpu().unavailable()
        return contents._replace(runner=(CoreMLCpu if is_native else simulator).name)

    def adopt(
        self, artifact: Artifact, program: torch.export.ExportedProgram, folder: Path
    ) -> None:
        from ._adopt import read
        from ._boundary import Boundary

        mil, boundary = read(artifact)[1], Boundary.of(program.run_decompositions({}))
        theirs, ours = [s.shape for s in mil.states], [list(b.shape) for b in boundary.buffers]
        if ours and theirs != ours:
            raise Misfit(f"its states have the shapes {theirs}, and the model's buffers {ours}.")
        boundary = Boundary.of_package(mil, boundary.buffers)
        if self.execution == "native":
            shutil.copytree(artifact.path, folder / PACKAGE)
        mil.save(folder)
        boundary.save(folder)
        self.record(folder, notes=mil.notes(), operators=mil.lowered_ops())

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        from ._boundary import Boundary
        from ._program import Program

        mil, boundary = Program.load(folder), Boundary.load(folder)
        predict = self._instantiate(folder, mil, boundary.initial_state(mil))
        return boundary.wrap(predict, mil, self.boundary_dtypes)

    def tap(
        self, folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
    ) -> Sequence[torch.Tensor]:
        """In the simulator, also on a Mac. So it shows the file's faults, and not Apple's."""
        from ._tap import tap

        return tap(folder, inputs, keep)

    def _instantiate(self, folder: Path, mil: Program, state: Arrays) -> Predict:
        raise NotImplementedError


class CoreMLSim(_CoreML):
    """Tests the converter and its passes. It says nothing of Apple's kernels."""

    name = "coreml-sim"
    cache_key = _CoreML.cache_key
    execution = "simulated"
    packs = True

    def preload_runtime(self) -> None:
        from . import _boundary, _simulator  # noqa: F401

    def _instantiate(self, folder: Path, mil: Program, state: Arrays) -> Predict:
        from ._simulator import Simulator

        predict = Simulator(mil, state).predict
        # Copied, since what the simulator does to an array is not the converter's doing.
        return lambda feed: predict({name: array.copy() for name, array in feed.items()})


class CoreMLSimTraced(CoreMLSim):
    """The module through `torch.jit.trace`, as in Core ML's guide."""

    name = "coreml-sim-traced"
    needs_module = True
    formats = ()


class CoreMLSimFp16(CoreMLSim):
    """The converter's default recipe: a float32 model, computed in fp16."""

    name = "coreml-sim-fp16"
    cache_key = _CoreML.cache_key
    compute_dtype = "float16"


class _Native(_CoreML):
    """Packs nothing: where Core ML places an operator depends on the graph around it."""

    compute_units: str
    device: str
    # A cell's vectors share the model, since loading compiles it.
    _loaded: tuple[Path, Model] | None = None

    def unavailable(self) -> str | None:
        release = platform.mac_ver()[0]
        if not release:
            return (
                f"Core ML predicts only on macOS. Use a Mac with macOS {MINIMUM_MACOS} or later, "
                "or test the conversion here with --runner coreml-sim."
            )
        if int(release.partition(".")[0]) < MINIMUM_MACOS:
            return f"macOS {release} cannot load the model. Update to macOS {MINIMUM_MACOS}."
        if (reason := super().unavailable()) or self.device == "cpu":
            return reason
        from ._native import available_devices

        if self.device in (found := available_devices()):
            return None
        others = " or ".join(f"coreml-{device}" for device in found)
        return f"Core ML finds no {self.device.upper()} here, as on a virtual Mac. Use {others}."

    def describe(self) -> Mapping[str, Any]:
        return {**super().describe(), "compute_units": self.compute_units}

    def preload_runtime(self) -> None:
        from . import _native  # noqa: F401

    def _instantiate(self, folder: Path, mil: Program, state: Arrays) -> Predict:
        from ._native import Model

        if self._loaded is None or self._loaded[0] != folder:
            self._loaded = folder, Model(folder / PACKAGE, self.compute_units, mil)
            self._record_placement(folder, mil, self._loaded[1])
        return self._loaded[1].instance(state)

    def _record_placement(self, folder: Path, mil: Program, model: Model) -> None:
        try:
            devices, problem = model.devices(), "it places no operator"
        except Exception as error:
            devices, problem = {}, str(error)
        if devices:
            self.record(folder, operators=mil.lowered_ops(devices, self.device))
            return
        # CPU_ONLY leaves Core ML no choice.
        place = "cpu" if self.device == "cpu" else "unknown"
        operators = [operator._replace(device=place) for operator in mil.lowered_ops()]
        note = f"no compute plan, so placement is unknown: {problem}"
        self.record(folder, notes=[] if place == "cpu" else [note], operators=operators)


class CoreMLCpu(_Native):
    name = "coreml-cpu"
    cache_key = _CoreML.cache_key
    compute_units = "CPU_ONLY"
    device = "cpu"


class CoreMLGpu(_Native):
    name = "coreml-gpu"
    cache_key = _CoreML.cache_key
    compute_units = "CPU_AND_GPU"
    device = "gpu"


class CoreMLAne(_Native):
    """The Neural Engine takes only fp16 operators."""

    name = "coreml-ane"
    cache_key = _CoreML.cache_key
    compute_units = "CPU_AND_NE"
    device = "ane"
    compute_dtype = "float16"
