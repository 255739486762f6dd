"""Named tensors as safetensors, which holds neither strides nor every complex type."""

import lzma
from collections.abc import Mapping, Sequence

import numpy as np
import safetensors.torch
import torch

from runparity._base.dtypes import spell_dtype
from runparity._base.errors import describe_exception
from runparity._certify.documents import Flaw

_AS_PAIRS = ":complex"
_SQUEEZED = ":xz:"


def pack(tensors: Mapping[str, torch.Tensor]) -> bytes:
    plain = {}
    for name, tensor in tensors.items():
        tensor = tensor.detach().resolve_conj().resolve_neg()
        if tensor.is_complex():
            name, tensor = name + _AS_PAIRS, torch.view_as_real(tensor)
        plain[name] = tensor.clone(memory_format=torch.contiguous_format)
    return safetensors.torch.save(plain)


def unpack(file: str, data: bytes) -> dict[str, torch.Tensor]:
    try:
        return {
            name.removesuffix(_AS_PAIRS): torch.view_as_complex(t)
            if name.endswith(_AS_PAIRS)
            else t
            for name, t in safetensors.torch.load(data).items()
        }
    except Exception as error:  # Its parser and torch each fail in their own ways.
        raise Flaw(f"{file} is not a safetensors file: {describe_exception(error)}.") from None


def squeezed(name: str, tensor: torch.Tensor) -> tuple[str, torch.Tensor]:
    """A name that says how to undo it, and the compressed steps from each element to the next.

    The inputs of a sweep step by one, and so take no room.
    """
    width = tensor.element_size()
    words = tensor.contiguous().view(torch.uint8).numpy().view(f"u{width}").ravel()
    planes = np.diff(words, prepend=words.dtype.type(0)).view(np.uint8).reshape(-1, width).T
    data = bytearray(lzma.compress(planes.tobytes()))
    form = f"{spell_dtype(tensor.dtype)}:{'x'.join(map(str, tensor.shape))}"
    return f"{name}{_SQUEEZED}{form}", torch.frombuffer(data, dtype=torch.uint8)


def unsqueezed(name: str, stored: torch.Tensor) -> torch.Tensor:
    """Only for a profile that the user chose: a bundle's could unpack to any size."""
    if not (form := name.partition(_SQUEEZED)[2]):
        return stored
    dtype, shape = getattr(torch, form.partition(":")[0]), form.partition(":")[2].split("x")
    planes = np.frombuffer(lzma.decompress(stored.numpy().tobytes()), np.uint8)
    steps = planes.reshape(dtype.itemsize, -1).T.copy().view(f"u{dtype.itemsize}").ravel()
    words = np.cumsum(steps, dtype=steps.dtype)
    return torch.from_numpy(words.view(np.uint8)).view(dtype).reshape([*map(int, shape)])


def strides_of(tensors: Mapping[str, torch.Tensor]) -> dict[str, list[int]]:
    """Of those that are not contiguous. The tensors must be dense."""
    return {name: list(t.stride()) for name, t in tensors.items() if not t.is_contiguous()}


def with_strides(tensor: torch.Tensor, strides: Sequence[int] | None) -> torch.Tensor:
    """A copy, contiguous unless it has strides."""
    if strides is None:
        return tensor.clone()
    return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype).copy_(tensor)
