"""Estimates kept by storage, so that they follow views and in-place writes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from runparity._judge.error_model.bits import reinterpreted
from runparity._judge.error_model.estimates import Estimate, History, given
from runparity._judge.error_model.formats import Arithmetic, is_inexact

_Layout = tuple[object, ...]
_Made = TypeVar("_Made")
_REMEMBERED_ELEMENTS = 2**28
# A tied weight is read as a table, and transposed.
_REMEMBERED_VIEWS = 2


@dataclass
class _Shadow:
    """The estimate of the tensor that was written, and on demand that of its whole storage."""

    dtype: torch.dtype
    layout: _Layout | None
    written: Estimate
    geometry: tuple[tuple[int, ...], tuple[int, ...], int]
    flat: Estimate | None = None


class Shadows:
    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._by_storage = WeakIdKeyDictionary()
        self._weights = WeakIdKeyDictionary()

    def remember(self, weights: Iterable[Tensor]) -> None:
        """Widen these only once, as far as there is room. They must not change."""
        room = _REMEMBERED_ELEMENTS
        for weight in weights:
            if type(weight) is torch.nn.Parameter and weight.numel() <= room:
                room -= weight.numel()
                self._weights[weight.untyped_storage()] = {}

    def has(self, tensor: Tensor) -> bool:
        return self._find(tensor) is not None

    def read(self, tensor: Tensor) -> Estimate:
        shadow = self._find(tensor)
        if shadow is None:
            return replace(self._recalled(tensor, "given", self._given))
        if shadow.layout == _layout(tensor):
            return replace(shadow.written, stored=tensor)
        flat = self._flat(shadow, tensor)
        if shadow.dtype != tensor.dtype:
            flat = _as_real(flat) if shadow.dtype.is_complex else _as_complex(flat)
        estimate = flat.map(lambda channel: channel.as_strided(*_geometry(tensor)))
        if tensor.is_conj():
            estimate.value = estimate.value.conj()
        if tensor.is_neg():
            estimate.value = -estimate.value
        ranking = shadow.written.ranking
        if ranking and shadow.layout and _is_reshaped(tensor, shadow, ranking.axis):
            estimate.ranking = replace(ranking, axis=None)
        return replace(estimate, stored=tensor)

    def create(self, tensor: Tensor, estimate: Estimate) -> None:
        shadow = _Shadow(tensor.dtype, _layout(tensor), estimate, _geometry(tensor))
        self._by_storage[tensor.untyped_storage()] = shadow

    def overwrite(self, target: Tensor, source: Tensor) -> None:
        """Copy source into target, which may be a view, together with its estimate."""
        if self.has(source) or self.has(target):
            estimate = self.read(source)
            if not self.has(target):
                self.create(target, self._given(target))
            storage = target.untyped_storage()
            shadow = self._by_storage[storage] = self._find(target) or self._by_storage[storage]
            flat = self._flat(shadow, target).map(torch.clone)
            _fill(flat, _geometry(target), estimate)
            shadow.layout, shadow.flat = None, flat
        target.copy_(source)

    def held(self, tensor: Tensor) -> Tensor:
        """An input or weight as the runner declared that it holds it."""
        if not tensor.is_floating_point() or self.has(tensor):
            return tensor
        return self._recalled(tensor, "held", self._arithmetic.format(tensor.dtype).rounded)

    def _recalled(self, tensor: Tensor, what: str, make: Callable[[Tensor], _Made]) -> _Made:
        is_dense = self._weights and tensor.layout == torch.strided
        known = self._weights.get(tensor.untyped_storage()) if is_dense else None
        if known is None:
            return make(tensor)
        views: dict[_Layout, _Made] = known.setdefault(what, {})
        if _layout(tensor) not in views:
            if len(views) == _REMEMBERED_VIEWS:
                return make(tensor)
            views[_layout(tensor)] = make(tensor)
        return views[_layout(tensor)]

    def _given(self, tensor: Tensor) -> Estimate:
        is_exact = self._arithmetic.is_plain or not is_inexact(tensor.dtype)
        return given(tensor, None if is_exact else self._arithmetic.format(tensor.dtype))

    def _find(self, tensor: Tensor) -> _Shadow | None:
        if tensor.layout != torch.strided or not tensor.numel():
            return None
        shadow: _Shadow | None = self._by_storage.get(tensor.untyped_storage())
        if shadow is None or shadow.dtype.to_real() == tensor.dtype.to_real():
            return shadow
        if (flat := self._flat(shadow, tensor)).is_certain:
            return None
        seen = _whole(tensor, tensor.dtype)
        bits = reinterpreted(flat, _whole(tensor, shadow.dtype), seen)
        return _Shadow(tensor.dtype, None, bits, _geometry(seen), bits)

    def _flat(self, shadow: _Shadow, tensor: Tensor) -> Estimate:
        if shadow.flat is None:
            whole = _whole(tensor, shadow.dtype)
            written = shadow.written
            if whole.numel() == written.value.numel():
                order = sorted(range(written.value.dim()), key=lambda d: -shadow.geometry[1][d])
                shadow.flat = written.map(lambda channel: _packed(channel.permute(order)))
            else:
                shadow.flat = self._given(whole).map(torch.clone)
                _fill(shadow.flat, shadow.geometry, written)
        return shadow.flat


def _whole(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.empty(0, dtype=dtype).set_(tensor.untyped_storage())


def _packed(channel: Tensor) -> Tensor:
    flat = channel.contiguous().view(-1)
    return flat.clone() if flat.storage_offset() else flat


def _fill(
    flat: Estimate, geometry: tuple[tuple[int, ...], tuple[int, ...], int], part: Estimate
) -> None:
    flat.history = History.merged((flat.history, part.history))
    if part.value.numel() == flat.value.numel():
        flat.outcomes = tuple(_filled(flat, geometry, outcome) for outcome in part.outcomes)
    else:
        flat.outcomes = ()
    flat.rivals = flat.grid = None
    for name in ("value", "noise", "slack"):
        channel, new = getattr(flat, name), getattr(part, name)
        if channel is None and new is not None:
            channel = torch.zeros(flat.value.shape, dtype=torch.float64)
            setattr(flat, name, channel)
        if channel is not None:
            channel.as_strided(*geometry)[...] = 0.0 if new is None else new


def _filled(
    like: Estimate, geometry: tuple[tuple[int, ...], tuple[int, ...], int], whole: Estimate
) -> Estimate:
    flat = Estimate(torch.empty_like(like.value))
    _fill(flat, geometry, whole)
    return flat


def _is_reshaped(tensor: Tensor, shadow: _Shadow, axis: int | None) -> bool:
    """Whether the tensor has all the written elements, in the order of the keys that rank them."""
    shape, strides, _ = shadow.geometry
    was_in_order = torch.empty_strided(shape, strides, device="meta").is_contiguous()
    is_whole = tensor.is_contiguous() and tensor.numel() == shadow.written.value.numel()
    return is_whole and was_in_order and axis in (None, -1, len(shape) - 1)


def _as_real(flat: Estimate) -> Estimate:
    estimate = flat.map(lambda channel: channel.repeat_interleave(2))
    return replace(estimate, value=torch.view_as_real(flat.value.resolve_conj()).flatten())


def _as_complex(flat: Estimate) -> Estimate:
    estimate = flat.map(lambda channel: channel.view(-1, 2).norm(dim=1))
    return replace(estimate, value=torch.view_as_complex(flat.value.view(-1, 2)))


def _geometry(tensor: Tensor) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    return tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())


def _layout(tensor: Tensor) -> _Layout:
    return (tensor.dtype, tensor.is_conj(), tensor.is_neg(), *_geometry(tensor))
