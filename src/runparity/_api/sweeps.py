"""Inputs for an elementwise function, in numbers that prove what vectors only sample."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from runparity._api.cases import Category, Vector, VectorSource
from runparity._base.errors import UsageError

Block = Tensor | Sequence[Tensor] | Vector

# An input goes by its least ordinary operand, which is the last of these that applies.
_CLASSES: dict[str, Category] = {
    "ordinary": "ordinary",
    "tiny": "tiny",
    "huge": "huge",
    "zeros": "boundary",
    "subnormal": "tiny",
    "outside": "special",
    "infinity": "special",
    "nan": "special",
}
_RANK = {name: rank for rank, name in enumerate(_CLASSES)}
_LEAST_ORDINARY, _MOST_ORDINARY = 2.0**-6, 16.0


@dataclass
class Sweep(VectorSource):
    """In place of a case's vectors: every value of a dtype, or the blocks that a function yields.

    A block is a flat tensor, or one for each operand, and no input may come twice. The program is
    compiled for `width` elements. `possible` counts the inputs that exist, if the dtypes have more.
    `domain` bounds the first operand where the function is defined. `in_float64` and `in_mpmath`
    give the true result. Cases with the same `part_of` are reported as one.
    """

    inputs: torch.dtype | Callable[[], Iterable[Block]]
    _: KW_ONLY
    width: int = 2**14
    possible: int | None = None
    domain: tuple[float, float] = (-math.inf, math.inf)
    in_float64: Callable[..., Tensor] | None = None
    in_mpmath: Callable[..., Any] | None = None
    part_of: str = ""

    def __post_init__(self) -> None:
        if isinstance(self.inputs, torch.dtype) and self.inputs.itemsize > 2:
            raise UsageError(
                f"{self.inputs} has too many values for one block. Give Sweep a function that "
                "yields tensors."
            )
        if not (isinstance(self.inputs, torch.dtype) or callable(self.inputs)):
            raise UsageError("a Sweep takes a dtype, or a function that yields tensors of inputs.")
        if not isinstance(self.width, int) or self.width < 1:
            raise UsageError(f"a Sweep's width is {self.width!r}. Give a whole number from 1 up.")

    @staticmethod
    def every(dtype: torch.dtype) -> Tensor:
        """All the values of a dtype of up to 16 bits."""
        if dtype == torch.bool:
            return torch.tensor([False, True])
        bits = torch.uint8 if dtype.itemsize == 1 else torch.int16
        return torch.arange(2 ** (8 * dtype.itemsize)).to(bits).view(dtype)

    def __iter__(self) -> Iterator[Vector]:
        """A vector for each class of value in each block, so their names repeat."""
        given = self.inputs
        for block in [self.every(given)] if isinstance(given, torch.dtype) else given():
            yield from [block] if isinstance(block, Vector) else self._by_class(_operands(block))

    @functools.cached_property
    def example(self) -> Vector:  # type: ignore[override]
        if (first := next(iter(self), None)) is None:
            raise UsageError("the sweep has no inputs. Its function must yield a tensor.")
        operands = _operands(first.calls[0])
        places = torch.arange(self.width) * len(operands[0]) // self.width
        return Vector(first.name, tuple(t[places] for t in operands), category=first.category)

    @property
    def size_of_domain(self) -> int:
        dtypes = (tensor.dtype for tensor in self.example.calls[0])
        sizes = (2 if dtype == torch.bool else 2 ** (8 * dtype.itemsize) for dtype in dtypes)
        return self.possible or math.prod(sizes)

    def _by_class(self, operands: tuple[Tensor, ...]) -> Iterator[Vector]:
        ranks = functools.reduce(np.maximum, map(_ranks_by_size, operands))
        first, (low, high) = operands[0].float().numpy(), self.domain
        np.maximum(ranks, _RANK["outside"], out=ranks, where=(first < low) | (first > high))
        for name, category in _CLASSES.items():
            if (is_chosen := ranks == _RANK[name]).any():
                yield Vector(name, _chosen(operands, is_chosen), category=category)


def _operands(block: object) -> tuple[Tensor, ...]:
    operands = tuple(block) if isinstance(block, list | tuple) else (block,)
    shapes = {tuple(t.shape) if isinstance(t, Tensor) else () for t in operands}
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        raise UsageError("a sweep's block is a flat tensor, or a tuple of them of one length.")
    if any(t.dtype.itemsize > 4 for t in operands):
        raise UsageError("float64 is what a sweep measures with. Sweep a dtype of up to 32 bits.")
    return tuple(operand.detach() for operand in operands)


def _ranks_by_size(operand: Tensor) -> npt.NDArray[np.uint8]:
    size = np.abs(operand.float().numpy())
    tests = {"huge": size > _MOST_ORDINARY}
    if operand.is_floating_point():
        tests |= {
            "tiny": size < _LEAST_ORDINARY,
            "subnormal": size < torch.finfo(operand.dtype).tiny,
            "zeros": size == 0,
            "infinity": np.isinf(size),
            "nan": np.isnan(size),
        }
    ranks = np.zeros(size.shape, np.uint8)
    for name, holds in tests.items():
        ranks[holds] = _RANK[name]
    return ranks


def _chosen(operands: tuple[Tensor, ...], mask: npt.NDArray[np.bool_]) -> tuple[Tensor, ...]:
    if mask.all():
        return operands
    places = torch.from_numpy(np.flatnonzero(mask))
    return tuple(operand.index_select(0, places) for operand in operands)
