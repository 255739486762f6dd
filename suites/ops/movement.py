"""Operators that only move elements: views, copies, joins, splits and padding."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ._data import Data
from ._dtypes import BF16, BOOL, EVERY, F16, F32, F64, I8, I32, I64, U8
from ._elements import ANY
from ._operands import ChannelsLast, Weight
from ._rows import Family

row = Family("movement")
aten = torch.ops.aten

CUBE = Data(3, 5, 7)
IMAGE = Data(2, 3, 5, 7)
VOLUME = Data(1, 2, 3, 4, 5)
THIN = Data(1, 5, 1, 7)
EMPTY = Data(3, 0, 5)

row("clone", torch.clone, ANY, on=EVERY)
row("alias", aten.alias, CUBE)
row("copy", aten.copy, CUBE, Data(5, 1), on=F32 + I64)
row("to_channels_last", torch.clone, IMAGE, memory_format=torch.channels_last, on=F32 + F16)
row("from_channels_last", Tensor.contiguous, ChannelsLast(IMAGE))
row("resize", lambda x: x.clone().resize_(4, 6), CUBE)

row("view", Tensor.view, CUBE, 7, -1, on=F32 + F16 + BF16 + I64 + BOOL)
row("view_to_0d", Tensor.view, Data(1, 1), ())
row("view_from_0d", Tensor.view, Data(), 1, 1)
row("reshape_empty", torch.reshape, EMPTY, (0, 5))
row("reshape_channels_last", torch.reshape, ChannelsLast(IMAGE), (2, -1))
row("flatten", torch.flatten, IMAGE, 1, -2)
row("unflatten", torch.unflatten, Data(3, 20), -1, (4, -1))
row("squeeze", torch.squeeze, THIN, -2, on=F32 + I32)
row("squeeze_wide_dim", torch.squeeze, THIN, 1)
row("squeeze_dims", torch.squeeze, THIN, (0, 1, -2))
row("squeeze_all", torch.squeeze, THIN)
row("unsqueeze", torch.unsqueeze, CUBE, -2, on=F32 + BOOL)
row("expand", Tensor.expand, THIN, 2, 3, -1, 4, -1, on=F32 + BF16 + I64 + BOOL)
row("expand_0d", Tensor.expand, Data(), 3, 5)
row("expand_to_empty", Tensor.expand, Data(1, 5), 0, 5)
row("repeat", Tensor.repeat, Data(3, 5), 2, 2, 3, on=F32 + F16 + I64)
row("repeat_zero_times", Tensor.repeat, Data(3, 5), 0, 2)
row("tile", torch.tile, CUBE, (2,))
row("repeat_interleave", torch.repeat_interleave, CUBE, 3, dim=1, on=F32 + I64)
row("repeat_interleave_flat", torch.repeat_interleave, Data(3, 5), 2)

row("permute", torch.permute, IMAGE, (2, -1, 0, 1), on=F64 + F32 + F16 + BF16 + I64 + U8 + BOOL)
row("permute_rank_6", torch.permute, Data(2, 3, 2, 2, 3, 2), (5, 1, 3, 0, 4, 2))
row("permute_channels_last", torch.permute, ChannelsLast(IMAGE), (0, 2, 3, 1))
row("permute_empty", torch.permute, EMPTY, (2, 0, 1))
row("transpose", torch.transpose, Data(37, 19), -1, 0, on=F32 + I8)
row("movedim", torch.movedim, IMAGE, (0, -1), (2, 0))
row("flip", torch.flip, CUBE, (0, -1), on=F32 + F16 + I64)
row("roll", torch.roll, CUBE, (-2, 9), (1, -1), on=F32 + I64)
row("roll_flat", torch.roll, CUBE, 4)
row("rot90", torch.rot90, CUBE, -1, (1, 2))
row("pixel_shuffle", F.pixel_shuffle, Data(1, 8, 3, 5), 2, on=F32 + F16)
row("pixel_unshuffle", F.pixel_unshuffle, Data(1, 2, 6, 9), 3)
row("channel_shuffle", F.channel_shuffle, Data(1, 6, 3, 5), 2)

row("slice", aten.slice, CUBE, -1, 1, -2, on=F32 + F16 + BF16 + I64 + BOOL)
row("slice_step", aten.slice, CUBE, 2, -6, None, 4, on=F32 + I32)
row("slice_past_the_ends", aten.slice, CUBE, 1, -99, 99, 2)
row("slice_to_empty", aten.slice, CUBE, 1, 4, 2)
row("slice_channels_last", aten.slice, ChannelsLast(IMAGE), 1, 1, 3)
row("narrow", torch.narrow, CUBE, -1, -4, 3)
row("select", torch.select, CUBE, 1, -2, on=F32 + F16 + I64)
row("select_to_0d", torch.select, Data(7), -1, 6)
row("diagonal", torch.diagonal, Data(5, 7), on=F32 + BF16 + I64)
row("diagonal_offset", torch.diagonal, CUBE, -2, -1, 0)
row("diag_embed", torch.diag_embed, Data(2, 5), 1)
row("tril", torch.tril, CUBE, -1, on=F32 + F16 + BOOL)
row("triu", torch.triu, CUBE, 2, on=F32 + I64)
row("as_strided", torch.as_strided, CUBE, (4, 6), (9, 2), 3, on=F32 + F16 + I64)
row("as_strided_overlapping", torch.as_strided, Data(19), (3, 4, 5), (0, 2, 1))
row("unfold", Tensor.unfold, CUBE, -1, 3, 2)
row("im2col", F.unfold, IMAGE, (2, 3), dilation=(2, 1), padding=1, stride=(1, 2))

row("cat", torch.cat, [CUBE, Data(3, 1, 7), CUBE], -2, on=F32 + F16 + BF16 + I64 + I8 + BOOL)
row("cat_one", torch.cat, [CUBE])
row("cat_many", torch.cat, [Data(2, n) for n in range(1, 8)], 1)
row("cat_weight", torch.cat, [Weight(1, 5, 7), CUBE])
row("cat_with_empty", torch.cat, [EMPTY, Data(3, 2, 5)], 1)
row("cat_with_1d_empty", torch.cat, [Data(0), CUBE], -2)
row("cat_channels_last", torch.cat, [ChannelsLast(IMAGE), IMAGE], 1)
row("stack", torch.stack, [CUBE, CUBE], -1, on=F32 + I64)
row("split_with_sizes", torch.split, CUBE, [1, 4, 2], -1, on=F32 + F16 + I64)
row("split_with_empty_part", torch.split, CUBE, [2, 0, 3], 1)
row("split_ragged", torch.split, CUBE, 3, 2)
row("chunk_ragged", torch.chunk, CUBE, 4, 1)
row("tensor_split", torch.tensor_split, CUBE, 3, -1)
row("unbind", torch.unbind, CUBE, -2)

row("pad", F.pad, IMAGE, (1, 2, 0, 3), on=F32 + F16 + BF16 + I64 + BOOL)
row("pad_value", F.pad, IMAGE, (1, 0, 2, 1, 1, 0, 0, 1), value=-2.5, on=F32 + F16 + I32)
row("pad_infinity", F.pad, CUBE, (2, 1), value=-math.inf)
row("pad_crops", F.pad, IMAGE, (-2, 1, 1, -1))
row("pad_channels_last", F.pad, ChannelsLast(IMAGE), (1, 2, 0, 3))
for mode in ("reflect", "replicate"):
    row(f"pad_{mode}_1d", F.pad, CUBE, (6, 2), mode, on=F32 + F16)
    row(f"pad_{mode}_2d", F.pad, IMAGE, (1, 3, 4, 0), mode, on=F32 + BF16)
    row(f"pad_{mode}_3d", F.pad, VOLUME, (1, 2, 3, 0, 2, 1), mode, on=F32 + F16)
    row(f"pad_{mode}_crops", F.pad, CUBE, (-1, 2, 1, -2), mode)
row("pad_circular", F.pad, IMAGE, (1, 3, 2, 0), "circular")


def write_through_view(x: Tensor, y: Tensor) -> Tensor:
    x = x.clone()
    x.transpose(0, 2)[1::2].copy_(y)
    return x


# Compilers fold neighbouring moves into one index map, which is where offsets get lost.
row("slice_then_flip", lambda x: x[:, 1:4].flip(1), CUBE)
row("flip_then_slice", lambda x: x.flip(2)[..., 1::2], CUBE)
row("slice_then_slice", lambda x: x[..., 1::2][..., 1:], CUBE)
row("slice_then_roll", lambda x: x[:, 1:].roll(1, 1), CUBE)
row("slice_then_as_strided", lambda x: x[1:].as_strided((4, 5), (7, 2)), CUBE)
row("pad_then_slice", lambda x: F.pad(x, (2, 2), value=3)[..., 1:-3:2], CUBE)
row("pad_then_pad", lambda x: F.pad(F.pad(x, (1, 1), value=3), (2, 0), value=-1), CUBE)
row("cat_then_slice", lambda x, y: torch.cat([x, y], 1)[:, 3:8:2], CUBE, CUBE)
row("permute_then_reshape", lambda x: x.permute(2, 0, 1).reshape(5, -1), CUBE)
row("permute_then_permute", lambda x: x.permute(1, 2, 0).permute(1, 2, 0), Data(4, 4, 4))
row("expand_then_reshape", lambda x: x[:, None].expand(-1, 2, -1, -1).reshape(6, 35), CUBE)
row("write_through_view", write_through_view, CUBE, Data(3, 5, 3))
