"""PyTorch itself as a runner: eager, which is the control, and Inductor in its two uses."""

from __future__ import annotations

import contextlib
import copy
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity import (
    CannotExecute,
    DeviceLost,
    LoweredOp,
    Misfit,
    Pass,
    Runner,
    Unsupported,
    kit,
)
from runparity.kit import compiler_version, explained, variables

from .devices import local_record, with_gpu

if TYPE_CHECKING:
    import torch

_PROGRAM, _MODULE, _SETTINGS = "program.pt2", "module.pt", "settings.json"
_RECOMPILES = 2**20
_TWO_DEVICES = re.compile("same device|different devices")
# Each with the setting that turns it off.
_PASSES = {
    "pre_grad_passes": ("use_pre_grad_passes", False),
    "joint_graph_passes": ("use_joint_graph_passes", False),
    "constant_folding": ("joint_graph_constant_folding", False),
    "post_grad_passes": ("use_post_grad_passes", False),
    "pattern_matcher": ("pattern_matcher", False),
    "layout_optimization": ("layout_optimization", False),
    "comprehensive_padding": ("comprehensive_padding", False),
    "fusion": ("max_fusion_size", 1),
    "inplace_buffers": ("inplace_buffers", False),
    "buffer_reuse": ("allow_buffer_reuse", False),
    "vectorisation": ("cpp.simdlen", 1),
}


class Eager(Runner):
    """The exported program, operator by operator. It shows what the harness alone does."""

    name = "torch-eager"
    packages = ("torch",)

    def __init__(self, device: str = "cpu", threads: int = 1) -> None:
        self.device, self.threads = device, kit.thread_count(threads)

    def describe(self) -> Mapping[str, Any]:
        return {"device": self.device, **variables("NVIDIA_TF32_", "TORCH_ALLOW_TF32_")}

    def cache_key(self) -> Any:
        return {}

    def hardware(self) -> Mapping[str, Any] | None:
        if self.device == "cpu":
            return None
        import torch

        kind = self.device.partition(":")[0]
        if not hasattr(backend := self._backend(), "get_device_name"):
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
        from torch.export.passes import move_to_device_pass

        device = self._require_device()
        return program if self.device == "cpu" else move_to_device_pass(program, device)

    def _backend(self) -> Any:
        """PyTorch's module for this kind of device, if there is such a device."""
        import torch

        backend: Any = getattr(torch, self.device.partition(":")[0], None)
        return backend if hasattr(backend, "is_available") and backend.is_available() else None

    def _require_device(self) -> torch.device:
        """With its index: a graph asserts its tensors' devices, and `cuda` is not `cuda:0`."""
        import torch

        try:
            return torch.empty(1, device=self.device).device
        except (AssertionError, ImportError, RuntimeError) as error:
            if self._backend():
                raise DeviceLost(f"PyTorch cannot use device {self.device!r}: {error}") from error
            raise CannotExecute(f"PyTorch has no device {self.device!r} here") from error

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


class _WithInductor(Eager):
    """`flags` are Inductor's settings."""

    packs = True

    def __init__(
        self, device: str = "cpu", flags: Mapping[str, Any] | None = None, threads: int = 1
    ) -> None:
        super().__init__(device, threads)
        self.flags = dict(flags or {})
        if device != "cpu":
            # Importing Inductor asks whether there is a GPU. Asking CUDA spoils later forks.
            os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"

    def unavailable(self) -> str | None:
        if any(map(shutil.which, (os.environ.get("CXX", "g++"), "clang++"))):
            return super().unavailable()
        return "Inductor needs a C++ compiler. Install g++, or name one in CXX."

    def describe(self) -> Mapping[str, Any]:
        return {**super().describe(), "flags": self.flags}

    def cache_key(self) -> Any:
        compilers = (os.environ.get("CXX", "g++"), "clang++")
        settings = variables("TORCHINDUCTOR_", "AOT_INDUCTOR_", "AOTINDUCTOR_", "ATEN_CPU_")
        # It shapes nothing, and importing torch's compiler sets it.
        settings.pop("TORCHINDUCTOR_CACHE_DIR", None)
        return [settings, *map(compiler_version, compilers)]

    def passes(self, program: torch.export.ExportedProgram, folder: Path) -> list[Pass]:
        """Inductor does not say which of them did anything."""
        known = kit.torch_internals.inductor().list_options()
        return [Pass(name, True, True) for name, (key, _) in _PASSES.items() if key in known]

    def _settings(self) -> dict[str, Any]:
        return {"compile_threads": 1, **self.flags, **dict(map(_PASSES.__getitem__, self.without))}


