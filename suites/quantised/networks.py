"""Whole models, in which a flipped code travels through many layers."""

from ._inputs import Activation, Tokens
from ._networks import VOCABULARY, mobilenet, resnet, transformer
from ._pt2e import APPLE_CHANNEL, CHANNEL, DYNAMIC_CHANNEL, TENSOR
from ._rows import Family
from ._torchao import DA8W4

row = Family("model")

IMAGE, TEXT = Activation(2, 3, 32, 32), Tokens(12, VOCABULARY)
VISION = "conv2d add adaptive_avg_pool2d linear"

row("resnet", resnet, IMAGE, by=[TENSOR, CHANNEL], of=f"{VISION} max_pool2d")
row("resnet", resnet, IMAGE, by=[APPLE_CHANNEL], of="conv2d add linear")
row("mobilenet", mobilenet, IMAGE, by=[CHANNEL], of=VISION)
row("transformer", transformer, TEXT, by=[CHANNEL, DYNAMIC_CHANNEL], of="linear")
row("transformer", transformer, TEXT, by=[DA8W4], of="linear embedding")
