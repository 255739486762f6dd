"""The flow decoder of streaming text-to-speech: eight Euler steps from noise to a latent."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._tts import LATENT

STEPS = 8


def spelt_layer_norm(x: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred / torch.sqrt(centred.square().mean(-1, keepdim=True) + 1e-6)


class VarianceNorm(nn.Module):
    """Divides by the sample deviation, and leaves the mean in."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(width))
        self.correction = width / (width - 1)

    def forward(self, x: Tensor) -> Tensor:
        variance = (x - x.mean(-1, keepdim=True)).square().mean(-1, keepdim=True)
        return x * self.alpha * torch.rsqrt(variance * self.correction + 1e-5)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.modulation = nn.Linear(width, 3 * width)
        self.gain, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        shift, scale, gate = self.modulation(condition).chunk(3, -1)
        normed = spelt_layer_norm(x) * self.gain + self.bias
        result: Tensor = x + gate * self.mlp(normed * (1 + scale) + shift)
        return result


class FlowDecoder(nn.Module):
    def __init__(self, hidden: int, width: int, blocks: int) -> None:
        super().__init__()
        self.condition, self.embed = nn.Linear(hidden, width), nn.Linear(LATENT, width)
        self.times = nn.Parameter(torch.zeros(2, STEPS, width))
        self.start, self.end = (
            nn.Sequential(nn.Linear(width, width), VarianceNorm(width)) for _ in range(2)
        )
        self.blocks = nn.ModuleList(Block(width) for _ in range(blocks))
        self.modulation, self.out = nn.Linear(width, 2 * width), nn.Linear(width, LATENT)

    def forward(self, hidden: Tensor, latent: Tensor) -> list[Tensor]:
        # The times of all steps are embedded at once, which keeps the graph small.
        starts, ends = F.silu(self.times)
        conditions = F.silu((self.start(starts) + self.end(ends)) / 2 + self.condition(hidden))
        for condition in conditions.split(1):
            x = self.embed(latent)
            for block in self.blocks:
                x = block(x, condition)
            shift, scale = self.modulation(condition).chunk(2, -1)
            latent = latent + self.out(spelt_layer_norm(x) * (1 + scale) + shift) / STEPS
        return [latent]
