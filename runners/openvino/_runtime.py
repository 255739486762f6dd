"""Executes OpenVINO's IR."""

import functools
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch

from runparity.kit import DECLINES, array_instance, failure

from ._library import ov

# Which of the inputs the model takes, if not all.
TAKEN = "inputs.json"
# Each layer of the library puts its own file and line before the cause.
_PLACES = re.compile(r"(?:Exception from|Check '.*?' failed at) \S+:\d+:\n", re.DOTALL)
_NAMES = re.compile(r"(?<=name ')[^']+|(?<=[A-Za-z])_\d+\b")


@functools.cache
def core() -> Any:
    return ov.Core()


def usual_precision(device: str) -> str:
    return str(core().get_property(device, "INFERENCE_PRECISION_HINT").get_type_name())


def instance(
    file: Path, device: str, precision: str | None, fuses: bool = True
) -> Callable[..., list[torch.Tensor]]:
    with _explained():
        request = _compiled(file, device, precision, fuses).create_infer_request()
    listing = file.with_name(TAKEN)
    taken = json.loads(listing.read_text()) if listing.exists() else None

    def predict(arrays: list[Any]) -> list[Any]:
        with _explained():
            request.infer([_tensor(x) for i, x in enumerate(arrays) if taken is None or i in taken])
            return [_array(tensor) for tensor in request.output_tensors]

    return array_instance(predict)


@functools.lru_cache(maxsize=1)
def _compiled(file: Path, device: str, precision: str | None, fuses: bool) -> Any:
    """A cell's vectors share it. All state is in their requests."""
    # In its default mode it quantises the activations that meet 4- and 8-bit weights.
    exact = {"INFERENCE_PRECISION_HINT": precision, "EXECUTION_MODE_HINT": "ACCURACY"}
    settings: dict[str, Any] = exact if precision else {}
    if device == "CPU":
        settings |= {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "ENABLE_CPU_PINNING": False}
    if not fuses:
        settings["SNIPPETS_MODE"] = "DISABLE"
    return core().compile_model(core().read_model(file), device, settings)


def _tensor(array: Any) -> Any:
    """It shares the array's memory, so that a write to an input shows."""
    if array.dtype == ml_dtypes.bfloat16:
        return ov.Tensor(array.view(np.float16), ov.Shape(array.shape), ov.Type.bf16)
    return ov.Tensor(array, shared_memory=bool(array.size))


def _array(tensor: Any) -> Any:
    return (
        tensor.data.view(ml_dtypes.bfloat16) if tensor.element_type == ov.Type.bf16 else tensor.data
    )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = _NAMES.sub("_", _PLACES.sub("", str(error)))
        refused = re.search(DECLINES, cause, re.IGNORECASE) is not None
        raise failure(cause, refused=refused, detail=str(error)) from error
