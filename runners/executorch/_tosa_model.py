"""Executes a program's TOSA graphs on Arm's reference model."""

import json
import os
import re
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
_NO_REASON = re.compile(r"WARNING: Different TOSA spec|.* AT /\S+:\d+ ")

# Or the model runs gdb on its own process at each error, and the cell misses its deadline.
os.environ["TOSA_MODEL_NO_BACKTRACE"] = "1"


def instance(folder: Path) -> Callable[..., list[torch.Tensor]]:
    plan = json.loads((folder / PLAN).read_text())
    layouts = {int(index): layout for index, layout in plan["tensors"].items()}

    def predict(arrays: list[Any]) -> list[Any]:
        values = dict(zip(plan["inputs"], arrays, strict=True))
        for file, arguments in plan["steps"]:
            # A delegate sees each tensor in the order of its memory.
            given = [values[i].transpose(layouts[i][2]).copy() for i in arguments if i in values]
            results = _run((folder / file).read_bytes(), given)
            wanted = arguments[len(given) :]
            if len(results) != len(wanted):
                counts = f"{len(results)} outputs, where the program takes {len(wanted)}"
                raise failure(f"the TOSA graph gives {counts}", refused=False)
            for index, result in zip(wanted, results, strict=True):
                values[index] = _as_declared(result, *layouts[index])
        return [values[index] for index in plan["outputs"]]

    return array_instance(predict)


def _run(graph: bytes, arrays: list[Any]) -> list[Any]:
    # It knows the types that NumPy lacks from the graph, and takes their bits.
    bits = [x.view(f"uint{8 * x.itemsize}") if x.dtype.kind == "V" else x for x in arrays]
    with watch_stderr() as printed:
        try:
            results, status = tosa_reference_model.run(graph, bits)
        except ValueError as error:
            raise _rejection(printed(), str(error)) from error
        said = printed()
    if status == tosa_reference_model.GraphStatus.TOSA_UNPREDICTABLE:
        raise CannotExecute("TOSA leaves the result open for these inputs")
    if status != tosa_reference_model.GraphStatus.TOSA_VALID:
        raise _rejection(said, str(status))
    return list(results)


def _rejection(said: str, status: str) -> Exception:
    """The model prints its reason after lines that give only a version or a source line."""
    reasons = (line for line in said.splitlines() if line.strip() and not _NO_REASON.match(line))
    cause = next(reasons, status)
    return failure(f"the reference model rejects the graph: {cause}", refused=False, detail=said)


def _as_declared(array: Any, dtype: str, sizes: Sequence[int], order: Sequence[int]) -> Any:
    if array.size != np.prod(sizes):
        return array
    if array.dtype.kind == "V" or (dtype, array.itemsize) == ("bfloat16", 2):
        array = array.view(dtype)
    return array.reshape([sizes[axis] for axis in order]).transpose(np.argsort(order))
