"""Slices, gathers and scatters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._program import Array
from .registry import Either, integers, selects

_OUTSIDE = "what a negative or too large index does"
_COMBINE = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


def _region(
    begin: Array,
    end: Array,
    stride: Array | None = None,
    begin_mask: Array | None = None,
    end_mask: Array | None = None,
    squeeze_mask: Array | None = None,
) -> tuple[int | slice, ...]:
    def part(axis: int) -> int | slice:
        start = None if begin_mask is not None and begin_mask[axis] else int(begin[axis])
        stop = None if end_mask is not None and end_mask[axis] else int(end[axis])
        if squeeze_mask is not None and squeeze_mask[axis]:
            return start or 0
        return slice(start, stop, 1 if stride is None else int(stride[axis]))

    return tuple(part(axis) for axis in range(len(begin)))


@selects
def slice_by_index(x: Array, **region: Array) -> Any:
    return x[_region(**region)]


@selects
def slice_update(x: Array, update: Array, **region: Array) -> Array:
    result, where = x.copy(), _region(**region)
    if update.shape != result[where].shape:
        raise ValueError(f"an update of shape {update.shape} for a slice of {result[where].shape}")
    result[where] = update
    return result


@selects
def slice_by_size(x: Array, begin: Array, size: Array) -> Array:
    rest = x[tuple(slice(start, None) for start in integers(begin))]
    return rest[tuple(slice(None if count == -1 else count) for count in integers(size))]


def _wrapped(x: Array, index: Sequence[Array]) -> tuple[tuple[Array, ...], Array]:
    """Bring an index into x's leading axes within bounds, and say where it already was."""
    parts = [part.astype(np.int64) for part in np.broadcast_arrays(*index)]
    wrapped = tuple(part % size for part, size in zip(parts, x.shape, strict=False))
    return wrapped, np.asarray(np.all(np.equal(parts, wrapped), axis=0))


def _read(x: Array, index: Sequence[Array]) -> Either:
    wrapped, inside = _wrapped(x, index)
    found = np.asarray(x[wrapped])
    if inside.all():
        return Either(found, found, _OUTSIDE)
    # Since iOS 17 such an index reads anything at all: here, one that differs from `found`.
    inside = inside.reshape(inside.shape + (1,) * (found.ndim - inside.ndim))
    return Either(found, np.where(inside, found, found == 0), _OUTSIDE)


def _write(data: Array, index: Sequence[Array], updates: Array, mode: str) -> Either:
    wrapped, inside = _wrapped(data, index)
    places = np.ravel_multi_index(wrapped, data.shape[: len(index)]).ravel()
    rows = updates.reshape(len(places), *data.shape[len(index) :])

    def written(order: Array) -> Array:
        result = data.astype(np.float64 if data.dtype.kind == "f" else data.dtype, order="C")
        target = result.reshape(np.prod(data.shape[: len(index)]), *rows.shape[1:])
        if mode == "update":
            target[places[order]] = rows[order]
        else:
            _COMBINE[mode].at(target, places[order], rows[order].astype(result.dtype))
        return result

    valid = np.flatnonzero(inside)
    question = "which write to a repeated index wins" if inside.all() else _OUTSIDE
    other_order = valid[::-1] if mode == "update" else valid
    return Either(written(np.arange(len(places))), written(other_order), question)


def _moved(result: Either, source: Sequence[int], destination: Sequence[int]) -> Either:
    first, second = (np.moveaxis(side, source, destination) for side in result[:2])
    return Either(first, second, result.question)


def _batches(shape: Sequence[int], count: int) -> list[Array]:
    return list(np.indices(shape, sparse=True)[:count])


def _along_axis(indices: Array, axis: int) -> list[Array]:
    index = _batches(indices.shape, indices.ndim)
    index[axis] = indices
    return index


@selects
def gather(
    x: Array, indices: Array, axis: Any = 0, batch_dims: Any = 0, validate_indices: Any = False
) -> Either:
    axis, batch = int(axis) % x.ndim, int(batch_dims)
    found = _read(np.moveaxis(x, axis, batch), [*_batches(indices.shape, batch), indices])
    picked = range(batch, indices.ndim)
    return _moved(found, picked, [place + axis - batch for place in picked])


@selects
def gather_along_axis(
    x: Array, indices: Array, axis: Any = 0, validate_indices: Any = False
) -> Either:
    return _read(x, _along_axis(indices, int(axis)))


@selects
def gather_nd(
    x: Array, indices: Array, batch_dims: Any = 0, validate_indices: Any = False
) -> Either:
    return _read(x, [*_batches(indices.shape[:-1], int(batch_dims)), *np.moveaxis(indices, -1, 0)])


@selects
def scatter(
    data: Array,
    indices: Array,
    updates: Array,
    mode: str,
    axis: Any = 0,
    validate_indices: Any = False,
) -> Either:
    data, updates = (np.moveaxis(array, int(axis), 0) for array in (data, updates))
    return _moved(_write(data, [indices], updates, mode), [0], [int(axis)])


@selects
def scatter_along_axis(
    data: Array,
    indices: Array,
    updates: Array,
    mode: str,
    axis: Any = 0,
    validate_indices: Any = False,
) -> Either:
    return _write(data, _along_axis(indices, int(axis)), updates, mode)


@selects
def scatter_nd(
    data: Array, indices: Array, updates: Array, mode: str, validate_indices: Any = False
) -> Either:
    return _write(data, list(np.moveaxis(indices, -1, 0)), updates, mode)
