"""Zero points at the ends and the middle of int8, ties in results, and shared activations."""

from functools import partial

import torch
from torch import nn

from ._inputs import Activation
from ._layers import Graph
from ._pt2e import CHANNEL, DYNAMIC_CHANNEL, TENSOR
from ._rows import Family

edge, shared = partial(Family("edges"), by=[TENSOR]), partial(Family("shared"), by=[CHANNEL])

for label, zero_point in {"lowest": -128, "zero": 0, "highest": 127}.items():
    image = Activation(2, 6, 9, 11, zero_point=zero_point)
    edge(f"zero_point_{label}", lambda: nn.Conv2d(6, 5, 3, padding=1), image, of="conv2d")

ROWS, IMAGE = Activation(5, 37), Activation(2, 6, 9, 11)
LOWEST, HIGHEST = Activation(5, 37, zero_point=-128), Activation(5, 37, zero_point=127)

edge("mul_opposite_zero_points", lambda: Graph(torch.mul), LOWEST, HIGHEST, of="mul")
# The result's step is twice the operands', so every odd sum of codes is a tie.
edge("add_tied_results", lambda: Graph(torch.add), ROWS, ROWS, of="add")

shared(
    "two_readers",
    lambda: Graph(lambda f, g, x: (f(x), g(x)), nn.Linear(37, 19), nn.Linear(37, 7)),
    ROWS,
    by=[CHANNEL, DYNAMIC_CHANNEL],
    of="linear",
)
shared(
    "residual",
    lambda: Graph(lambda f, x: x + f(x), nn.Conv2d(6, 6, 3, padding=1)),
    IMAGE,
    of="conv2d add",
)
shared(
    "returned_and_read",
    lambda: Graph(lambda f, g, x: (y := f(x), g(y)), nn.Linear(37, 19), nn.Linear(19, 7)),
    ROWS,
    of="linear",
)
shared(
    "joined_branches",
    lambda: Graph(
        lambda f, g, x: torch.cat([f(x), g(x)], 1), nn.Conv2d(6, 5, 1), nn.Conv2d(6, 3, 3, 1, 1)
    ),
    IMAGE,
    of="conv2d cat",
)
shared("square", lambda: Graph(lambda x: x * x), ROWS, by=[TENSOR], of="mul")
