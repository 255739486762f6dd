"""Whisper's paging and sampling cases, on their own vectors, against loops that say the same."""

import itertools
import math

import pytest
import torch
from runparity.suites.models import _whisper_paging as paging
from torch.testing import assert_close

from harness import build_row
from runparity import Rng
from runparity._cases.suites import find_rows


def results(name):
    """The inputs of each vector's first call, with what the case gives for them."""
    case = build_row(next(row for row in find_rows(["models"])[0] if row.case == name))
    return [(vector.calls[0], case.module(*vector.calls[0])) for vector in case.vectors]


def spans(offsets):
    return [slice(*ends) for ends in itertools.pairwise(offsets.tolist())]


def assert_attends(state, queries, keys_and_values):
    """Each query has its own keys and values, as [key, head, channel]."""
    for query, (keys, values), output, lse in zip(queries, keys_and_values, *state, strict=True):
        scores = torch.einsum("hc,khc->hk", query.double(), keys.double()) / 4
        if not len(keys) or scores.max() / math.log(2) < paging.FLOOR:
            assert not output.any()
            assert_close(lse, torch.full_like(lse, paging.FLOOR))
            continue
        expected = torch.einsum("hk,khc->hc", scores.softmax(-1), values.double())
        assert_close(output, expected.to(output.dtype))
        assert_close(lse, (scores.logsumexp(-1) / math.log(2)).float())


def causal(queries, keys, values):
    ends = range(len(keys) - (queries.stop - queries.start) + 1, len(keys) + 1)
    return [(keys[: max(end, 0)], values[: max(end, 0)]) for end in ends]


@pytest.mark.parametrize("name", ["paged_decode", "paged_prefill", "sliding_window"])
def test_paged_attention(name):
    for (query, offsets, pages, ids, owned, last, *window), state in results(f"whisper_{name}"):
        seen = []
        for sequence, (queries, own) in enumerate(zip(spans(offsets), spans(owned), strict=True)):
            rows = [(page, slot) for page in ids[own].tolist() for slot in range(16)]
            rows = rows[: len(rows) - 16 + last[sequence]]
            if window:
                start, sinks = window[0][:, sequence]
                rows = rows[:sinks] + rows[start:]
            stored = pages[[page for page, _ in rows], :, :, [slot for _, slot in rows]]
            seen += causal(queries, *stored.unbind(1))
        assert_attends(state, query, seen)


def test_ragged_attention():
    for (query, offsets, keys, values, bounds), state in results("whisper_ragged_attention"):
        pairs = zip(spans(offsets), spans(bounds), strict=True)
        seen = [pair for asks, own in pairs for pair in causal(asks, keys[own], values[own])]
        assert_attends(state, query, seen)


def test_tree_attention():
    for (query, keys, values, offsets, masks, starts), state in results("whisper_tree_attention"):
        seen = [
            (keys[own][row], values[own][row])
            for own, square in zip(spans(offsets), spans(starts), strict=True)
            for row in masks[square].reshape(own.stop - own.start, -1).bool()
        ]
        assert_attends(state, query, seen)


def test_merged_states_are_the_attention_over_both_sets():
    query, keys, values = Rng(0).normal(3, 6, 2, 16)
    first = torch.arange(6) < torch.arange(6)[:, None]
    states = [paging.attend(query, keys, values, visible) for visible in (first, ~first)]
    assert_attends(paging.merge(*states[0], *states[1]), query, [(keys, values)] * 6)


