"""Executes a .pte file."""

import functools
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime

from runparity import Misfit
from runparity.kit import DECLINES, failure, to_numpy, watch_stderr, write_back

# It registers the quantised kernels, and links against the runtime, which must come first.
import_module("executorch.kernels.quantized")

PROGRAM = "model.pte"
WEIGHTS = "weights.ptd"
# For errors: the FX nodes behind each instruction, and whether a dynamic size has no bound.
# For calls: the inputs that it writes to.
# For a user's own file: its method, its kernels, and the inputs that it takes channels last
# or as numbers.
MANIFEST = "manifest.json"

_REFUSALS = (
    rf"{DECLINES}|Unhandled dtype|Missing operator|kernel '.*' not found"
    r"|Expected to find an? .*type|dim[ _]order|Expect input tensor to be \d-D"
    r"|Padding values must be non-negative"
)
_OUTGROWN = r"Attempted to resize a (bounded|static) tensor"
_NO_WEIGHTS = r"named.?data|data.?map|FlatTensor|external constant|constant data"
_LOG_LINE = re.compile(r"^\[(?!cpuinfo|threadpool)[\w.]+:\d+\] (?!arg \d+ with)(.+)", re.MULTILINE)


def kernels(needed: Sequence[str] = ()) -> set[str]:
    """Those for language models are registered only if they are needed, as that takes a while."""
    if any(name.startswith("llama::") for name in needed):
        import_module("executorch.extension.llm.custom_ops.custom_ops")
    return set(Runtime.get().operator_registry.operator_names)


def has_backend(name: str) -> bool:
    return bool(Runtime.get().backend_registry.is_available(name))


def is_accepted_layout(tensor: torch.Tensor) -> bool:
    return tensor.is_contiguous() or tensor.is_contiguous(memory_format=torch.channels_last)


@functools.cache
def _limit_threads() -> None:
    """Give the runtime's pool as many threads as torch has; by itself it takes every core."""
    portable_lib._unsafe_reset_threadpool(torch.get_num_threads())


class Instance:
    def __init__(self, folder: Path) -> None:
        _limit_threads()
        self._manifest = json.loads((folder / MANIFEST).read_text())
        if "kernels" in self._manifest:
            kernels(self._manifest["kernels"])
        self._bytes = (folder / PROGRAM).read_bytes()
        self._weights = (folder / WEIGHTS).read_bytes() if (folder / WEIGHTS).exists() else None
        try:
            # The method points into the program, and crashes if that is freed first.
            self._program, self._execute = self._open()
        except RuntimeError as error:
            raise self._explain(error, self._open) from error

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        tensors = [t if is_accepted_layout(t) else t.contiguous() for t in inputs]
        for index in self._manifest.get("channels_last", ()):
            tensors[index] = tensors[index].contiguous(memory_format=torch.channels_last)

        numbers = self._manifest.get("numbers", ())
        given = [t.item() if index in numbers else t for index, t in enumerate(tensors)]

        def again() -> None:
            _program, execute = self._open()
            execute(given)

        try:
            outputs = list(self._execute(given))
        except RuntimeError as error:
            raise self._explain(error, again) from error
        for tensor, seen in zip(inputs, tensors, strict=True):
            if seen is not tensor:
                write_back(tensor, to_numpy(seen))
        return outputs[len(self._manifest.get("written", ())) :]

    def _open(self) -> tuple[Any, Any]:
        name = self._manifest.get("method", "forward")
        if self._weights is not None:
            # Runtime.load_program takes no separate weights.
            module = portable_lib._load_for_executorch_from_buffer(self._bytes, self._weights)
            return module, functools.partial(module.run_method, name)
        program = Runtime.get().load_program(self._bytes)
        return program, program.load_method(name).execute

    def _explain(self, error: RuntimeError, again: Callable[[], object]) -> Exception:
        """Exceptions carry only a code, so fail once more and read the runtime's log.

        Listening to the first attempt would lose the last words of a kernel that aborts.
        """
        with watch_stderr() as printed, suppress(RuntimeError):
            try:
                again()
            finally:
                log = "\n".join(_LOG_LINE.findall(printed()))
        manifest = self._manifest
        cause = (log or str(error)).partition("\n")[0]
        if "method" in manifest and re.search(_OUTGROWN, cause):
            return Misfit(f"it takes no inputs of these sizes: {cause}")
        if "method" in manifest and re.search(_NO_WEIGHTS, log, re.IGNORECASE):
            return Misfit(f"it lacks weights. Name its whole .ptd after a comma. {cause}")
        refused = re.search(_REFUSALS, cause, re.IGNORECASE) is not None
        if manifest["unbounded"] and re.search(_OUTGROWN, cause):
            cause, refused = f"a dynamic size needs an upper bound, as in Dim(max=): {cause}", True
        if kernel := re.search(r"in operator (\S+): ", log):
            cause = f"{kernel[1]}: {cause}"
        step = re.search(r"at instruction (?:\d+:)?(\d+)", log)
        nodes = manifest["origins"].get(step[1], []) if step else []
        return failure(cause, refused=refused, nodes=nodes, detail=f"{error}\n{log}")
