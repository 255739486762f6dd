"""Named tensors as safetensors, which holds neither strides nor every complex type."""

from collections.abc import Mapping, Sequence

import safetensors.torch
import torch

from runparity._base.errors import describe_exception
from runparity._certify.documents import Flaw

_AS_PAIRS = ":complex"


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


def strides_of(tensors: Mapping[str, torch.Tensor]) -> dict[str, list[int]]:
    """Of those that are not contiguous. The tensors must be dense."""
    return {name: list(t.stride()) for name, t in tensors.items() if not t.is_contiguous()}


def with_strides(tensor: torch.Tensor, strides: Sequence[int] | None) -> torch.Tensor:
    """A copy, contiguous unless it has strides."""
    if strides is None:
        return tensor.clone()
    return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype).copy_(tensor)
