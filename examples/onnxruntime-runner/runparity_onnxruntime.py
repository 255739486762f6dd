"""ONNX Runtime as a third party's runner. After `pip install .`: --runner onnxruntime."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import runparity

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
        import torch

        program = program.run_decompositions({})
        if program.graph_signature.buffers_to_mutate:
            raise runparity.Unsupported("an ONNX model keeps no state between calls")
        torch.onnx.export(program, f=folder / MODEL, verbose=False)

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
                raise runparity.CannotExecute("this adapter passes NumPy arrays: no bfloat16")
            feed = {name: tensor.numpy() for name, tensor in zip(names, inputs, strict=True)}
            return [torch.as_tensor(output) for output in session.run(None, feed)]

        return run
