"""Small models of sequences, with drawn weights."""

import torch
from torch import nn
from torch.nn import functional

from runparity import Rng

_CACHE = 8


def _feed_forward(width: int, inner: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width))


class _Block(nn.Module):
    def __init__(self, width: int, has_cache: bool, feed: nn.Module | None = None) -> None:
        super().__init__()
        self.before, self.between = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.feed = feed or _feed_forward(width, 4 * width)
        for name in ("keys", "values") if has_cache else ():
            self.register_buffer(name, torch.zeros(1, 4, _CACHE, width // 4))

    def forward(self, x, position=None):
        normed, mask = self.before(x), None
        parts = (self.query, self.key, self.value)
        q, k, v = (part(normed).unflatten(-1, (4, -1)).transpose(1, 2) for part in parts)
        if position is not None:
            k, v = self.keys.index_copy_(2, position, k), self.values.index_copy_(2, position, v)
            mask = torch.arange(_CACHE) <= position[:, None]
        mixed = functional.scaled_dot_product_attention(q, k, v, mask)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.feed(self.between(x))


class _Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(200, 128)
        self.blocks = nn.ModuleList(_Block(128, True) for _ in range(3))
        self.norm, self.head = nn.LayerNorm(128), nn.Linear(128, 200)

    def forward(self, token, position):
        x = self.embed(token)
        for block in self.blocks:
            x = block(x, position)
        return self.head(self.norm(x))


def _with_sequences(blocks, width: int, steps: int, seed: int):
    model = nn.Sequential(*blocks, nn.LayerNorm(width))
    return model.eval(), [[(x,)] for x in Rng(seed).normal(3, 1, steps, width)]


def encoder():
    return _with_sequences([_Block(64, False) for _ in range(6)], 64, steps=24, seed=2)


def decoder():
    def calls(first):
        return [(torch.tensor([[17 * n + first]]), torch.tensor([n])) for n in range(4)]

    return _Decoder().eval(), [calls(first) for first in (3, 58, 113)]


class _Experts(nn.Module):
    """Each token takes two of four. All four run, so that no shape depends on the data."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.router = nn.Linear(width, 4, bias=False)
        self.experts = nn.ModuleList(_feed_forward(width, width) for _ in range(4))

    def forward(self, x):
        shares, chosen = self.router(x).softmax(-1).topk(2)
        answers = torch.stack([expert(x) for expert in self.experts], -2)
        taken = answers.gather(-2, chosen[..., None].expand(-1, -1, -1, x.shape[-1]))
        return (taken * (shares / shares.sum(-1, keepdim=True))[..., None]).sum(-2)


def mixture_of_experts():
    blocks = [_Block(64, False, _Experts(64)) for _ in range(3)]
    return _with_sequences(blocks, 64, steps=24, seed=5)


class _SelectiveScan(nn.Module):
    """Mamba's block."""

    _STATE, _RANK = 8, 4

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = 2 * width
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 2 * inner), nn.Linear(inner, width)
        self.conv = nn.Conv1d(inner, inner, 4, padding=3, groups=inner)
        self.select = nn.Linear(inner, self._RANK + 2 * self._STATE, bias=False)
        self.step = nn.Linear(self._RANK, inner)
        # Short steps remember the whole sequence, and a strong selection makes that count.
        nn.init.uniform_(self.step.bias, -4.0, -1.0)
        nn.init.normal_(self.select.weight, std=0.5)
        self.rates = nn.Parameter(-torch.arange(1.0, self._STATE + 1).repeat(inner, 1))

    def forward(self, x):
        signal, gate = self.up(self.norm(x)).chunk(2, -1)
        signal = functional.silu(self.conv(signal.mT)[..., : x.shape[1]].mT)
        step, write, read = self.select(signal).split([self._RANK, self._STATE, self._STATE], -1)
        step = functional.softplus(self.step(step))[..., None]
        decays, pushes = (step * self.rates).exp(), step * signal[..., None] * write[:, :, None]
        states = [pushes[:, 0]]
        for time in range(1, x.shape[1]):
            states.append(decays[:, time] * states[-1] + pushes[:, time])
        scanned = (torch.stack(states, 1) * read[:, :, None]).sum(-1)
        return x + self.down((scanned + signal) * functional.silu(gate))


def state_space():
    return _with_sequences([_SelectiveScan(32) for _ in range(2)], 32, steps=32, seed=6)
