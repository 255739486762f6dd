"""The tensors of a row. Its function asks for them by the names of its parameters."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from runparity import Rng

# Equal sizes let a wrong axis compile. Unequal ones show other faults.
EQUAL = dict.fromkeys("NCHW", 4)
UNEQUAL = {"N": 2, "C": 6, "H": 5, "W": 8}


@dataclass(frozen=True)
class Operand:
    """`axes` has a letter or a digit for each. A small letter stands for half the size."""

    role: Literal["input", "parameter", "buffer"]
    axes: str
    low: float
    high: float
    dtype: torch.dtype = torch.float32

    def draw(self, rng: Rng, sizes: dict[str, int]) -> Tensor:
        known = sizes | {letter.lower(): size // 2 for letter, size in sizes.items()}
        shape = [known.get(axis) or int(axis) for axis in self.axes]
        if self.dtype == torch.bool:
            return (rng.permutation(math.prod(shape)) % 2 == 0).reshape(shape)
        if self.dtype.is_floating_point:
            return rng.uniform(*shape, low=self.low, high=self.high, dtype=self.dtype)
        return rng.integers(*shape, low=int(self.low), high=int(self.high) + 1, dtype=self.dtype)


def given(
    axes: str, low: float = -3, high: float = 3, dtype: torch.dtype = torch.float32
) -> Operand:
    return Operand("input", axes, low, high, dtype)


def held(
    axes: str, low: float = -1, high: float = 1, dtype: torch.dtype = torch.float32
) -> Operand:
    return Operand("parameter", axes, low, high, dtype)


def gain(axes: str) -> Operand:
    """A constant that is safe to divide by."""
    return held(axes, 0.5, 2)


# What a name means unless the row says otherwise.
USUAL = {
    # Images, a signal and matrices.
    **dict.fromkeys("xyz", given("NCHW")),
    "s": given("NCW"),
    **dict.fromkeys("mn", given("HW")),
    # Kernels and a bias; a linear layer's matrix and bias.
    **dict.fromkeys("wv", held("CC33", -0.3, 0.3)),
    "b": held("C"),
    **dict.fromkeys("lk", held("WW")),
    "e": held("W"),
    # A constant for each channel, and batch norm's gain, mean and variance.
    **dict.fromkeys("cd", gain("1C11")),
    "g": gain("C"),
    "mean": held("C"),
    "var": gain("C"),
    # State.
    **dict.fromkeys("pq", Operand("buffer", "HW", -1, 1)),
    "i": given("3", 0, 3, torch.int64),
    "mask": given("HW", dtype=torch.bool),
}
