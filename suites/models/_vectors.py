"""Seeded weights and inputs, and short ways to name vectors."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from runparity import Previous, Rng, Vector

Calls = list[tuple[Tensor | Previous, ...]]
_ModuleT = TypeVar("_ModuleT", bound=nn.Module)


class Draw(Rng):
    """A generator for the tensors of one dtype. Calling it draws from a bell curve."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def __call__(self, *shape: int, mean: float = 0.0, std: float = 1.0) -> Tensor:
        return self.normal(*shape, mean=mean, std=std, dtype=self.dtype)

    def weights(self, module: _ModuleT) -> _ModuleT:
        return self.initialise(module.to(self.dtype))


def ordinary(name: str, *inputs: Tensor) -> Vector:
    return Vector(name, inputs)


def tiny(name: str, *inputs: Tensor) -> Vector:
    return Vector(name, inputs, category="tiny")


def huge(name: str, *inputs: Tensor) -> Vector:
    return Vector(name, inputs, category="huge")


def boundary(name: str, *inputs: Tensor) -> Vector:
    return Vector(name, inputs, category="boundary")


def special(name: str, *inputs: Tensor) -> Vector:
    return Vector(name, inputs, category="special")


def carried(
    steps: Iterable[Sequence[Tensor]], state: Sequence[Tensor], first_output: int = 1
) -> Calls:
    """Calls whose last inputs are `state` at first, and then the outputs from `first_output` on."""
    fed_back = [Previous(first_output + index) for index in range(len(state))]
    return [(*step, *(fed_back if index else state)) for index, step in enumerate(steps)]


def with_outliers(x: Tensor, size: float) -> Tensor:
    """One entry of each row is far larger than the rest, as in a trained residual stream."""
    return x.index_fill(-1, torch.tensor([3]), size)
