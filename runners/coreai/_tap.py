"""Has Core AI's runtime log the operands and results of each of its operations."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from runparity import CannotExecute, InnerTensor
from runparity.kit import Trace, from_numpy

# It chooses the runtime, so it must come before Core AI.
from ._runtime import ASSET, instance, open_model

# isort: split
from coreai.runtime import CompileIdentifiers, IntermediateLogger, NDArray


def tap(
    folder: Path,
    carriers: Mapping[str, str],
    inputs: Sequence[torch.Tensor],
    keep: Callable[[InnerTensor], None],
) -> list[torch.Tensor]:
    records = json.loads(open_model(folder / ASSET)._debug_infos or "[]")
    numbers = {each["odixId"] for record in records for each in record["operations"]}
    if not numbers:
        raise CannotExecute("it has no debug information, by which its operations are found")
    trace = Trace(keep, inputs)
    reads: dict[int, list[str]] = {}

    def listen(arrays: Sequence[Any], side: str, operation: Any) -> None:
        tensors = [from_numpy(NDArray._wrap(each).numpy()) for each in arrays if each is not None]
        if side == "output":
            trace.add(f"operation {operation.id}", reads.pop(operation.id, []), tensors)
        else:
            reads[operation.id] = trace.names(tensors)

    wanted = [CompileIdentifiers(number, None) for number in sorted(numbers)]
    logger = IntermediateLogger(requested_intermediates=wanted, callback=listen, is_enabled=True)
    return instance(folder, carriers, intermediate_logger=logger)(*inputs)
