"""Elementwise functions of one tensor."""

import torch

from ._data import Data
from ._dtypes import ALL_FLOATS, BOOL, F16, F32, F64, FLOATS, I8, I32, I64, INTS, U8
from ._elements import ANY, FACTOR, POSITIVE, SUMMAND, Each
from ._operands import ChannelsLast
from ._rows import Family

row = Family("unary")
UNIT = Each(low=-1, high=1)

row("abs", torch.abs, SUMMAND, on=ALL_FLOATS + INTS + I8)
row("neg", torch.neg, SUMMAND, on=ALL_FLOATS + INTS + U8)
row("sign", torch.sign, ANY, on=FLOATS + INTS + U8)
row("signbit", torch.signbit, ANY, on=F32 + I32, skip=["nan"])
row("square", torch.square, FACTOR, on=F32 + F16 + I32)

row("ceil", torch.ceil, ANY, on=ALL_FLOATS + I32)
row("floor", torch.floor, ANY, on=ALL_FLOATS + I64)
row("round", torch.round, ANY, on=ALL_FLOATS + I32)
row("round_decimals", torch.round, Each(low=-1024, high=1024), decimals=1)
row("trunc", torch.trunc, ANY, on=ALL_FLOATS + I32)
row("frac", torch.frac, ANY, on=F32 + F16)

# Integers and booleans promote to float32.
row("reciprocal", torch.reciprocal, ANY, on=ALL_FLOATS + I32)
row("sqrt", torch.sqrt, POSITIVE, on=ALL_FLOATS + I64)
row("rsqrt", torch.rsqrt, POSITIVE, on=ALL_FLOATS + I32)
row("exp", torch.exp, ANY, on=ALL_FLOATS + I32 + BOOL)
row("exp2", torch.exp2, ANY, on=F32 + F16)
row("expm1", torch.expm1, ANY, on=ALL_FLOATS)
row("log", torch.log, POSITIVE, on=ALL_FLOATS + I64 + U8)
row("log2", torch.log2, POSITIVE, on=ALL_FLOATS)
row("log10", torch.log10, POSITIVE, on=ALL_FLOATS)
row("log1p", torch.log1p, Each(low=-1), on=ALL_FLOATS)
row("logit", torch.logit, Each(low=0, high=1), on=F32 + F16)
row("logit_eps", torch.logit, Each(low=0, high=1), eps=0.125)
row("erf", torch.erf, ANY, on=ALL_FLOATS + I32)
row("erfc", torch.erfc, ANY)
row("erfinv", torch.erfinv, UNIT)

row("sin", torch.sin, ANY, on=ALL_FLOATS + I8)
row("cos", torch.cos, ANY, on=ALL_FLOATS + I8)
row("tan", torch.tan, ANY, on=ALL_FLOATS)
row("asin", torch.asin, UNIT, on=ALL_FLOATS)
row("acos", torch.acos, UNIT, on=ALL_FLOATS)
row("atan", torch.atan, ANY, on=ALL_FLOATS + I32)
row("sinh", torch.sinh, ANY, on=ALL_FLOATS)
row("cosh", torch.cosh, ANY, on=ALL_FLOATS)
row("tanh", torch.tanh, ANY, on=ALL_FLOATS + I32)
row("asinh", torch.asinh, ANY, on=ALL_FLOATS)
row("acosh", torch.acosh, Each(low=1), on=ALL_FLOATS)
row("atanh", torch.atanh, UNIT, on=ALL_FLOATS)
row("sinc", torch.sinc, Each(low=-64, high=64))

row("isnan", torch.isnan, ANY, on=ALL_FLOATS + I32)
row("isinf", torch.isinf, ANY, on=ALL_FLOATS + I32)
row("isfinite", torch.isfinite, ANY, on=F32 + F16)
row("nan_to_num", torch.nan_to_num, ANY, on=FLOATS)
row("nan_to_num_given", torch.nan_to_num, ANY, nan=1.5, posinf=7.0, neginf=-9.0)

row("exp_0d", torch.exp, Each(()))
row("exp_empty", torch.exp, Each((3, 0)))
row("abs_channels_last", torch.abs, ChannelsLast(Data(2, 3, 5, 7)))
row("sqrt_long", torch.sqrt, Each((4099,), low=0), on=F32 + F64)
