"""Sums, products, moments, norms and scans."""

import math

import torch

from ._data import Data
from ._dtypes import (
    ALL_FLOATS,
    BF16,
    BOOL,
    BYTES,
    F16,
    F32,
    F64,
    FLOATS,
    HALVES,
    I8,
    I32,
    I64,
    INTS,
    U8,
)
from ._operands import SCALED, ChannelsLast, Given
from ._rows import Family

row = Family("reductions")
aten = torch.ops.aten
norm = torch.linalg.vector_norm

CUBE = Data(3, 5, 37)
SPREAD = Data(3, 5, 37, also=["offset", "constant"])
LOGITS = Data(3, 5, 37, std=3, also=["masked", "offset"])
IMAGE = ChannelsLast(Data(2, 3, 5, 7))
EMPTY = Data(3, 0, 5)
# Terms of one sign: a half-precision accumulator stops growing long before the end.
LONG = Data(2, 5003, mean=1, std=0.5, also=["constant"])
TALL = Data(5003, 3, mean=1, std=0.5, also=["constant"])
# Long products of tiny or huge factors leave the range at a step that depends on the order.
FACTORS = Data(3, 7, mean=1, std=0.5)
TRUTHS = Data(3, 5, 2, also=["zeros"])

row("sum", torch.sum, CUBE, -1, on=ALL_FLOATS + INTS + BYTES + BOOL)
row("sum_all", torch.sum, CUBE, on=F32 + F16 + I32)
row("sum_dims_keepdim", torch.sum, CUBE, (0, -1), keepdim=True, on=F32 + BF16)
row("sum_first_dim", torch.sum, CUBE, 0)
row("sum_no_dims", torch.sum, CUBE, [])
row("sum_as_float32", torch.sum, CUBE, 1, dtype=torch.float32, on=F16 + I32)
row("sum_as_int32", torch.sum, Given([[1.75, 2.75, -0.5], [0.5, 0.5, 0.5]]), 1, dtype=torch.int32)
row("sum_long", torch.sum, LONG, -1, on=FLOATS, skip=["huge"])
row("sum_tall", torch.sum, TALL, 0, on=FLOATS, skip=["huge"])
row("sum_very_long", torch.sum, Data(2**18 + 3, mean=1), skip=SCALED)
row("sum_0d", torch.sum, Data(), 0)
row("sum_empty", torch.sum, EMPTY, 1)
row("sum_channels_last", torch.sum, IMAGE, 1)
row("nansum", torch.nansum, CUBE, -1)
row("count_nonzero", torch.count_nonzero, CUBE, 1)
row("trace", torch.trace, Data(5, 7))

row("mean", torch.mean, CUBE, -1, on=ALL_FLOATS)
row("mean_all", torch.mean, CUBE, on=FLOATS)
row("mean_dims_keepdim", torch.mean, Data(2, 3, 5, 7), (-1, -2), keepdim=True, on=F32 + F16)
row("mean_first_dim", torch.mean, CUBE, 0)
row("mean_as_float32", torch.mean, CUBE, 1, dtype=torch.float32, on=HALVES + I32)
row("mean_all_as_float64", torch.mean, CUBE, dtype=torch.float64)
row("mean_long", torch.mean, LONG, -1, on=FLOATS)
row("mean_tall", torch.mean, TALL, 0, on=HALVES)
row("mean_0d", torch.mean, Data())
row("mean_empty", torch.mean, EMPTY, 1)
row("mean_channels_last", torch.mean, IMAGE, (2, 3))

row("prod", torch.prod, FACTORS, -1, on=ALL_FLOATS + I32 + U8 + BOOL, skip=SCALED)
row("prod_all", torch.prod, Data(3, 3, mean=1), on=F32 + F16 + I64, skip=SCALED)
row("prod_keepdim", torch.prod, Data(2, 7), 0, keepdim=True, on=F32 + I32)
row("prod_as_float32", torch.prod, Data(7, 3), 1, dtype=torch.float32, on=F16)
row("prod_all_as_float32", torch.prod, Data(2, 2), dtype=torch.float32, on=F16)
row("prod_empty", torch.prod, EMPTY, 1)

row("var", torch.var, SPREAD, -1, on=ALL_FLOATS)
row("var_biased", aten.var.dim, SPREAD, [1], False, True, on=F32 + F16)
row("var_all", torch.var, SPREAD, correction=0, on=F32 + BF16)
row("var_correction", torch.var, SPREAD, (0, 2), correction=2, keepdim=True)
row("var_fractional_correction", torch.var, SPREAD, 1, correction=0.5)
row("var_of_one", torch.var, Data(5, 1), 1)
row("var_long", torch.var, LONG, -1, correction=1, on=FLOATS)
row("std", torch.std, SPREAD, -1, on=FLOATS)
row("std_correction", torch.std, SPREAD, 1, correction=0, keepdim=True)
# PyTorch's running mean turns an infinity into NaN, where its own `mean` does not.
row("var_mean", torch.var_mean, SPREAD, 1, correction=0, skip=["infinity"])
row("std_mean", torch.std_mean, SPREAD, -1, skip=["infinity"])

row("norm_2", norm, CUBE, 2, -1, on=ALL_FLOATS)
row("norm_1", norm, CUBE, 1, (0, 2), keepdim=True, on=F32 + F16)
row("norm_0", norm, CUBE, 0, 1)
row("norm_3", norm, CUBE, 3, 1)
row("norm_infinity", norm, CUBE, math.inf, -1)
row("norm_minus_infinity", norm, CUBE, -math.inf, -1)
row("norm_all", norm, CUBE)
row("norm_long", norm, LONG, 2, -1, on=HALVES)
row("logsumexp", torch.logsumexp, LOGITS, -1, on=FLOATS)
row("logsumexp_dims_keepdim", torch.logsumexp, LOGITS, (0, 1), keepdim=True)

row("any", torch.any, TRUTHS, -1, on=BOOL + F32 + F16 + I32 + U8)
row("any_all_dims", torch.any, TRUTHS, on=BOOL + F32)
row("any_keepdim", torch.any, TRUTHS, 0, keepdim=True, on=BOOL)
row("any_no_dims", torch.any, TRUTHS, (), on=BOOL)
row("any_dims_keepdim", torch.any, TRUTHS, (0, 2), keepdim=True, on=BOOL + I64)
row("any_long", torch.any, Data(2, 512), 1, on=BOOL)
row("any_empty", torch.any, EMPTY, 1, on=BOOL)
row("all", torch.all, TRUTHS, -1, on=BOOL + F32 + U8)
row("all_all_dims", torch.all, TRUTHS, on=BOOL)
row("all_dims_keepdim", torch.all, TRUTHS, (0, 2), keepdim=True, on=BOOL)
row("all_empty", torch.all, EMPTY, 1, on=BOOL)

row("cumsum", torch.cumsum, CUBE, -1, on=FLOATS + F64 + INTS + I8 + BOOL)
row("cumsum_first_dim", torch.cumsum, CUBE, 0, on=F32 + I64)
row("cumsum_as_float32", torch.cumsum, CUBE, 1, dtype=torch.float32, on=F16 + BOOL)
row("cumsum_long", torch.cumsum, LONG, 1, on=FLOATS, skip=["huge"])
row("cumsum_0d", torch.cumsum, Data(), 0)
row("cumsum_empty", torch.cumsum, EMPTY, 1)
row("cumprod", torch.cumprod, FACTORS, 1, on=F32 + F16 + I32, skip=SCALED)
row("logcumsumexp", torch.logcumsumexp, LOGITS, -1)
row("diff", torch.diff, CUBE, n=2, dim=1)
