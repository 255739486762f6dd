"""Operators that make tensors.

Those without a tensor argument are added to an input, since some toolchains refuse a program that
depends on none.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._data import Data
from ._dtypes import BF16, BOOL, F16, F32, F64, FLOATS, I32, I64, INTS
from ._operands import Uniform
from ._rows import Family

row = Family("creation")
aten = torch.ops.aten
LIKE = Uniform(5, 7, low=0)


def plus(x: Tensor, make: Callable[..., Tensor], *args: Any) -> Tensor:
    return x + make(*args, dtype=x.dtype)


row("arange", plus, Uniform(37), torch.arange, 37, on=F32 + I64)
row("arange_step", plus, Uniform(13), torch.arange, -7, 30, 3, on=FLOATS + INTS)
row("arange_down", plus, Uniform(5), torch.arange, 9, -4, -3, on=F32 + I64)
row("arange_fraction", plus, Uniform(11), torch.arange, 0.5, 1.55, 0.1, on=F32 + F64)
row("arange_long", plus, Uniform(4099), torch.arange, 4099, on=F16 + BF16)
row("arange_beyond_2_53", plus, Uniform(5), torch.arange, 2**53, 2**53 + 5, on=I64)
row("arange_infers_dtype", lambda x: x + torch.arange(0.5, 7), Uniform(7), on=I32)
row("linspace", plus, Uniform(37), torch.linspace, -2, 7, 37, on=F32 + F16)
row("linspace_one_step", plus, Uniform(1), torch.linspace, 3, 7, 1)
row("eye", plus, LIKE, torch.eye, 5, 7)
row("ones", plus, LIKE, torch.ones, (5, 7))
row("zeros", plus, LIKE, torch.zeros, (5, 7))
row("full", plus, LIKE, torch.full, (5, 7), 3, on=FLOATS + INTS + BOOL)
row("full_inexact", plus, LIKE, torch.full, (5, 7), 0.1, on=F64)
row("full_beyond_2_53", plus, LIKE, torch.full, (5, 7), 2**53 + 1, on=I64)
row("scalar_tensor", plus, LIKE, torch.scalar_tensor, -2.75, on=F32 + F16 + I64)
row("constant", plus, Uniform(3), torch.tensor, [1.5, -2.25, 7], on=F32 + BF16)
row("empty_filled", lambda x: x + torch.empty(5, 7, dtype=x.dtype).fill_(2), LIKE)
row("empty_strided_filled", lambda x: x + torch.empty_strided((5, 7), (1, 5)).fill_(2), LIKE)

row("full_like", torch.full_like, LIKE, 2.75, on=FLOATS + I32)
row("full_like_dtype", torch.full_like, LIKE, -3, dtype=torch.int32)
row(
    "full_like_channels_last",
    torch.full_like,
    Uniform(2, 3, 5, 7),
    2,
    memory_format=torch.channels_last,
)
row("full_like_infinity", torch.full_like, LIKE, -math.inf, on=F32 + F16)
row("zeros_like", torch.zeros_like, Data(5, 7), on=F32 + BOOL)
row("ones_like", torch.ones_like, Data(5, 7), on=F32 + I64)
row("new_full", torch.Tensor.new_full, LIKE, (2, 3), 1.5)
row("fill", aten.fill.Scalar, Data(5, 7), 3, on=F32 + F16 + I64)
row("fill_tensor", aten.fill.Tensor, LIKE, Data())
row("item", lambda x, n: x + n.item(), LIKE, Uniform(high=9, dtype=torch.int64), on=F32 + I64)
