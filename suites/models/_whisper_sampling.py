"""From float32 logits to tokens. Uniform draws are inputs, so nothing here is random."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

CHUNK = 4096
LOWEST = torch.finfo(torch.float32).min
GREEDY = 1e-5


def apply_bitmask(logits: Tensor, rows: Tensor, words: Tensor) -> Tensor:
    """In the listed rows, token v stays if bit v % 32 of word v // 32 is set."""
    bits = torch.tensor([*(2**bit for bit in range(31)), -(2**31)], dtype=torch.int32)
    is_kept = torch.bitwise_and(words[..., None], bits).flatten(1)[:, : logits.shape[1]] != 0
    return logits.index_put((rows,), torch.where(is_kept, logits[rows], LOWEST))


def add_bias(logits: Tensor, rows: Tensor, tokens: Tensor, bias: Tensor) -> Tensor:
    return logits.index_put((rows, tokens), bias, accumulate=True)


def penalise(logits: Tensor, rows: Tensor, tokens: Tensor, counts: Tensor, rates: Tensor) -> Tensor:
    """The repetition factor multiplies a positive logit, where most samplers divide."""
    presence, frequency, repetition = rates[rows].unbind(1)
    lowered = logits[rows, tokens] - (presence + counts * frequency)
    scaled = torch.where(lowered > 0, lowered * repetition, lowered / repetition)
    return logits.index_put((rows, tokens), scaled)


def chunked_softmax(logits: Tensor, temperature: Tensor) -> Tensor:
    """In two passes. At a temperature up to GREEDY, the tied maxima share the mass."""
    size, is_greedy = logits.shape[1], (temperature <= GREEDY)[:, None]
    scaled = logits / torch.where(is_greedy, 1.0, temperature[:, None])
    chunks = F.pad(scaled, (0, -size % CHUNK), value=-math.inf).unflatten(1, (-1, CHUNK))
    peaks = chunks.max(-1).values.clamp(min=LOWEST)
    log_sums = (chunks - peaks[..., None]).exp().sum(-1).log()
    peak = peaks.max(-1, keepdim=True).values
    log_total = (peaks - peak + log_sums).exp().sum(-1, keepdim=True).log()
    maxima = (logits == logits.max(-1, keepdim=True).values).float()
    shared = maxima / maxima.sum(-1, keepdim=True)
    return torch.where(is_greedy, shared, (scaled - peak - log_total).exp())


def rank(probabilities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The probabilities from the largest down, their tokens and their running sums."""
    ordered, tokens = probabilities.sort(-1, descending=True)
    return ordered, tokens.int(), ordered.cumsum(-1)


def _first(holds: Tensor) -> Tensor:
    """The first column where it holds, or else the last, as [row, 1]."""
    countdown = torch.arange(holds.shape[1] - 1, -1, -1, dtype=torch.float32)
    return holds.shape[1] - 1 - (holds * countdown).max(-1, keepdim=True).values.long()


def top_p_mass(sums: Tensor, top_p: Tensor, top_k: Tensor) -> Tensor:
    counts = torch.arange(1, sums.shape[1] + 1)
    return sums.gather(1, _first(torch.logical_or(sums >= top_p, counts >= top_k)))


def draw_sorted(sums: Tensor, tokens: Tensor, mass: Tensor, draws: Tensor) -> Tensor:
    return tokens.gather(1, _first(draws < sums / mass))


def draw_unsorted(probabilities: Tensor, draws: Tensor) -> Tensor:
    return _first(torch.logical_and(probabilities > 0, probabilities.cumsum(-1) >= draws - 1e-6))


def renormalise_top_p(
    probabilities: Tensor, ordered: Tensor, top_p: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Keeps all that tie with the last token needed. Also returns the pivot and the mass kept."""
    keeps_all = 1 - top_p <= 2e-7
    pivot = torch.where(keeps_all, 0.0, ordered.gather(1, _first(ordered.cumsum(-1) >= top_p)))
    kept = torch.where(probabilities >= pivot, probabilities, 0.0)
    mass = torch.where(keeps_all, 1.0, kept.sum(-1, keepdim=True))
    return kept / mass, pivot, mass


def take_probabilities(
    probabilities: Tensor, tokens: Tensor, rows: Tensor, sampled: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Of the sampled tokens; and the tokens and probabilities at offsets row * size + rank."""
    top = tokens.flatten()[offsets]
    return probabilities[rows, sampled], top, probabilities[offsets // tokens.shape[1], top]


def move_rows(source: Tensor, taken: Tensor, target: Tensor, placed: Tensor) -> Tensor:
    return target.index_put((placed,), source[taken])


def verify_drafts(
    model: Tensor, draft: Tensor, tokens: Tensor, draws: Tensor, links: Tensor, parent: Tensor
) -> tuple[Tensor, Tensor]:
    """Walk trees of equal size from the roots in `parent`, rejecting or accepting each child.

    `links` are each node's first child and next sibling, or -1. Returns the last nodes accepted,
    and the model's probabilities without what rejected drafts took.
    """
    first_child, next_sibling = links
    child = first_child[parent]
    for _ in range(len(tokens) // len(parent) - 1):
        node, goes_on = child.clamp(min=0), child >= 0
        p, q, token = model[parent], draft[node], tokens[node][:, None]
        rest = (p - q).clamp(min=0)
        total = rest.sum(-1, keepdim=True)
        is_unlikely = p.gather(1, token) < draws[node][:, None] * q.gather(1, token)
        rejects = torch.logical_and(goes_on[:, None], torch.logical_and(is_unlikely, total >= 1e-7))
        model = model.index_put((parent,), torch.where(rejects, rest / total, p))
        stays = rejects.squeeze(1)
        parent = torch.where(torch.logical_and(goes_on, ~stays), node, parent)
        child = torch.where(goes_on, torch.where(stays, next_sibling[node], first_child[node]), -1)
    return parent, model


def sample(
    logits: Tensor, words: Tensor, temperature: Tensor, top_p: Tensor, draws: Tensor
) -> tuple[Tensor, Tensor]:
    """A token for each row, and the probabilities."""
    masked = apply_bitmask(logits, torch.arange(len(words)), words)
    probabilities = chunked_softmax(masked, temperature)
    _, tokens, sums = rank(probabilities)
    mass = top_p_mass(sums, top_p, torch.full_like(top_p, logits.shape[1]))
    return draw_sorted(sums, tokens, mass, draws), probabilities
