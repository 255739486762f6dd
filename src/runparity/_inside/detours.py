"""Steps that only the file has, between a paired tensor and the layer that reads it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from torch import Tensor

from runparity._inside.file_tensors import (
    FileTensor,
    FileTensors,
    Match,
    between,
    distance,
    size_of,
)
from runparity._inside.judging import LEFT, NEGLIGIBLE, Finding
from runparity._inside.layouts import layouts_of, squeezed
from runparity._inside.stretch import Stretch
from runparity._inside.tape import MOVING, Step, run

# The orders of three axes, which cover channels first and last.
_LAYOUTS = 6
_REORDERS = "reorders {}"


class Detour(NamedTuple):
    """The file makes `match` of the stretch's given value at `source`, and goes on from that.

    It `is_result` of the earlier layer if it keeps each element in its place, and nothing else in
    the file reads the value as it was. Otherwise it belongs to the `reader`.
    """

    source: int
    match: Match
    reader: Step
    is_result: bool
    # What it does, with a place for "its input" or "its result".
    words: str


def detour_in(
    stretch: Stretch, found: Finding, file: FileTensors, paired: Mapping[FileTensor, Any]
) -> Detour | None:
    """One that explains most of what is amiss."""
    least, best = LEFT * size_of(found.actual - found.expected), None
    for source, match in _candidates(stretch, _on_the_way(stretch, found, file, paired)):
        answer = run(stretch.steps, {**stretch.given, source: match.load()})[stretch.last.index]
        held = found.match.range
        left = size_of(found.actual - (held.clipped(answer) if held else answer))
        if left < least and _is_changed(stretch.given[source], match):
            # A later tensor must do clearly better, or it is only a copy.
            least, best = left / 2, (source, match)
    if best is None:
        return None
    source, match = best
    start = stretch.pins[source].tensor if source in stretch.pins else None
    way = [start, *between(match.tensor, paired)] if start else []
    readers = {reader for tensor in way for reader in tensor.readers}
    words = _words(stretch.given[source], match)
    is_result = bool(way) and readers <= {*way, match.tensor} and words != _REORDERS
    return Detour(source, match, _reader(stretch, source), is_result, words)


def _reader(stretch: Stretch, source: int) -> Step:
    copies = {source}
    for step in stretch.steps:
        if copies.intersection(step.reads):
            if step.role not in MOVING:
                return step
            copies.add(step.index)
    return stretch.last


def _on_the_way(
    stretch: Stretch, found: Finding, file: FileTensors, paired: Mapping[FileTensor, Any]
) -> list[FileTensor]:
    if stretch.last.role != "output":
        return between(found.match.tensor, paired)
    # An output is kept apart from the file's tensors, and may itself be the changed value.
    near = file.nearest(found.actual, file.of_size(found.actual.numel()))
    ends = [match.tensor for gap, match in near[:1] if gap <= NEGLIGIBLE]
    return [each for end in ends if end not in paired for each in (*between(end, paired), end)]


def _candidates(stretch: Stretch, tensors: list[FileTensor]) -> Iterator[tuple[int, Match]]:
    for tensor in (each for each in tensors if each.path and each.is_finite):
        for source, value in stretch.given.items():
            pin = stretch.pins.get(source)
            start = pin.match if pin else None
            is_alike = value.is_floating_point() and value.numel() == math.prod(tensor.shape)
            if not is_alike or (start and not tensor.follows(start.tensor)):
                continue
            if start and start.tensor.shape == tensor.shape:
                yield source, start._replace(tensor=tensor)
            else:
                layouts = layouts_of(squeezed(value.shape), squeezed(tensor.shape))
                yield from ((source, Match(tensor, one, value.shape)) for one in layouts[:_LAYOUTS])


def _is_changed(before: Tensor, match: Match) -> bool:
    """By more than quantising it would."""
    if held := match.range:
        return size_of(held.rounded(before) - match.load()) > float(held.step.max())
    return distance(before, match.load()) > NEGLIGIBLE


def _words(before: Tensor, match: Match) -> str:
    after, held = match.load(), match.range
    ordered = (each.flatten().sort().values for each in (before, after))
    # Any change to a few elements leaves most of the sorted ones near, so this must be exact.
    exact = float(held.step.max()) if held else NEGLIGIBLE * size_of(before)
    (low, high), shift = map(float, after.aminmax()), float((after - before).mean())
    factor = float((before * after).sum() / before.square().sum().clamp(min=1e-30))
    answers = {
        f"clamps {{}} between {low:.3g} and {high:.3g}": before.clamp(low, high),
        f"adds {shift:.3g} to {{}}": before + shift,
        f"scales {{}} by {factor:.4g}": before * factor,
        "sets part of {} to zero": before * (after != 0),
    }
    enough = LEFT * size_of(before - after)
    fitting = (words for words, answer in answers.items() if size_of(answer - after) < enough)
    is_reordered = size_of(next(ordered) - next(ordered)) <= exact
    return next(fitting, _REORDERS if is_reordered else "changes {}")
