"""Executes a .vmfb file with iree-run-module, in a process for each call."""

import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from runparity import CannotExecute, DeviceLost, Unsupported
from runparity.kit import (
    DECLINES,
    failure,
    from_bytes,
    from_numpy,
    spell_dtype,
    to_numpy,
    write_back,
)

from ..devices import Result
from ._artifact import MODULE, STATEFUL, read_interface
from ._replay import FUNCTION, replaying_module
from ._tool import RunModule

_ELEMENTS = {
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"si{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
    "bool": "i1",
    "complex64": "cf32",
    "complex128": "cf64",
}
# IREE cannot write these as .npy, so they come back as bare bytes.
_RAW_ELEMENTS = {
    "bfloat16": "bf16",
    **{f"float8_{k}": f"f8{k.upper()}" for k in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")},
}
_STATUS = re.compile(r"\b[A-Z][A-Z_]{3,}; .*")
_PRINTED_TYPE = re.compile(r"^result\[\d+\]: .*\n((?:\d+x)*)\w+=", re.MULTILINE)
_REPLAYED = "iree-run-module ends after each call, so a call first repeats the earlier ones"


class Instance:
    def __init__(self, folder: Path, tool: RunModule, note: Callable[[str], None]) -> None:
        self._folder, self._tool, self._note = folder, tool, note
        self._interface = read_interface(folder)
        self._history: list[list[tuple[str, bytes]]] = []

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        if not (self._folder / STATEFUL).exists():
            self._history.clear()
        self._history.append([(_type_of(tensor), to_numpy(tensor).tobytes()) for tensor in inputs])
        dtypes = self._interface.dtypes
        names = [f"{i}.{'bin' if d in _RAW_ELEMENTS else 'npy'}" for i, d in enumerate(dtypes)]
        echoes = [f"input-{index}.bin" for index in range(len(inputs))]
        files = self._run([f"--output=@out/{name}" for name in (*names, *echoes)]).files
        if not files.keys() >= {*names, *echoes}:
            raise DeviceLost("iree-run-module wrote no outputs. Check the device's `command`.")
        for tensor, name in zip(inputs, echoes, strict=True):
            write_back(tensor, np.frombuffer(files[name], np.uint8))
        shapes = self._raw_shapes()
        outputs = [
            from_bytes(files[name], dtypes[index], shapes[index])
            if index in shapes
            else from_numpy(np.load(io.BytesIO(files[name]), allow_pickle=False))
            for index, name in enumerate(names)
        ]
        return [self._interface.restore_sign(*numbered) for numbered in enumerate(outputs)]

    def _raw_shapes(self) -> dict[int, list[int]]:
        """Only a second run, which prints the outputs' types, tells a dynamic size."""
        dtypes, declared = self._interface.dtypes, self._interface.shapes
        raw = {i: declared[i] for i, dtype in enumerate(dtypes) if dtype in _RAW_ELEMENTS}
        if not any(None in shape for shape in raw.values()):
            return {i: [size or 0 for size in shape] for i, shape in raw.items()}
        printed = _PRINTED_TYPE.findall(self._run(["--output_max_element_count=0"]).stdout)
        return {i: [int(size) for size in printed[i].split("x")[:-1]] for i in raw}

    def _run(self, outputs: Sequence[str]) -> Result:
        arguments = [f"--device={self._tool.uri}", f"--module={MODULE}"]
        counts = len(self._history), len(self._history[0]), len(self._interface.dtypes)
        send = {"replay.vmfb": replaying_module(self._interface.function, *counts)}
        arguments.append("--module=in/replay.vmfb")
        if len(self._history) > 1:
            self._note(_REPLAYED)
        for number, (kind, data) in enumerate(value for call in self._history for value in call):
            send[f"{number}.bin"] = data
            arguments.append(f"--input={kind}=@in/{number}.bin")
        arguments += [f"--function={FUNCTION}", *outputs]
        keep = {MODULE: self._folder / MODULE}
        result = self._tool.remote.run(arguments, keep=keep, send=send)
        if result.status:
            self._interface.refuse_misfit(result.stderr)
            raise _explain(result)
        return result


def _type_of(tensor: torch.Tensor) -> str:
    dtype = spell_dtype(tensor.dtype)
    if not (element := _ELEMENTS.get(dtype) or _RAW_ELEMENTS.get(dtype)):
        raise Unsupported(f"iree-run-module has no element type for {dtype}")
    return "x".join([*map(str, tensor.shape), element])


def _explain(result: Result) -> Exception:
    status = _STATUS.search(result.stderr)
    cause = status[0] if status else f"iree-run-module exited with status {result.status}"
    if "HAL device `" in cause:
        return CannotExecute("the module is not built for this device")
    refused = re.search(DECLINES, cause, re.IGNORECASE) is not None
    return failure(cause, refused=refused, detail=result.stderr)
