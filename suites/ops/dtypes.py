"""Casts, and the promotion of mixed dtypes."""

import torch

from ._data import Data, Mask
from ._dtypes import ALL_FLOATS, BF16, BOOL, F16, F32, F64, FLOATS, HALVES, I8, I32, I64, INTS, U8
from ._elements import ANY, DIVISOR, FACTOR, SUMMAND, Each
from ._operands import NON_FINITE, Uniform
from ._rows import Family

row = Family("dtypes")
to = torch.Tensor.to
# A float that the integer type cannot hold has no defined cast.
UNDEFINED = ("outside", *NON_FINITE)
INT32, INT8 = Each(room="product", dtype=torch.int32), Each(dtype=torch.int8)
FLOAT32 = Each(dtype=torch.float32)

row("to_float64", to, ANY, torch.float64, on=F32 + I64)
row("to_float32", to, ANY, torch.float32, on=F64 + HALVES + INTS + I8 + U8 + BOOL)
row("to_float16", to, ANY, torch.float16, on=F32 + BF16 + I32 + BOOL)
row("to_bfloat16", to, ANY, torch.bfloat16, on=F32 + F16 + I32)
row("to_bool", to, ANY, torch.bool, on=FLOATS + I64 + U8)
row("to_int64", to, ANY, torch.int64, on=I32 + I8 + U8 + BOOL)
row("to_int32_wraps", to, ANY, torch.int32, on=I64)
row("to_int8_wraps", to, ANY, torch.int8, on=I32 + U8)
row("to_uint8_wraps", to, ANY, torch.uint8, on=I32 + I8)
row("truncate_to_int64", to, Each(low=-(2**62), high=2**62), torch.int64, on=F32, skip=UNDEFINED)
row(
    "truncate_to_int32",
    to,
    Each(low=-(2**30), high=2**30),
    torch.int32,
    on=ALL_FLOATS,
    skip=UNDEFINED,
)
row("truncate_to_int8", to, Each(low=-128, high=127), torch.int8, skip=UNDEFINED)
row("truncate_to_uint8", to, Each(low=0, high=255), torch.uint8, on=F32 + F16, skip=UNDEFINED)
row("view_as_int32", lambda x: x.view(torch.int32), Data(5, 7), skip=["nan"])
row(
    "to_float16_channels_last",
    to,
    Data(2, 3, 5, 7),
    torch.float16,
    memory_format=torch.channels_last,
)

# A pair of casts is no identity, though an optimiser may take it for one.
row("through_float16", lambda x: x.half().to(x.dtype), ANY)
row("through_bfloat16", lambda x: x.bfloat16().to(x.dtype), ANY)
row("through_int32", lambda x: x.int().to(x.dtype), Each(low=-1024, high=1024), skip=UNDEFINED)
row("through_bool", lambda x: x.bool().to(x.dtype), ANY, on=F32 + I32)

# Integer scalars that a detour through float32 or float64 would round.
row("add_wide_scalar", torch.add, SUMMAND, 2**53 + 1, on=I64)
row("eq_wide_scalar", torch.eq, ANY, 2**24 + 1, on=I32)
row("clamp_wide_scalar", torch.clamp, ANY, -(2**24) - 1, 2**24 + 1, on=I32)
row("masked_fill_wide_scalar", torch.masked_fill, ANY, Mask(5, 37), 2**53 + 1, on=I64)
row("pad_wide_scalar", torch.constant_pad_nd, ANY, (1, 1), 2**24 + 1, on=I32)

row("add_float32", torch.add, ANY, FLOAT32, on=F64 + HALVES + I64 + BOOL)
row("add_bfloat16", torch.add, ANY, Each(dtype=torch.bfloat16), on=F16)
row("add_int8", torch.add, SUMMAND, INT8, on=U8 + I32 + F16)
row("add_float_scalar", torch.add, ANY, 0.5, on=I32 + BOOL)
row("add_integer_scalar", torch.add, ANY, 2, on=BOOL)
row("add_0d_float32", torch.add, ANY, Uniform(dtype=torch.float32), on=F16 + I32)
row("add_0d_int64", torch.add, SUMMAND, Uniform(high=9, dtype=torch.int64), on=I32)
row("sub_int32", torch.sub, SUMMAND, INT32, on=F32 + I64)
row("mul_int32", torch.mul, FACTOR, INT32, on=F32 + I64)
row("mul_mask", torch.mul, ANY, Mask(5, 37), on=F32 + F16 + I64)
row("mul_float_scalar", torch.mul, ANY, 0.5, on=I64 + U8 + BOOL)
row("div_of_int32", torch.div, INT32, DIVISOR, on=F32 + F16)
row("div_floor_float_scalar", torch.div, FACTOR, 2.5, rounding_mode="floor", on=I32)
row("remainder_float_scalar", torch.remainder, FACTOR, 2.5, on=I32)
row("pow_int32_exponent", torch.pow, Data(5, 37), Uniform(37, low=0, high=3, dtype=torch.int32))
row("maximum_float32", torch.maximum, ANY, FLOAT32, on=F16 + I32)
row("eq_float32", torch.eq, ANY, FLOAT32, on=F16 + I32)
row("eq_float_scalar", torch.eq, ANY, 1.5, on=I32)
row("ge_float_scalar", torch.ge, ANY, 1.5, on=I64)
row("lt_float_scalar", torch.lt, ANY, 1.5, on=I32)
row("lt_int8", torch.lt, ANY, INT8, on=U8)
row("bitwise_and_mask", torch.bitwise_and, ANY, Mask(5, 37), on=I32)
row("where_float32", torch.where, Mask(5, 37), ANY, FLOAT32, on=F16 + I32)
row("cat_float32", torch.cat, [Data(2, 7), Data(3, 7, dtype=torch.float32)], on=F16 + I32)
row("copy_from_int32", torch.ops.aten.copy, Data(5, 37), INT32)
