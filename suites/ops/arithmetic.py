"""Elementwise arithmetic on two or three operands."""

import operator

import torch

from ._data import Data
from ._dtypes import (
    ALL_FLOATS,
    BF16,
    BOOL,
    BYTES,
    EVERY,
    F16,
    F32,
    FLOATS,
    I8,
    I32,
    I64,
    INTS,
    U8,
)
from ._elements import ANY, DIVISOR, FACTOR, POSITIVE, SUMMAND, Each
from ._operands import ChannelsLast, Given, Uniform, Weight
from ._rows import Family

row = Family("arithmetic")
aten = torch.ops.aten
COLUMN, LINE = Each((13, 1), room="product"), Each((37,), room="product")
IMAGE = ChannelsLast(Data(2, 3, 5, 7))
# No such power overflows int32.
BASE, EXPONENT = Each(low=-7, high=7), Each(low=0, high=9)

row("add", torch.add, SUMMAND, SUMMAND, on=EVERY)
row("add_alpha", torch.add, SUMMAND, SUMMAND, alpha=3, on=F32 + F16 + I32)
row("add_scalar", torch.add, SUMMAND, 3, on=FLOATS + I64 + U8)
row("add_scalar_alpha", aten.add.Scalar, SUMMAND, 2, -3, on=F32 + I32)
row("add_broadcast", torch.add, COLUMN, LINE, on=F32 + F16 + I32)
row("add_weight", torch.add, ANY, Weight(37), on=FLOATS)
row("add_0d", torch.add, Each(()), Each(()))
row("add_empty", torch.add, Each((0, 37)), LINE)
row("add_channels_last", torch.add, IMAGE, IMAGE)
row("add_mixed_layouts", torch.add, IMAGE, Data(2, 3, 5, 7))
row("add_rank_6", torch.add, Data(2, 1, 3, 1, 2, 3), Data(1, 2, 1, 3, 2, 1))
row("add_in_place", torch.Tensor.add_, ANY, ANY, alpha=0.5)

row("sub", torch.sub, SUMMAND, SUMMAND, on=ALL_FLOATS + INTS + BYTES)
row("sub_alpha", torch.sub, SUMMAND, SUMMAND, alpha=-2, on=F32 + BF16 + I64)
row("sub_scalar_alpha", aten.sub.Scalar, SUMMAND, 2, 3, on=F32 + F16 + I32)
row("sub_broadcast", torch.sub, LINE, COLUMN)
row("rsub_scalar", operator.sub, 1, SUMMAND, on=F32 + F16 + I64)
row("rsub_alpha", torch.rsub, ANY, ANY, alpha=2)
row("rsub_scalar_alpha", torch.rsub, ANY, 1.5, alpha=2)

row("mul", torch.mul, FACTOR, FACTOR, on=EVERY)
row("mul_scalar", aten.mul.Scalar, FACTOR, 3, on=FLOATS + I32)
row("mul_inexact_scalar", torch.mul, ANY, 0.1, on=ALL_FLOATS)
row("mul_scalar_beyond_float16", torch.mul, ANY, 1e5, on=F16)
row("mul_by_zero", torch.mul, ANY, 0)
row("mul_broadcast", torch.mul, COLUMN, LINE, on=F32 + BF16)
row("mul_by_0d", torch.mul, ANY, Uniform())
row("mul_channels_last", torch.mul, IMAGE, Weight(3, 1, 1))
row("sub_self", lambda x: x - x, ANY)
row("div_self", lambda x: x / x, ANY)

row("div", torch.div, ANY, DIVISOR, on=ALL_FLOATS + INTS + U8)
row("div_scalar", aten.div.Scalar, ANY, 3, on=FLOATS + I32)
row("div_scalar_beyond_float16", torch.div, ANY, 1e5, on=F16)
row("div_of_scalar", operator.truediv, 3, DIVISOR, on=F32 + I64)
row("div_broadcast", torch.div, COLUMN, Each((37,), divisor=True))
for mode in ("floor", "trunc"):
    dtypes = FLOATS + INTS + BYTES
    row(f"div_{mode}", torch.div, SUMMAND, DIVISOR, rounding_mode=mode, on=dtypes)
    row(f"div_{mode}_scalar", aten.div.Scalar_mode, SUMMAND, -3, rounding_mode=mode, on=F32 + I64)
