"""The requests that a worker answers for its runner."""

from __future__ import annotations

import gc
import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runparity._api.runner import Runner
from runparity._base.errors import HarnessFault
from runparity._base.imports import import_export, long_lived_objects
from runparity._service import adapters, artifacts, overlay
from runparity._service.channel import Message

if TYPE_CHECKING:
    import torch

Reply = tuple[Message, Sequence[memoryview]]

_LARGE_BYTES = 2**20
# Compilers written in Python spend a tenth of their time collecting at the default of 700.
_YOUNG_OBJECTS = 50_000


class Service:
    _runner: Runner
    _instance: Callable[..., Any] | None = None
    _program: torch.export.ExportedProgram | None = None
    _is_large = False
    _pattern: int | None = None

    def warm(self) -> None:
        """Pay once, before forking, for the imports that every runner needs."""
        import_export()
        import_module("runparity._base.tensors")
        import_module("runparity._base.torch_tables").keep_export_tables()
        gc.set_threshold(_YOUNG_OBJECTS)

    def can_overlay(self, folders: list[str]) -> Reply:
        return {"can": not overlay.is_too_late(folders)}, []

    def overlay(self, folders: list[str]) -> None:
        overlay.put_ahead(folders)

    def open(
        self, target: str, options: dict[str, Any], device: dict[str, Any] | None = None
    ) -> None:
        overlay.activate()
        earlier = set(sys.modules)
        with long_lived_objects():
            self._runner = adapters.make_runner(target, options, device)
        self._modules = [module for name, module in sys.modules.items() if name not in earlier]

    def describe(self, artifact: dict[str, Any] | None = None) -> Reply:
        described = adapters.describe(self._runner, self._modules, artifact)
        return json.loads(json.dumps(described, default=str)), []

    def scramble(self, pattern: int) -> None:
        from runparity._service.scramble import scramble_heap

        self._pattern = pattern
        scramble_heap(pattern)

    def connect(self) -> Reply:
        hardware = self._runner.hardware() or {}
        return {"execution": self._runner.execution, "device": str(hardware.get("device"))}, []

    def preload_runtime(self) -> None:
        with long_lived_objects():
            self._runner.preload_runtime()

    def preload_shared_runtime(self, target: str) -> None:
        overlay.activate()
        with long_lived_objects():
            adapters.preload_shared_runtime(target)

    def preload(self) -> None:
        with long_lived_objects():
            self._runner.preload()

    def lacks(self, operators: list[str]) -> Reply:
        from runparity._service.registration import lacks

        return {"lacks": lacks(operators)}, []

    def register(self, imports: list[str], operators: list[str], case: Any) -> Reply:
        from runparity._service.registration import register

        return {"ran_case": register(imports, operators, case)}, []

    def export(self, source: dict[str, Any], tensors: dict[str, Any] | None) -> None:
        """Like `read`, this gets the program for the next request ready."""
        from runparity._service.programs import export_afresh

        self._program = export_afresh(source, tensors)

    def read(self, path: str, mended: bool) -> None:
        from runparity._service.programs import load_saved

        self._program = load_saved(path, mended=mended)

    def read_module(self, path: str) -> None:
        from runparity._base.pickling import load_code

        self._runner.module = load_code(Path(path))

    def compile(self, folder: str, recipe: str, without: Sequence[str] = ()) -> None:
        self._runner.recipe, self._runner.without = recipe or self._runner.recipe, without
        self._runner.compile(self._take_program(), Path(folder))

    def passes(self, folder: str, recipe: str) -> Reply:
        self._runner.recipe, self._runner.without = recipe or self._runner.recipe, ()
        return {"passes": list(self._runner.passes(self._take_program(), Path(folder)))}, []

    def adopt(
        self, folder: str, files: list[dict[str, Any]], marks: str, method: str, without: list[str]
    ) -> None:
        artifact, self._runner.without = artifacts.unchanged(files, marks, method), without
        self._runner.adopt(artifact, self._take_program(), Path(folder))

    def load(self, folder: str, recipe: str, seconds: float = math.inf) -> None:
        started = time.monotonic()
        self._runner.deadline = started + seconds
        self._runner.recipe = recipe or self._runner.recipe
        self._use_threads()
        instance = self._runner.load(Path(folder))
        if not callable(instance):
            raise HarnessFault(
                f"{type(self._runner).__name__}.load returned {type(instance).__name__}. "
                "Return a callable that takes the inputs."
            )
        self._instance, self._load_seconds = instance, time.monotonic() - started
        files = (file for file in Path(folder).rglob("*") if file.is_file())
        self._is_large = sum(file.stat().st_size for file in files) > _LARGE_BYTES

    def call(self, layouts: list[Any], blobs: list[bytearray], width: int = 0) -> Reply:
        """The reply holds the outputs, then each input that the call changed.

        With `width`, the program takes so many of their elements at a time.
        """
        from runparity._base.tensors import decode, dense, encode, raw_bytes
        from runparity._service.scramble import guarded
        from runparity._service.slicing import in_slices

        def run(given: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
            assert self._instance is not None
            return self._tensors(self._instance(*given))

        def copy(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.clone() if self._pattern is None else guarded(tensor, self._pattern)

        inputs = decode(layouts, blobs)
        self._is_large |= sum(map(len, blobs)) > _LARGE_BYTES
        if self._pattern is not None:
            inputs = [*map(copy, inputs)]
        # Taken now, since the instance could give a tensor another shape or storage.
        memories = [raw_bytes(tensor) for tensor in inputs]
        outputs = in_slices(run, inputs, width, copy) if width else run(inputs)
        layouts, raw = encode([dense(output) for output in outputs])
        changed = [index for index, memory in enumerate(memories) if blobs[index] != memory]
        return {"layouts": layouts, "changed": changed}, [*raw, *(memories[i] for i in changed)]

    def time_calls(self, layouts: list[Any], blobs: list[bytearray]) -> Reply:
        import torch

        from runparity._base.tensors import decode
        from runparity._service.timing import peak_bytes, warm_seconds

        assert self._instance is not None
        seconds = warm_seconds(self._instance, decode(layouts, blobs))
        facts = {"threads": torch.get_num_threads(), "peak_bytes": peak_bytes()}
        return {"call_seconds": seconds, "load_seconds": self._load_seconds, **facts}, []

    def inside(
        self, request: str, layouts: list[Any], blobs: list[bytearray], **given: Any
    ) -> Reply:
        """One of the requests about the inside of a user's own file."""
        from runparity._base.tensors import decode, dense, encode
        from runparity._service.tapping import REQUESTS

        self._use_threads()
        folder = Path(given.pop("folder"))
        message, tensors = REQUESTS[request](self._runner, folder, decode(layouts, blobs), **given)
        layouts, raw = encode([dense(tensor) for tensor in self._tensors(tensors)])
        return {**message, "layouts": layouts}, raw

    def unload(self) -> None:
        instance, self._instance = self._instance, None
        if close := getattr(instance, "close", None):
            close()
        if self._is_large:
            # Some runtimes' objects form cycles, and hold copies of the weights and inputs.
            del instance, close
            gc.collect()

    def bare_calls(self, recipe: str, dtypes: list[str], notes: list[str]) -> Reply:
        self._runner.recipe = recipe or self._runner.recipe
        return {"text": self._runner.bare_calls(dtypes, notes)}, []

    def close(self) -> None:
        self._runner.close()

    def _use_threads(self) -> None:
        """Not before: a process that has threads cannot fork safely."""
        import torch

        torch.set_num_threads(self._runner.threads)

    def _take_program(self) -> torch.export.ExportedProgram:
        self._use_threads()
        program, self._program = self._program, None
        assert program is not None
        return program

    def _tensors(self, result: object) -> Sequence[torch.Tensor]:
        import torch

        outputs: list[Any] = list(result) if isinstance(result, Sequence) else [result]
        for output in outputs:
            if not isinstance(output, torch.Tensor):
                raise TypeError(
                    f"the instance from {type(self._runner).__name__}.load gave a "
                    f"{type(output).__name__}. Return a flat sequence of torch.Tensor."
                )
        return outputs
