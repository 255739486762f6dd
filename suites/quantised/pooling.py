"""Pooling. XNNPACK's quantiser reaches most pools only through the convolutions beside them."""

from functools import partial

from torch import nn

from ._inputs import Activation
from ._pt2e import TENSOR
from ._rows import Family

row = partial(Family("pooling"), by=[TENSOR])

IMAGE = Activation(2, 6, 8, 12)


def after_conv(*layers: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Conv2d(6, 5, 1), *layers)


row("max_pool2d", lambda: after_conv(nn.MaxPool2d(2)), IMAGE, of="max_pool2d")
row("max_pool2d_padded", lambda: after_conv(nn.MaxPool2d(3, 2, 1)), IMAGE, of="max_pool2d")
row("avg_pool2d", lambda: after_conv(nn.AvgPool2d(3), nn.Conv2d(5, 5, 1)), IMAGE, of="avg_pool2d")
row("adaptive_avg_pool2d", lambda: nn.AdaptiveAvgPool2d((2, 4)), IMAGE, of="adaptive_avg_pool2d")
row("global_avg_pool2d", lambda: nn.AdaptiveAvgPool2d(1), IMAGE, of="adaptive_avg_pool2d")
