"""Descriptions of a row's tensors. Each knows which vectors it has values for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from runparity import Rng

CATEGORY_OF: dict[str, Literal["ordinary", "tiny", "huge", "boundary", "special"]] = {
    "ordinary": "ordinary",
    "negative": "ordinary",
    "positive": "ordinary",
    "tiny": "tiny",
    "minute": "tiny",
    "subnormal": "tiny",
    "large": "huge",
    "huge": "huge",
    "offset": "huge",
    "limits": "huge",
    "ties": "boundary",
    "edges": "boundary",
    "constant": "boundary",
    "zeros": "boundary",
    "all_true": "boundary",
    "all_false": "boundary",
    "one_true": "boundary",
    "one_false": "boundary",
    "signed_zeros": "special",
    "outside": "special",
    "masked": "special",
    "infinity": "special",
    "nan": "special",
}
NON_FINITE = ("infinity", "nan")
SCALED = ("tiny", "huge")


@dataclass(frozen=True)
class Draw:
    """A request for one tensor. `place` counts the earlier operands that vary in this vector."""

    rng: Rng
    vector: str
    dtype: torch.dtype
    place: int


class Operand:
    """A tensor argument. Without a `dtype` of its own it takes the row's."""

    def __init__(self, *shape: int, dtype: torch.dtype | None = None) -> None:
        self.shape = shape
        self.count = math.prod(shape)
        self.dtype = dtype

    def vectors(self, dtype: torch.dtype) -> Sequence[str]:
        return ("ordinary", *(self.variations(self.dtype or dtype) if self.count else ()))

    def tensor(self, draw: Draw) -> Tensor:
        draw = replace(draw, dtype=self.dtype or draw.dtype)
        values = self.values(draw).to(draw.dtype).reshape(self.shape)
        if draw.vector == "nan" and values.is_floating_point():
            # The bits that a cast gives to NaN depend on the CPU.
            values[values.isnan()] = math.nan
        return values

    def variations(self, dtype: torch.dtype) -> Sequence[str]:
        """The vectors, beside "ordinary", in which this operand has values of a special kind."""
        return ()

    def values(self, draw: Draw) -> Tensor:
        raise NotImplementedError


class Uniform(Operand):
    """Evenly spread values in every vector: the partner of an operand that varies."""

    def __init__(
        self, *shape: int, low: float = -1, high: float = 1, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__(*shape, dtype=dtype)
        self.low, self.high = low, high

    def values(self, draw: Draw) -> Tensor:
        if draw.dtype.is_floating_point:
            return draw.rng.uniform(self.count, low=self.low, high=self.high, dtype=draw.dtype)
        return draw.rng.integers(self.count, low=int(self.low), high=int(self.high) + 1)


class Weight(Uniform):
    """A parameter of the module, which toolchains see as a constant."""


class Given(Operand):
    """Literal values, and under a vector's name those that take their place."""

    def __init__(self, ordinary: Any, dtype: torch.dtype | None = None, **others: Any) -> None:
        self.literals = {"ordinary": ordinary, **others}
        shape = []
        while isinstance(ordinary, list):
            shape.append(len(ordinary))
            ordinary = ordinary[0]
        super().__init__(*shape, dtype=dtype)

    def variations(self, dtype: torch.dtype) -> Sequence[str]:
        return list(self.literals)[1:]

    def values(self, draw: Draw) -> Tensor:
        return torch.tensor(self.literals[draw.vector], dtype=draw.dtype)


class Index(Operand):
    """Indices from `low` up to, but without, `high`. In "edges" only the ends and zero occur."""

    def __init__(
        self, *shape: int, high: int, low: int = 0, dtype: torch.dtype = torch.int64
    ) -> None:
        super().__init__(*shape, dtype=dtype)
        self.low, self.high = low, high

    def variations(self, dtype: torch.dtype) -> Sequence[str]:
        return ("edges",)

    def values(self, draw: Draw) -> Tensor:
        if draw.vector == "edges":
            ends = torch.tensor([self.low, self.high - 1, max(self.low, -1), max(self.low, 0)])
            return ends[draw.rng.permutation(self.count) % len(ends)]
        return draw.rng.integers(self.count, low=self.low, high=self.high)


class Slots(Operand):
    """Indices below `high` that never repeat along `dim`, as plain scatters require.

    With `negative`, every other one counts from the end.
    """

    def __init__(self, *shape: int, high: int, dim: int = -1, negative: bool = False) -> None:
        super().__init__(*shape, dtype=torch.int64)
        self.high, self.dim, self.negative = high, dim, negative

    def values(self, draw: Draw) -> Tensor:
        others = list(self.shape)
        length = others.pop(self.dim)
        lines = [draw.rng.permutation(self.high)[:length] for _ in range(math.prod(others))]
        slots = torch.stack(lines)
        if self.negative:
            slots[:, ::2] -= self.high
        return slots.reshape(*others, length).movedim(-1, self.dim).flatten()


class ChannelsLast(Operand):
    """Another operand, in the channels_last memory format."""

    def __init__(self, operand: Operand) -> None:
        super().__init__(*operand.shape, dtype=operand.dtype)
        self.operand = operand

    def variations(self, dtype: torch.dtype) -> Sequence[str]:
        return self.operand.variations(dtype)

    def tensor(self, draw: Draw) -> Tensor:
        return self.operand.tensor(draw).contiguous(memory_format=torch.channels_last)
