"""How a swept function's accuracy moved between two runs."""

import math
from collections.abc import Iterator

from runparity._api.records import Cell
from runparity._api.sweep_records import APART, SweepResult

# The largest error must move by this factor and by this many ULPs.
_FACTOR, _ULPS = 1.1, 0.1
# Of all inputs: so many more or fewer must be correctly rounded.
_SHARE = 0.001


def sweep_changes(old: Cell, new: Cell) -> Iterator[tuple[bool, str]]:
    """Whether each change is for the worse, and its words."""
    was, now = old.sweep, new.sweep
    if was is None or now is None or (was.inputs, was.possible) != (now.inputs, now.possible):
        return
    before, after = was.runtime, now.runtime
    if (is_worse := _errs_more(now, was)) or _errs_more(was, now):
        words = f"largest error {before.largest_in_words} -> {after.largest_in_words} ULPs"
        yield is_worse, f"{words}, now for {after.worst}"
    if abs(lost := before.histogram[0] - after.histogram[0]) > _SHARE * now.inputs:
        yield lost > 0, f"correctly rounded {before.share_in_words} -> {after.share_in_words}"
    if was.valid_bins != now.valid_bins:
        words = f"within its allowance: {was.valid_in_words} -> {now.valid_in_words}"
        yield now.valid_bins < was.valid_bins, words
    yield from _apart_changes(was, now)


def _errs_more(one: SweepResult, other: SweepResult) -> bool:
    """Whether its largest error is clearly the larger, in the other's unit."""
    more, less, worst = one.runtime.largest, other.runtime.largest, one.runtime.worst
    if more is None or less is None or worst is None:
        return False
    is_power_of_two = abs(math.frexp(worst.exact)[0]) == 0.5
    if is_power_of_two and one.khronos_ulps and not other.khronos_ulps:
        more /= 2
    return more > max(less * _FACTOR, less + _ULPS)


def _apart_changes(was: SweepResult, now: SweepResult) -> Iterator[tuple[bool, str]]:
    for name in APART:
        before, after = (getattr(side.runtime, name).inexact for side in (was, now))
        if max(before, after) > min(before, after) * _FACTOR:
            yield after > before, f"inexact {name} results {before:,} -> {after:,}"
