"""A value near a step has a few right outcomes, and nothing between them is right."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from runparity._judge.error_model.calls import Call
from runparity._judge.error_model.estimates import MOST_OUTCOMES, Estimate, History, distance
from runparity._judge.error_model.formats import is_inexact

# Each element of their result depends on one index.
_LOOKUPS = ("gather", "index", "_unsafe_index", "index_select", "take", "embedding")


def between(value: Tensor, low: Tensor, high: Tensor, history: History) -> Estimate:
    """The result of a step, given its results at the two ends of its operand's interval."""
    slack = torch.maximum(distance(low, value), distance(high, value))
    if not slack.any():
        return Estimate(value)
    # If the interval spans several edges, every level within it may be right.
    has_two = (low == value) ^ (high == value)
    other = torch.where(has_two, torch.where(low == value, high, low), value)
    wide = slack.masked_fill(has_two, 0.0)
    outcomes = tuple(Estimate(side, slack=wide if wide.any() else None) for side in (value, other))
    return Estimate(value, slack=slack, history=history, outcomes=outcomes * bool(has_two.any()))


def carried(
    call: Call,
    estimates: Sequence[Estimate | None],
    only_copies: bool,
    estimate_of: Callable[[Call], Sequence[Estimate | None]],
) -> Sequence[Estimate | None]:
    """A call's estimates, with the outcomes that its operands' lead to."""
    estimate = estimates[0] if len(estimates) == 1 else None
    if not (estimate and call.undecided and _keeps_elements_apart(call, only_copies)):
        return estimates
    if not is_inexact(estimate.value.dtype) and any(x.rivals for x in call.undecided.values()):
        estimate = replace(estimate, rivals=call.rival_results)
    split = {key: operand.outcomes for key, operand in call.undecided.items() if operand.outcomes}
    if not split:
        return [estimate]
    outcomes: list[Estimate] = []
    for chosen in _choices(list(split.values()), only_copies and call.name not in _LOOKUPS):
        settled = call.settled(dict(zip(split, chosen, strict=True)))
        found = next(iter(estimate_of(settled)), None) or _unrounded(settled)
        if call.results[0].is_floating_point():
            found = found.confined(call.form)
        outcomes += found.outcomes or [found]
    return [replace(estimate, outcomes=tuple(outcomes) if len(outcomes) <= MOST_OUTCOMES else ())]


def _keeps_elements_apart(call: Call, only_copies: bool) -> bool:
    if call.results[0].is_complex():
        return False
    if only_copies:
        # An uncertain index of a scatter moves elements far from its own place.
        is_whole = call.name in _LOOKUPS or call.name == "_to_copy"
        tensors = [operand.value for operand in call.undecided.values()]
        is_data = not is_inexact(call.results[0].dtype) and "index" not in str(
            call.arguments.keys()
        )
        return is_whole or is_data or all(is_inexact(tensor.dtype) for tensor in tensors)
    is_quantisation = "quantize_per" in call.name
    return torch.Tag.pointwise in call.operator.tags or is_quantisation


def _choices(sets: Sequence[Sequence[Estimate]], are_apart: bool) -> Iterator[Sequence[Estimate]]:
    """Operands that are only laid side by side need not be tried in every combination."""
    if are_apart:
        for number in range(max(map(len, sets))):
            yield [own[min(number, len(own) - 1)] for own in sets]
    elif math.prod(map(len, sets)) <= MOST_OUTCOMES:
        yield from itertools.product(*sets)


def _unrounded(call: Call) -> Estimate:
    """Rules leave an exact result to PyTorch, which computed only its own outcome."""
    value, dtype = call.run()[0], call.results[0].dtype
    return Estimate(value.to(dtype).double() if dtype.is_floating_point else value)
