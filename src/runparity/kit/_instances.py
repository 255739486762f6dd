"""An instance for a runtime that takes and gives NumPy arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from runparity.kit._arrays import from_numpy, to_numpy, write_back

Array = NDArray[Any]


def array_instance(
    predict: Callable[[list[Array]], Sequence[Array]],
    carriers: Mapping[str, str] | None = None,
    output_dtypes: Sequence[str] = (),
) -> Callable[..., list[torch.Tensor]]:
    """`carriers` are the `boundary_dtypes`, and `output_dtypes` what PyTorch returns."""

    def run(*inputs: torch.Tensor) -> list[torch.Tensor]:
        given = [to_numpy(tensor) for tensor in inputs]
        with np.errstate(over="ignore"):
            arrays = [x.astype((carriers or {}).get(x.dtype.name, x.dtype)) for x in given]
        before = [array.tobytes() for array in arrays]
        outputs = [np.asarray(output) for output in predict(arrays)]
        for index, dtype in zip(range(len(outputs)), output_dtypes, strict=False):
            outputs[index] = restored(outputs[index], dtype, carriers or {})
        # Only a changed one, since narrowing has lost what the others held.
        for tensor, original, array, was in zip(inputs, given, arrays, before, strict=True):
            if array.tobytes() != was:
                write_back(tensor, array.astype(original.dtype))
        return [from_numpy(output) for output in outputs]

    return run


def restored(array: Array, dtype: str, carriers: Mapping[str, str]) -> Array:
    """Undo only what the boundary forces, and only where that changes no value."""
    if carriers.get(dtype) != array.dtype.name:
        return array
    wide = array.astype(dtype)
    return wide if np.array_equal(wide, array, equal_nan=True) else array
