"""The attention and cache kernels that serve Whisper, on float16 pages."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from runparity import Case, Vector, case

from . import _whisper_paging as paging
from ._vectors import Calls, Draw, boundary, carried, huge, ordinary
from ._whisper_paging import FLOOR, PAGE
from .whisper import BLOCK, block

HEADS, CHANNELS = 2, 16
PAGES = 10
# These move data or compute in float32, so a row in float32 would add little.
kernel = case(dtypes=["float16"], tags=BLOCK)


def offsets_of(counts: Sequence[int]) -> Tensor:
    return torch.tensor([0, *itertools.accumulate(counts)])


def _tokens(draw: Draw, count: int) -> Tensor:
    return draw(count, HEADS, CHANNELS)


def _pages(draw: Draw) -> Tensor:
    return draw(PAGES, 2, HEADS, PAGE, CHANNELS)


def _paged(draw: Draw, queries: Sequence[int], lengths: Sequence[int]) -> tuple[Tensor, ...]:
    """Shuffled pages, whose unused slots hold values like any other."""
    counts = [math.ceil(length / PAGE) for length in lengths]
    last = torch.tensor([(length - 1) % PAGE + 1 if length else 0 for length in lengths])
    query, ids = _tokens(draw, sum(queries)), draw.permutation(PAGES)[:8]
    return query, offsets_of(queries), _pages(draw), ids, offsets_of(counts), last


@kernel
def whisper_paged_decode(dtype: torch.dtype) -> Case:
    draw, queries = Draw(dtype), [1] * 5
    query, offsets, pages, *table = _paged(draw, queries, [5, 20, 9, 30, 3])
    vectors = [
        ordinary("ordinary", query, offsets, pages, *table),
        boundary("page_edges", *_paged(draw, queries, [1, 15, 16, 17, 32])),
        boundary("empty_sequences", *_paged(draw, queries, [0, 7, 0, 40, 0])),
        huge("scores_below_the_floor", -128 - query.abs(), offsets, 128 + pages.abs(), *table),
    ]
    return Case(paging.paged, vectors)


@block
def whisper_paged_prefill(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    vectors = [
        ordinary("fewer_queries_than_keys", *_paged(draw, [4, 9, 7], [21, 40, 12])),
        boundary("as_many_as_keys", *_paged(draw, [1, 17, 2], [1, 17, 2])),
        boundary("fully_masked_rows", *_paged(draw, [4, 9, 7], [2, 16, 0])),
    ]
    return Case(paging.paged, vectors)


@kernel
def whisper_sliding_window(dtype: torch.dtype) -> Case:
    def inputs(starts: list[int], sinks: list[int]) -> tuple[Tensor, ...]:
        """One sequence decodes, and two prefill."""
        return *_paged(draw, [1, 5, 3], [40, 33, 20]), torch.tensor([starts, sinks])

    draw = Draw(dtype)
    vectors = [
        ordinary("ordinary", *inputs([20, 9, 7], [4, 2, 1])),
        boundary("no_sinks", *inputs([16, 15, 17], [0, 0, 0])),
        boundary("nothing_dropped", *inputs([0, 4, 16], [0, 4, 16])),
    ]
    return Case(paging.paged, vectors)


@case(dtypes=["float16"], tags=[*BLOCK, "dynamic"])
def whisper_ragged_attention(dtype: torch.dtype) -> Case:
    def inputs(queries: list[int], lengths: list[int]) -> tuple[Tensor, ...]:
        query, keys, values = (_tokens(draw, sum(n)) for n in (queries, lengths, lengths))
        return query, offsets_of(queries), keys, values, offsets_of(lengths)

    draw = Draw(dtype)
    vectors = [
        ordinary("ordinary", *inputs([4, 1, 6], [9, 17, 6])),
        boundary("lower_bounds", *inputs([1, 0, 1], [1, 0, 1])),
        boundary("upper_bounds", *inputs([40, 1, 7], [1000, 499, 1])),
    ]
    queries = {0: torch.export.Dim("queries", min=2, max=48)}
    total = {0: torch.export.Dim("total", min=2, max=1500)}
    return Case(paging.ragged, vectors, dynamic_shapes=(queries, None, total, total, None))


def ancestors(parents: Sequence[int]) -> Tensor:
    """Each node sees itself and the nodes above it. A root's parent is -1."""
    mask = torch.eye(len(parents), dtype=torch.int32)
    for node, parent in enumerate(parents):
        if parent >= 0:
            mask[node] |= mask[parent]
    return mask


