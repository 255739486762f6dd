"""Cases for the runners that take the module, and for the browser."""

import torch
from torch import nn

from runparity import Case, Vector, case


class ByValue(nn.Module):
    def forward(self, x):
        # Only a tracer takes the second branch, so the export is right and the trace is not.
        return x + 2 if torch.jit.is_tracing() else x + 1


@case
def traced_otherwise():
    return ByValue(), (torch.ones(3),)


@case
def unused_and_written():
    def function(unused, x, y):
        return {"sum": torch.ops.aten.add.Tensor(x, y), "twice": y.mul_(2)}

    return function, (torch.ones(1), torch.arange(3.0), torch.ones(3))


@case
def any_batch():
    vectors = [Vector(f"rows_{n}", (torch.randn(n, 4),)) for n in (3, 5)]
    return Case(nn.Linear(4, 2).eval(), vectors, ({0: torch.export.Dim("rows", max=8)},))


@case
def on_the_gpu():
    return torch.tanh, (torch.linspace(-1, 1, 8),)


@case
def determinant():
    return torch.linalg.det, (torch.eye(3) * 2,)


@case
def clamps_apart():
    return lambda x: (x + 1).clamp(-2, -1).clamp(1, 2), (torch.linspace(-3, 3, 8),)
