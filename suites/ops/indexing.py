"""Gathers and scatters. Indices stay in range, and repeat only where writes accumulate."""

import operator

import torch
import torch.nn.functional as F
from torch import Tensor

from ._data import Data, Mask
from ._dtypes import BF16, BOOL, F16, F32, F64, FLOATS, I32, I64
from ._operands import SCALED, Given, Index, Slots, Uniform, Weight
from ._rows import Family

row = Family("indexing")
aten = torch.ops.aten
get = operator.getitem
ALL = slice(None)

GRID, CUBE = Data(5, 7), Data(3, 5, 7)
TABLE = Data(11, 5)
TOKENS, BAGGED = Index(2, 7, high=11), Index(9, high=11)
REPEATS = Index(5, 9, high=7)
OFFSETS = Given([0, 2, 6], torch.int64, edges=[0, 0, 9])


def either_end(*shape: int, size: int) -> Index:
    return Index(*shape, low=-size, high=size)


def assign(x: Tensor, where: object, value: Tensor | float) -> Tensor:
    x = x.clone()
    operator.setitem(x, where, value)  # type: ignore[call-overload]
    return x


row("index", get, CUBE, Index(2, 4, high=3), on=FLOATS + I64 + BOOL)
row("index_negative", get, GRID, either_end(9, size=5))
row("index_int32", get, GRID, Index(9, high=5, dtype=torch.int32))
row("index_last_dim", get, CUBE, (ALL, ALL, either_end(4, size=7)))
row("index_two_dims", get, CUBE, (ALL, Index(4, 1, high=5), Index(6, high=7)))
row("index_two_dims_negative", get, GRID, (either_end(6, size=5), either_end(6, size=7)))
row("index_dims_apart", get, CUBE, (Index(4, high=3), ALL, Index(4, high=7)))
row("index_constant", get, GRID, [-1, 0, 3, -5])
row("index_empty", get, GRID, Index(0, high=5))
row("index_select", torch.index_select, CUBE, -2, Index(8, high=5), on=FLOATS + I64)
row("index_select_int32", torch.index_select, GRID, 0, Index(8, high=5, dtype=torch.int32))
row("index_select_0d_index", torch.index_select, GRID, 1, Index(high=7))
row("gather", torch.gather, GRID, -1, REPEATS, on=FLOATS + F64 + I64 + BOOL)
row("gather_smaller_index", torch.gather, CUBE, 1, Index(2, 6, 4, high=5))
row("take", torch.take, GRID, either_end(9, size=35))
row("take_along_dim", torch.take_along_dim, GRID, Index(1, 4, high=7), 1)
row("one_hot", F.one_hot, TOKENS, 11, on=I64)

row("embedding", F.embedding, TOKENS, Weight(11, 5), on=FLOATS)
row("embedding_int32", F.embedding, Index(7, high=11, dtype=torch.int32), Weight(11, 5))
row("embedding_padding_idx", F.embedding, TOKENS, TABLE, padding_idx=0, scale_grad_by_freq=True)
row("embedding_tall", F.embedding, Index(9, high=70001), Weight(70001, 1), on=F32 + F16)
for mode in ("sum", "mean", "max"):
    # The maximum of a bag that holds NaN depends on its order in PyTorch itself.
    unordered = ["nan"] if mode == "max" else []
    row(f"embedding_bag_{mode}", F.embedding_bag, BAGGED, TABLE, OFFSETS, mode=mode, skip=unordered)
row("embedding_bag_padding_idx", F.embedding_bag, TOKENS, TABLE, padding_idx=0)
row("embedding_bag_core", lambda *xs: aten._embedding_bag(*xs)[0], TABLE, BAGGED, OFFSETS)
row(
    "embedding_bag_weighted",
    F.embedding_bag,
    *(BAGGED, TABLE, Given([0, 2, 6, 9], torch.int64)),
    mode="sum",
    per_sample_weights=Uniform(9),
    include_last_offset=True,
)

row("index_put", torch.index_put, GRID, [Slots(3, high=5)], Data(3, 7), on=FLOATS + I64 + BOOL)
row("index_put_negative", torch.index_put, GRID, [Slots(4, high=5, negative=True)], Data(4, 7))
row("index_put_broadcast", torch.index_put, GRID, [Slots(4, high=5), Index(4, high=7)], Data())
row("index_put_middle_dim", aten.index_put, CUBE, [None, Slots(2, high=5)], Data(3, 2, 7))
row(
    "index_put_accumulate",
    torch.index_put,
    GRID,
    [Index(9, high=5)],
    Data(9, 7),
    True,
    on=F32 + I64,
)
row("index_put_mask", assign, GRID, Mask(5, 7), 2.5)
row("index_copy", torch.index_copy, CUBE, 1, Slots(2, high=5), Data(3, 2, 7), on=F32 + F16)
row("index_add", torch.index_add, GRID, -1, Index(9, high=7), Data(5, 9), alpha=-2)
row("index_fill", torch.index_fill, GRID, 1, either_end(3, size=7), -1.5)

row("scatter", torch.scatter, GRID, -1, Slots(5, 3, high=7), Data(5, 3), on=FLOATS + I64)
row("scatter_larger_source", torch.scatter, GRID, 0, Slots(2, 4, high=5, dim=0), Data(3, 6))
row("scatter_value", torch.scatter, GRID, 1, Slots(5, 3, high=7), 2.5, on=F32 + F16 + I32 + BOOL)
row("scatter_add", torch.scatter_add, GRID, -1, REPEATS, Data(5, 9), on=FLOATS + I64)
row("scatter_add_first_dim", torch.scatter_add, GRID, 0, Index(9, 4, high=5), Data(9, 7))
for reduce in ("sum", "prod", "mean", "amax", "amin"):
    arguments = (torch.scatter_reduce, GRID, 1, REPEATS, Data(5, 9), reduce)
    leaves_range = SCALED if reduce == "prod" else ()
    row(f"scatter_reduce_{reduce}", *arguments, on=F32 + I64, skip=leaves_range)
    row(f"scatter_reduce_{reduce}_without_self", *arguments, include_self=False, skip=leaves_range)
row(
    "scatter_reduce_first_dim",
    torch.scatter_reduce,
    GRID,
    0,
    Index(9, 4, high=5),
    Data(9, 7),
    "amax",
    on=F16,
)

row("select_scatter", torch.select_scatter, CUBE, Data(3, 7), 1, -2, on=F32 + F16 + I64)
row("slice_scatter", torch.slice_scatter, CUBE, Data(3, 2, 7), 1, 1, 3, on=FLOATS + I64)
row("slice_scatter_step", torch.slice_scatter, CUBE, Data(3, 5, 2), -1, -6, 99, 3)
row("diagonal_scatter", torch.diagonal_scatter, GRID, Data(4), -1)
row("assign_slice", assign, CUBE, (ALL, -1, slice(1, None, 2)), Data(3))
row("masked_scatter", torch.masked_scatter, GRID, Mask(5, 7), Data(6, 7), on=F32 + F16 + I64)
row("masked_scatter_broadcast", torch.masked_scatter, GRID, Mask(5, 1), Data(35))

# The size of these outputs depends on the values.
row("nonzero", torch.nonzero, Data(5, 7, also=["zeros"]), on=F32 + I64 + BOOL)
row("masked_select", torch.masked_select, GRID, Mask(5, 7), on=F32 + BF16)
row("index_mask", get, GRID, Mask(5))
