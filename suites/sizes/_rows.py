"""Turns a function and some shapes into a case."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from runparity import Case, Rng, Tolerance, Vector, case

# A shape stands for normal numbers in the row's dtype.
Draw = Sequence[int] | Callable[[Rng, torch.dtype], Tensor]


def indices(*shape: int, below: int) -> Draw:
    return lambda rng, _: rng.integers(*shape, high=below)


def shuffled(size: int) -> Draw:
    return lambda rng, _: rng.permutation(size)


def between(low: float, high: float, *shape: int) -> Draw:
    return lambda rng, dtype: rng.uniform(*shape, low=low, high=high).to(dtype)


class Each(nn.Module):
    """Calls the function on each group of inputs, and then of its weights."""

    def __init__(
        self, function: Callable[..., Any], count: int, weights: Sequence[Sequence[Tensor]]
    ) -> None:
        super().__init__()
        self.function, self.count = function, count
        self.weights = nn.ModuleList(
            nn.ParameterList(nn.Parameter(weight, False) for weight in own) for own in weights
        )

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        results = []
        for place, weights in enumerate(self.weights):
            own = inputs[place * self.count :][: self.count]
            results.append(self.function(*own, *weights))  # type: ignore[misc]
        return results


@dataclass(frozen=True)
class Family:
    """Declares rows that share a tag."""

    tag: str

    def __call__(
        self,
        name: str,
        function: Callable[..., Any],
        *groups: Sequence[Draw],
        weights: int = 0,
        on: Sequence[str] = ("float32",),
        tolerance: Tolerance | None = None,
    ) -> None:
        """Each group has the arguments of one call, of which the last so many are `weights`."""

        @case(name=name, dtypes=on, tags=[self.tag])
        def build(dtype: torch.dtype) -> Case:
            rng, count = Rng(zlib.crc32(name.encode())), len(groups[0]) - weights
            drawn = [[_drawn(each, rng, dtype) for each in group] for group in groups]
            module = Each(function, count, [group[count:] for group in drawn])
            inputs = tuple(tensor for group in drawn for tensor in group[:count])
            return Case(module.eval(), [Vector("ordinary", inputs)], tolerance=tolerance)


def _drawn(draw: Draw, rng: Rng, dtype: torch.dtype) -> Tensor:
    if callable(draw):
        return draw(rng, dtype)
    if dtype.is_floating_point:
        return rng.normal(*draw, dtype=dtype)
    return rng.integers(*draw, low=-100, high=100, dtype=dtype)
