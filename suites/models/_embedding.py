"""A text embedding model laid out for the Neural Engine, where projections are convolutions."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._layers import rope_tables, rotate_halves

HEADS = 3
_TABLE_SCALE = 0.00787353515625


@dataclass(frozen=True)
class Size:
    width: int
    channels: int
    hidden: int
    vocabulary: int
    tokens: int
    # Every so many layers, one takes the rope with the long wavelengths.
    period: int


REDUCED = Size(width=48, channels=16, hidden=72, vocabulary=100, tokens=12, period=2)
REAL = Size(width=768, channels=256, hidden=1152, vocabulary=262144, tokens=128, period=6)


class Norm(nn.Module):
    """RMSNorm through LayerNorm: x beside -x has a mean of zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        doubled = torch.cat((x, -x), -1)
        return F.layer_norm(doubled, doubled.shape[-1:], eps=1e-6).chunk(2, -1)[0] * self.gain


class Lookup(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.table = nn.Embedding(size.vocabulary, size.width)
        self.scale = torch.tensor(math.sqrt(size.width), dtype=torch.float16).item()

    def forward(self, ids: Tensor) -> Tensor:
        for _ in range(2):
            ids = torch.where(ids >= 0, ids, ids + self.table.num_embeddings)
        rows: Tensor = self.table(ids) * self.scale
        return rows


class Rope(nn.Module):
    """Its tables are int8."""

    cos: Tensor
    sin: Tensor
    scale: Tensor

    def __init__(self, size: Size, base: float) -> None:
        super().__init__()
        tables = rope_tables(size.tokens, size.channels, base)
        for name, table in zip(("cos", "sin"), tables, strict=True):
            self.register_buffer(name, (table / _TABLE_SCALE).round().to(torch.int8).tile(2))
        self.register_buffer("scale", torch.tensor([_TABLE_SCALE]))

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        cos, sin = (table.to(self.scale.dtype) * self.scale for table in (self.cos, self.sin))
        return [rotate_halves(x, cos, sin) for x in tensors]


def projection(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 1, bias=False)


def _to_image(x: Tensor) -> Tensor:
    """From [1, token, channel] to [1, channel, 1, token]."""
    return x.transpose(1, 2).unsqueeze(2)


def _to_tokens(image: Tensor) -> Tensor:
    return image.squeeze(2).transpose(1, 2)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """One head of keys and values serves all the queries' heads."""
    key, value = key.tile(1, HEADS, 1, 1), value.tile(1, HEADS, 1, 1)
    scale: float = query.shape[-1] ** -0.5
    scores: Tensor = query @ key.transpose(2, 3) * scale + (1 - mask) * -10000
    return scores.softmax(-1) @ value


class FeedForward(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.gate, self.up = (projection(size.width, size.hidden) for _ in range(2))
        self.down = projection(size.hidden, size.width)

    def forward(self, x: Tensor) -> Tensor:
        image = _to_image(x)
        return _to_tokens(self.down(F.gelu(self.gate(image), approximate="tanh") * self.up(image)))


class Layer(nn.Module):
    def __init__(self, size: Size, base: float = 1e4) -> None:
        super().__init__()
        self.channels = size.channels
        self.norms = nn.ModuleList(Norm(size.width) for _ in range(4))
        self.query = projection(size.width, HEADS * size.channels)
        self.key, self.value = (projection(size.width, size.channels) for _ in range(2))
        self.query_norm, self.key_norm = Norm(size.channels), Norm(size.channels)
        self.rope = Rope(size, base)
        self.out = projection(HEADS * size.channels, size.width)
        self.feed_forward = FeedForward(size)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        before_attention, after_attention, before_feed_forward, after_feed_forward = self.norms
        image, tokens = _to_image(before_attention(x)), x.shape[1]
        query, key, value = (
            to(image).reshape(1, -1, self.channels, tokens).transpose(2, 3)
            for to in (self.query, self.key, self.value)
        )
        query, key = self.rope(self.query_norm(query), self.key_norm(key))
        attended = attend(query, key, value, mask).transpose(2, 3).reshape(1, -1, 1, tokens)
        x = x + after_attention(_to_tokens(self.out(attended)))
        result: Tensor = x + after_feed_forward(self.feed_forward(before_feed_forward(x)))
        return result


def pool(x: Tensor, mask: Tensor) -> Tensor:
    return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


class Head(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.dense = nn.Sequential(nn.Linear(width, 4 * width), nn.Linear(4 * width, width))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        result: Tensor = self.dense(pool(x, mask))
        return result


def normalise(x: Tensor) -> Tensor:
    """Scaled by its largest entry first, so that the sum of squares cannot overflow."""
    scaled = x / x.abs().amax(-1, keepdim=True).clamp(min=1e-6)
    return scaled * torch.rsqrt((scaled * scaled).sum(-1, keepdim=True) + 2**-24)


class Embedder(nn.Module):
    def __init__(self, size: Size, count: int) -> None:
        super().__init__()
        self.lookup = Lookup(size)
        self.layers = nn.ModuleList(
            Layer(size, 1e4 if number % size.period else 1e6) for number in range(1, count + 1)
        )
        self.norm = Norm(size.width)
        self.head = Head(size.width)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        x = self.lookup(ids)
        for layer in self.layers:
            x = layer(x, mask)
        return normalise(self.head(self.norm(x), mask))
