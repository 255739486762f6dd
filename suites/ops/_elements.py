"""Operands of elementwise operators, where every element is a test of its own."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ._operands import NON_FINITE, Draw, Operand

# 37 is no multiple of a vector width, and 185 elements hold every pair of 13 values.
SHAPE = (5, 37)

_ORDINARY = 4
_FLOAT_GRIDS: dict[str, list[float]] = {
    "ties": [0, 0.5, -0.5, 1, -1, 1.5, -1.5, 2, -2, 2.5, -2.5, 3, -3],
    "signed_zeros": [-0.0, 0.0, 1, -1, 2.5, -3],
    "infinity": [math.inf, -math.inf, 0, 1, -1, 0.5, -2.5, 3],
    "nan": [math.nan, 0, 1, -1, 0.5, -2.5, 3],
}
_INTEGER_TIES = [0, 1, -1, 2, -2, 3, -3, 4, -4, 6, -6, 7, -7]


class Each(Operand):
    """Values over the whole range of the dtype, within the domain from `low` to `high`.

    A `divisor` is zero only in the special vectors of floats. `room` keeps signed integers so
    small that their sum or product cannot overflow, which PyTorch leaves undefined.
    """

    def __init__(
        self,
        shape: tuple[int, ...] = SHAPE,
        *,
        low: float = -math.inf,
        high: float = math.inf,
        divisor: bool = False,
        room: Literal["sum", "product"] | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(*shape, dtype=dtype)
        self.low, self.high, self.divisor, self.room = low, high, divisor, room

    def variations(self, dtype: torch.dtype) -> Sequence[str]:
        if dtype == torch.bool:
            return ("ties",)
        if not dtype.is_floating_point:
            wide = self._integer_range(dtype)[1] > self._integer_range(torch.int32)[1]
            return ("ties", "huge", "limits", *(["large"] if wide else []))
        names = ["ties", "edges", "signed_zeros", *NON_FINITE, *self._octaves(dtype)]
        return [*names, "outside"] if math.isfinite(min(-self.low, self.high)) else names

    def values(self, draw: Draw) -> Tensor:
        if draw.dtype == torch.bool:
            if draw.vector == "ties":
                return self._combine([False, True], draw)
            return draw.rng.booleans(self.count)
        return self._floats(draw) if draw.dtype.is_floating_point else self._integers(draw)

    def _floats(self, draw: Draw) -> Tensor:
        if draw.vector == "ordinary":
            low, high = max(self.low, -_ORDINARY), min(self.high, max(self.low, 0) + _ORDINARY)
            return draw.rng.uniform(self.count, low=low, high=high, dtype=draw.dtype)
        if draw.vector in self._octaves(draw.dtype):
            return self._magnitudes(draw)
        if draw.vector == "outside":
            beyond = [edge + step for edge in (self.low, self.high) for step in (-2, -0.5, 0.5, 2)]
            return self._combine([value for value in beyond if math.isfinite(value)], draw)
        grid = _edges(draw.dtype) if draw.vector == "edges" else _FLOAT_GRIDS[draw.vector]
        grid = [v for v in grid if self.low <= v <= self.high or not math.isfinite(v)]
        if self.divisor and draw.vector == "ties":
            grid = [value for value in grid if value]
        return self._combine(grid, draw)

    def _octaves(self, dtype: torch.dtype) -> dict[str, tuple[int, int]]:
        """By vector, the exponents of two nearest to and farthest from the ordinary values."""
        info = torch.finfo(dtype)
        least, digits = math.frexp(info.tiny)[1] - 1, 1 - math.frexp(info.eps)[1]
        most = math.frexp(min(info.max, max(self.high, -self.low) / 2))[1] - 1
        octaves = {"large": (2, min(most, 9)), "huge": (10, most)}
        octaves = {name: (near, far) for name, (near, far) in octaves.items() if near <= far}
        if self.low <= 0:
            octaves |= {"tiny": (-4, least), "subnormal": (least - 1, least - digits)}
        return octaves

    def _magnitudes(self, draw: Draw) -> Tensor:
        near, far = self._octaves(draw.dtype)[draw.vector]
        # The square favours the near octaves, where formulas start to cancel or to overflow.
        spread = draw.rng.uniform(self.count, dtype=torch.float64).numpy()
        steps = (spread * spread * (abs(far - near) + 1)).astype(np.int32)
        exponents = near + steps * (1 if far > near else -1)
        exponents[-1] = far
        top = 2 - torch.finfo(draw.dtype).eps
        fractions = draw.rng.uniform(self.count, low=1, high=top, dtype=torch.float64).numpy()
        values = torch.from_numpy(np.ldexp(fractions, exponents))
        return torch.where(draw.rng.booleans(self.count) & (-values >= self.low), -values, values)

    def _integers(self, draw: Draw) -> Tensor:
        low, high = self._integer_range(torch.int32 if draw.vector == "large" else draw.dtype)
        if draw.vector in ("ties", "limits"):
            # Neighbours that float32 and float64 cannot tell apart.
            limits = [high, low, high - 1, low + 1, 0, 1, -1, 2**24, 2**24 + 1, 2**53, 2**53 + 1]
            grid = _INTEGER_TIES if draw.vector == "ties" else limits
            allowed = [v for v in grid if low <= v <= high and (v or not self.divisor)]
            return self._combine(allowed, draw)
        if draw.vector == "ordinary":
            low, high = max(low, -11), min(high, 11)
        values = draw.rng.integers(self.count, low=low, high=high + 1)
        if self.divisor:
            # Divisors of every size give quotients of every size.
            values >>= draw.rng.integers(self.count, high=high.bit_length() - 2)
            values[values == 0] = 1
        return values

    def _integer_range(self, dtype: torch.dtype) -> tuple[int, int]:
        info = torch.iinfo(dtype)
        low, high = info.min, info.max
        if self.room and dtype.is_signed:
            high = info.max // 8 if self.room == "sum" else math.isqrt(info.max)
            low = -high
        return int(max(low, self.low)), int(min(high, self.high))

    def _combine(self, grid: Sequence[float], draw: Draw) -> Tensor:
        """Lay a grid out so that it meets each value of the earlier operands, if there is space."""
        stride = len(grid) ** draw.place
        if draw.place and stride * len(grid) > self.count:
            picks = draw.rng.permutation(max(self.count, len(grid)))[: self.count]
        else:
            picks = torch.arange(self.count) // stride
        return torch.tensor(grid, dtype=draw.dtype)[picks % len(grid)]


def _edges(dtype: torch.dtype) -> list[float]:
    """Neighbours of 1 and of 1/2, the last odd integers and halves, and common thresholds."""
    eps = torch.finfo(dtype).eps
    mirrored = [1 - eps / 2, 0.5 - eps / 4, 1 / eps + 1]
    return [1, 1 + eps, *mirrored, *(-v for v in mirrored), 0.5 / eps + 0.5, 0.1, 6, 20, -1]


ANY = Each()
POSITIVE = Each(low=0)
SUMMAND = Each(room="sum")
FACTOR = Each(room="product")
DIVISOR = Each(divisor=True)
