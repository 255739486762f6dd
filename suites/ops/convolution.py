"""Convolutions. Weights are parameters, as in models, unless the name says otherwise."""

import torch.nn.functional as F

from ._data import Data
from ._dtypes import ALL_FLOATS, F16, F32, FLOATS
from ._operands import ChannelsLast, Uniform, Weight
from ._rows import Family

row = Family("convolution")

SIGNAL, IMAGE, VOLUME = Data(2, 4, 19), Data(2, 4, 7, 9), Data(1, 2, 4, 5, 7)
KERNEL, BIAS = Weight(6, 4, 3, 3), Weight(6)

row("conv1d", F.conv1d, SIGNAL, Weight(6, 4, 3), BIAS, padding=1, on=FLOATS)
row("conv1d_strided_dilated", F.conv1d, SIGNAL, Weight(6, 4, 3), None, 2, 3, 2)
row("conv1d_depthwise", F.conv1d, SIGNAL, Weight(4, 1, 5), padding=4, groups=4, on=F32 + F16)
row("conv1d_same_even_kernel", F.conv1d, SIGNAL, Weight(6, 4, 4), padding="same")

row("conv2d", F.conv2d, IMAGE, KERNEL, BIAS, padding=1, on=ALL_FLOATS)
row("conv2d_no_bias", F.conv2d, IMAGE, KERNEL, on=FLOATS)
row("conv2d_strided", F.conv2d, IMAGE, Weight(6, 4, 2, 3), BIAS, (3, 2), (0, 2))
row("conv2d_dilated", F.conv2d, IMAGE, KERNEL, BIAS, padding=(1, 2), dilation=(2, 3))
row("conv2d_pointwise", F.conv2d, IMAGE, Weight(19, 4, 1, 1), Weight(19))
row("conv2d_pointwise_padded", F.conv2d, IMAGE, Weight(6, 4, 1, 1), BIAS, 2, 1)
row("conv2d_grouped", F.conv2d, IMAGE, Weight(6, 2, 3, 3), BIAS, groups=2)
row("conv2d_depthwise", F.conv2d, IMAGE, Weight(4, 1, 3, 3), None, 2, 1, groups=4, on=FLOATS)
row("conv2d_depthwise_multiplier", F.conv2d, IMAGE, Weight(8, 1, 3, 3), Weight(8), groups=4)
row("conv2d_same_even_kernel", F.conv2d, IMAGE, Weight(6, 4, 2, 4), padding="same")
row("conv2d_unbatched", F.conv2d, Data(4, 7, 9), KERNEL, BIAS)
row("conv2d_channels_last", F.conv2d, ChannelsLast(IMAGE), KERNEL, BIAS, padding=1)
row("conv2d_given_weights", F.conv2d, IMAGE, Uniform(6, 4, 3, 3), Uniform(6))
row("conv2d_empty_batch", F.conv2d, Data(0, 4, 7, 9), KERNEL, BIAS)
row(
    "conv2d_long",
    F.conv2d,
    Data(1, 457, 3, 4, mean=1),
    Weight(2, 457, 3, 3, low=0, high=2**-4),
    on=FLOATS,
)
row("conv2d_after_pad", lambda x, w: F.conv2d(F.pad(x, (0, 1, 2, 0), value=1), w), IMAGE, KERNEL)
row("conv2d_then_hardtanh", lambda x, w: F.hardtanh(F.conv2d(x, w), -0.5, 2), IMAGE, KERNEL)

row("conv3d", F.conv3d, VOLUME, Weight(6, 2, 2, 3, 3), BIAS, padding=1, on=F32 + F16)
row(
    "conv3d_strided_grouped",
    F.conv3d,
    VOLUME,
    Weight(6, 1, 2, 2, 3),
    None,
    (1, 2, 2),
    0,
    (2, 1, 1),
    2,
)

UP = Weight(4, 6, 3, 3)
row("conv_transpose1d", F.conv_transpose1d, SIGNAL, Weight(4, 6, 4), BIAS, 2, 1, on=F32 + F16)
row(
    "conv_transpose1d_output_padding", F.conv_transpose1d, SIGNAL, Weight(4, 3, 2), BIAS, 3, 0, 2, 2
)
row("conv_transpose2d", F.conv_transpose2d, IMAGE, UP, BIAS, stride=2, on=FLOATS)
row("conv_transpose2d_output_padding", F.conv_transpose2d, IMAGE, UP, BIAS, (2, 3), (1, 0), (1, 2))
row("conv_transpose2d_dilated", F.conv_transpose2d, IMAGE, UP, padding=3, dilation=(2, 1))
row("conv_transpose2d_grouped", F.conv_transpose2d, IMAGE, Weight(4, 3, 2, 3), BIAS, 2, groups=2)
row("conv_transpose3d", F.conv_transpose3d, VOLUME, Weight(2, 3, 2, 2, 3), None, 2, 1, 1)

row("col2im", F.fold, Data(2, 12, 20), (5, 7), (2, 3), on=F32 + F16)
row("col2im_strided_dilated", F.fold, Data(1, 12, 20), (5, 7), (2, 3), (2, 1), 1, (1, 2))
