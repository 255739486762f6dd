"""Which outputs depend on each operator of a graph, whatever the toolchain."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

Value = TypeVar("Value", bound=Hashable)


def dependent_outputs(
    steps: Sequence[tuple[Iterable[Value], Iterable[Value]]], outputs: Iterable[Value]
) -> list[list[int]]:
    """For each step, given in execution order as (reads, writes), list the outputs it feeds."""
    feeds: defaultdict[Value, set[int]] = defaultdict(set)
    for index, value in enumerate(outputs):
        feeds[value].add(index)
    found = []
    for reads, writes in reversed(steps):
        fed = {index for value in writes for index in feeds[value]}
        for value in reads:
            feeds[value] |= fed
        found.append(sorted(fed))
    return found[::-1]
