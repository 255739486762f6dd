"""Turns a function into its sweeps: one for the vector body of a kernel, and one for its tail."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from runparity import Case, Sweep, case

from . import _inputs

Function = Callable[..., Any]
Options = Callable[[torch.dtype, bool], dict[str, Any]]

FLOATS = ("float16", "bfloat16", "float32")
# A kernel that takes 16 or more elements in a step never enters its main loop.
TAIL = 15
_LONG_BODY = 2**16
ANYWHERE = (-math.inf, math.inf)


def declare(name: str, tag: str, function: Function, dtypes: Sequence[str], how: Options) -> None:
    """`how` gives the arguments of the Sweep, for a dtype and for the tail or not."""

    def build(dtype: torch.dtype, is_tail: bool) -> Case:
        options = how(dtype, is_tail)
        options |= {"width": TAIL} if is_tail else {}
        return Case(function, Sweep(**options))

    for suffix, place in {"": "body", "_tail": "tail"}.items():
        params = {"": {"is_tail": bool(suffix)}}
        case(name=name + suffix, dtypes=dtypes, params=params, tags=[tag, place])(build)


def of_one_float(
    tag: str,
    name: str,
    function: Function,
    in_mpmath: Function | None = None,
    *,
    in_float64: Function | None = None,
    domain: tuple[float, float] = ANYWHERE,
    on: Sequence[str] = FLOATS,
) -> None:
    """A function that rounds nothing needs no `in_mpmath`."""
    truth: dict[str, Any] = {"in_float64": in_float64 or function, "in_mpmath": in_mpmath}
    truth["domain"] = domain

    def how(dtype: torch.dtype, is_tail: bool) -> dict[str, Any]:
        if dtype != torch.float32:
            return {"inputs": dtype, **truth}
        blocks = functools.partial(_inputs.spread, for_tails=is_tail)
        return {"inputs": blocks, "width": _LONG_BODY, **truth}

    declare(name, tag, function, on, how)
    parts = {f"{number:02}": {"number": number} for number in range(_inputs.PARTS)}

    # Not with the family's tag, which would bring in hours of work.
    @case(name=f"{name}_full", dtypes=["float32"], params=parts, tags=["full"])
    def build(dtype: torch.dtype, number: int) -> Case:
        blocks = functools.partial(_inputs.part, number)
        return Case(function, Sweep(blocks, width=_LONG_BODY, part_of=f"{name}_full", **truth))
