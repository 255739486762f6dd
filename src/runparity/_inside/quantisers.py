"""Where a file quantises values on its way through one stretch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from runparity._inside.file_tensors import (
    SAME_VALUE,
    FileTensor,
    FileTensors,
    Match,
    Range,
    between,
    distance,
    size_of,
)
from runparity._inside.stretch import Stretch
from runparity._inside.tape import run


def ranges_within(
    stretch: Stretch, match: Match, file: FileTensors, paired: Mapping[FileTensor, Any]
) -> tuple[dict[int, Range], bool]:
    """By step, and whether every quantised tensor on the way was placed."""
    ranges = {stretch.last.index: held} if (held := match.range) else {}
    inner = [] if match.tensor in paired else between(match.tensor, paired)
    are_all = True
    for tensor in filter(_is_requantised, inner):
        places = [*_places_of(stretch, tensor, file)] or [*_places_before(stretch, tensor, match)]
        if found := min(places, key=lambda place: place[:2], default=None):
            ranges[found[1]] = _within(found[2], ranges.get(found[1]))
        are_all &= bool(found)
    return ranges, are_all


def _places_before(
    stretch: Stretch, tensor: FileTensor, result: Match
) -> Iterator[tuple[float, int, Range]]:
    """A wrong product matches no value, but the steps after it lead from it to the result."""
    for step in stretch.steps[:-1]:
        is_alike = step.shape == result.shape and math.prod(tensor.shape) == step.shape.numel()
        if is_alike and step.role in ("product", "factor", "shift"):
            match = result._replace(tensor=tensor)
            later = [each for each in stretch.steps if each.index > step.index]
            values = run(later, {**stretch.values, step.index: match.load()})
            gap = result.distance_from(values[stretch.last.index])
            if gap < SAME_VALUE and (held := match.range):
                yield gap, step.index, held


def _places_of(
    stretch: Stretch, tensor: FileTensor, file: FileTensors
) -> Iterator[tuple[float, int, Range]]:
    """The values that the tensor may be. Only one that follows a product may be far from it."""
    first_anchor = min((step.index for step in stretch.anchors), default=stretch.last.index + 1)
    for index, value in stretch.values.items():
        if value.is_floating_point() and value.numel() == math.prod(tensor.shape):
            _, match = file.nearest(value, [tensor])[0]
            held, theirs = match.range, match.load()
            assert held is not None
            gap = distance(rounded := held.rounded(value), theirs)
            is_exact = index < first_anchor or index in stretch.copies
            if gap < SAME_VALUE and not (is_exact and size_of(rounded - theirs) > held.step.max()):
                yield gap, index, held


def _is_requantised(tensor: FileTensor) -> bool:
    """Not if it only moves the codes of the tensor before it."""
    if tensor.range is None or not tensor.is_finite:
        return False
    reads: Sequence[FileTensor] = tensor.reads
    while len(reads) == 1 and reads[0].path is None:
        reads = reads[0].reads
    before = [read.range for read in reads if read.range]
    return not (before and all(all(map(torch.equal, tensor.range, each)) for each in before))


def _within(one: Range, other: Range | None) -> Range:
    """Of a value that is quantised twice."""
    if other is None:
        return one
    return Range(
        one.step.maximum(other.step), one.low.maximum(other.low), one.high.minimum(other.high)
    )
