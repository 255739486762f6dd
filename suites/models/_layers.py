"""What the families' layers share."""

import math

import torch
from torch import Tensor


def frequencies(size: int, base: float = 10000.0) -> Tensor:
    """One for each pair of `size` channels, in float64."""
    return torch.tensor([base ** (-i / size) for i in range(0, size, 2)], dtype=torch.float64)


def rope_tables(positions: int, size: int, base: float = 10000.0) -> tuple[Tensor, Tensor]:
    """Rounded from Python's doubles, since torch's cosine depends on the CPU's vector width."""
    steps = frequencies(size, base).tolist()
    cos, sin = (
        torch.tensor([[wave(position * step) for step in steps] for position in range(positions)])
        for wave in (math.cos, math.sin)
    )
    return cos, sin


def rotate_pairs(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Interleaved rope. The tables have an entry for each pair."""
    a, b = x.unflatten(-1, (-1, 2)).unbind(-1)
    return torch.stack((a * cos - b * sin, a * sin + b * cos), -1).flatten(-2)


def rotate_halves(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Half rope. The tables have an entry for each channel."""
    a, b = x.chunk(2, -1)
    return x * cos + torch.cat((-b, a), -1) * sin


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From [batch, token, width] to [batch, head, token, channel]."""
    split: Tensor = x.unflatten(-1, (heads, -1))
    return split.transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)
