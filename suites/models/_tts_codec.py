"""The codec of streaming text-to-speech: a latent becomes 1,920 samples, frame after frame."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import _tts as tts

SLOTS = 256
WINDOW = 250
TOKENS = 16
MASKED = -3.4e38
_STRIDES = (6, 5, 4)

REDUCED = tts.Size(width=32, heads=2, slots=SLOTS)
REAL = tts.Size(width=512, heads=8, slots=SLOTS)


class StreamingConv(nn.Module):
    """Its state is the last inputs of the frame before."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(inputs, outputs, kernel)
        self.state = (1, inputs, kernel - 1)

    def forward(self, x: Tensor, saved: Tensor) -> tuple[Tensor, Tensor]:
        joined = torch.cat((saved, x), -1)
        return self.conv(joined), joined[..., x.shape[-1] :]


class StreamingUpsample(nn.Module):
    """Its state is the outputs that overlap the next frame, which adds the bias itself."""

    def __init__(self, inputs: int, outputs: int, stride: int, depthwise: bool = False) -> None:
        super().__init__()
        self.conv = nn.ConvTranspose1d(
            inputs,
            outputs,
            2 * stride,
            stride,
            groups=inputs if depthwise else 1,
            bias=not depthwise,
        )
        self.state = (1, outputs, stride)

    def forward(self, x: Tensor, saved: Tensor) -> tuple[Tensor, Tensor]:
        stride, bias = self.state[-1], self.conv.bias
        y = self.conv(x) + F.pad(saved, (0, stride * x.shape[-1]))
        overlap = y[..., -stride:]
        return y[..., :-stride], overlap if bias is None else overlap - bias[:, None]


class ResidualUnit(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = StreamingConv(channels, channels // 2, 3)
        self.widen = nn.Conv1d(channels // 2, channels, 1)
        self.state = self.narrow.state

    def forward(self, x: Tensor, saved: Tensor) -> tuple[Tensor, Tensor]:
        y, saved = self.narrow(F.elu(x), saved)
        return x + self.widen(F.elu(y)), saved


def _modulo_slots(x: Tensor) -> Tensor:
    return x - SLOTS * torch.div(x, SLOTS, rounding_mode="floor")


def place(offset: Tensor) -> tts.Placement:
    """A frame's own writes evict the oldest slots, so token t sees at most 241 + t positions."""
    first = offset.int()
    positions, last = first + torch.arange(TOKENS, dtype=torch.int32), first + (TOKENS - 1)
    held = last - _modulo_slots(last - torch.arange(SLOTS, dtype=torch.int32))
    age = positions[:, None] - held
    visible = torch.logical_and(held >= 0, torch.logical_and(age >= 0, age < WINDOW))
    return tts.Placement(positions.to(offset.dtype), _modulo_slots(positions), visible)


class Layer(tts.Layer):
    def __init__(self, size: tts.Size) -> None:
        super().__init__(size)
        self.attention_scale, self.feed_forward_scale = (
            nn.Parameter(torch.ones(size.width)) for _ in range(2)
        )

    def forward(self, x: Tensor, cache: Tensor, placement: tts.Placement) -> tuple[Tensor, Tensor]:
        query, cache = self.remember(x, cache, placement)
        x = x + self.attention_scale * self.out(tts.attend(query, cache, placement.visible, MASKED))
        return x + self.feed_forward_scale * self.feed_forward(x), cache


class Codec(nn.Module):
    """The state is an offset, and then tensors of the shapes in `state`."""

    def __init__(self, size: tts.Size, count: int) -> None:
        super().__init__()
        width = size.width
        self.std, self.mean = (nn.Parameter(torch.ones(tts.LATENT)) for _ in range(2))
        self.project = nn.Conv1d(tts.LATENT, width, 1, bias=False)
        self.upsample = StreamingUpsample(width, width, TOKENS, depthwise=True)
        self.layers = nn.ModuleList(Layer(size) for _ in range(count))
        stages: list[StreamingConv | StreamingUpsample | ResidualUnit]
        stages = [StreamingConv(width, width, 7)]
        for stride in _STRIDES:
            stages += [StreamingUpsample(width, width // 2, stride), ResidualUnit(width // 2)]
            width //= 2
        stages.append(StreamingConv(width, 1, 3))
        self.stages = nn.ModuleList(stages)
        self.state = [self.upsample.state, *[size.cache] * count, *(s.state for s in stages)]

    def forward(self, latent: Tensor, offset: Tensor, *state: Tensor) -> list[Tensor]:
        before, placement = iter(state), place(offset)
        x = self.project((latent * self.std + self.mean)[..., None])
        x, saved = self.upsample(x, next(before))
        x, after = x.transpose(1, 2), [saved]
        for layer in self.layers:
            x, saved = layer(x, next(before), placement)
            after.append(saved)
        x = x.transpose(1, 2)
        for index, stage in enumerate(self.stages):
            is_bare = index == 0 or isinstance(stage, ResidualUnit)
            x, saved = stage(x if is_bare else F.elu(x), next(before))
            after.append(saved)
        return [x, offset + TOKENS, *after]
