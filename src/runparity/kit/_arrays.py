"""Tensors to NumPy arrays and back, bit for bit, including the types that NumPy lacks."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

from runparity._base.dtypes import spell_dtype

# Each crosses as the integer type of its width.
_EXTENDED = ("bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")
_CARRIERS = {1: "int8", 2: "int16"}


def to_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    """Return the tensor as a contiguous array, which may share its memory."""
    return _view(tensor.detach().resolve_conj().resolve_neg().contiguous())


def write_back(given: torch.Tensor, seen: NDArray[Any]) -> None:
    """Put into an input what the runtime's buffer for it holds now, so that a change shows."""
    array = _view(given.detach())
    array[...] = seen.view(array.dtype).reshape(array.shape)


def _view(tensor: torch.Tensor) -> NDArray[Any]:
    name = spell_dtype(tensor.dtype)
    if name not in _EXTENDED:
        return tensor.numpy()
    carrier = tensor.view(getattr(torch, _CARRIERS[tensor.element_size()]))
    array: NDArray[Any] = carrier.numpy().view(getattr(ml_dtypes, name))
    return array


def from_numpy(array: NDArray[Any]) -> torch.Tensor:
    """Return a copy of the array as a tensor."""
    array = np.array(array, order="C")
    name = array.dtype.name
    if name not in _EXTENDED:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(_CARRIERS[array.itemsize])).view(getattr(torch, name))


def from_bytes(data: bytes, dtype: str, shape: Sequence[int]) -> torch.Tensor:
    """Return the tensor that has these bytes, in row-major order."""
    kind = getattr(ml_dtypes, dtype) if dtype in _EXTENDED else dtype
    return from_numpy(np.frombuffer(data, kind).reshape(shape))
