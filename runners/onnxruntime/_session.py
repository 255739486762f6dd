"""Executes an ONNX file."""

import ctypes
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# The official builds report to their maker, unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import ml_dtypes
import numpy as np
import onnxruntime as ort
import torch

from runparity.kit import DECLINES, array_instance, failure

from . import CPU, UNOPTIMISED

_REFUSALS = rf"{DECLINES}|NOT_IMPLEMENTED|Type 'tensor\(\w+\)' of input .* is invalid|CPU EP"
_NODE = re.compile(r"\b(?:node_\w+|n\d+(?:_\d+)?)\b")
_PREAMBLE = re.compile(r"\[ONNXRuntimeError\] : \d+ : |Load model from .*? failed:")
_BFLOAT16 = 16


def providers() -> list[str]:
    return list(ort.get_available_providers())


def open_session(
    file: Path,
    provider: str,
    provider_options: Mapping[str, Any],
    origins: Mapping[str, list[str]] | None = None,
) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    if file.with_name(UNOPTIMISED).exists():
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # An answer from the CPU would say nothing of the provider.
    if provider != CPU:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with _explained(origins or {}):
        return ort.InferenceSession(
            file, options, [provider], [dict(provider_options)], enable_fallback=0
        )


def instance(session: Any) -> Callable[..., list[torch.Tensor]]:
    names = [port.name for port in session.get_inputs()]

    def predict(arrays: list[Any]) -> list[Any]:
        with _explained({}):
            feed = dict(zip(names, map(_value, arrays), strict=True))
            return list(map(_array, session.run_with_ort_values(None, feed)))

    return array_instance(predict)


def _value(array: Any) -> Any:
    """It shares the array's memory. The binding knows bfloat16 only by ONNX's number for it."""
    if array.dtype == ml_dtypes.bfloat16:
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), _BFLOAT16)
    return ort.OrtValue.ortvalue_from_numpy(array)


def _array(value: Any) -> Any:
    if value.element_type() != _BFLOAT16:
        return value.numpy().copy()
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(data, ml_dtypes.bfloat16).reshape(value.shape())


@contextmanager
def _explained(origins: Mapping[str, list[str]]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        said = _PREAMBLE.sub("", str(error))
        nodes = [node for name in _NODE.findall(said) for node in origins.get(name, [])]
        # Node names depend on the graph around them, and reports group by the cause.
        cause = _NODE.sub("_", said)
        refused = re.search(_REFUSALS, said, re.IGNORECASE) is not None
        raise failure(cause, refused=refused, nodes=nodes) from error
