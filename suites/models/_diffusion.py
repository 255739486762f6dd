"""A diffusion transformer with double-stream and single-stream blocks, after FLUX.1."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._layers import frequencies, join_heads, split_heads

Tables = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Size:
    heads: int
    # The channels of a head that each of the three position axes turns.
    axes: tuple[int, int, int]
    image: int
    text: int
    pooled: int
    features: int

    @property
    def channels(self) -> int:
        return sum(self.axes)

    @property
    def width(self) -> int:
        return self.heads * self.channels


REDUCED = Size(heads=2, axes=(4, 10, 10), image=16, text=40, pooled=24, features=32)
REAL = Size(heads=24, axes=(16, 56, 56), image=64, text=4096, pooled=768, features=256)


class Sinusoid(nn.Module):
    """Takes a timestep or guidance that was multiplied by 1000."""

    def __init__(self, features: int) -> None:
        super().__init__()
        # Not a buffer, which would follow the model into bfloat16.
        self.steps = frequencies(features).float()

    def forward(self, value: Tensor) -> Tensor:
        angles = value.float()[:, None] * self.steps
        return torch.cat((angles.cos(), angles.sin()), -1).to(value.dtype)


class Conditioning(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.sinusoid = Sinusoid(size.features)
        self.time, self.guidance, self.pooled = (
            nn.Sequential(nn.Linear(n, size.width), nn.SiLU(), nn.Linear(size.width, size.width))
            for n in (size.features, size.features, size.pooled)
        )

    def forward(self, time: Tensor, guidance: Tensor, pooled: Tensor) -> Tensor:
        total: Tensor = self.time(self.sinusoid(time)) + self.guidance(self.sinusoid(guidance))
        total = total + self.pooled(pooled)
        condition: Tensor = total * total.sigmoid()
        return condition


class RopeTables(nn.Module):
    """From [token, 3] ids to float32 tables, by way of angles in the dtype given."""

    def __init__(self, size: Size, angles: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.axes = [axis // 2 for axis in size.axes]
        self.steps = torch.cat([frequencies(axis) for axis in size.axes]).to(angles)

    def forward(self, ids: Tensor) -> Tables:
        axes = zip(ids.to(self.steps.dtype).unbind(1), self.steps.split(self.axes), strict=True)
        angles = torch.cat([torch.einsum("t,c->tc", *axis) for axis in axes], -1)
        cos, sin = (t.float()[..., None].tile(2).flatten(1) for t in (angles.cos(), angles.sin()))
        return cos, sin


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    wide = x.float()
    a, b = wide.unflatten(-1, (-1, 2)).unbind(-1)
    return (wide * cos + torch.stack((-b, a), -1).flatten(-2) * sin).to(x.dtype)


class HeadNorm(nn.Module):
    """In float32, and rounded before the gain."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        scale: Tensor = 1 / torch.sqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)
        return (wide * scale).to(x.dtype) * self.gain


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """The scale is computed in the graph, with the roundings of the dtype."""
    root = query.new_full((1,), query.shape[-1]).sqrt().reciprocal().sqrt()
    return ((query * root) @ (key * root).transpose(2, 3)).softmax(-1) @ value


def gelu(x: Tensor) -> Tensor:
    """Step by step, with the constants as bfloat16 holds them."""
    return 0.5 * x * (1 + torch.tanh(0.796875 * (x + 0.044677734375 * (x * x * x))))


def modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=1e-6) * (1 + scale) + shift


class Projections(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = size.heads
        self.linears = nn.ModuleList(nn.Linear(size.width, size.width) for _ in range(3))
        self.query_norm, self.key_norm = HeadNorm(size.channels), HeadNorm(size.channels)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = (split_heads(linear(x), self.heads) for linear in self.linears)
        return self.query_norm(query), self.key_norm(key), value


def _attend_with_rope(query: Tensor, key: Tensor, value: Tensor, tables: Tables) -> Tensor:
    return join_heads(attend(rope(query, *tables), rope(key, *tables), value))


class _Stream(nn.Module):
    """The weights that a double block has once for the text and once for the image."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        width = size.width
        self.modulation, self.out = nn.Linear(width, 6 * width), nn.Linear(width, width)
        self.project = Projections(size)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def begin(self, x: Tensor, condition: Tensor) -> tuple[tuple[Tensor, ...], list[Tensor]]:
        shift, scale, *later = self.modulation(condition).chunk(6, -1)
        return self.project(modulate(x, shift, scale)), later

    def finish(self, x: Tensor, attended: Tensor, later: list[Tensor]) -> Tensor:
        attention_gate, shift, scale, gate = later
        x = x + attention_gate * self.out(attended)
        result: Tensor = x + gate * self.down(gelu(self.up(modulate(x, shift, scale))))
        return result


class DoubleBlock(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.text, self.image = _Stream(size), _Stream(size)

    def forward(
        self, text: Tensor, image: Tensor, condition: Tensor, tables: Tables
    ) -> tuple[Tensor, Tensor]:
        text_heads, text_later = self.text.begin(text, condition)
        image_heads, image_later = self.image.begin(image, condition)
        query, key, value = (torch.cat(p, 2) for p in zip(text_heads, image_heads, strict=True))
        attended, words = _attend_with_rope(query, key, value, tables), text.shape[1]
        return (
            self.text.finish(text, attended[:, :words], text_later),
            self.image.finish(image, attended[:, words:], image_later),
        )


class SingleBlock(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        width = size.width
        self.modulation = nn.Linear(width, 3 * width)
        self.project = Projections(size)
        self.up, self.out = nn.Linear(width, 4 * width), nn.Linear(5 * width, width)

    def forward(self, x: Tensor, condition: Tensor, tables: Tables) -> Tensor:
        shift, scale, gate = self.modulation(condition).chunk(3, -1)
        normed = modulate(x, shift, scale)
        query, key, value = self.project(normed)
        both = torch.cat((_attend_with_rope(query, key, value, tables), gelu(self.up(normed))), -1)
        result: Tensor = x + gate * self.out(both)
        return result


class Output(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.modulation = nn.Linear(size.width, 2 * size.width)
        self.out = nn.Linear(size.width, size.image)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        # Unlike in the blocks, the scale comes first.
        scale, shift = self.modulation(condition).chunk(2, -1)
        result: Tensor = self.out(modulate(x, shift, scale))
        return result


class Transformer(nn.Module):
    """One block of each kind. `ids` are those of the text, and then those of the image."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.conditioning, self.tables = Conditioning(size), RopeTables(size)
        self.text, self.image = nn.Linear(size.text, size.width), nn.Linear(size.image, size.width)
        self.double_block, self.single_block = DoubleBlock(size), SingleBlock(size)
        self.output = Output(size)

    def forward(self, text: Tensor, image: Tensor, ids: Tensor, *conditions: Tensor) -> Tensor:
        condition, tables = self.conditioning(*conditions), self.tables(ids)
        streams = self.double_block(self.text(text), self.image(image), condition, tables)
        joined = self.single_block(torch.cat(streams, 1), condition, tables)
        result: Tensor = self.output(joined[:, text.shape[1] :], condition)
        return result
