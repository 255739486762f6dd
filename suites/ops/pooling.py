"""Pooling. Rows that return indices get distinct values."""

import torch.nn.functional as F

from ._data import Data, Distinct
from ._dtypes import ALL_FLOATS, F16, F32, FLOATS, I8
from ._operands import ChannelsLast
from ._rows import Family

row = Family("pooling")

# Negative and masked windows show padding that takes part in a maximum.
SIGNS = ("negative", "masked")
SIGNAL, IMAGE = Data(2, 3, 20, also=SIGNS), Data(2, 3, 8, 11, also=SIGNS)
VOLUME = Data(1, 2, 5, 6, 7, also=SIGNS)
WIDE = Data(1, 2, 71, 71, mean=1, std=0.5, also=["constant"])

row("avg_pool1d", F.avg_pool1d, SIGNAL, 3, 2, 1, on=F32 + F16)
row("avg_pool1d_ceil_exclude_pad", F.avg_pool1d, SIGNAL, 3, 2, 1, True, False)
row("avg_pool2d", F.avg_pool2d, IMAGE, (2, 3), on=ALL_FLOATS)
row("avg_pool2d_padded", F.avg_pool2d, IMAGE, 3, (2, 1), 1)
row("avg_pool2d_exclude_pad", F.avg_pool2d, IMAGE, 3, 2, 1, count_include_pad=False)
row("avg_pool2d_ceil", F.avg_pool2d, IMAGE, 3, 3, ceil_mode=True)
row("avg_pool2d_ceil_padded", F.avg_pool2d, IMAGE, 3, 2, 1, ceil_mode=True)
row("avg_pool2d_ceil_drops_window", F.avg_pool2d, IMAGE, 2, 2, 1, ceil_mode=True)
row("avg_pool2d_divisor", F.avg_pool2d, IMAGE, 2, count_include_pad=False, divisor_override=3)
row("avg_pool2d_unbatched", F.avg_pool2d, Data(3, 8, 11), 2)
row("avg_pool2d_channels_last", F.avg_pool2d, ChannelsLast(IMAGE), 2, count_include_pad=False)
row("avg_pool2d_wide", F.avg_pool2d, WIDE, 71, on=FLOATS)
row("avg_pool3d", F.avg_pool3d, VOLUME, (2, 3, 2), (1, 2, 3), 1)
row("avg_pool3d_ceil_exclude_pad", F.avg_pool3d, VOLUME, 3, 2, 1, True, False)
row("avg_pool3d_divisor", F.avg_pool3d, VOLUME, 2, divisor_override=3)
row("lp_pool2d", F.lp_pool2d, Data(2, 3, 8, 11), 2, 2)

row("adaptive_avg_pool1d", F.adaptive_avg_pool1d, SIGNAL, 5)
row("adaptive_avg_pool1d_ragged", F.adaptive_avg_pool1d, SIGNAL, 7, on=F32 + F16)
row("adaptive_avg_pool2d", F.adaptive_avg_pool2d, IMAGE, (4, 11), on=FLOATS)
row("adaptive_avg_pool2d_ragged", F.adaptive_avg_pool2d, IMAGE, (3, 4), on=F32 + F16)
row("adaptive_avg_pool2d_enlarges", F.adaptive_avg_pool2d, Data(1, 2, 3, 4), (5, 7))
row("adaptive_avg_pool2d_global", F.adaptive_avg_pool2d, WIDE, 1, on=FLOATS)
row("adaptive_avg_pool3d", F.adaptive_avg_pool3d, VOLUME, (2, 3, 4), on=F32 + F16)

row("max_pool1d", F.max_pool1d, SIGNAL, 3, 2, 1, on=F32 + F16)
row("max_pool1d_dilated_ceil", F.max_pool1d, SIGNAL, 3, 2, 0, 2, True)
row("max_pool2d", F.max_pool2d, IMAGE, (2, 3), on=ALL_FLOATS + I8)
row("max_pool2d_padded", F.max_pool2d, IMAGE, 3, (2, 1), 1, on=F32 + F16)
row("max_pool2d_dilated", F.max_pool2d, IMAGE, 2, 1, 1, (2, 3))
row("max_pool2d_ceil", F.max_pool2d, IMAGE, 3, 3, ceil_mode=True)
row("max_pool2d_ceil_drops_window", F.max_pool2d, IMAGE, 2, 2, 1, ceil_mode=True)
row("max_pool2d_unbatched", F.max_pool2d, Data(3, 8, 11), 2)
row("max_pool2d_channels_last", F.max_pool2d, ChannelsLast(IMAGE), 3, 2, 1)
row("max_pool2d_after_pad", lambda x: F.max_pool2d(F.pad(x, (1, 1, 1, 1)), 3, 2), IMAGE)
row("max_pool2d_indices", F.max_pool2d_with_indices, Distinct(2, 2, 7, 9), 3, 2, 1, on=FLOATS)
row("max_pool3d", F.max_pool3d, VOLUME, (2, 3, 2), (1, 2, 3), 1, on=F32 + F16)
row(
    "max_pool3d_indices",
    F.max_pool3d_with_indices,
    Distinct(1, 2, 5, 6, 7),
    2,
    2,
    0,
    (2, 1, 1),
    True,
)
row("adaptive_max_pool1d", F.adaptive_max_pool1d, SIGNAL, 5)
row("adaptive_max_pool2d_ragged", F.adaptive_max_pool2d, IMAGE, (3, 4))
