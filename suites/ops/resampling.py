"""Interpolation and grid sampling.

Whether a neighbour of weight zero is read is open, so blending modes get no NaN or infinity.
"""

from functools import partial

import torch.nn.functional as F

from ._data import Data
from ._dtypes import ALL_FLOATS, F16, F32, FLOATS, U8
from ._operands import NON_FINITE, ChannelsLast, Given, Uniform
from ._rows import Family

row = Family("resampling")
blend = partial(row, skip=NON_FINITE)
resize = F.interpolate

SIGNAL, IMAGE, VOLUME = Data(2, 3, 7), Data(2, 3, 5, 7), Data(1, 2, 3, 4, 5)
# A scale factor that gives no whole size still sets the coordinates, unless it is recomputed.
FRACTION = 1.5

row("nearest1d", resize, SIGNAL, 16)
row("nearest2d", resize, IMAGE, scale_factor=2, on=FLOATS + U8)
row("nearest2d_size", resize, IMAGE, (8, 4))
row("nearest2d_fractional_scale", resize, IMAGE, scale_factor=(1.75, 0.8))
row("nearest2d_channels_last", resize, ChannelsLast(IMAGE), scale_factor=2)
row("nearest3d", resize, VOLUME, (4, 7, 3))
row("nearest_exact1d", resize, SIGNAL, 5, mode="nearest-exact")
row("nearest_exact2d", resize, IMAGE, (9, 3), mode="nearest-exact")
row("area2d", resize, IMAGE, (2, 3), mode="area")

blend("linear1d", resize, SIGNAL, 16, mode="linear")
blend("linear1d_align_corners", resize, SIGNAL, 16, mode="linear", align_corners=True)
blend("linear1d_fractional_scale", resize, SIGNAL, None, FRACTION, "linear")
blend("bilinear", resize, IMAGE, scale_factor=2, mode="bilinear", on=ALL_FLOATS)
blend("bilinear_size", resize, IMAGE, (8, 4), mode="bilinear")
blend("bilinear_align_corners", resize, IMAGE, (8, 4), None, "bilinear", True, on=F32 + F16)
blend("bilinear_align_corners_to_one", resize, IMAGE, (1, 9), None, "bilinear", True)
blend("bilinear_fractional_scale", resize, IMAGE, None, FRACTION, "bilinear")
blend("bilinear_recomputed_scale", resize, IMAGE, None, FRACTION, "bilinear", False, True)
blend("bilinear_antialias", resize, IMAGE, (2, 3), mode="bilinear", antialias=True)
blend("bilinear_channels_last", resize, ChannelsLast(IMAGE), (8, 9), mode="bilinear")
blend("bicubic", resize, IMAGE, (8, 11), mode="bicubic", on=F32 + F16)
blend("bicubic_align_corners", resize, IMAGE, (8, 4), mode="bicubic", align_corners=True)
blend("bicubic_fractional_scale", resize, IMAGE, None, FRACTION, "bicubic")
blend("bicubic_antialias", resize, IMAGE, (2, 3), mode="bicubic", antialias=True)
blend("trilinear", resize, VOLUME, (4, 7, 3), mode="trilinear")
blend("trilinear_align_corners", resize, VOLUME, None, 2, "trilinear", True)

GRID = Uniform(2, 4, 9, 2, low=-1.5, high=1.5)
for mode in ("bilinear", "nearest", "bicubic"):
    for padding in ("zeros", "border", "reflection"):
        blend(f"grid_sample_{mode}_{padding}", F.grid_sample, IMAGE, GRID, mode, padding, False)
    blend(f"grid_sample_{mode}_align_corners", F.grid_sample, IMAGE, GRID, mode, "reflection", True)
# On five pixels with aligned corners, these points lie exactly halfway between two.
HALFWAY = Given([[[[-0.75, -0.25], [-0.25, 0.75], [0.25, -0.75], [0.75, 0.25], [1.0, -1.0]]]])
blend(
    "grid_sample_nearest_halfway",
    F.grid_sample,
    Data(1, 2, 5, 5),
    HALFWAY,
    "nearest",
    "zeros",
    True,
)
blend("grid_sample_3d", F.grid_sample, VOLUME, Uniform(1, 2, 3, 4, 3), align_corners=False)
blend("grid_sample", F.grid_sample, IMAGE, GRID, align_corners=True, on=F32 + F16)
blend("affine_grid", F.affine_grid, Data(2, 2, 3), [2, 1, 4, 5], False)
