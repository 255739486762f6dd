"""Linear layers, in every flow."""

from functools import partial

from torch import nn

from ._inputs import Activation
from ._lossless import INT4_GRID, INT8_GRID
from ._pt2e import APPLE_CHANNEL, APPLE_TENSOR, CHANNEL, DYNAMIC_CHANNEL, DYNAMIC_TENSOR, TENSOR
from ._rows import Family
from ._torchao import DA8W4, DA8W4_CHANNEL, DA8W8, W4, W8

row = partial(Family("linear"), of="linear")

PT2E = [TENSOR, CHANNEL, DYNAMIC_TENSOR, DYNAMIC_CHANNEL, APPLE_TENSOR, APPLE_CHANNEL]
TORCHAO = [DA8W4, DA8W4_CHANNEL, DA8W8, W8, W4]

row("linear", lambda: nn.Linear(37, 19), Activation(5, 37), by=PT2E)
row("linear_tokens", lambda: nn.Linear(96, 19), Activation(2, 5, 96), by=[CHANNEL, *TORCHAO])
row(
    "linear_no_bias",
    lambda: nn.Linear(64, 19, bias=False),
    Activation(1, 64),
    by=[CHANNEL, DYNAMIC_CHANNEL, DA8W4],
)
# Sums of this many products overflow an accumulator of 16 bits.
row("linear_long", lambda: nn.Linear(2053, 7), Activation(3, 2053), by=[CHANNEL, DYNAMIC_CHANNEL])
# coremltools compresses only weights of more than 2,048 elements.
row("linear", lambda: nn.Linear(67, 37), Activation(5, 67), by=[INT8_GRID, INT4_GRID])
