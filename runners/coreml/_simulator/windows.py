"""Convolutions and pools, computed one kernel position at a time."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from .._program import Array
from .registry import along, computes, integers

_Pads = list[tuple[int, int]]


class _Window:
    """A kernel's geometry over the spatial axes, which follow batch and channel."""

    def __init__(self, kernel: Any, strides: Array, dilations: Array | None = None) -> None:
        self.kernel = integers(kernel)
        self.strides = integers(strides)
        self.dilations = (1,) * len(self.kernel) if dilations is None else integers(dilations)
        self.spans = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]

    def pads(self, sizes: Sequence[int], pad_type: str, pad: Array | None) -> _Pads:
        if pad_type == "custom" and pad is not None:
            return [(before, after) for before, after in pad.reshape(-1, 2).tolist()]
        if pad_type not in ("same", "same_lower"):
            return [(0, 0)] * len(sizes)
        totals = [
            max(0, extent - size)
            for size, extent in zip(sizes, self.extents(self._same_counts(sizes)), strict=True)
        ]
        pads = [(total // 2, total - total // 2) for total in totals]
        return pads if pad_type == "same" else [(after, before) for before, after in pads]

    def _same_counts(self, sizes: Sequence[int]) -> list[int]:
        return [math.ceil(size / stride) for size, stride in zip(sizes, self.strides, strict=True)]

    def counts(self, sizes: Sequence[int], pads: _Pads, ceil_mode: Any = False) -> list[int]:
        """How many windows there are along each axis."""
        counts = []
        for size, pad, span, stride in zip(sizes, pads, self.spans, self.strides, strict=True):
            steps = (size + sum(pad) - span + (stride - 1 if ceil_mode else 0)) // stride
            starts_in_padding = ceil_mode and sum(pad) > 0 and steps * stride >= size + pad[0]
            counts.append(steps if starts_in_padding else steps + 1)
        return counts

    def extents(self, counts: Sequence[int]) -> list[int]:
        """How far that many windows reach along each axis."""
        axes = zip(counts, self.strides, self.spans, strict=True)
        return [(count - 1) * stride + span for count, stride, span in axes]

    def taps(self, counts: Sequence[int]) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
        """For each kernel position: its index, and that of what it touches in every window."""
        for tap in np.ndindex(*self.kernel):
            axes = zip(tap, self.dilations, self.strides, counts, strict=True)
            yield (..., *tap), (..., *(slice(t * d, t * d + n * s, s) for t, d, s, n in axes))


def _padded(x: Array, pads: _Pads, value: float = 0) -> Array:
    return np.pad(x, [(0, 0), (0, 0), *pads], constant_values=value)


def _reaching(x: Array, extents: Sequence[int], value: float = 0) -> Array:
    missing = [(0, max(0, end - size)) for end, size in zip(extents, x.shape[2:], strict=True)]
    return _padded(x, missing, value)


def _mixed(weights: Array, x: Array) -> Array:
    """Apply [groups, out, in] weights to the channels of x."""
    groups, outputs, inputs = weights.shape
    mixed = np.ascontiguousarray(weights) @ x.reshape(
        len(x), groups, inputs, math.prod(x.shape[2:])
    )
    return np.reshape(mixed, (len(x), groups * outputs, *x.shape[2:]))


@computes
def conv(
    x: Array,
    weight: Array,
    strides: Array,
    pad_type: str,
    dilations: Array,
    groups: Any,
    pad: Array | None = None,
    bias: Any = 0,
) -> Any:
    window = _Window(weight.shape[2:], strides, dilations)
    pads = window.pads(x.shape[2:], pad_type, pad)
    padded, grouped = _padded(x, pads), weight.reshape(int(groups), -1, *weight.shape[1:])
    taps = window.taps(window.counts(x.shape[2:], pads))
    return sum(_mixed(grouped[tap], padded[under]) for tap, under in taps) + along(bias, 1, x.ndim)


@computes
def conv_transpose(
    x: Array,
    weight: Array,
    strides: Array,
    pad_type: str,
    dilations: Array,
    groups: Any,
    pad: Array | None = None,
    output_shape: Array | None = None,
    bias: Any = 0,
) -> Any:
    window = _Window(weight.shape[2:], strides, dilations)
    grouped = weight.reshape(int(groups), -1, *weight.shape[1:]).swapaxes(1, 2)
    extents = window.extents(x.shape[2:])
    full = np.zeros((len(x), int(groups) * weight.shape[1], *extents))
    for tap, under in window.taps(x.shape[2:]):
        full[under] += _mixed(grouped[tap], x)

    sizes = np.multiply(x.shape[2:], strides) if output_shape is None else output_shape[2:]
    pads = window.pads(integers(sizes), pad_type, pad)
    if output_shape is None and pad_type != "same":
        sizes = extents - np.sum(pads, axis=1)
    kept = [slice(before, before + size) for (before, _), size in zip(pads, sizes, strict=True)]
    full = _reaching(full, [part.stop for part in kept])
    return full[slice(None), slice(None), *kept] + along(bias, 1, x.ndim)


def _pooled(
    x: Array,
    combine: np.ufunc,
    padding: float,
    overhang: float,
    kernel_sizes: Array,
    strides: Array,
    pad_type: str,
    pad: Array | None = None,
    ceil_mode: Any = False,
) -> Any:
    """`overhang` fills the part of a window that ceil_mode pushes beyond the padding."""
    window = _Window(kernel_sizes, strides)
    pads = window.pads(x.shape[2:], pad_type, pad)
    counts = window.counts(x.shape[2:], pads, ceil_mode)
    padded = _reaching(_padded(x, pads, padding), window.extents(counts), overhang)
    return reduce(combine, (padded[under] for _, under in window.taps(counts)))


@computes
def max_pool(x: Array, **geometry: Any) -> Any:
    return _pooled(x, np.maximum, -np.inf, -np.inf, **geometry)


@computes
def avg_pool(x: Array, exclude_padding_from_average: Any = False, **geometry: Any) -> Any:
    ones = np.ones((1, 1, *x.shape[2:]))
    counted = _pooled(ones, np.add, 0 if exclude_padding_from_average else 1, 0, **geometry)
    return _pooled(x, np.add, 0, 0, **geometry) / counted