row("floor_divide", torch.floor_divide, SUMMAND, DIVISOR, on=F32 + I64)
row("floor_divide_scalar", operator.floordiv, ANY, 2, on=F32 + INTS + U8)

for name, function in {"remainder": torch.remainder, "fmod": torch.fmod}.items():
    row(name, function, SUMMAND, DIVISOR, on=ALL_FLOATS + INTS + BYTES)
    row(f"{name}_scalar", function, ANY, 3, on=F32 + F16 + INTS)
    row(f"{name}_negative_scalar", function, ANY, -3, on=F32 + I32)
    row(f"{name}_by_one", function, ANY, 1)
row("remainder_of_scalar", torch.remainder, -7, Each(divisor=True, low=-64, high=64), on=I32)

row("pow", torch.pow, POSITIVE, Each(low=-8, high=8), on=ALL_FLOATS)
row("pow_integers", torch.pow, BASE, EXPONENT, on=INTS)
row("pow_negative_base", torch.pow, BASE, Given([3, 2, 0, -3, -2, 1, -1] * 5 + [4, 5]), on=FLOATS)
row("pow_of_scalar", torch.pow, 2.5, ANY, on=FLOATS)
row("pow_of_integer_scalar", torch.pow, 3, EXPONENT, on=F32 + I64)
row("pow_of_negative_scalar", torch.pow, -2.0, Given([3, 2, 0, -3, -2, 1, -1]))
row("pow_2", torch.pow, FACTOR, 2, on=ALL_FLOATS + INTS)
row("pow_3", torch.pow, Each(low=-1024, high=1024), 3, on=FLOATS + I32)
row("pow_0", torch.pow, ANY, 0)
row("pow_minus_1", torch.pow, ANY, -1)
row("pow_minus_2", torch.pow, ANY, -2)
# PyTorch takes a root in some dtypes and a power in others, and the two differ at -inf and -0.
ROOT_OR_POWER = ("infinity", "signed_zeros")
row("pow_half", torch.pow, POSITIVE, 0.5, on=F32 + F16 + I32, skip=ROOT_OR_POWER)
row("pow_minus_half", torch.pow, POSITIVE, -0.5, on=F32 + BF16, skip=ROOT_OR_POWER)
row("pow_fraction", torch.pow, POSITIVE, 1.75, on=F32 + F16)

row("maximum", torch.maximum, ANY, ANY, on=ALL_FLOATS + INTS + U8 + BOOL)
row("minimum", torch.minimum, ANY, ANY, on=ALL_FLOATS + INTS + I8 + BOOL)
row("maximum_broadcast", torch.maximum, COLUMN, LINE)
row("fmax", torch.fmax, ANY, ANY)
row("fmin", torch.fmin, ANY, ANY)

row("atan2", torch.atan2, ANY, ANY, on=ALL_FLOATS + I32)
row("atan2_out", lambda y, x: torch.atan2(y, x, out=torch.zeros_like(x)), ANY, ANY)
row("hypot", torch.hypot, ANY, ANY, on=F32 + F16)
row("copysign", torch.copysign, ANY, ANY, skip=["nan"])
row("logaddexp", torch.logaddexp, ANY, ANY, on=F32 + F16)
row("xlogy", torch.xlogy, ANY, POSITIVE)
row("lerp", torch.lerp, Data(5, 37), Data(5, 37), Uniform(37, low=0), on=FLOATS, skip=["infinity"])
row("lerp_scalar", torch.lerp, Data(5, 37), Data(5, 37), 0.75, skip=["infinity"])
row("addcmul", torch.addcmul, Data(5, 37), Data(5, 37), Uniform(37), value=-0.5, on=F32 + F16)
row("addcdiv", torch.addcdiv, Data(5, 37), Data(5, 37), Uniform(37, low=1, high=3), value=2)
