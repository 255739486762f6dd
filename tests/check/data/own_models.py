"""Models as users would hand them to `runparity check`."""

import torch
from torch import nn

from runparity import Case, Vector, case


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(10, 4)
        self.dropout = nn.Dropout()
        self.head = nn.Linear(4, 3)

    def forward(self, x, ids, scale=2):
        return {"y": self.head(self.dropout(x) + self.table(ids)) * scale}


def net():
    return Net(), (torch.randn(2, 4), torch.tensor([1, 9]))


def nested():
    return (lambda pair, *, by: pair[0] + pair[1] * by), {"pair": [torch.ones(2)] * 2, "by": 3}


@case(dtypes=["float32"])
def takes_dtype(dtype):
    inputs = (torch.ones(2, dtype=dtype), torch.ones(2))
    return Case(lambda x, time: x * time.to(x.dtype), [Vector("ordinary", inputs)])


shared = nn.Linear(4, 3)


def integers():
    return torch.neg, (torch.arange(3),)


def branches():
    def forward(x):
        return x if x.sum() > 0 else -x

    return forward, (torch.ones(3),)


def noisy():
    return (lambda x: x + torch.rand_like(x)), (torch.ones(3),)


def raises():
    return torch.load("absent weights.pt")


def needs(size):
    return nn.Linear(size, size)


def number():
    return 3


def captures():
    weight = torch.randn(4)
    return (lambda x: x * weight), (torch.ones(4),)


def ignores(dtype):
    return nn.Linear(4, 3), (torch.ones(4),)


def normed():
    return nn.utils.weight_norm(nn.Linear(4, 3)), (torch.ones(4),)


def overflows():
    return nn.LayerNorm(4), (torch.arange(1.0, 5.0) * 1e6,)


class Merges(nn.Module):
    """As a LoRA layer, it does work of its own on leaving training."""

    gain = 1

    def train(self, mode=True):
        self.gain = 1 if mode else 2
        return super().train(mode)

    def forward(self, x, **more):
        return (x - more["by"]) * self.gain


def wrapped():
    return lambda *args, **kwargs: Merges()(*args, **kwargs)
