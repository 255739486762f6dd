"""PyTorch with one injected fault, which most samples of inputs would miss."""

import torch
from runparity.runners.pytorch import Eager

FAULTS = {
    "none": lambda x, y: y,
    "one input": lambda x, y: torch.where(x == 3.140625, y * 2, y),
    "tail": lambda x, y: torch.cat([y[: len(y) // 16 * 16], y[len(y) // 16 * 16 :] * 2]),
    "beyond 8": lambda x, y: torch.where(x > 8, y / 2, y),
    "last digit": lambda x, y: torch.where((x > 1) & (x < 2), y.nextafter(y * 2), y),
    "flushes": lambda x, y: y * (y.abs() >= torch.finfo(y.dtype).tiny),
    "zeros": lambda x, y: torch.zeros_like(y),
    "widens": lambda x, y: y.float(),
    "overwrites": lambda x, y: (x.zero_(), y)[1],
}


class Flawed(Eager):
    name = "flawed"

    def __init__(self, fault="none"):
        super().__init__()
        self.fault = fault

    def load(self, folder):
        run = super().load(folder)
        return lambda *inputs: [FAULTS[self.fault](inputs[0], *run(*inputs))]