@kernel
def whisper_tree_attention(dtype: torch.dtype) -> Case:
    def inputs(*masks: Tensor) -> tuple[Tensor, ...]:
        sizes = [len(mask) for mask in masks]
        flat, starts = torch.cat([m.flatten() for m in masks]), offsets_of([n * n for n in sizes])
        return *(_tokens(draw, sum(sizes)) for _ in range(3)), offsets_of(sizes), flat, starts

    draw, branching = Draw(dtype), ancestors([-1, 0, 0, 1, 1, 2])
    vectors = [
        ordinary("ordinary", *inputs(branching, ancestors([-1, 0, 1, 2]))),
        boundary("fully_masked_rows", *inputs(ancestors([-1, 0, 0, 0]).tril(-1), branching)),
    ]
    return Case(paging.tree, vectors)


@kernel
def whisper_merge_states(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    first, second = _tokens(draw, 6), _tokens(draw, 6)
    a, b = draw.normal(2, 6, HEADS, mean=5, std=2)
    zeros, floor = first * 0, torch.full_like(a, FLOOR)
    vectors = [
        ordinary("ordinary", first, a, second, b),
        huge("far_apart", first, a + 200, second, b),
        boundary("one_empty", zeros, floor, second, b),
        boundary("both_empty", zeros, floor, zeros, floor),
    ]
    return Case(paging.merge, vectors)


@kernel
def whisper_split_rope(dtype: torch.dtype) -> Case:
    fused = Draw(dtype)(4, 3 * HEADS, CHANNELS)
    vectors = [
        ordinary("ordinary", fused, torch.arange(4)),
        boundary("far_positions", fused, torch.tensor([447, 448, 1499, 14999])),
    ]
    return Case(paging.SplitRope(CHANNELS), vectors)


@case(dtypes=["float16"], tags=[*BLOCK, "state"])
def whisper_append(dtype: torch.dtype) -> Case:
    def calls(*positions: list[int]) -> Calls:
        steps = [(_tokens(draw, 3), _tokens(draw, 3), torch.tensor(at)) for at in positions]
        return carried(steps, [_pages(draw)], first_output=0)

    draw = Draw(dtype)
    vectors = [
        Vector("page_edges", calls=calls([15, 16, 17], [0, PAGES * PAGE - 1, 16])),
        Vector("skipped", calls=calls([40, -1, 41], [-1, -1, -1]), category="boundary"),
    ]
    return Case(paging.append, vectors)


@kernel
def whisper_read_back(dtype: torch.dtype) -> Case:
    positions = torch.tensor([17, 0, 15, 16, PAGES * PAGE - 1, 17])
    return Case(paging.read_back, [ordinary("page_edges", positions, _pages(Draw(dtype)))])


@kernel
def whisper_copy_page(dtype: torch.dtype) -> Case:
    pages = _pages(Draw(dtype))
    vectors = [ordinary("ordinary", *torch.tensor([[7], [2], [5]]), pages)]
    vectors += [boundary(f"slots_{n}", *torch.tensor([[0], [9], [n]]), pages) for n in (0, PAGE)]
    return Case(paging.copy_page, vectors)


@kernel
def whisper_compact(dtype: torch.dtype) -> Case:
    pages, sources = _pages(Draw(dtype)), torch.tensor([[17, 50], [19, 53]])
    vectors = [
        ordinary("ordinary", sources, torch.tensor([[15, 48], [16, 49]]), pages),
        boundary("order_matters", sources, torch.tensor([[19, 48], [16, 50]]), pages),
    ]
    return Case(paging.compact, vectors)
