"""Tensors as raw bytes, with their strides."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from runparity._base.dtypes import HALVES, spell_dtype
from runparity._base.torch_internals import is_traceable_wrapper_subclass

Layout = list[Any]
HALF_DTYPES = tuple(getattr(torch, name) for name in HALVES)


class Overwrite(NamedTuple):
    """An input whose bits one call changed."""

    step: int
    input: int
    before: torch.Tensor
    after: torch.Tensor


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """A copy on the CPU that has no gaps or overlaps, and keeps the order of the dimensions."""
    return tensor.detach().resolve_conj().resolve_neg().to("cpu", copy=True)


def raw_bytes(tensor: torch.Tensor) -> memoryview:
    """The memory of a dense tensor."""
    if not tensor.numel():
        return memoryview(b"")
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8).numpy().data


def layout(tensor: torch.Tensor) -> Layout:
    return [spell_dtype(tensor.dtype), list(tensor.shape), list(tensor.stride())]


def encode(tensors: Sequence[torch.Tensor]) -> tuple[list[Layout], list[memoryview]]:
    """The tensors must be dense."""
    return [layout(tensor) for tensor in tensors], [raw_bytes(tensor) for tensor in tensors]


def decode(layouts: Iterable[Layout], blobs: Iterable[bytearray]) -> list[torch.Tensor]:
    tensors = []
    for (dtype, shape, strides), blob in zip(layouts, blobs, strict=True):
        # PyTorch's allocator gives the 64-byte alignment that runtimes count on.
        tensor = torch.empty_strided(shape, strides, dtype=getattr(torch, dtype))
        if blob:
            raw_bytes(tensor)[:] = blob
        tensors.append(tensor)
    return tensors


def digest_of(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        for piece in _pieces(part):
            digest.update(piece)
    return digest.hexdigest()


def _pieces(part: object) -> Iterator[bytes | memoryview]:
    if not isinstance(part, torch.Tensor):
        yield f"{part!r}\n".encode()
    elif is_traceable_wrapper_subclass(part):
        names, settings = part.__tensor_flatten__()
        for inner in (type(part).__name__, settings, *(getattr(part, name) for name in names)):
            yield from _pieces(inner)
    else:
        is_plain = part.is_cpu and part.is_contiguous() and not (part.is_conj() or part.is_neg())
        tensor = part.detach() if is_plain else dense(part)
        yield from _pieces(layout(tensor))
        yield raw_bytes(tensor)