class Inductor(_WithInductor):
    """The program compiled ahead of time by Inductor."""

    name = "torch-inductor"
    cache_key = _WithInductor.cache_key

    def preload(self) -> None:
        kit.torch_internals.import_inductor_compiler()

    def preload_runtime(self) -> None:
        kit.torch_internals.ask_for_vector_instructions()

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        import torch

        if program.example_inputs is None:
            program.example_inputs = (_examples(program), {})
        with torch.no_grad(), explained():
            kit.torch_internals.inductor().aoti_compile_and_package(
                self._moved(program),
                package_path=str(folder / _PROGRAM),
                inductor_configs=self._settings(),
            )

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        load = kit.torch_internals.inductor().aoti_load_package
        with explained():
            return self._on_device(load(str(folder / _PROGRAM)))


class Compile(_WithInductor):
    """`torch.compile` of the module itself."""

    name = "torch-compile"
    needs_module = True
    # A break in a pack would change how the other cases in it are compiled.
    recipes = ("one-graph", "graph-breaks")
    # The folder whose module this process has compiled, and that module in its first state.
    _loaded: tuple[Path, torch.nn.Module] | None = None

    def preload_runtime(self) -> None:
        """The first compile builds tables of patterns, and asks the compiler what it can do."""
        import torch

        if self.device != "cpu":
            # Every compile saves the GPU's random state, which starts CUDA.
            kit.torch_internals.import_inductor_compiler()
            return
        with torch.no_grad():
            torch.compile(torch.nn.ReLU(), options={"compile_threads": 1})(torch.ones(64))

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        """It compiles when it is called. That fills Inductor's cache for `load`."""
        kit.save_code(self.module, folder / _MODULE)
        (folder / _SETTINGS).write_text(json.dumps(self._settings()))
        if self.device != "cpu":
            self._require_one_device(folder, program.example_inputs[0])
        dynamo = kit.torch_internals.dynamo()
        dynamo.utils.counters.clear()
        with dynamo.error_on_graph_break(self.recipe == "one-graph"):
            self.load(folder)(*(tensor.clone() for tensor in program.example_inputs[0]))
        if self.recipe == "graph-breaks":
            graphs, every = dynamo.utils.counters["stats"]["unique_graphs"], [0]
            parts = [LoweredOp("inductor.graph", every, True)] * graphs
            self.record(folder, operators=[*parts, LoweredOp("eager", every, False)])

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        import torch

        self._require_device()
        if self._loaded is None or self._loaded[0] != folder:
            torch.compiler.reset()
            self._loaded = folder, kit.load_code(folder / _MODULE, self.device)
        # Past these it would go on in eager mode, which would pass.
        config = kit.torch_internals.dynamo().config
        config.recompile_limit = config.accumulated_recompile_limit = _RECOMPILES
        options = json.loads((folder / _SETTINGS).read_text())
        return self._as_written(torch.compile(copy.deepcopy(self._loaded[1]), options=options))

    def _as_written(self, module: Callable[..., Any]) -> Callable[..., Sequence[torch.Tensor]]:
        return self._on_device(_making_tensors_on(self.device)(module))

    def _require_one_device(self, folder: Path, example: Sequence[torch.Tensor]) -> None:
        """A module that names the CPU fails without the compiler too."""
        self._require_device()
        module = self._as_written(kit.load_code(folder / _MODULE, self.device))
        try:
            module(*(tensor.clone() for tensor in example))
        except (kit.ToolchainError, Unsupported) as error:
            if _TWO_DEVICES.search(str(error)):
                raise Misfit(f"the module keeps tensors off {self.device}: {error}") from error


@contextlib.contextmanager
def _making_tensors_on(device: str) -> Iterator[None]:
    """Dynamo ignores `with torch.device(...)` for `arange` and other such functions."""
    import torch

    if not device.startswith("cuda"):
        yield
        return
    with torch.cuda.device(device):
        torch.set_default_tensor_type("torch.cuda.FloatTensor")
        try:
            yield
        finally:
            torch.set_default_tensor_type("torch.FloatTensor")


def _examples(program: torch.export.ExportedProgram) -> tuple[torch.Tensor, ...]:
    """Inductor wants example inputs, and reads only their shapes, strides and dtypes."""
    import torch

    fakes = [node.meta["val"] for node in kit.programs.user_inputs(program)]

    def hints(sizes: Sequence[Any]) -> list[int]:
        return [size if isinstance(size, int) else size.node.hint for size in sizes]

    return tuple(
        torch.empty_strided(hints(f.shape), hints(f.stride()), dtype=f.dtype) for f in fakes
    )
