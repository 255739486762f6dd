"""Graphs that are a chain of common operators."""

import torch
import torch.nn.functional as F

STEPS = {
    "scale": lambda x, y: x * y,
    "shift": lambda x, y: x + y * 0.3,
    "divide": lambda x, y: x / (y.abs() + 1),
    "mix": lambda x, y: x @ (y.T @ y / 16),
    "relu": lambda x, y: x.relu(),
    "gelu": lambda x, y: F.gelu(x),
    "tanh": lambda x, y: x.tanh(),
    "softmax": lambda x, y: x.softmax(-1),
    "norm": lambda x, y: F.layer_norm(x, x.shape[-1:]),
    "centre": lambda x, y: x - x.mean(0),
    "cumsum": lambda x, y: x.cumsum(-1),
    "roll": lambda x, y: x.roll(3, -1),
    "choose": lambda x, y: torch.where(x > y, x, -y),
    "sort": lambda x, y: x.sort(-1).values,
}


def chain(names):
    def function(x, y):
        for name in names:
            x = STEPS[name](x, y)
        return x

    function.__qualname__ = " ".join(names)
    return function
