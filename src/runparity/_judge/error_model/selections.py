"""Operators that move or choose elements. They round nothing, but ties leave indices open."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from runparity._judge.error_model.calls import Call, Rule
from runparity._judge.error_model.estimates import (
    MOST_OUTCOMES,
    Estimate,
    History,
    Ranking,
    distance,
)
from runparity._judge.error_model.formats import is_inexact
from runparity._judge.expected import DEVIATIONS

_MOVES = """
    cat stack block_diag clone flip roll rot90 repeat repeat_interleave tril triu diag_embed
    index _unsafe_index index_select gather take embedding masked_select masked_scatter
    index_put _unsafe_index_put _index_put_impl index_copy index_fill put scatter fill zero
    select_scatter slice_scatter diagonal_scatter as_strided_scatter constant_pad_nd im2col
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
    replication_pad3d pixel_shuffle pixel_unshuffle channel_shuffle native_channel_shuffle
    upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d max_unpool2d max_unpool3d native_dropout
    view_copy permute_copy expand_copy slice_copy select_copy squeeze_copy unsqueeze_copy t_copy
    transpose_copy alias_copy diagonal_copy unfold_copy as_strided_copy narrow_copy split_copy
    split_with_sizes_copy unbind_copy lift_fresh_copy detach_copy
