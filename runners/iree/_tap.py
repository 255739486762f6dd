"""Listens to a module that was compiled to trace the tensors of its dispatches."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import iree.runtime as rt
import torch

from runparity import CannotExecute, InnerTensor
from runparity.kit import Trace, from_numpy

from ._runtime import Instance

FLAG = "--iree-flow-trace-dispatch-tensors"


def tap(
    folder: Path, driver: str, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
) -> list[torch.Tensor]:
    trace, device = Trace(keep, inputs), rt.get_device(driver)
    reads: dict[str, list[str]] = {}

    def listen(key: str, views: Sequence[Any]) -> None:
        dispatch, _, side = key.rpartition(" ")
        tensors = [from_numpy(rt.DeviceArray(device, view).to_host()) for view in views]
        if side == "inputs":
            reads[dispatch] = trace.names(tensors)
        else:
            trace.add(dispatch.rpartition("::")[2], reads.pop(dispatch, []), tensors)

    outputs = Instance(folder, driver, rt.HalModuleDebugSink(listen))(*inputs)
    if not trace.kernels:
        raise CannotExecute(f"to show its layers, compile it with {FLAG}")
    return outputs
