"""The orders in which a file may hold the elements of one of the model's tensors."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# The orders of more axes than this are too many to try.
_MOST_AXES = 5


class Layout(NamedTuple):
    """The file's elements, viewed with these sizes and then permuted, are in the model's order."""

    sizes: tuple[int, ...]
    order: tuple[int, ...]

    @property
    def is_plain(self) -> bool:
        return len(self.sizes) == 1

    def arranged(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        return tensor.reshape(self.sizes).permute(self.order).reshape(shape).contiguous()

    def as_in_file(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        return tensor.flatten()[self.places(torch.arange(tensor.numel()))].reshape(shape)

    def places(self, positions: Tensor) -> Tensor:
        """Where the model has the elements that the file has at these positions."""
        indices: list[Tensor] = []
        found = torch.zeros_like(positions)
        for size in reversed(self.sizes):
            indices.insert(0, positions % size)
            positions = positions // size
        for axis in self.order:
            found = found * self.sizes[axis] + indices[axis]
        return found


def squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


@functools.cache
def layouts_of(own: tuple[int, ...], theirs: tuple[int, ...]) -> list[Layout]:
    """Either side may have permuted its axes, and either may have merged some of them."""
    found = [Layout((math.prod(own),), (0,))]
    for order in _orders(len(own)):
        if _is_regrouped(sizes := tuple(own[axis] for axis in order), theirs):
            found.append(Layout(sizes, tuple(map(order.index, range(len(own))))))
    for order in _orders(len(theirs)):
        if _is_regrouped([theirs[axis] for axis in order], own):
            found.append(Layout(theirs, order))
    return list(dict.fromkeys(found))


def _orders(rank: int) -> list[tuple[int, ...]]:
    """All but the one that changes nothing."""
    return list(itertools.permutations(range(rank)))[1:] if rank <= _MOST_AXES else []


def _is_regrouped(one: Sequence[int], other: Sequence[int]) -> bool:
    first, second = (set(itertools.accumulate(sizes, operator.mul)) for sizes in (one, other))
    return first <= second or second <= first
