"""Reductions, scans and sorting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._program import Array
from .registry import Either, computes, integers, selects


def _log_sum_exp(x: Array, axis: Any, keepdims: bool) -> Any:
    peak = np.max(x, axis=axis, keepdims=True)
    shift = np.where(np.isfinite(peak), peak, 0)
    total = np.log(np.sum(np.exp(x - shift), axis=axis, keepdims=True)) + shift
    return total if keepdims else np.squeeze(total, axis)


def _mean(x: Array, **over: Any) -> Any:
    total = np.sum(x, **over)
    return total / (x.size / max(np.size(total), 1))


def _over_axes(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def operator(x: Array, axes: Array | None = None, keep_dims: Any = False) -> Any:
        return reduce(x, axis=None if axes is None else integers(axes), keepdims=bool(keep_dims))

    return operator


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "reduce_sum": np.sum,
    "reduce_prod": np.prod,
    "reduce_max": np.max,
    "reduce_min": np.min,
    "reduce_mean": _mean,
    "reduce_l1_norm": lambda x, **over: np.sum(np.abs(x), **over),
    "reduce_l2_norm": lambda x, **over: np.sqrt(np.sum(x * x, **over)),
    "reduce_sum_square": lambda x, **over: np.sum(x * x, **over),
    "reduce_log_sum": lambda x, **over: np.log(np.sum(x, **over)),
    "reduce_log_sum_exp": _log_sum_exp,
}
for _name, _reduce in _REDUCTIONS.items():
    computes(_over_axes(_reduce), _name)


def _index_of(find: Callable[..., Any]) -> Callable[..., Either]:
    def operator(
        x: Array, axis: Any = -1, keep_dims: Any = False, output_dtype: str = ""
    ) -> Either:
        over = {"axis": int(axis), "keepdims": bool(keep_dims)}
        last = x.shape[axis] - 1 - find(np.flip(x, int(axis)), **over)
        return Either(find(x, **over), last, "which of several equal extremes is found")

    return operator


selects(_index_of(np.argmax), "reduce_argmax")
selects(_index_of(np.argmin), "reduce_argmin")


@computes
def cumsum(x: Array, axis: Any = 0, exclusive: Any = False, reverse: Any = False) -> Array:
    step = -1 if reverse else 1
    rows = np.moveaxis(x, int(axis), 0)[::step]
    if exclusive:
        rows = np.concatenate([np.zeros_like(rows[:1]), rows[:-1]])
    return np.moveaxis(np.cumsum(rows, axis=0)[::step], 0, int(axis))


@selects
def argsort(x: Array, axis: Any = -1, ascending: Any = False) -> Either:
    keys = x.astype(np.float64) if ascending else -x.astype(np.float64)
    forwards = np.argsort(keys, int(axis), kind="stable")
    # The reverse of the opposite order has its ties the other way round, and its NaNs first.
    backwards = np.flip(np.argsort(-keys, int(axis), kind="stable"), int(axis))
    return Either(forwards, backwards, "the order of equal elements and of NaN")


@selects
def topk(
    x: Array,
    k: Any = 1,
    axis: Any = -1,
    ascending: Any = False,
    sort: Any = True,
    return_indices: Any = True,
    output_indices_dtype: str = "",
) -> Either:
    def take(order: Array, step: int) -> list[Array]:
        places = np.arange(x.shape[axis] if k == -1 else k)[::step]
        indices = np.take(order, places, int(axis))
        values = np.take_along_axis(x, indices, int(axis))
        return [values, indices] if return_indices else [values]

    forwards, backwards, question = argsort(x, axis, ascending)
    if sort:
        return Either(take(forwards, 1), take(backwards, 1), question)
    return Either(take(forwards, 1), take(backwards, -1), "the order of an unsorted top k")
