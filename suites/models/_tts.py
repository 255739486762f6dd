"""The language model of a streaming text-to-speech system, with its ring cache.

A cache is [key or value, batch, slot, head, channel]. NaN marks a slot that was never written.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ._layers import frequencies, join_heads, rotate_pairs

SLOTS = 512
LATENT = 32


@dataclass(frozen=True)
class Size:
    width: int
    heads: int
    slots: int = SLOTS

    @property
    def cache(self) -> tuple[int, int, int, int, int]:
        return 2, 1, self.slots, self.heads, self.width // self.heads


REDUCED = Size(width=32, heads=2)
REAL = Size(width=1024, heads=16)


class Placement(NamedTuple):
    """For each token: its position, the slot that it writes and the slots that it sees."""

    positions: Tensor
    slots: Tensor
    visible: Tensor


def place_step(position: Tensor) -> Placement:
    return Placement(position, _ring_slots(position), _visible(position, position + 1))


def place_prefill(position: Tensor, valid: Tensor, tokens: int) -> Placement:
    """All the padding after the `valid` tokens goes to the last slot."""
    offsets = torch.arange(tokens, dtype=position.dtype)
    positions = position + offsets
    slots = torch.where(offsets < valid, _ring_slots(positions), SLOTS - 1)
    return Placement(positions, slots, _visible(positions, position + valid))


def _ring_slots(positions: Tensor) -> Tensor:
    return (positions - SLOTS * torch.floor(positions / SLOTS)).int()


def _visible(positions: Tensor, end: Tensor) -> Tensor:
    """By slot number, so a ring that has wrapped is no longer causal."""
    slots = torch.arange(SLOTS, dtype=positions.dtype)
    return torch.logical_and(slots < end, slots <= positions[:, None])


def write(cache: Tensor, slots: Tensor, key: Tensor, value: Tensor) -> Tensor:
    index = slots.long().reshape(1, -1, 1, 1).expand_as(key)
    return torch.stack((cache[0].scatter(1, index, key), cache[1].scatter(1, index, value)))


def replace_nan(x: Tensor, replacement: Tensor | float) -> Tensor:
    return torch.where(x != x, replacement, x)


def attend(query: Tensor, cache: Tensor, visible: Tensor, masked: float = -math.inf) -> Tensor:
    keys, values = replace_nan(cache, 0.0).transpose(2, 3).unbind()
    scale: float = query.shape[-1] ** -0.5
    scores = query.transpose(1, 2) @ keys.transpose(2, 3) * scale
    return join_heads(scores.masked_fill(~visible, masked).softmax(-1) @ values)


class Rope(nn.Module):
    """The angle is computed in the model's dtype."""

    steps: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("steps", frequencies(channels).float())

    def forward(self, positions: Tensor, *tensors: Tensor) -> list[Tensor]:
        angles = positions.reshape(-1, 1, 1) * self.steps
        cos, sin = angles.cos(), angles.sin()
        return [rotate_pairs(x, cos, sin) for x in tensors]


def feed_forward(width: int) -> nn.Sequential:
    up, down = nn.Linear(width, 4 * width, bias=False), nn.Linear(4 * width, width, bias=False)
    return nn.Sequential(nn.LayerNorm(width), up, nn.GELU(), down)


class Layer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = size.heads
        self.norm = nn.LayerNorm(size.width)
        self.qkv = nn.Linear(size.width, 3 * size.width, bias=False)
        self.rope = Rope(size.cache[-1])
        self.out = nn.Linear(size.width, size.width, bias=False)
        self.feed_forward = feed_forward(size.width)

    def remember(self, x: Tensor, cache: Tensor, placement: Placement) -> tuple[Tensor, Tensor]:
        """The query, and the cache with the tokens' keys and values."""
        query, key, value = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).unbind(2)
        query, key = self.rope(placement.positions, query, key)
        return query, write(cache, placement.slots, key, value)

    def forward(self, x: Tensor, cache: Tensor, placement: Placement) -> tuple[Tensor, Tensor]:
        query, cache = self.remember(x, cache, placement)
        x = x + self.out(attend(query, cache, placement.visible))
        return x + self.feed_forward(x), cache


class Step(nn.Module):
    """The state is a floating position, and a cache for each layer."""

    def __init__(self, size: Size, count: int) -> None:
        super().__init__()
        self.embed = nn.Linear(LATENT, size.width, bias=False)
        self.layers = nn.ModuleList(Layer(size) for _ in range(count))
        self.norm = nn.LayerNorm(size.width)
        self.end = nn.Linear(size.width, 1)

    def forward(
        self, latent: Tensor, start: Tensor, position: Tensor, *caches: Tensor
    ) -> list[Tensor]:
        x, placement, written = self.embed(replace_nan(latent, start)), place_step(position), []
        for layer, cache in zip(self.layers, caches, strict=True):
            x, cache = layer(x, cache, placement)
            written.append(cache)
        hidden = self.norm(x)
        return [hidden, self.end(hidden), position + 1, *written]


class Prefill(nn.Module):
    """Returns only the state, so the last layer stops after its write."""

    def __init__(self, size: Size, count: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(size) for _ in range(count - 1))
        self.last = Layer(size)
        del self.last.out, self.last.feed_forward

    def forward(self, x: Tensor, valid: Tensor, position: Tensor, *caches: Tensor) -> list[Tensor]:
        placement, written = place_prefill(position, valid, x.shape[1]), []
        for layer, cache in zip(self.layers, caches[:-1], strict=True):
            x, cache = layer(x, cache, placement)
            written.append(cache)
        written.append(self.last.remember(x, caches[-1], placement)[1])
        return [position + valid, *map(without_padding, written)]


def without_padding(cache: Tensor) -> Tensor:
    """Leave out the last slot: PyTorch does not say which of its many writes wins."""
    return cache[:, :, :-1]


class Float32Boundary(nn.Module):
    """Takes and returns float32, and computes in `dtype`."""

    def __init__(self, model: Callable[..., list[Tensor]], dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.dtype = model, dtype

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        if self.dtype == torch.float32:
            return self.model(*inputs)
        return [output.float() for output in self.model(*(x.to(self.dtype) for x in inputs))]
