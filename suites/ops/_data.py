"""Operands of operators that move or combine elements.

All elements of a vector share one scale, so that no sum overflows in one order and not in another.
NaN and infinity are sparse, so that most of the output stays finite.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ._operands import NON_FINITE, SCALED, Draw, Operand

_MASKS = ("all_true", "all_false", "one_true", "one_false")
_SPARSE = 96


class Data(Operand):
    """Bell-shaped floats, small integers or booleans. `also` asks for further vectors."""

    def __init__(
        self,
        *shape: int,
        mean: float = 0,
        std: float = 1,
        also: Sequence[str] = (),
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(*shape, dtype=dtype)
        self.mean, self.std, self.also = mean, std, also

    def variations(self, dtype: torch.dtype) -> Sequence[str]:
        if dtype == torch.bool:
            return _MASKS
        if dtype.is_floating_point:
            return (*SCALED, "ties", *NON_FINITE, *self.also)
        return ("huge", "ties", *(["negative"] if dtype.is_signed else []))

    def values(self, draw: Draw) -> Tensor:
        if draw.dtype == torch.bool:
            return self._booleans(draw)
        if draw.vector == "ties":
            return draw.rng.integers(self.count, low=-2 if draw.dtype.is_signed else 0, high=3)
        return self._floats(draw) if draw.dtype.is_floating_point else self._integers(draw)

    def _booleans(self, draw: Draw) -> Tensor:
        if draw.vector == "ordinary":
            return draw.rng.booleans(self.count)
        values = torch.full((self.count,), draw.vector in ("all_true", "one_false"))
        values[-1] = draw.vector.endswith("true")
        return values

    def _integers(self, draw: Draw) -> Tensor:
        # Past float64's exact integers, yet hundreds of them sum within int64.
        top = min(torch.iinfo(draw.dtype).max, 2**54)
        ranges = {"huge": (top // 2, top + 1), "negative": (-9, 0)}
        low, high = ranges.get(draw.vector, (-9 if draw.dtype.is_signed else 0, 10))
        return draw.rng.integers(self.count, low=low, high=high)

    def _floats(self, draw: Draw) -> Tensor:
        values = draw.rng.normal(self.count, mean=self.mean, std=self.std, dtype=torch.float64)
        match draw.vector:
            case "negative" | "positive":
                return (values.abs() + 0.5) * (-1 if draw.vector == "negative" else 1)
            case "constant" | "zeros":
                return torch.full_like(values, draw.vector == "constant")
            case "offset":
                return values + (32 if draw.dtype.itemsize == 2 else 1024)
            case "masked":
                values[draw.rng.booleans(self.count, share=0.6)] = -math.inf
                values[: self.shape[-1]] = -math.inf
                return values
        if draw.vector in NON_FINITE:
            # The first and last elements are where a running maximum or a loop's tail goes wrong.
            inner = draw.rng.permutation(self.count)[: min(self.count // _SPARSE, 3)]
            places = torch.cat([torch.tensor([0]), inner, torch.tensor([self.count - 1])])
            values[places[::2]] = math.nan if draw.vector == "nan" else math.inf
            values[places[1::2]] = math.nan if draw.vector == "nan" else -math.inf
        return values * _scale(draw)


class Mask(Data):
    def __init__(self, *shape: int) -> None:
        super().__init__(*shape, dtype=torch.bool)


class Distinct(Operand):
    """No two elements are equal, so that PyTorch promises the indices of an ordering."""

    def variations(self, dtype: torch.dtype) -> Sequence[str]:
        return (*SCALED, "negative", *NON_FINITE) if dtype.is_floating_point else ("huge",)

    def values(self, draw: Draw) -> Tensor:
        ranks = draw.rng.permutation(self.count)
        if not draw.dtype.is_floating_point:
            return torch.iinfo(draw.dtype).max - ranks if draw.vector == "huge" else ranks - 9
        shift = self.count if draw.vector == "negative" else self.count // 2
        values = (ranks - shift).double() / 16 * _scale(draw)
        if draw.vector == "nan":
            values[self.count // 2] = math.nan
        elif draw.vector == "infinity":
            values[0], values[-1] = -math.inf, math.inf
        return values


def _scale(draw: Draw) -> float:
    """Tiny variances lie below the usual epsilons. Huge squares overflow float16 only."""
    half = draw.dtype == torch.float16
    exponents = {"tiny": -10, "minute": -12 if half else -44, "huge": 8 if half else 32}
    return math.ldexp(1, exponents.get(draw.vector, 0))
