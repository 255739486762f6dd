"""Where a file quantises values on its way through one stretch."""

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
from runparity._inside.tape import MOVING

# Between a product and its result: the way back to floats, the bias, and a reshape on either side.
_MOST_BETWEEN = 4


def ranges_within(
    stretch: Stretch, match: Match, file: FileTensors, paired: Mapping[FileTensor, Any]
) -> tuple[dict[int, Range], bool]:
    """By step, and whether every quantised tensor on the way was placed."""
    ranges = {stretch.last.index: held} if (held := match.range) else {}
    inner = [] if match.tensor in paired else between(match.tensor, paired)
    strays = []
    for tensor in filter(_is_requantised, inner):
        found = min(_places_of(stretch, tensor, file), key=lambda place: place[:2], default=None)
        if found:
            ranges[found[1]] = _within(found[2], ranges.get(found[1]))
        else:
            strays.append(tensor)
    # A wrong product matches no value, but nothing else can lie between its input and its bias.
    working = [step for step in stretch.steps if step.role not in MOVING]
    if [step.role for step in working] == ["product", "shift"] and len(strays) == 1:
        stray, product = strays[0], working[0]
        is_next = len(between(match.tensor, {**paired, stray: None})) <= _MOST_BETWEEN
        if (
            is_next
            and stray.range
            and stray.range.step.numel() == 1
            and product.index not in ranges
        ):
            return {**ranges, product.index: stray.range}, True
    return ranges, not strays


def _places_of(
    stretch: Stretch, tensor: FileTensor, file: FileTensors
) -> Iterator[tuple[float, int, Range]]:
    """The values that the tensor may be. Only one that follows a product may be far from it."""
    first_anchor = min((step.index for step in stretch.anchors), default=stretch.last.index + 1)
    for index, value in stretch.values.items():
        if value.is_floating_point() and tensor in file.of_size(value.numel()):
            _, match = file.nearest(value, [tensor])[0]
            held, theirs = match.range, match.load()
            assert held is not None
            gap = distance(rounded := held.rounded(value), theirs)
            is_exact = index < first_anchor or index in stretch.copies
            if gap < SAME_VALUE and not (is_exact and size_of(rounded - theirs) > held.step.max()):
                yield gap, index, held


def _is_requantised(tensor: FileTensor) -> bool:
    """Not if it only moves the codes of the tensor before it."""
    if tensor.range is None:
        return False
    reads: Sequence[FileTensor] = tensor.reads
    while len(reads) == 1 and reads[0].path is None:
        reads = reads[0].reads
    before = (read.range for read in reads if read.range)
    return not any(all(map(torch.equal, tensor.range, each)) for each in before)


def _within(one: Range, other: Range | None) -> Range:
    """Of a value that is quantised twice."""
    if other is None:
        return one
    return Range(
        one.step.maximum(other.step), one.low.maximum(other.low), one.high.minimum(other.high)
    )
