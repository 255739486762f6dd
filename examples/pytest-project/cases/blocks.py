"""The blocks that this project ships, checked on the runtimes that it ships them to."""

import torch

from runparity import Case, Rng, Vector, case


class Gate(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * torch.sigmoid(self.linear(x))


@case
def gate() -> Case:
    rng = Rng()
    x = rng.normal(4, 16)
    return Case(rng.initialise(Gate(16)), [Vector("ordinary", x), Vector("tiny", x / 1024)])


@case
def scaled_residual() -> Case:
    rng = Rng()
    inputs = (rng.normal(4, 16), rng.normal(4, 16))
    return Case(lambda x, update: torch.add(x, update, alpha=0.5), [Vector("ordinary", inputs)])
