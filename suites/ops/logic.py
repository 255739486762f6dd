"""Comparisons, logical and bitwise operators, and selection by a mask."""

import math
import operator

import torch

from ._data import Data, Mask
from ._dtypes import ALL_FLOATS, BF16, BOOL, BYTES, F16, F32, F64, FLOATS, I8, I32, I64, INTS, U8
from ._elements import ANY, Each
from ._operands import Index
from ._rows import Family

row = Family("logic")
MASK = Mask(5, 37)
SHIFT = Each(low=0, high=3)

for name in ("eq", "ne", "lt", "le", "gt", "ge"):
    compare = getattr(torch, name)
    row(name, compare, ANY, ANY, on=FLOATS + I64 + U8)
    row(f"{name}_scalar", compare, ANY, 1, on=F32 + F16 + I32)
row("eq_other_dtypes", torch.eq, ANY, ANY, on=F64 + I32 + BOOL)
row("lt_other_dtypes", torch.lt, ANY, ANY, on=F64 + I8 + BOOL)
row("eq_inexact_scalar", torch.eq, ANY, 0.1, on=F32 + F16)
row("eq_infinity", torch.eq, ANY, -math.inf)
row("eq_self", lambda x: x == x, ANY)
row("ne_self", lambda x: x != x, ANY, on=F32 + F16)
row("ge_self", lambda x: x >= x, ANY)
row("not_lt", lambda x, y: ~(x < y), ANY, ANY)
row("le_broadcast", torch.le, Each((13, 1)), Each((37,)), on=F32 + I64)
row("gt_0d", torch.gt, Each(()), Each(()))
row("isclose", torch.isclose, ANY, ANY, rtol=0.25, atol=0.125, equal_nan=True, skip=["huge"])
row("isin", torch.isin, Index(5, 7, high=9), Index(4, high=9), on=I64)

for name in ("and", "or", "xor"):
    row(f"logical_{name}", getattr(torch, f"logical_{name}"), ANY, ANY, on=BOOL + F32 + I32)
    bitwise = getattr(torch, f"bitwise_{name}")
    row(f"bitwise_{name}", bitwise, ANY, ANY, on=BOOL + INTS + U8)
    row(f"bitwise_{name}_scalar", bitwise, ANY, -6, on=INTS)
    row(f"operator_{name}", getattr(operator, f"__{name}__"), Each((13, 1)), Each((37,)), on=BOOL)
row("logical_not", torch.logical_not, ANY, on=BOOL + F32 + F16 + I64)
row("bitwise_not", torch.bitwise_not, ANY, on=BOOL + INTS + BYTES)
row("shift_left", torch.bitwise_left_shift, Each(low=0, room="sum"), SHIFT, on=I32 + U8)
row("shift_right", torch.bitwise_right_shift, ANY, SHIFT, on=I64 + BYTES)
row("shift_left_scalar", operator.lshift, Each(low=0, room="sum"), 2, on=I64)
row("shift_right_scalar", operator.rshift, ANY, 4, on=I32 + U8)

row("where", torch.where, MASK, ANY, ANY, on=ALL_FLOATS + INTS + BOOL)
row("where_broadcast", torch.where, Mask(5, 1, 1), Data(3, 1), Data(7))
row("where_0d_condition", torch.where, Mask(), Data(5, 7), Data(5, 7))
row("where_scalar_other", torch.where, MASK, ANY, -math.inf, on=F32 + BF16)
row("where_scalars", torch.where, Data(5, 37), 1.5, -2, on=BOOL)
row("masked_fill", torch.masked_fill, ANY, Mask(37), -3, on=FLOATS + I64)
row("masked_fill_infinity", torch.masked_fill, ANY, MASK, -math.inf, on=F32 + F16)
row("masked_fill_lowest", lambda x, m: x.masked_fill(m, torch.finfo(torch.float32).min), ANY, MASK)
row("masked_fill_tensor", torch.masked_fill, ANY, MASK, Data())
