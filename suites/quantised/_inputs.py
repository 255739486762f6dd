"""Inputs whose calibrated grid is known, so that vectors can aim at its ties and ends."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from runparity import Rng, Vector

_LOWEST, _HIGHEST = -128, 127


class Activation:
    """A float input that affine int8 calibration gives exactly this step and zero point."""

    def __init__(self, *shape: int, zero_point: int = -19, step: float = 2**-5) -> None:
        self.shape = shape
        self.step = step
        self.low, self.high = (_LOWEST - zero_point) * step, (_HIGHEST - zero_point) * step

    def draw(self, rng: Rng, vector: str) -> Tensor:
        x = rng.uniform(*self.shape, low=self.low, high=self.high)
        match vector:
            case "positive":
                return x.abs()
            case "negative":
                return -x.abs()
            case "below_a_step":
                return x / 256
            case "saturating":
                return x * 8
            case "zeros":
                return torch.zeros_like(x)
            case "ends":
                return torch.where(rng.booleans(*self.shape), self.low, self.high)
            case "ties":
                x = ((x / self.step).floor() + 0.5) * self.step
        # With both ends in every row, a dynamic quantiser finds the same grid, by token too.
        x[..., 0], x[..., -1] = self.low, self.high
        return x


@dataclass(frozen=True)
class Tokens:
    """Indices into a table, with its first and last row."""

    length: int
    vocabulary: int

    def draw(self, rng: Rng, vector: str) -> Tensor:
        if vector == "ends":
            return rng.booleans(1, self.length).long() * (self.vocabulary - 1)
        return rng.integers(1, self.length, high=self.vocabulary)


Input = Activation | Tokens


def draw(inputs: Sequence[Input], rng: Rng, vector: str = "ordinary") -> tuple[Tensor, ...]:
    return tuple(each.draw(rng, vector) for each in inputs)


def vectors(inputs: Sequence[Input], rng: Rng) -> list[Vector]:
    """None of them is the calibration data, so even `ordinary` may saturate an output."""
    common = [
        Vector("ordinary", draw(inputs, rng)),
        Vector("ends", draw(inputs, rng, "ends"), category="boundary"),
    ]
    if all(isinstance(each, Tokens) for each in inputs):
        return common
    return [
        *common,
        Vector("positive", draw(inputs, rng, "positive")),
        Vector("negative", draw(inputs, rng, "negative")),
        Vector("below_a_step", draw(inputs, rng, "below_a_step"), category="tiny"),
        Vector("saturating", draw(inputs, rng, "saturating"), category="huge"),
        Vector("ties", draw(inputs, rng, "ties"), category="boundary"),
        Vector("zeros", draw(inputs, rng, "zeros"), category="boundary"),
    ]
