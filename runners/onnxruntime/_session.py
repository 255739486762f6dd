"""Executes an ONNX file."""

import ctypes
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

# The official builds report to their maker, unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import ml_dtypes
import numpy as np
import onnxruntime as ort
import torch

from runparity import Pass, Unsupported
from runparity.kit import ToolchainError, array_instance, watch_stderr

from . import CPU
from ._failures import restated
from ._files import OPTIMISATIONS, left_out

_BFLOAT16, _INFO = 16, 1
_TRANSFORMER = re.compile(r"GraphTransformer (\w+) modified: (\d)")
# These run whatever the session is told.
_REQUIRED = (
    *("CastFloat16Transformer", "EnsureUniqueDQForNodeUnit"),
    *("MemcpyTransformer", "RemoveDuplicateCastTransformer"),
)
_RULES = (
    *("EliminateIdentity", "EliminateSlice", "UnsqueezeElimination", "EliminateDropout"),
    *("ExpandElimination", "CastElimination", "PreShapeNodeElimination", "NoopElimination"),
    *("DivMulFusion", "FuseReluClip", "GemmSumFusion", "GemmTransposeFusion", "NotWhereFusion"),
    *("ConvAddFusion", "ConvMulFusion", "ConvBNFusion", "Pad_Fusion"),
    *("MatMul_BatchNormalization_Fusion", "ClipQuantRewrite", "ReluQuantRewrite"),
)


def providers() -> list[str]:
    return list(ort.get_available_providers())


def open_session(
    file: Path,
    provider: str,
    provider_options: Mapping[str, Any],
    origins: Mapping[str, list[str]] | None = None,
    options: Any = None,
) -> Any:
    options, without = options or ort.SessionOptions(), left_out(file)
    options.intra_op_num_threads = torch.get_num_threads()
    if OPTIMISATIONS in without:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # An answer from the CPU would say nothing of the provider.
    if provider != CPU:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with _explained(origins or {}):
        return ort.InferenceSession(
            file,
            options,
            [provider],
            [dict(provider_options)],
            enable_fallback=0,
            disabled_optimizers=set(without),
        )


def optimisers(file: Path, provider: str, provider_options: Mapping[str, Any]) -> list[Pass]:
    """Its log says which of them changed the graph, but not which rules within one."""
    options = ort.SessionOptions()
    options.log_severity_level = _INFO
    with watch_stderr() as printed:
        with suppress(Unsupported, ToolchainError):
            open_session(file, provider, provider_options, options=options)
        log = _TRANSFORMER.findall(printed())
    return [
        Pass(each, changed == "1", each not in _REQUIRED)
        for name, changed in log
        for each in (_RULES if name.endswith("RuleBasedTransformer") else [name])
    ]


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
        raise restated(str(error), origins) from error
