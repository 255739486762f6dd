"""Executes a compiled library in this process."""

import os
from pathlib import Path

import torch
import tvm
from tvm.runtime.vm import VirtualMachine

from runparity import CannotExecute
from runparity.kit import explained, from_numpy, to_numpy, write_back

from ._failures import shorten

_ELF_MACHINE = slice(18, 20)


class Instance:
    def __init__(self, library: Path, device: str) -> None:
        # By itself TVM's pool takes every core.
        os.environ.setdefault("TVM_NUM_THREADS", str(torch.get_num_threads()))
        if _is_foreign(library):
            raise CannotExecute("the library is built for another architecture")
        with explained(reword=shorten):
            self._device = tvm.device(device)
            if not self._device.exist:
                raise CannotExecute(f"TVM has no device {device!r} here")
            self._machine = VirtualMachine(tvm.runtime.load_module(str(library)), self._device)

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        arrays = [to_numpy(tensor) for tensor in inputs]
        with explained(reword=shorten):
            # Copied, since TVM borrows only memory that is aligned to 64 bytes.
            buffers = [tvm.runtime.tensor(array, self._device) for array in arrays]
            outputs = [from_numpy(output.numpy()) for output in self._machine["main"](*buffers)]
            for tensor, buffer in zip(inputs, buffers, strict=True):
                write_back(tensor, buffer.numpy())
        return outputs


def _is_foreign(library: Path) -> bool:
    with library.open("rb") as built, open(torch._C.__file__, "rb") as native:
        theirs, ours = built.read(_ELF_MACHINE.stop), native.read(_ELF_MACHINE.stop)
    return theirs.startswith(b"\x7fELF") and theirs[_ELF_MACHINE] != ours[_ELF_MACHINE]
