"""Convolutions of every kind."""

from functools import partial

from torch.nn import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d

from ._inputs import Activation
from ._lossless import INT4_GRID, INT8_GRID
from ._pt2e import APPLE_CHANNEL, CHANNEL, DYNAMIC_CHANNEL, TENSOR
from ._rows import Family

row = Family("convolution")
row1d, row2d = partial(row, of="conv1d", by=[CHANNEL]), partial(row, of="conv2d", by=[CHANNEL])
transposed = partial(row, of="conv_transpose2d")

# The zero point is not 0, so padding with the code 0 in place of the value 0 shows.
SIGNAL, IMAGE, VOLUME = Activation(2, 6, 19), Activation(2, 6, 9, 11), Activation(1, 3, 5, 6, 7)
BOTH = [TENSOR, CHANNEL]

row1d("conv1d", lambda: Conv1d(6, 5, 3, padding=1), SIGNAL, by=BOTH)
row1d("conv1d_depthwise", lambda: Conv1d(6, 6, 5, 2, 2, groups=6), SIGNAL)
row2d("conv2d", lambda: Conv2d(6, 5, 3, 1, 1), IMAGE, by=[*BOTH, DYNAMIC_CHANNEL, APPLE_CHANNEL])
row2d("conv2d_depthwise", lambda: Conv2d(6, 6, 3, padding=1, groups=6), IMAGE, by=BOTH)
row2d("conv2d_depthwise_multiplier", lambda: Conv2d(6, 12, 3, groups=6), IMAGE)
row2d("conv2d_grouped", lambda: Conv2d(6, 10, 3, padding=1, groups=2), IMAGE)
row2d("conv2d_strided", lambda: Conv2d(6, 5, (3, 2), (2, 3), (1, 0)), IMAGE)
row2d("conv2d_dilated", lambda: Conv2d(6, 5, 3, padding=2, dilation=(2, 3)), IMAGE)
row2d("conv2d_pointwise", lambda: Conv2d(6, 19, 1, bias=False), IMAGE)
row("conv3d", lambda: Conv3d(3, 5, 3, padding=1), VOLUME, by=[CHANNEL], of="conv3d")
row(
    "conv_transpose1d",
    lambda: ConvTranspose1d(6, 5, 4, 2, 1),
    SIGNAL,
    by=[TENSOR],
    of="conv_transpose1d",
)
transposed("conv_transpose2d", lambda: ConvTranspose2d(6, 5, 3, 2, 1, 1), IMAGE, by=BOTH)
# With as many inputs as outputs, scales along the wrong axis still fit.
transposed("conv_transpose2d_square", lambda: ConvTranspose2d(6, 6, 2, 2), IMAGE, by=[CHANNEL])
row2d("conv2d", lambda: Conv2d(6, 41, 3, padding=1), IMAGE, by=[INT8_GRID, INT4_GRID])
