"""Whisper's logit processing and sampling, in float32.

Probabilities are multiples of a power of two, so their sums are exact in any order, and an input
on a threshold has one right answer.
"""

import math

import torch
from torch import Tensor

from runparity import Case, case

from . import _whisper_sampling as sampling
from ._vectors import Draw, boundary, huge, ordinary
from ._whisper_sampling import CHUNK, LOWEST
from .whisper import BLOCK, MODEL

FLOAT32 = ["float32"]
kernel = case(dtypes=FLOAT32, tags=BLOCK)
ROWS, SIZE = 3, 70
T = torch.tensor


def column(*values: float) -> Tensor:
    return T(values)[:, None]


def bitmask(draw: Draw, rows: int, size: int = SIZE) -> Tensor:
    return draw.integers(rows, math.ceil(size / 32), low=-(2**31), high=2**31, dtype=torch.int32)


def _shuffled(draw: Draw, shares: list[int], rows: int = ROWS, size: int = SIZE) -> Tensor:
    """Rows of probabilities: the shares, whose sum is a power of two, among zeros."""
    row = T([*shares, *[0] * (size - len(shares))]) / sum(shares)
    return torch.stack([row[draw.permutation(size)] for _ in range(rows)])


def _distinct(draw: Draw, rows: int = ROWS, size: int = SIZE) -> Tensor:
    rest = list(range(size - 1, 0, -1))
    return _shuffled(draw, [2 ** (sum(rest) + size).bit_length() - sum(rest), *rest], rows, size)


def _tied(draw: Draw) -> Tensor:
    """Sorted, their running sums are 1/2, 5/8, 3/4, 7/8, 15/16 and 1."""
    return _shuffled(draw, [8, 2, 2, 2, 1, 1])


