"""Extrema, sorting and searching.

PyTorch promises the first of tied indices for argmax, argmin, max and min, and the order of a
stable sort. Other rows that return indices get distinct values.
"""

import torch

from ._data import Data, Distinct
from ._dtypes import ALL_FLOATS, BF16, BOOL, F16, F32, FLOATS, I8, I32, I64, U8
from ._elements import ANY
from ._operands import ChannelsLast, Given
from ._rows import Family

row = Family("ordering")

CUBE = Data(3, 5, 37, also=["negative", "positive", "masked"])
RANKED = Distinct(5, 37)
STEPS = Given([-3, -1, 0, 0, 1, 2, 6])

for name in ("max", "min"):
    extreme, values, index = (getattr(torch, prefix + name) for prefix in ("", "a", "arg"))
    row(f"a{name}", values, CUBE, -1, on=ALL_FLOATS + I64 + I8 + BOOL)
    row(f"a{name}_dims_keepdim", values, CUBE, (0, 2), keepdim=True)
    row(f"a{name}_all", values, CUBE)
    row(f"{name}_all", extreme, CUBE, on=F32 + I32)
    row(f"{name}_dim", extreme, CUBE, -1, on=FLOATS + I64 + U8)
    row(f"{name}_dim_keepdim", extreme, CUBE, 0, keepdim=True)
    row(f"arg{name}", index, CUBE, -1, on=ALL_FLOATS + I64 + U8)
    row(f"arg{name}_keepdim", index, CUBE, 1, keepdim=True)
    row(f"arg{name}_flat", index, CUBE, on=F32 + I32)
    row(f"cum{name}", getattr(torch, f"cum{name}"), RANKED, 1)
row("amax_0d", torch.amax, Data(), 0)
row("amax_channels_last", torch.amax, ChannelsLast(Data(2, 3, 5, 7)), 1)
row("argmax_long", torch.argmax, Data(2, 70001), -1, on=F32 + F16)
row("argmax_flat_keepdim", torch.argmax, CUBE, keepdim=True)
row("argmax_of_one", torch.argmax, Data(5, 1), 1)
row("aminmax", torch.aminmax, CUBE, dim=1)

row("sort", torch.sort, RANKED, on=ALL_FLOATS + I64)
row("sort_descending", torch.sort, RANKED, 0, descending=True, on=F32 + I32)
row("sort_values", lambda x: x.sort().values, CUBE, on=F32 + U8)
row("sort_stable", torch.sort, CUBE, stable=True, on=F32 + I32)
row("sort_stable_descending", torch.sort, CUBE, stable=True, descending=True)
row("argsort", torch.argsort, RANKED, descending=True, on=F32 + BF16)
row("topk", torch.topk, RANKED, 5, on=ALL_FLOATS + I64)
row("topk_smallest", torch.topk, RANKED, 2, 0, largest=False, on=F32 + I32)
row("topk_whole", torch.topk, RANKED, 37)
row("topk_none", torch.topk, RANKED, 0)
row("topk_values", lambda x: x.topk(4).values, CUBE, on=F32 + F16)
row("topk_unsorted", lambda x: x.topk(4, sorted=False).values.amin(-1), CUBE)
row("topk_long", torch.topk, Distinct(1, 5003), 50)
row("kthvalue", torch.kthvalue, RANKED, 3)
row("median", torch.median, Distinct(5, 36), 1)
row("median_all", torch.median, Distinct(4, 9))

row("bucketize", torch.bucketize, ANY, STEPS, on=F32 + I64)
row("bucketize_right", torch.bucketize, ANY, STEPS, right=True, out_int32=True)
row("searchsorted", torch.searchsorted, STEPS, ANY, side="right")
