"""One call of an operator, as the rules of error see it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from runparity._judge.error_model.estimates import Estimate, Ranking, distance
from runparity._judge.error_model.formats import Format, is_inexact, widened

# On each side. Every rival costs a run of the operator, and a masked vocabulary ties by thousands.
_MOST_RIVALS = 64


class Refusal(Exception):
    """PyTorch raised on the arguments that a rule gave an operator."""


class NoFloat64Form(Exception):
    """A part of the program cannot be repeated in float64. Any other error here is our own."""


@dataclass
class Call:
    """`arguments` are by name, with an Estimate for each tensor. `results` are PyTorch's."""

    operator: Any
    name: str
    arguments: dict[str, Any]
    results: Sequence[Tensor]
    form: Format

    def __getitem__(self, name: str) -> Any:
        return self.arguments.get(name)

    @property
    def operands(self) -> list[Estimate]:
        return list(_estimates(self.arguments.values()))

    @property
    def is_certain(self) -> bool:
        return all(operand.is_certain for operand in self.operands)

    def with_arguments(self, /, **arguments: Any) -> Call:
        return replace(self, arguments={**self.arguments, **arguments})

    def with_stored_scalars(self, dtype: torch.dtype) -> Call:
        """Round the constants as PyTorch does before it compares or stores them."""
        if not dtype.is_floating_point:
            return self
        numbers = {k: v for k, v in self.arguments.items() if isinstance(v, float)}
        return self.with_arguments(**{k: stored_as(v, dtype) for k, v in numbers.items()})

    def run(self, pick: Callable[[Estimate], Tensor] = lambda x: x.value) -> list[Tensor]:
        """Evaluate in float64, on the tensor that `pick` gives for each operand."""
        arguments = {name: _resolved(value, pick) for name, value in self.arguments.items()}
        try:
            return tensors_of(self.operator(**arguments))
        except Exception as error:
            raise Refusal(f"{self.operator}: {error}") from error

    def has_float64_form(self) -> bool:
        """Whether the operator takes float64, and gives results of PyTorch's shapes."""
        try:
            values = self.run()
        except Refusal:
            return False
        return [value.shape for value in values] == [result.shape for result in self.results]

    def run_with(self, operand: Estimate, tensor: Tensor) -> list[Tensor]:
        return self.run(lambda other: tensor if other is operand else other.value)

    def jumps(self, values: Sequence[Tensor]) -> list[Tensor | None]:
        """How far the results move if uncertain masks and indices fall the other way."""
        moves: list[Tensor | None] = [None] * len(values)
        for operand in self.operands:
            if is_inexact(operand.value.dtype) or operand.slack is None:
                continue
            chosen, ranking = operand.value, operand.ranking
            for end in _rivals(chosen, ranking) if ranking else ends(chosen, operand.slack):
                try:
                    others = self.run_with(operand, end)
                except Refusal:
                    continue  # An index out of range is no answer that a runtime could give.
                for i, (value, other) in enumerate(zip(values, others, strict=True)):
                    if value.shape == other.shape:
                        move, earlier = distance(other, value), moves[i]
                        moves[i] = move if earlier is None else torch.maximum(move, earlier)
        return moves


Rule = Callable[[Call], Sequence[Estimate | None]]


def ends(value: Tensor, radius: Tensor) -> tuple[Tensor, Tensor]:
    if is_inexact(value.dtype):
        return value - radius, value + radius
    if value.dtype == torch.bool:
        return value & (radius == 0), value | (radius > 0)
    step = radius.clamp(max=2**31).to(value.dtype)
    return value - step, value + step


def _rivals(indices: Tensor, ranking: Ranking) -> Iterator[Tensor]:
    """The indices, with each replaced in turn by every one that it ties with."""
    axis, keys, radius = ranking.axis, ranking.keys, ranking.radius
    lined_up = indices if axis is None else indices.movedim(axis, -1)
    chosen = lined_up.reshape(*keys.shape[:-1], -1).long()
    order = keys.argsort(dim=-1, stable=True)
    rank, key, own = (t.gather(-1, chosen) for t in (order.argsort(-1), keys, radius))
    for way in (-1, 1):
        for steps in range(1, min(keys.shape[-1], _MOST_RIVALS + 1)):
            rival = order.gather(-1, (rank + way * steps).clamp(0, keys.shape[-1] - 1))
            is_tied = ranking.ties(key, keys.gather(-1, rival), own + radius.gather(-1, rival))
            is_tied &= (rank + way * steps >= 0) & (rank + way * steps < keys.shape[-1])
            if not is_tied.any():
                break
            found = torch.where(is_tied, rival, chosen).reshape(lined_up.shape).to(indices.dtype)
            yield found if axis is None else found.movedim(-1, axis)


def stored_as(number: float, dtype: torch.dtype) -> float:
    stored = torch.tensor(number, dtype=torch.float64).to(dtype).item()
    return stored if math.isfinite(stored) else number


def tensors_of(result: Any) -> list[Tensor]:
    if isinstance(result, list | tuple):
        return [tensor for item in result for tensor in tensors_of(item)]
    return [result] if isinstance(result, Tensor) else []


def _estimates(values: Any) -> Iterator[Estimate]:
    for value in values:
        if isinstance(value, Estimate):
            yield value
        elif isinstance(value, list | tuple):
            yield from _estimates(value)


def _resolved(value: Any, pick: Callable[[Estimate], Tensor]) -> Any:
    if isinstance(value, Estimate):
        return pick(value)
    if isinstance(value, list | tuple):
        return [_resolved(item, pick) for item in value]
    if isinstance(value, torch.dtype):
        return widened(torch.empty(0, dtype=value)).dtype
    return value