def test_appended_tokens_are_read_back_and_nothing_else_changes():
    for (keys, values, positions, pages), written in results("whisper_append"):
        expected, kept = pages.clone(), positions >= 0
        for key, value, at in zip(keys[kept], values[kept], positions[kept], strict=True):
            expected[at // 16, :, :, at % 16] = torch.stack((key, value))
        assert torch.equal(written, expected)
        assert_close(paging.read_back(positions[kept], written), (keys[kept], values[kept]))


def test_copying_and_compacting_pages():
    for (source, target, count, pages), copied in results("whisper_copy_page"):
        expected = pages.clone()
        expected[target, :, :, :count] = pages[source, :, :, :count]
        assert torch.equal(copied, expected)
    for (sources, targets, pages), compacted in results("whisper_compact"):
        expected = pages.clone()
        for source, target in zip(sources.T.flatten(), targets.T.flatten(), strict=True):
            expected[target // 16, :, :, target % 16] = expected[source // 16, :, :, source % 16]
        assert torch.equal(compacted, expected)


def test_bitmask():
    for (logits, rows, words), (masked, _) in results("whisper_bitmask"):
        expected = logits.clone()
        for row, bits in zip(rows, words.tolist(), strict=True):
            dropped = [v for v in range(logits.shape[1]) if not bits[v // 32] >> v % 32 & 1]
            expected[row, dropped] = torch.finfo(torch.float32).min
        assert torch.equal(masked, expected)


def test_penalties():
    for (logits, rows, tokens, counts, rates), penalised in results("whisper_penalties"):
        expected = logits.clone()
        for row, token, count in zip(rows, tokens, counts, strict=True):
            presence, frequency, factor = rates[row]
            logit = logits[row, token] - presence - count * frequency
            expected[row, token] = logit * factor if logit > 0 else logit / factor
        assert_close(penalised, expected)


@pytest.mark.parametrize("size", [4095, 4096, 4097])
def test_chunked_softmax(size):
    for inputs, probabilities in results(f"whisper_chunked_softmax[size_{size}]"):
        for logits, temperature, row in zip(*inputs, probabilities, strict=True):
            maxima = logits == logits.max()
            greedy = temperature <= 1e-5
            assert_close(
                row, maxima / maxima.sum() if greedy else (logits / temperature).softmax(0)
            )


def first(conditions):
    conditions = list(conditions)
    return conditions.index(True) if any(conditions) else len(conditions) - 1


def test_top_p_cuts_by_rank_and_the_pivot_keeps_ties():
    for inputs, masses in results("whisper_top_p_mass"):
        for sums, top_p, top_k, mass in zip(*inputs, masses, strict=True):
            assert mass == sums[first(s >= top_p or n >= top_k for n, s in enumerate(sums, 1))]
    for inputs, outputs in results("whisper_top_p_renormalise"):
        for row, _, top_p, kept, pivot, mass in zip(*inputs, *outputs, strict=True):
            enough = [p for p in row if row[row >= p].sum() >= top_p]
            assert pivot == (0 if 1 - top_p <= 2e-7 else max(enough))
            assert_close(kept * mass, row * (row >= pivot))
            assert_close(kept.sum(), torch.tensor(1.0))


def test_draws():
    for inputs, drawn in results("whisper_sorted_draw"):
        for sums, tokens, mass, draw, token in zip(*inputs, drawn, strict=True):
            assert token == tokens[first((draw < sums / mass).tolist())]
    for inputs, drawn in results("whisper_unsorted_draw"):
        for row, draw, token in zip(*inputs, drawn, strict=True):
            pairs = zip(row.tolist(), itertools.accumulate(row.tolist()), strict=True)
            assert token == first(p > 0 and total >= draw.item() - 1e-6 for p, total in pairs)


def test_draft_verification():
    ends = set()
    for inputs, (accepted, left) in results("whisper_verify_drafts"):
        model, draft, tokens, draws, (first_child, next_sibling), roots = inputs
        model = model.clone()
        for parent, last in zip(roots, accepted, strict=True):
            child = first_child[parent]
            while child != -1:
                token, rest = tokens[child], (model[parent] - draft[child]).relu()
                if model[parent, token] >= draws[child] * draft[child, token] or rest.sum() < 1e-7:
                    parent, child = child, first_child[child]
                else:
                    model[parent], child = rest / rest.sum(), next_sibling[child]
            assert last == parent
        assert_close(left, model)
        ends.add(tuple(accepted.tolist()))
    assert ends >= {(3, 7), (0, 4), (2, 4)}
