"""Core ML itself, through coremltools' `predict`. It needs macOS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.models import compute_device
from coremltools.models.compute_plan import MLComputePlan

from runparity import CannotExecute

from ._boundary import Predict
from ._program import Array, Arrays, Program

_DEVICES = {
    compute_device.MLCPUComputeDevice: "cpu",
    compute_device.MLGPUComputeDevice: "gpu",
    compute_device.MLNeuralEngineComputeDevice: "ane",
}


# Core ML lets go of an input a second after the call, on a thread of its own. If that frees the
# array, it corrupts Python's heap: see coremltools' pull requests 2827 and 2829.
_LENT: list[Array] = []


def available_devices() -> list[str]:
    return [_DEVICES[type(device)] for device in ct.models.MLModel.get_available_compute_devices()]


class Model:
    def __init__(self, package: Path, compute_units: str, mil: Program) -> None:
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
        features = ct.utils.load_spec(str(package)).description.input
        images = {f.name: f.type.imageType for f in features if f.type.HasField("imageType")}
        self._images = {
            name: each.ColorSpace.Name(each.colorSpace) for name, each in images.items()
        }

    def instance(self, first_state: Arrays) -> Predict:
        state = self._model.make_state() if first_state else None
        if state is not None:
            for name, value in first_state.items():
                state.write_state(name, _lent(value))

        def predict(feed: Arrays) -> list[Array]:
            lent = {name: _lent(array) for name, array in feed.items()}
            before = {name: array.tobytes() for name, array in lent.items()}
            pictures = {name: _picture(lent[name], order) for name, order in self._images.items()}
            results = self._model.predict({**lent, **pictures}, state=state)
            for name, array in lent.items():
                if array.tobytes() != before[name]:
                    feed[name][...] = array
            return [_as_declared(np.asarray(results[name]), dtype) for name, dtype in self._outputs]

        return predict

    def devices(self) -> dict[str, str]:
        """Where the compute plan puts each operator, by the name of its first output."""
        plan = MLComputePlan.load_from_path(self._model.get_compiled_model_path(), self._units)
        devices = {}
        for operation in _operations(plan.model_structure.program.functions["main"].block):
            usage = plan.get_compute_device_usage_for_mlprogram_operation(operation)
            if usage is not None and operation.outputs:
                devices[operation.outputs[0].name] = _DEVICES[type(usage.preferred_compute_device)]
        return devices


def _lent(array: Array) -> Array:
    """The bridge takes no fp16, and `predict` would widen that into an array that nobody keeps."""
    _LENT.append(array.astype(np.float32) if array.dtype == np.float16 else array)
    return _LENT[-1]


def _picture(pixels: Array, order: str) -> Any:
    """`predict` takes red first, and hands the program the channels in its own order."""
    from PIL import Image

    planes = pixels.reshape(-1, *pixels.shape[-2:])
    planes = planes if order == "GRAYSCALE_FLOAT16" else planes.astype(np.uint8)
    last = np.moveaxis(planes[::-1] if order == "BGR" else planes, 0, -1)
    return Image.fromarray(np.ascontiguousarray(last if len(planes) > 1 else planes[0]))


def _operations(block: Any) -> Iterator[Any]:
    for operation in block.operations:
        yield operation
        for inner in operation.blocks:
            yield from _operations(inner)


def _as_declared(array: Array, dtype: str) -> Array:
    """The bridge hands an fp16 output over as float32."""
    return array.astype(dtype) if (dtype, array.dtype.name) == ("float16", "float32") else array
