"""The attention and cache kernels of a serving engine, on whole tensors.

Pages are [page, key or value, head, slot, channel]. Queries, keys and values are packed as
[token, head, channel], and sequence b owns the items from offsets[b] up to offsets[b + 1].
"""

import math

import torch
from torch import Tensor

from ._layers import frequencies, rotate_halves

PAGE = 16
# The running maximum of the base-2 scores starts here, with a weight of one.
FLOOR = -50000.0
_LN2 = math.log(2)

# The outputs, and the base-2 logarithm of each softmax's denominator in float32.
State = tuple[Tensor, Tensor]


def attend(query: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> State:
    """A query that sees nothing gets zeros, and FLOOR."""
    q, k, v = (x.float().transpose(0, 1) for x in (query, keys, values))
    scale: float = q.shape[-1] ** -0.5
    scores = torch.where(visible, q @ k.transpose(1, 2) * scale, -math.inf)
    scores = torch.cat((scores, torch.full_like(scores[..., :1], FLOOR * _LN2)), -1)
    peak = scores.max(-1, keepdim=True).values
    lse = (peak + (scores - peak).exp().sum(-1, keepdim=True).log()) / _LN2
    attended = scores.softmax(-1)[..., :-1] @ v
    return attended.transpose(0, 1).to(query.dtype), lse.squeeze(-1).transpose(0, 1)


def _locate(count: int, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """For each packed item, its sequence and its place in that."""
    items = torch.arange(count)
    owners = (items[:, None] >= offsets[1:-1]).long().sum(-1)
    return owners, items - offsets[owners]


def _causal(count: int, offsets: Tensor, owners: Tensor, places: Tensor, lengths: Tensor) -> Tensor:
    """Aligned at the bottom right: a sequence's last query sees all its keys."""
    askers, rows = _locate(count, offsets)
    last = rows + (lengths - (offsets[1:] - offsets[:-1]))[askers]
    return torch.logical_and(askers[:, None] == owners, places <= last[:, None])


def ragged(query: Tensor, offsets: Tensor, keys: Tensor, values: Tensor, bounds: Tensor) -> State:
    owners, places = _locate(keys.shape[0], bounds)
    visible = _causal(query.shape[0], offsets, owners, places, bounds[1:] - bounds[:-1])
    return attend(query, keys, values, visible)


def tree(
    query: Tensor, keys: Tensor, values: Tensor, offsets: Tensor, masks: Tensor, starts: Tensor
) -> State:
    """`masks` holds a flattened square for each sequence, from its entry in `starts` on."""
    owners, places = _locate(query.shape[0], offsets)
    rows = starts[owners] + places * (offsets[1:] - offsets[:-1])[owners]
    together = owners[:, None] == owners
    entries = masks[torch.where(together, rows[:, None] + places, 0)]
    return attend(query, keys, values, torch.logical_and(together, entries == 1))


def paged(
    query: Tensor,
    offsets: Tensor,
    pages: Tensor,
    page_ids: Tensor,
    page_offsets: Tensor,
    last_lengths: Tensor,
    window: Tensor | None = None,
) -> State:
    """`window` is [2, sequence]: the stored rows from its sink size up to its offset are gone."""
    keys, values = _by_position(pages[page_ids]).unbind(1)
    owners, rows = _locate(keys.shape[0], page_offsets * PAGE)
    counts = page_offsets[1:] - page_offsets[:-1]
    lengths = torch.where(counts > 0, PAGE * (counts - 1) + last_lengths, 0)
    if window is None:
        visible = _causal(query.shape[0], offsets, owners, rows, lengths)
        return attend(query, keys, values, visible)
    start, sinks = window
    is_sink, dropped = rows < sinks[owners], start - sinks
    places = torch.where(is_sink, rows, rows - dropped[owners])
    visible = _causal(query.shape[0], offsets, owners, places, lengths - dropped)
    is_kept = torch.logical_or(is_sink, rows >= start[owners])
    return attend(query, keys, values, torch.logical_and(visible, is_kept))


def merge(first: Tensor, first_lse: Tensor, second: Tensor, second_lse: Tensor) -> State:
    """The attention over two sets of keys, from that over each."""
    peak = torch.maximum(first_lse, second_lse)
    a, b = (torch.pow(2.0, lse - peak)[..., None] for lse in (first_lse, second_lse))
    merged = (a * first.float() + b * second.float()) / (a + b)
    return merged.to(first.dtype), peak + (a + b).squeeze(-1).log2()


class SplitRope(torch.nn.Module):
    """Splits fused heads. The query turns in float32; the key, as in tree attention, does not."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.steps = frequencies(channels).float().tile(2)

    def forward(self, fused: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = fused.chunk(3, 1)
        angles, dtype = positions.float()[:, None, None] * self.steps, fused.dtype
        cos, sin = angles.cos(), angles.sin()
        query = rotate_halves(query.float(), cos, sin).to(dtype)
        return query, rotate_halves(key, cos.to(dtype), sin.to(dtype)), value


def _by_position(pages: Tensor) -> Tensor:
    """As [position, key or value, head, channel]."""
    return pages.permute(0, 3, 1, 2, 4).flatten(0, 1)


def _by_page(rows: Tensor) -> Tensor:
    pages: Tensor = rows.unflatten(0, (-1, PAGE))
    return pages.permute(0, 2, 3, 1, 4)


def append(keys: Tensor, values: Tensor, positions: Tensor, pages: Tensor) -> Tensor:
    """Tokens at position -1 go to a spare row, which is dropped."""
    rows = _by_position(pages)
    targets = torch.where(positions < 0, rows.shape[0], positions)
    written = torch.cat((rows, rows[:1])).index_put((targets,), torch.stack((keys, values), 1))
    return _by_page(written[:-1])


def read_back(positions: Tensor, pages: Tensor) -> tuple[Tensor, ...]:
    return pages[positions // PAGE, :, :, positions % PAGE].unbind(1)


def copy_page(source: Tensor, target: Tensor, count: Tensor, pages: Tensor) -> Tensor:
    is_copied = (torch.arange(PAGE) < count)[:, None]
    return pages.index_put((target,), torch.where(is_copied, pages[source], pages[target]))


def compact(sources: Tensor, targets: Tensor, pages: Tensor) -> Tensor:
    """The moves are [turn, sequence], and a turn sees what the one before it wrote."""
    rows = _by_position(pages)
    for source, target in zip(sources, targets, strict=True):
        rows = rows.index_put((target,), rows[source])
    return _by_page(rows)
