"""Activations and batch norms that a runtime folds into the operator before them."""

from functools import partial

from torch import nn

from ._inputs import Activation
from ._layers import Graph, conv_norm
from ._pt2e import CHANNEL, TENSOR
from ._rows import Family

row = partial(Family("fused"), by=[CHANNEL], of="conv2d")

# Wide enough for results to pass 6.
IMAGE, ROWS = Activation(2, 6, 9, 11, step=2**-4), Activation(5, 37)
OTHER = Activation(5, 37, zero_point=40, step=3 / 256)

row("linear_relu", lambda: nn.Sequential(nn.Linear(37, 19), nn.ReLU()), ROWS, of="linear")
row("conv2d_relu", lambda: nn.Sequential(nn.Conv2d(6, 5, 3), nn.ReLU()), IMAGE)
row("conv2d_relu6", lambda: nn.Sequential(nn.Conv2d(6, 5, 3), nn.ReLU6()), IMAGE)
row("conv2d_hardtanh", lambda: nn.Sequential(nn.Conv2d(6, 5, 3), nn.Hardtanh(-1.5, 2.5)), IMAGE)
row("conv2d_batch_norm_relu", lambda: conv_norm(6, 5, 3, nn.ReLU()), IMAGE)
row("add_relu", lambda: Graph(lambda x, y: (x + y).relu()), ROWS, OTHER, by=[TENSOR], of="add")