"""
MOVES = frozenset(_MOVES.split())

# PyTorch documents that the first of equal extremes wins. It says nothing of the other operators.
_FIRST_WINS = ("argmax", "argmin", "max", "min")
_POOL_RANKS = {
    **dict.fromkeys(("max_pool2d_with_indices", "adaptive_max_pool2d"), 2),
    **dict.fromkeys(("max_pool3d_with_indices", "adaptive_max_pool3d"), 3),
}
# On each side. Every rival costs a run of the operator, and a masked vocabulary ties by thousands.
_MOST_RIVALS = 64
_ORDERS = ("sort", "topk", "kthvalue", "median", "nanmedian", "cummax", "cummin")


def move(call: Call) -> list[Estimate]:
    if call.is_certain:
        return []
    call = call.with_stored_scalars(call.results[0].dtype)
    values = call.run()
    unfilled = call.with_arguments(value=0) if isinstance(call["value"], int | float) else call

    def moved(error_of: Callable[[Estimate], Tensor | None]) -> list[Tensor | None]:
        def pick(operand: Estimate) -> Tensor:
            if not is_inexact(operand.value.dtype):
                return operand.value
            error = error_of(operand)
            return torch.zeros(operand.value.shape, dtype=torch.float64) if error is None else error

        data = [operand for operand in call.operands if is_inexact(operand.value.dtype)]
        if all(error_of(operand) is None for operand in data):
            return [None] * len(values)
        return list(unfilled.run(pick))

    parts = zip(values, moved(lambda x: x.noise), moved(lambda x: x.slack), strict=True)
    grids = {x.grid for x in call.operands if x.value.is_floating_point()}
    grid = grids.pop() if len(grids) == 1 else None
    estimates = [Estimate(*part, grid=grid) for part in parts]
    return [e.blurred(slack=jump) for e, jump in zip(estimates, call.jumps(values), strict=True)]


def monotone(call: Call) -> list[Estimate]:
    """For results that never fall when an operand rises: the ends of the intervals bound them."""
    values = call.run()

    def reach(radius_of: Callable[[Estimate], Tensor | None]) -> list[Tensor]:
        def shifted(operand: Estimate, sign: int) -> Tensor:
            radius = radius_of(operand) if is_inexact(operand.value.dtype) else None
            return operand.value if radius is None else operand.value + sign * radius

        low, high = call.run(lambda x: shifted(x, -1)), call.run(lambda x: shifted(x, 1))
        ends = zip(values, low, high, strict=True)
        return [torch.maximum(distance(a, value), distance(b, value)) for value, a, b in ends]

    if call.is_certain:
        return [Estimate(value) for value in values]
    parts = zip(
        values, reach(lambda x: x.radius), reach(lambda x: x.slack), call.jumps(values), strict=True
    )
    return [
        Estimate(value, (whole - slack).clamp_(min=0) / DEVIATIONS, slack).blurred(slack=jump)
        for value, whole, slack, jump in parts
    ]


def _choose(call: Call) -> list[Estimate | None]:
    first_wins = call.name in _FIRST_WINS or bool(call["stable"])
    if call.is_certain and (first_wins or len(call.results) == 1):
        return []
    estimates: list[Estimate | None] = [*monotone(call)]
    if call.name.startswith("arg") or len(estimates) == 2:
        estimates[-1] = _indices(call, call.run()[-1], first_wins)
    if call.is_certain:
        estimates[0] = None
    return estimates


def _indices(call: Call, indices: Tensor, first_wins: bool) -> Estimate:
    x, axis = call["self"], call.arguments.get("dim", None if call.name[:3] == "arg" else -1)
    source = replace(x, noise=None, slack=x.edge_radius)
    if call.name in _POOL_RANKS:
        source, axis = source.map(lambda channel: channel.flatten(-_POOL_RANKS[call.name])), None
    elif axis is None or not x.value.dim():
        source, axis = source.map(torch.flatten), None
    else:
        source = source.map(lambda channel: channel.movedim(axis, -1))
        axis = axis if indices.dim() == x.value.dim() else None
    keys = source.value if source.value.dtype != torch.bool else source.value.long()
    ranking = Ranking(keys, source.radius, axis, call.name in ("sort", "topk"), first_wins)
    lined_up = indices if axis is None else indices.movedim(axis, -1)
    gap = _gap_to_rival(ranking, lined_up.reshape(*keys.shape[:-1], -1)).reshape(lined_up.shape)
    if not gap.any():
        return Estimate(indices)
    slack = gap if axis is None else gap.movedim(-1, axis)
    rivals = partial(_rivals, indices, ranking)
    few = [indices, *itertools.islice(rivals(), MOST_OUTCOMES)]
    outcomes = tuple(map(Estimate, few)) if len(few) <= MOST_OUTCOMES else ()
    history = History(has_choices=True)
    return Estimate(
        indices, slack=slack, history=history, ranking=ranking, outcomes=outcomes, rivals=rivals
    )


def _rivals(indices: Tensor, ranking: Ranking) -> Iterator[Tensor]:
    """The indices, with each replaced in turn by every one that it ties with."""
    axis, keys, radius = ranking.axis, ranking.keys, ranking.radius
    lined_up = indices if axis is None else indices.movedim(axis, -1)
    chosen = lined_up.reshape(*keys.shape[:-1], -1).long()
    order = keys.argsort(dim=-1, stable=True)
    rank, key, own = (t.gather(-1, chosen) for t in (order.argsort(-1), keys, radius))
    for way in (-1, 1):
        for steps in range(1, min(keys.shape[-1], _MOST_RIVALS + 1)):
            rival = order.gather(-1, (rank + way * steps).clamp(0, keys.shape[-1] - 1))
            is_tied = ranking.ties(key, keys.gather(-1, rival), own + radius.gather(-1, rival))
            is_tied &= (rank + way * steps >= 0) & (rank + way * steps < keys.shape[-1])
            if not is_tied.any():
                break
            found = torch.where(is_tied, rival, chosen).reshape(lined_up.shape).to(indices.dtype)
            yield found if axis is None else found.movedim(-1, axis)


def _gap_to_rival(ranking: Ranking, chosen: Tensor) -> Tensor:
    """How far each chosen index is from a neighbour in rank that it ties with, or 0.

    It is infinite for an index with more rivals than can be tried.
    """
    keys, order = ranking.keys.sort(dim=-1, stable=True)
    radius = ranking.radius.gather(-1, order)
    is_tied = ranking.ties(keys[..., :-1], keys[..., 1:], radius[..., :-1] + radius[..., 1:])
    gaps = order.diff().abs().double() * is_tied
    pad = torch.nn.functional.pad
    by_rank = torch.maximum(pad(gaps, (1, 0)), pad(gaps, (0, 1)))
    if keys.shape[-1] > (far := _MOST_RIVALS + 1):
        reach = radius[..., :-far] + radius[..., far:]
        is_wide = ranking.ties(keys[..., :-far], keys[..., far:], reach)
        by_rank.masked_fill_(pad(is_wide, (far, 0)) | pad(is_wide, (0, far)), math.inf)
    return torch.empty_like(by_rank).scatter_(-1, order, by_rank).gather(-1, chosen)


def _extreme(call: Call) -> list[Estimate]:
    return [] if call.is_certain else monotone(call)


def _mode(call: Call) -> list[Estimate | None]:
    """Any index of the most frequent value will do."""
    x = call["self"]
    return _choose(call.with_arguments(self=Estimate(x.stored, stored=x.stored)))


RULES: dict[str, Rule] = {
    **dict.fromkeys(MOVES, move),
    **dict.fromkeys((*_FIRST_WINS, *_POOL_RANKS, *_ORDERS), _choose),
    **dict.fromkeys(("amax", "amin", "aminmax"), _extreme),
    "mode": _mode,
}
