"""What the rules say of one call of an operator, in the terms that a sampled run needs."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor

from runparity._judge.error_model import elementwise, products, selections, steps
from runparity._judge.error_model.calls import (
    tensors_of,
)
from runparity._judge.error_model.formats import Format, is_inexact
from runparity._judge.error_model.library import ACCURACY, SPECIAL_FUNCTION, Accuracy
from runparity._judge.error_model.rules import AT_ITS_WORD, only_copies
from runparity._judge.error_model.sums import repeated_share

SOFTMAXES = ("_softmax", "_safe_softmax", "_log_softmax")
_SUMS = (*SOFTMAXES, "sum", "mean", "cumsum", "var", "var_mean", "std", "linalg_vector_norm")
_SQUARE = ("pow", 2)
_ARITHMETIC = ("add", "sub", "rsub", "mul", "addcmul", "_to_copy", "arange")


@cache
def name_of(func: Any) -> str:
    name: str = func.overloadpacket.__name__
    return name.removesuffix("_")


def is_whole(x: Tensor) -> bool:
    # Its ends nearly always settle that.
    return not x.numel() or not (x[(-1,) * x.dim()].item() % 1 or x.frac().any())


def has_open_ties(name: str, arguments: dict[str, Any]) -> bool:
    is_ranking = name in ("sort", "topk") and not arguments.get("stable")
    return is_ranking and arguments["self"].dim() > 0 and "values" not in arguments


def is_exact(name: str, arguments: dict[str, Any]) -> bool:
    if name == "_to_copy":
        source, target = arguments["self"].dtype, arguments.get("dtype")
        return not (target and target.is_floating_point and target.itemsize < source.itemsize)
    if name == "div":
        return arguments.get("rounding_mode") is not None
    if name in selections.MOVES:
        return only_copies(name, arguments)
    rounds_nothing = (AT_ITS_WORD, elementwise.EXACT_OPERATORS, selections.RULES, steps.RULES)
    return any(name in names for names in rounds_nothing) or name.startswith(
        ("quantize_", "fake_quantize_", "_fake_quantize_", "choose_qparams")
    )


def result_dtype(func: Any, arguments: dict[str, Any]) -> torch.dtype | None:
    """Of the floating results, if there may be any."""
    if dtype := arguments.get("dtype") or arguments.get("out_dtype"):
        return dtype if is_inexact(dtype) else None
    given = [t for t in tensors_of(list(arguments.values())) if is_inexact(t.dtype)]
    if not given or name_of(func).startswith("dequantize_"):
        return torch.float32
    if torch.Tag.pointwise not in func.tags:
        return given[0].dtype
    dtypes = {t.dtype for t in given if t.dim()} or {t.dtype for t in given}
    dtype = dtypes.pop()
    return torch.promote_types(dtype, dtypes.pop()) if dtypes else dtype


def accuracy_of(func: Any, arguments: dict[str, Any]) -> Accuracy | None:
    """Of an operator that works element by element."""
    name = name_of(func)
    exponent = arguments.get("exponent")
    is_square = not isinstance(exponent, Tensor) and (name, exponent) == _SQUARE
    if name in _ARITHMETIC or "dequantize" in name or is_square:
        return Accuracy((0, 0))
    return ACCURACY.get(name, SPECIAL_FUNCTION if torch.Tag.pointwise in func.tags else None)


def terms_of(name: str, arguments: dict[str, Any]) -> int:
    """How long its sums are."""
    if name in products.RULES:
        return products.terms_of(name, arguments)
    if name == "native_layer_norm":
        return math.prod(arguments["normalized_shape"])
    if name == "native_group_norm":
        return int(arguments["C"] * arguments["HxW"] // arguments["group"])
    if name.startswith("avg_pool"):
        return math.prod(arguments["kernel_size"])
    return math.prod(arguments["self"].shape[axis] for axis in _summed_axes(name, arguments))


def _summed_axes(name: str, arguments: dict[str, Any]) -> list[int]:
    if name not in _SUMS or not (rank := arguments["self"].dim()):
        return []
    axes = arguments.get("dim")
    return sorted(a % rank for a in ([axes] if isinstance(axes, int) else axes or range(rank)))


def drift_of(name: str, arguments: dict[str, Any], result: Tensor, form: Format) -> Tensor | None:
    """By what share adding in order may miss each sum, because its terms repeat."""
    # On average, a partial sum is half of the total.
    unit = form.accumulator.unit / 2
    if name == "bmm":
        weights = arguments["self"]
        shares = repeated_share(weights, unit) if weights[-1, -1].min() >= 0 else None
        return shares
    axes = _summed_axes(name, arguments)
    if not axes or name not in ("_softmax", "_safe_softmax", "sum", "mean", "cumsum"):
        return None
    terms = result if "softmax" in name else arguments["self"]
    if not terms.is_floating_point() or is_whole(terms):
        return None
    last = list(range(-len(axes), 0))
    if (shares := repeated_share(terms.movedim(axes, last).flatten(last[0]), unit)) is None:
        return None
    shares = shares.reshape([1 if a in axes else size for a, size in enumerate(terms.shape)])
    return shares if shares.dim() == result.dim() else shares.reshape(result.shape)
