"""Core ML itself, through coremltools' `predict`. It needs macOS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.models import compute_device
from coremltools.models.compute_plan import MLComputePlan

from runparity import CannotExecute

from ._program import Array, Arrays, Program

_DEVICES = {
    compute_device.MLCPUComputeDevice: "cpu",
    compute_device.MLGPUComputeDevice: "gpu",
    compute_device.MLNeuralEngineComputeDevice: "ane",
}


class Model:
    def __init__(self, package: Path, compute_units: str, mil: Program, state: Arrays) -> None:
        self._units = ct.ComputeUnit[compute_units]
        self._model = ct.models.MLModel(str(package), compute_units=self._units)
        # MLModel only warns when Core ML rejects the package, and keeps the error for later.
        if self._model._framework_error is not None:
            raise self._model._framework_error
        if self._model.__proxy__ is None:
            raise CannotExecute(
                "coremltools cannot load this model into Core ML here. "
                "Install its macOS wheel for this Python, on a current macOS."
            )
        self._outputs = list(zip(mil.main.outputs, mil.output_dtypes(), strict=True))
        self._state = self._model.make_state() if state else None
        if self._state is not None:
            for name, value in state.items():
                # The bridge to Core ML takes no fp16 arrays.
                self._state.write_state(name, value.astype(np.float32))

    def predict(self, feed: Arrays) -> list[Array]:
        results = self._model.predict(feed, state=self._state)
        return [_as_declared(np.asarray(results[name]), dtype) for name, dtype in self._outputs]

    def devices(self) -> dict[str, str]:
        """Where the compute plan puts each operator, by the name of its first output."""
        plan = MLComputePlan.load_from_path(self._model.get_compiled_model_path(), self._units)
        devices = {}
        for operation in _operations(plan.model_structure.program.functions["main"].block):
            usage = plan.get_compute_device_usage_for_mlprogram_operation(operation)
            if usage is not None and operation.outputs:
                devices[operation.outputs[0].name] = _DEVICES[type(usage.preferred_compute_device)]
        return devices


def _operations(block: Any) -> Iterator[Any]:
    for operation in block.operations:
        yield operation
        for inner in operation.blocks:
            yield from _operations(inner)


def _as_declared(array: Array, dtype: str) -> Array:
    """The bridge hands an fp16 output over as float32."""
    return array.astype(dtype) if (dtype, array.dtype.name) == ("float16", "float32") else array