@kernel
def whisper_bitmask(dtype: torch.dtype) -> Case:
    def mask(logits: Tensor, rows: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
        masked = sampling.apply_bitmask(logits, rows, words)
        return masked, masked.softmax(-1)

    draw = Draw(dtype)
    logits, rows, words = draw(ROWS, SIZE), T([2, 0]), bitmask(draw, 2)
    vectors = [
        ordinary("ordinary", logits, rows, words),
        boundary("sign_bit", logits, rows, torch.full_like(words, -(2**31))),
        boundary("last_partial_word", logits, rows, T([[0, 0, 2**5], [0, 0, -1]]).int()),
        boundary("wholly_masked", logits, rows, words * 0),
    ]
    return Case(mask, vectors)


@kernel
def whisper_logit_bias(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    logits, rows, bias = draw(ROWS, SIZE), T([0, 2, 2, 2]), draw(4, std=4)
    vectors = [
        ordinary("ordinary", logits, rows, T([5, 0, SIZE - 1, 5]), bias),
        boundary("duplicates", logits, rows, T([5, 5, 5, 5]), bias),
    ]
    return Case(sampling.add_bias, vectors)


@kernel
def whisper_penalties(dtype: torch.dtype) -> Case:
    """No pair is listed twice, for which PyTorch defines no winner."""
    draw = Draw(dtype)
    logits, rates = draw(ROWS, SIZE, std=4), T([[0.5, 0.25, 1.3], [0, 0, 1], [-0.5, 0.1, 0.8]])
    listed = draw.integers(24, high=ROWS), draw.permutation(SIZE)[:24]
    counts = draw.integers(24, low=1, high=9, dtype=torch.int32)
    vectors = [
        ordinary("ordinary", logits, *listed, counts, rates),
        boundary("sign_changes", torch.full_like(logits, 0.25), *listed, counts, rates),
    ]
    return Case(sampling.penalise, vectors)


@case(dtypes=FLOAT32, params=[{"size": CHUNK + more} for more in (-1, 0, 1)], tags=BLOCK)
def whisper_chunked_softmax(dtype: torch.dtype, size: int) -> Case:
    draw = Draw(dtype)
    logits = draw(2, size, std=2)
    tied = logits.index_fill(1, T([7, size - 1]), 9.0)
    # The first chunk of 4,097 logits is wholly masked.
    masked = logits.index_fill(1, torch.arange(size - 1), LOWEST)
    vectors = [
        ordinary("ordinary", logits, T([1.0, 0.7])),
        boundary("greedy_with_ties", tied, T([0.0, sampling.GREEDY])),
        boundary("just_above_greedy", tied / 2**16, T([1.1e-5, 2e-5])),
        huge("mask_overflows", masked, T([0.5, 1.0])),
    ]
    return Case(sampling.chunked_softmax, vectors)


@kernel
def whisper_sort(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    vectors = [ordinary("ordinary", _distinct(draw)), boundary("ties", _tied(draw))]
    return Case(sampling.rank, vectors)


@kernel
def whisper_top_p_mass(dtype: torch.dtype) -> Case:
    draw, unlimited = Draw(dtype), column(*[SIZE] * ROWS)
    sums, tied = (sampling.rank(rows)[2] for rows in (_distinct(draw), _tied(draw)))
    vectors = [
        ordinary("ordinary", sums, column(0.9, 0.5, 0.95), unlimited),
        boundary("top_k_first", sums, column(0.9, 0.9, 0.9), column(1, 2, 5)),
        boundary("cuts_ties_by_rank", tied, column(0.6, 0.625, 0.7), unlimited),
        boundary("never_reached", sums / 2, column(0.75, 1.0, 0.0), unlimited),
    ]
    return Case(sampling.top_p_mass, vectors)


@case(dtypes=FLOAT32, tags=[*BLOCK, "dynamic"])
def whisper_sorted_draw(dtype: torch.dtype) -> Case:
    def inputs(size: int, *draws: float) -> tuple[Tensor, ...]:
        _, tokens, sums = sampling.rank(_distinct(draw, len(draws), size))
        return sums, tokens, sums[:, size // 2, None], column(*draws)

    draw = Draw(dtype)
    vectors = [
        ordinary("ordinary", *inputs(SIZE, 0.3, 0.6, 0.9)),
        boundary("extreme_draws", *inputs(SIZE, 0.0, 0.999, 2.0)),
        boundary("lower_bounds", *inputs(2, 0.9)),
        boundary("upper_bounds", *inputs(CHUNK, *(0.05 + row / 8 for row in range(8)))),
    ]
    samples = torch.export.Dim("samples", min=1, max=8)
    table, each = {0: samples, 1: torch.export.Dim("size", min=2, max=CHUNK)}, {0: samples}
    return Case(sampling.draw_sorted, vectors, dynamic_shapes=(table, table, each, each))


@kernel
def whisper_unsorted_draw(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    # More than the 512 tokens that a kernel scans at once.
    dense, sparse = _distinct(draw, size=600), _shuffled(draw, [2, 1, 1], size=600).roll(1, 1)
    vectors = [
        ordinary("ordinary", dense, column(0.1, 0.5, 0.97)),
        boundary("draws_near_zero", sparse, column(0.0, 5e-7, 2e-6)),
        boundary("mass_falls_short", dense / 2, column(0.6, 0.9, 1.0)),
    ]
    return Case(sampling.draw_unsorted, vectors)


@kernel
def whisper_top_p_renormalise(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    distinct, tied = ((rows, sampling.rank(rows)[0]) for rows in (_distinct(draw), _tied(draw)))
    vectors = [
        ordinary("ordinary", *distinct, column(0.9, 0.5, 0.95)),
        boundary("keeps_every_tie", *tied, column(0.6, 0.625, 0.5)),
        boundary("top_p_near_one", *distinct, column(1.0, 1 - 2**-23, 1 - 2**-21)),
    ]
    return Case(sampling.renormalise_top_p, vectors)


@kernel
def whisper_take_probabilities(dtype: torch.dtype) -> Case:
    probabilities = _distinct(Draw(dtype))
    tokens, offsets = sampling.rank(probabilities)[1], T([0, 1, SIZE, ROWS * SIZE - 1])
    vectors = [ordinary("ordinary", probabilities, tokens, T([2, 0]), T([SIZE - 1, 0]), offsets)]
    return Case(sampling.take_probabilities, vectors)


@kernel
def whisper_move_rows(dtype: torch.dtype) -> Case:
    source, target = Draw(dtype)(2, 5, SIZE)
    vectors = [ordinary("ordinary", source, T([4, 0, 4]), target, T([1, 4, 0]))]
    return Case(sampling.move_rows, vectors)


@kernel
def whisper_verify_drafts(dtype: torch.dtype) -> Case:
    draw = Draw(dtype)
    # Two trees of four nodes: a root with two children and a grandchild, and a chain.
    shape = T([[1, 3, -1, -1, 5, 6, 7, -1], [-1, 2, -1, -1, -1, -1, -1, -1]]), T([0, 4])
    model, draft, draws = _distinct(draw, 8, 12), _distinct(draw, 8, 12), draw.uniform(8)
    same = draft[:1].tile(8, 1)
    tokens, always, never = draft.argmax(-1), torch.zeros(8), torch.full((8,), 1000.0)
    vectors = [
        ordinary("ordinary", model, draft, tokens, draws, *shape),
        boundary("accepts_all", model, draft, tokens, always, *shape),
        boundary("rejects_all", model, draft, tokens, never, *shape),
        boundary("takes_the_sibling", model, draft, tokens, never.index_fill(0, T([2]), 0), *shape),
        boundary("nothing_left_over", same, same, tokens, never, *shape),
    ]
    return Case(sampling.verify_drafts, vectors)


def sampler(draw: Draw, size: int) -> Case:
    settings = T([1.0, 0.7, 0.5]), column(0.9, 0.95, 0.5), column(0.31, 0.62, 0.83)
    inputs = draw(ROWS, size, std=3), bitmask(draw, 2, size), *settings
    return Case(sampling.sample, [ordinary("ordinary", *inputs)])


@case(dtypes=FLOAT32, tags=MODEL)
def whisper_sampler(dtype: torch.dtype) -> Case:
    return sampler(Draw(dtype), SIZE)
