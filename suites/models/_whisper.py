"""Whisper's encoder, and its decoder with a static cache."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._layers import join_heads, split_heads

TEXT_POSITIONS = 448
_FLOAT16_LIMIT = 65504


@dataclass(frozen=True)
class Size:
    mels: int
    width: int
    heads: int
    audio_positions: int
    vocabulary: int

    def cache(self, positions: int = TEXT_POSITIONS) -> tuple[int, int, int, int]:
        return 1, self.heads, positions, self.width // self.heads


REDUCED = Size(mels=16, width=32, heads=2, audio_positions=15, vocabulary=90)
REAL = Size(mels=128, width=1280, heads=20, audio_positions=1500, vocabulary=51866)


class Stem(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.first = nn.Conv1d(size.mels, size.width, 3, padding=1)
        self.second = nn.Conv1d(size.width, size.width, 3, stride=2, padding=1)
        self.positions = nn.Parameter(torch.zeros(size.audio_positions, size.width))

    def forward(self, mel: Tensor) -> Tensor:
        return F.gelu(self.second(F.gelu(self.first(mel)))).transpose(1, 2) + self.positions


class Attention(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = size.heads
        self.query, self.value, self.out = (nn.Linear(size.width, size.width) for _ in range(3))
        self.key = nn.Linear(size.width, size.width, bias=False)

    def keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return split_heads(self.key(x), self.heads), split_heads(self.value(x), self.heads)

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None = None
    ) -> Tensor:
        query = split_heads(self.query(x), self.heads)
        attended = F.scaled_dot_product_attention(query, keys, values, visible)
        result: Tensor = self.out(join_heads(attended))
        return result


def _feed_forward(width: int) -> nn.Sequential:
    up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
    return nn.Sequential(nn.LayerNorm(width), up, nn.GELU(), down)


def clamped_add(x: Tensor, y: Tensor) -> Tensor:
    return (x + y).clamp(-_FLOAT16_LIMIT, _FLOAT16_LIMIT)


class EncoderLayer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(size.width), Attention(size)
        self.feed_forward = _feed_forward(size.width)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        x = x + self.attention(normed, *self.attention.keys_and_values(normed))
        return clamped_add(x, self.feed_forward(x))


def encoder(size: Size, count: int) -> nn.Sequential:
    layers = (EncoderLayer(size) for _ in range(count))
    return nn.Sequential(Stem(size), *layers, nn.LayerNorm(size.width))


class DecoderLayer(nn.Module):
    """Writes the tokens' keys and values to the caches."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(size.width), Attention(size)
        self.cross_norm, self.cross = nn.LayerNorm(size.width), Attention(size)
        self.feed_forward = _feed_forward(size.width)

    def forward(
        self, x: Tensor, positions: Tensor, audio: Tensor, keys: Tensor, values: Tensor
    ) -> Tensor:
        normed = self.norm(x)
        # A scatter, since TVM refuses the assignment that Llama's cases make.
        for cache, new in zip((keys, values), self.attention.keys_and_values(normed), strict=True):
            cache.scatter_(2, positions[:, None].expand_as(new), new)
        visible = torch.arange(keys.shape[2]) <= positions[:, None]
        x = x + self.attention(normed, keys, values, visible)
        x = x + self.cross(self.cross_norm(x), *self.cross.keys_and_values(audio))
        result: Tensor = x + self.feed_forward(x)
        return result


class TextEmbedding(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.tokens = nn.Embedding(size.vocabulary, size.width)
        self.positions = nn.Embedding(TEXT_POSITIONS, size.width)

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        result: Tensor = self.tokens(tokens) + self.positions(positions)
        return result


def logits(x: Tensor, table: Tensor) -> Tensor:
    return F.linear(x.float(), table.float())


class Decoder(nn.Module):
    """`caches` are the keys and the values of each layer in turn."""

    def __init__(self, size: Size, count: int) -> None:
        super().__init__()
        self.embed = TextEmbedding(size)
        self.layers = nn.ModuleList(DecoderLayer(size) for _ in range(count))
        self.norm = nn.LayerNorm(size.width)

    def forward(self, tokens: Tensor, positions: Tensor, audio: Tensor, *caches: Tensor) -> Tensor:
        x = self.embed(tokens, positions)
        for layer, keys, values in zip(self.layers, caches[::2], caches[1::2], strict=True):
            x = layer(x, positions, audio, keys, values)
        return logits(self.norm(x), self.embed.tokens.weight)
