"""Watches Relax's VM, and hands over what each kernel writes."""

from typing import Any

import tvm
from torch.utils.dlpack import from_dlpack
from tvm.runtime.vm import VMInstrumentReturnKind

from runparity.kit import Trace, from_numpy


class Watcher:
    """The VM's instrument. A kernel's results are those of its arguments that were just made."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._fresh: set[int] = set()

    def __call__(self, function: Any, name: str, is_before: bool, result: Any, *given: Any) -> int:
        if not is_before and name == "vm.builtin.alloc_tensor":
            self._fresh.add(_address(result))
        elif not is_before and not name.startswith("vm.builtin."):
            tensors = [each for each in given if isinstance(each, tvm.runtime.Tensor)]
            read, written = (
                [from_numpy(t.numpy()) for t in tensors if (_address(t) in self._fresh) == is_new]
                for is_new in (False, True)
            )
            self._fresh.difference_update(map(_address, tensors))
            self._trace.add(str(name), self._trace.names(read), written)
        return int(VMInstrumentReturnKind.NO_OP)


def _address(tensor: Any) -> int:
    return from_dlpack(tensor).data_ptr()
