"""Executes a compiled library in this process."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tvm
from tvm.runtime.vm import VirtualMachine

from runparity import CannotExecute, Misfit
from runparity.kit import explained, from_numpy, to_numpy, write_back
from runparity.kit.torch_internals import native_library

from ..devices import last_line
from ._failures import shorten

_ELF_MACHINE = slice(18, 20)


def open_machine(library: Path, device: str) -> Any:
    # By itself TVM's pool takes every core.
    os.environ.setdefault("TVM_NUM_THREADS", str(torch.get_num_threads()))
    if _is_foreign(library):
        raise CannotExecute("the library is built for another architecture")
    with explained(reword=shorten):
        if not tvm.device(device).exist:
            raise CannotExecute(f"TVM has no device {device!r} here")
        return VirtualMachine(tvm.runtime.load_module(str(library)), tvm.device(device))


def read_weights(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".npz":
        return dict(np.load(path))
    stored = tvm.runtime.load_param_dict_from_file(str(path))
    return {str(name): tensor.numpy() for name, tensor in stored.items()}


class Instance:
    """`function` is given only for a user's own library, which may have separate `weights`."""

    def __init__(
        self, library: Path, device: str, function: str | None = None, weights: Path | None = None
    ) -> None:
        self._machine = open_machine(library, device)
        self._device, self._function = tvm.device(device), function
        arrays = self._in_order(read_weights(weights)) if weights else []
        self._weights = [tvm.runtime.tensor(array, self._device) for array in arrays]

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        arrays = [to_numpy(tensor) for tensor in inputs]
        with explained(reword=shorten):
            # Copied, since TVM borrows only memory that is aligned to 64 bytes.
            buffers = [tvm.runtime.tensor(array, self._device) for array in arrays]
            try:
                result = self._machine[self._function or "main"](*buffers, *self._weights)
            except (RuntimeError, ValueError, TypeError) as error:
                if self._function and "loc=param[" in str(error):
                    raise Misfit(f"it takes other inputs: {last_line(str(error))}") from None
                raise
            results = [result] if isinstance(result, tvm.runtime.Tensor) else result
            outputs = [from_numpy(output.numpy()) for output in results]
            for tensor, buffer in zip(inputs, buffers, strict=True):
                write_back(tensor, buffer.numpy())
        return outputs

    def watch(self, instrument: Any) -> None:
        self._machine.set_instrument(instrument)

    def _in_order(self, weights: dict[str, Any]) -> list[Any]:
        """They are the last parameters, by name or else by the numbers in their own names."""
        module = self._machine.module
        count = module["get_function_arity"](self._function)
        places = range(count - len(weights), count)
        names = [str(module["get_function_param_name"](self._function, i)) for i in places]
        if {*names} != weights.keys():
            numbers = {name: re.fullmatch(r"\D*(\d+)", name) for name in weights}
            if not all(numbers.values()):
                raise Misfit(
                    f"its weights must be numbered, or be named {', '.join(names[:3])} ..."
                )
            names = sorted(weights, key=lambda name: int(re.sub(r"\D", "", name)))
        return [weights[name] for name in names]


def _is_foreign(library: Path) -> bool:
    with library.open("rb") as built, open(native_library(), "rb") as native:
        theirs, ours = built.read(_ELF_MACHINE.stop), native.read(_ELF_MACHINE.stop)
    return theirs.startswith(b"\x7fELF") and theirs[_ELF_MACHINE] != ours[_ELF_MACHINE]
