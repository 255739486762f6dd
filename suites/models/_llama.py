"""Llama 2 as ExecuTorch deploys it: a static cache, and attention over all of its slots."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runparity.kit.torch_internals import register_quantised_operators

from ._layers import join_heads, rope_tables, rotate_pairs, split_heads

register_quantised_operators()

SLOTS = 128
_INT8 = (-128, 127, torch.int8)
_INT4 = (-8, 7, torch.int8)
_INT64_MAX = 2**63 - 1


@dataclass(frozen=True)
class Size:
    width: int
    heads: int
    hidden: int
    vocabulary: int
    # The inputs of a linear layer that share a weight scale.
    group: int

    @property
    def cache(self) -> tuple[int, int, int, int]:
        return 1, self.heads, SLOTS, self.width // self.heads


REDUCED = Size(width=64, heads=2, hidden=160, vocabulary=96, group=32)
REAL = Size(width=4096, heads=32, hidden=11008, vocabulary=32000, group=128)


class RMSNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-5) * self.weight


class Tables(nn.Module):
    """Looks up the cosines, sines and visible slots of some positions."""

    cos: Tensor
    sin: Tensor
    causal: Tensor

    def __init__(self, size: Size) -> None:
        super().__init__()
        cos, sin = rope_tables(SLOTS, size.cache[-1])
        self.register_buffer("cos", cos)
        self.register_buffer("sin", sin)
        self.register_buffer("causal", torch.ones(SLOTS, SLOTS, dtype=torch.bool).tril())

    def forward(self, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.cos[positions], self.sin[positions], self.causal[positions]


def write(positions: Tensor, new: Tensor, cache: Tensor) -> None:
    cache[:, :, positions] = new


def write_as_lowered(positions: Tensor, new: Tensor, cache: Tensor) -> Tensor:
    """What older exports made of `write`: values of rank 3, and slices that end at int64's end."""
    aten = torch.ops.aten
    batches = aten.slice(cache, 0, 0, _INT64_MAX)
    heads = aten.slice(batches, 1, 0, _INT64_MAX)
    written = aten.index_put(heads, [None, None, positions], new.squeeze(0))
    return cache.slice_scatter(batches.slice_scatter(written, 1, 0, _INT64_MAX), 0, 0, _INT64_MAX)


def attend(query: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
    scale: float = query.shape[-1] ** -0.25
    bias = torch.zeros_like(visible, dtype=query.dtype).masked_fill(~visible, -math.inf)
    scores = (query * scale) @ (keys * scale).transpose(2, 3) + bias
    return scores.softmax(-1) @ values


class FeedForward(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.gate, self.up = (nn.Linear(size.width, size.hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(size.hidden, size.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.gate(x)
        result: Tensor = self.down(gate * gate.sigmoid() * self.up(x))
        return result


class Layer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = size.heads
        self.attention_norm, self.feed_forward_norm = RMSNorm(size.width), RMSNorm(size.width)
        self.query, self.key, self.value, self.out = (
            nn.Linear(size.width, size.width, bias=False) for _ in range(4)
        )
        self.feed_forward = FeedForward(size)

    def forward(
        self, x: Tensor, positions: Tensor, rows: tuple[Tensor, ...], keys: Tensor, values: Tensor
    ) -> Tensor:
        cos, sin, visible = rows
        normed = self.attention_norm(x)
        q, k, v = (split_heads(to(normed), self.heads) for to in (self.query, self.key, self.value))
        write(positions, rotate_pairs(k, cos, sin), keys)
        write(positions, v, values)
        x = x + self.out(join_heads(attend(rotate_pairs(q, cos, sin), keys, values, visible)))
        result: Tensor = x + self.feed_forward(self.feed_forward_norm(x))
        return result


class Layers(nn.Module):
    """Writes to `caches`, which are the keys and the values of each layer in turn."""

    def __init__(self, size: Size, count: int) -> None:
        super().__init__()
        self.tables = Tables(size)
        self.layers = nn.ModuleList(Layer(size) for _ in range(count))

    def forward(self, x: Tensor, positions: Tensor, *caches: Tensor) -> Tensor:
        rows = self.tables(positions)
        for layer, keys, values in zip(self.layers, caches[::2], caches[1::2], strict=True):
            x = layer(x, positions, rows, keys, values)
        return x


class Llama(nn.Module):
    def __init__(self, size: Size, count: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(size.vocabulary, size.width)
        self.body = Layers(size, count)
        self.norm = RMSNorm(size.width)
        self.head = nn.Linear(size.width, size.vocabulary, bias=False)

    def forward(self, tokens: Tensor, positions: Tensor, *caches: Tensor) -> Tensor:
        logits: Tensor = self.head(self.norm(self.body(self.embed(tokens), positions, *caches)))
        return logits


def activation_codes(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Asymmetric int8 for each token: the codes, the scale and the zero point."""
    low = x.min(-1, keepdim=True).values.clamp(max=0)
    high = x.max(-1, keepdim=True).values.clamp(min=0)
    scale = ((high - low) / 255).clamp(min=torch.finfo(torch.float32).eps)
    zero = (-128 - low / scale).round().clamp(-128, 127)
    return (x / scale + zero).round().clamp(-128, 127).int(), scale, zero.int()


class DecomposedLinear(nn.Module):
    """8da4w in the four quantized_decomposed operators, which graphs older than torchao's hold."""

    codes: Tensor
    scales: Tensor
    zeros: Tensor

    def __init__(self, weight: Tensor, group: int) -> None:
        super().__init__()
        self.group = group
        groups = weight.detach().unflatten(1, (-1, group))
        scales = groups.abs().amax(-1) / 7.5
        codes = (groups / scales[..., None]).round().clamp(-8, 7).flatten(1)
        self.register_buffer("codes", codes.to(torch.int8))
        self.register_buffer("scales", scales)
        self.register_buffer("zeros", torch.zeros_like(scales))

    def forward(self, x: Tensor) -> Tensor:
        ops = torch.ops.quantized_decomposed
        scale, zero = ops.choose_qparams_per_token_asymmetric(x, torch.int8)
        codes = ops.quantize_per_token(x, scale, zero, *_INT8)
        weight = ops.dequantize_per_channel_group(
            self.codes, self.scales, self.zeros, *_INT4, self.group, x.dtype
        )
        return F.linear(ops.dequantize_per_token(codes, scale, zero, *_INT8, x.dtype), weight)
