"""Operators that make, join, cut and rearrange tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._program import Array
from .registry import Either, Undefined, computes, integers, selects


@selects
def identity(x: Array) -> Array:
    return x


@selects
def shape_(x: Array) -> Array:
    return np.array(x.shape)


@selects
def fill(shape: Array, value: Any = 0.0) -> Array:
    return np.full(integers(shape), value)


@selects
def fill_like(ref_tensor: Array, value: Any = 0.0) -> Array:
    return np.full(ref_tensor.shape, value)


@selects
def range_1d(start: Array, end: Array, step: Array) -> Any:
    # The length is that of MIL's type inference, which divides in the operands' own type.
    count = math.ceil(((end - start) / step).item())
    return start.item() + step.item() * np.arange(count)


@selects
def reshape(x: Array, shape: Array) -> Array:
    sizes = integers(shape)
    # A 0 copies the input's size at the same place counting from the right, or else is 1.
    inherited = ((1,) * len(sizes) + x.shape)[x.ndim :]
    return x.reshape([size or old for size, old in zip(sizes, inherited, strict=True)])


@selects
def reshape_like(
    x: Array,
    ref_tensors: Sequence[Array],
    begins: Sequence[Array],
    ends: Sequence[Array],
    end_masks: Sequence[Array],
) -> Array:
    parts = zip(ref_tensors, begins, ends, end_masks, strict=True)
    return x.reshape([n for ref, a, b, whole in parts for n in ref.shape[a : None if whole else b]])


@selects
def flatten2d(x: Array, axis: Any = 1) -> Array:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@selects
def expand_dims(x: Array, axes: Array) -> Array:
    return np.expand_dims(x, integers(axes))


@selects
def squeeze(x: Array, axes: Array | None = None) -> Array:
    named = range(x.ndim) if axes is None else integers(axes)
    return np.squeeze(x, tuple(axis for axis in named if x.shape[axis] == 1))


@selects
def transpose(x: Array, perm: Array) -> Array:
    return x.transpose(integers(perm))


@selects
def reverse(x: Array, axes: Array | None = None) -> Array:
    return np.flip(x, None if axes is None else integers(axes))


@selects
def tile(x: Array, reps: Array) -> Array:
    return np.tile(x, integers(reps))


@selects
def concat(values: Sequence[Array], axis: Any, interleave: Any = False) -> Array:
    joined = np.concatenate([np.atleast_1d(value) for value in values], int(axis))
    if interleave:
        return np.stack(values, int(axis) % joined.ndim + 1).reshape(joined.shape)
    return joined


@selects
def stack(values: Sequence[Array], axis: Any) -> Array:
    return np.stack(values, int(axis))


@selects
def split(x: Array, axis: Any, num_splits: Any = None, split_sizes: Any = None) -> list[Array]:
    cuts = int(num_splits) if split_sizes is None else np.cumsum(split_sizes)[:-1]
    return np.split(x, cuts, int(axis))


@selects
def pad_(x: Array, pad: Array, mode: str = "constant", constant_val: Any = 0) -> Array:
    widths = [[0, 0]] * (x.ndim - pad.size // 2) + pad.reshape(-1, 2).tolist()
    if mode == "constant":
        return np.pad(x, widths, constant_values=constant_val)
    return np.pad(x, widths, "edge") if mode == "replicate" else np.pad(x, widths, "reflect")


@computes
def band_part(x: Array, lower: Any = -1, upper: Any = -1) -> Either:
    rows, columns = np.indices(x.shape[-2:])
    band = ((lower < 0) | (rows - columns <= lower)) & ((upper < 0) | (columns - rows <= upper))
    # The definition both sets the rest to zero and multiplies it by zero.
    return Either(np.where(band, x, 0), band * x, "a NaN or an infinity outside the band")


@selects
def sliding_windows(x: Array, axis: Any, size: Any, stride: Any = 1) -> Array:
    starts = np.arange(0, x.shape[axis] - size + 1, stride)
    return np.take(x, starts[:, None] + np.arange(size), int(axis))


@selects
def one_hot(
    indices: Array, one_hot_vector_size: Any, axis: Any = -1, on_value: Any = 1, off_value: Any = 0
) -> Any:
    if ((indices < 0) | (indices >= one_hot_vector_size)).any():
        raise Undefined("an index outside the one-hot vector")
    hot = indices[..., None] == np.arange(one_hot_vector_size)
    return np.moveaxis(np.where(hot, on_value, off_value), -1, int(axis))


@selects
def non_zero(x: Array) -> Array:
    return np.argwhere(x)
