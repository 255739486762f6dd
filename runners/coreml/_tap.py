"""Runs a package in the simulator, and hands over each value as it is computed."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from runparity import InnerTensor
from runparity.kit import from_numpy, grid_for

from ._boundary import Boundary
from ._program import Array, Arrays, Operation, Program
from ._simulator import Simulator


def tap(
    folder: Path, inputs: Sequence[torch.Tensor], keep: Callable[[InnerTensor], None]
) -> list[torch.Tensor]:
    mil, boundary = Program.load(folder), Boundary.load(folder)
    varying = {variable.name for variable in (*mil.main.inputs, *mil.states)}

    def watch(operation: Operation, values: Mapping[str, Any]) -> None:
        if not (reads := [name for name in operation.reads() if name in varying]):
            return
        for name in (output.name for output in operation.outputs):
            varying.add(name)
            grid = None
            if operation.kind == "quantize":
                given = {key: values[names[0]] for key, names in operation.inputs.items()}
                numbers = given["scale"], given.get("zero_point", 0), int(given.get("axis", 0))
                grid = grid_for(values[name], *numbers)
            keep(InnerTensor(name, reads, from_numpy(values[name]), grid, name))

    def predict(feed: Arrays) -> list[Array]:
        for name, array in feed.items():
            keep(InnerTensor(name, (), from_numpy(array)))
        return Simulator(mil, boundary.initial_state(mil)).predict(feed, watch)

    return boundary.wrap(predict, mil, {})(*inputs)
