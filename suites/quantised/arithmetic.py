"""Sums, products and joins of tensors that lie on different grids."""

from functools import partial

import torch

from ._inputs import Activation
from ._layers import Graph
from ._pt2e import TENSOR
from ._rows import Family

row = partial(Family("arithmetic"), by=[TENSOR])

X, Y = Activation(2, 5, 37), Activation(2, 5, 37, zero_point=40, step=3 / 256)
ROW = Activation(37, zero_point=40, step=3 / 256)
FINE = Activation(2, 5, 37, step=2**-11)

row("add", lambda: Graph(torch.add), X, Y, of="add")
row("add_broadcast", lambda: Graph(torch.add), X, ROW, of="add")
row("add_distant_scales", lambda: Graph(torch.add), X, FINE, of="add")
row("mul", lambda: Graph(torch.mul), X, Y, of="mul")
row("mul_broadcast", lambda: Graph(torch.mul), X, ROW, of="mul")
row("cat", lambda: Graph(lambda x, y: torch.cat([x, y], 1)), X, Y, of="cat")
row("cat_three", lambda: Graph(lambda *xs: torch.cat(xs, -1)), X, Y, FINE, of="cat")
