"""Quantised activations and compressed weights."""

from typing import Any

import numpy as np

from .._program import Array
from .registry import Either, along, computes, selects


@computes
def quantize(
    input: Array, scale: Array, output_dtype: str, zero_point: Any = 0, axis: Any = 0
) -> Either:
    limits = np.iinfo(output_dtype)
    steps = np.round(input / along(scale, int(axis), input.ndim))
    levels = np.clip(steps + along(zero_point, int(axis), input.ndim), limits.min, limits.max)
    lowest, highest = (np.nan_to_num(levels, nan=end) for end in (limits.min, limits.max))
    return Either(lowest, highest, "the quantised value of NaN")


@computes
def dequantize(input: Array, scale: Array, zero_point: Any = 0, axis: Any = 0) -> Any:
    steps = input.astype(np.float64) - along(zero_point, int(axis), input.ndim)
    return steps * along(scale, int(axis), input.ndim)


@computes
def constexpr_affine_dequantize(quantized_data: Array, **parameters: Any) -> Any:
    return dequantize(quantized_data, **parameters)


@selects
def constexpr_cast(source_val: Array, output_dtype: str) -> Array:
    return source_val


def _blocks(shape: tuple[int, ...], counts: tuple[int, ...]) -> tuple[Array, ...]:
    """For each element of a tensor cut into equal blocks, the index of its block."""
    axes = zip(shape, counts, strict=True)
    return np.ix_(*(np.arange(size) // (size // count) for size, count in axes))


@computes
def constexpr_blockwise_shift_scale(data: Array, scale: Array, offset: Array | None = None) -> Any:
    block = _blocks(data.shape, scale.shape)
    return scale[block] * (data.astype(np.float64) - (0 if offset is None else offset[block]))


@selects
def constexpr_lut_to_dense(indices: Array, lut: Array, vector_axis: Any = 0) -> Any:
    vectors = lut[(*_blocks(indices.shape, lut.shape[:-2]), indices)]
    axis, shape = int(vector_axis) % indices.ndim, list(indices.shape)
    shape[axis] *= lut.shape[-1]
    return np.moveaxis(vectors, -1, axis + 1).reshape(shape)


@selects
def constexpr_sparse_to_dense(nonzero_data: Array, mask: Array) -> Array:
    dense = np.zeros(mask.shape, nonzero_data.dtype)
    dense[mask != 0] = nonzero_data
    return dense
