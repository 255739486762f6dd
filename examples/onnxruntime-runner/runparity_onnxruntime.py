"""ONNX Runtime as a third party's runner. After `pip install .`: --runner onnxruntime."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import runparity
from runparity import kit

if TYPE_CHECKING:
    import torch

MODEL = "model.onnx"


class OnnxRuntime(runparity.Runner):
    """torch.onnx, then ONNX Runtime with one execution provider."""

    name = "onnxruntime"
    packages = ("onnxruntime", "onnx", "onnxscript")

    def __init__(self, provider: str = "CPUExecutionProvider") -> None:
        self.provider = provider

    def describe(self) -> Mapping[str, Any]:
        return {"provider": self.provider}

    def cache_key(self) -> Any:
        """Nothing but the packages and this file shapes the model, so it may be cached."""
        return {}

    def compile(self, program: torch.export.ExportedProgram, folder: Path) -> None:
        model = kit.export_onnx(program, folder / MODEL)
        if model.mutated_buffers:
            raise runparity.Unsupported("an ONNX model keeps no state between calls")
        self.record(folder, notes=model.notes, operators=model.operators)

    def load(self, folder: Path) -> Callable[..., Sequence[torch.Tensor]]:
        import onnxruntime
        import torch
        from onnxruntime.capi import onnxruntime_pybind11_state as errors

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            session = onnxruntime.InferenceSession(folder / MODEL, options, [self.provider])
        except errors.NotImplemented as error:
            raise runparity.Unsupported(str(error)) from error
        names = [argument.name for argument in session.get_inputs()]

        def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
            if any(tensor.dtype == torch.bfloat16 for tensor in inputs):
                raise runparity.CannotExecute("InferenceSession.run takes no bfloat16")
            arrays = [kit.to_numpy(tensor) for tensor in inputs]
            with kit.explained():
                outputs = session.run(None, dict(zip(names, arrays, strict=True)))
            for tensor, array in zip(inputs, arrays, strict=True):
                kit.write_back(tensor, array)
            return [kit.from_numpy(output) for output in outputs]

        return run
