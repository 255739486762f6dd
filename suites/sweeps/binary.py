"""Operators of two operands: every pair of bytes, and for floats a grid and a sample."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import mpmath as mp
import torch
from torch import Tensor

from . import _inputs
from ._rows import ANYWHERE, FLOATS, Function, declare

BYTES = ("int8", "uint8")
Defined = Callable[[Tensor, Tensor], Tensor]


def row(
    name: str,
    function: Function,
    in_mpmath: Function | None = None,
    *,
    on: tuple[str, ...] = FLOATS + BYTES,
    domain: tuple[float, float] = ANYWHERE,
    bytes_where: Defined | None = None,
) -> None:
    """`bytes_where` leaves out the pairs of integers that have no defined result."""

    def how(dtype: torch.dtype, _: bool) -> dict[str, Any]:
        if dtype.is_floating_point:
            truth = {"in_float64": function, "in_mpmath": in_mpmath, "domain": domain}
            return {"inputs": lambda: [_inputs.float_pairs(dtype)], **truth}
        a, b = _inputs.every_pair(dtype)
        if bytes_where:
            a, b = a[bytes_where(a, b)], b[bytes_where(a, b)]
        return {"inputs": lambda: [(a, b)], "possible": len(a)}

    declare(name, "binary", function, on, how)


def has_quotient(a: Tensor, b: Tensor) -> Tensor:
    return (b != 0) & ~((a.int() == -128) & (b.int() == -1))


def is_short_shift(_: Tensor, b: Tensor) -> Tensor:
    return (b >= 0) & (b < 8)


for name in ("add", "sub", "mul"):
    row(name, getattr(torch, name), getattr(operator, name))
for name in ("maximum", "minimum", "eq", "lt", "le"):
    row(name, getattr(torch, name))
for name in ("remainder", "fmod"):
    row(name, getattr(torch, name), bytes_where=has_quotient)

row("div", torch.div, operator.truediv, on=FLOATS)
row("pow", torch.pow, mp.power, on=FLOATS, domain=(0, math.inf))
row("atan2", torch.atan2, mp.atan2, on=FLOATS)
row("hypot", torch.hypot, mp.hypot, on=FLOATS)

for mode in ("floor", "trunc"):
    row(f"div_{mode}", partial(torch.div, rounding_mode=mode), on=BYTES, bytes_where=has_quotient)
for name in ("and", "or", "xor"):
    row(f"bitwise_{name}", getattr(torch, f"bitwise_{name}"), on=BYTES)
for side in ("left", "right"):
    shift = getattr(torch, f"bitwise_{side}_shift")
    row(f"shift_{side}", shift, on=BYTES, bytes_where=is_short_shift)
