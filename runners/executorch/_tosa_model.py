"""Executes a program's TOSA graphs on Arm's reference model."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tosa_reference_model

from runparity import CannotExecute
from runparity.kit import array_instance, failure, watch_stderr

# The program's inputs and outputs, each graph with its arguments, and each tensor's layout.
PLAN = "plan.json"


def instance(folder: Path) -> Callable[..., list[torch.Tensor]]:
    plan = json.loads((folder / PLAN).read_text())
    layouts = {int(index): layout for index, layout in plan["tensors"].items()}

    def predict(arrays: list[Any]) -> list[Any]:
        values = dict(zip(plan["inputs"], arrays, strict=True))
        for file, arguments in plan["steps"]:
            # A delegate sees each tensor in the order of its memory.
            given = [values[i].transpose(layouts[i][2]).copy() for i in arguments if i in values]
            results = _run((folder / file).read_bytes(), given)
            for index, result in zip(arguments[len(given) :], results, strict=True):
                values[index] = _as_declared(result, *layouts[index])
        return [values[index] for index in plan["outputs"]]

    return array_instance(predict)


def _run(graph: bytes, arrays: list[Any]) -> list[Any]:
    # It knows the types that NumPy lacks from the graph, and takes their bits.
    bits = [x.view(f"uint{8 * x.itemsize}") if x.dtype.kind == "V" else x for x in arrays]
    with watch_stderr() as printed:
        results, status = tosa_reference_model.run(graph, bits)
        said = printed().strip()
    if status == tosa_reference_model.GraphStatus.TOSA_UNPREDICTABLE:
        raise CannotExecute("TOSA leaves the result open for these inputs")
    if status != tosa_reference_model.GraphStatus.TOSA_VALID:
        cause = said.partition("\n")[0]
        raise failure(f"the reference model rejects the graph: {cause}", refused=False, detail=said)
    return list(results)


def _as_declared(array: Any, dtype: str, sizes: Sequence[int], order: Sequence[int]) -> Any:
    if array.size != np.prod(sizes):
        return array
    if array.dtype.kind == "V" or (dtype, array.itemsize) == ("bfloat16", 2):
        array = array.view(dtype)
    return array.reshape([sizes[axis] for axis in order]).transpose(np.argsort(order))
