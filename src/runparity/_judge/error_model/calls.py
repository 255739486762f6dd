"""One call of an operator, as the rules of error see it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from runparity._base.torch_internals import schema
from runparity._judge.error_model.estimates import Estimate, distance
from runparity._judge.error_model.formats import Format, is_inexact, widened

_SEQUENCES = (list, tuple)


class Refusal(Exception):
    """PyTorch raised on the arguments that a rule gave an operator."""


class NoFloat64Form(Exception):
    """A part of the program cannot be repeated in float64. Any other error here is our own."""


@dataclass
class Call:
    """`arguments` are by name, with an Estimate for each tensor. `results` are PyTorch's.

    Rules see no outcomes or rivals. The operands that have any are in `undecided`, by tensor.
    """

    operator: Any
    name: str
    arguments: dict[str, Any]
    results: Sequence[Tensor]
    form: Format
    undecided: Mapping[int, Estimate] = field(default_factory=dict)

    @classmethod
    def of(
        cls, operator: Any, arguments: dict[str, Any], results: Sequence[Tensor], form: Format
    ) -> Call:
        operands = _estimates(arguments.values())
        undecided = {id(x.stored): x for x in operands if x.outcomes or x.rivals}
        call = cls(operator, operator.overloadpacket.__name__, arguments, results, form, undecided)
        return call._changed(lambda x: replace(x, outcomes=(), rivals=None)) if undecided else call

    def settled(self, outcomes: Mapping[int, Estimate]) -> Call:
        """The call with one outcome in place of each of those operands."""
        stored = {
            key: outcome.value.to(held.dtype)
            for key, outcome in outcomes.items()
            if (held := self.undecided[key].stored) is not None
        }

        def settle(x: Estimate) -> Estimate:
            if (key := id(x.stored)) not in outcomes:
                return x
            return replace(outcomes[key], stored=stored[key], history=x.history, grid=x.grid)

        return self._changed(settle)

    def _changed(self, change: Callable[[Estimate], Estimate]) -> Call:
        def changed(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [changed(item) for item in value]
            return change(value) if isinstance(value, Estimate) else value

        return replace(self, arguments={k: changed(v) for k, v in self.arguments.items()})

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
            for end in self._other_choices(operand, operand.slack):
                try:
                    others = self.run_with(operand, end)
                except Refusal:
                    continue  # An index out of range is no answer that a runtime could give.
                for i, (value, other) in enumerate(zip(values, others, strict=True)):
                    if value.shape == other.shape:
                        move, earlier = distance(other, value), moves[i]
                        if operand.slack.isinf().any():
                            move = move.masked_fill(move > 0, math.inf)  # Not all were tried.
                        moves[i] = move if earlier is None else torch.maximum(move, earlier)
        return moves

    def rival_results(self) -> Iterator[Tensor]:
        """The first result, with each rival of an operand in turn."""
        for operand in self.operands:
            whole = self.undecided.get(id(operand.stored))
            for rival in whole.rivals() if whole and whole.rivals else ():
                yield self.run_with(operand, rival)[0]

    def _other_choices(self, operand: Estimate, slack: Tensor) -> Iterator[Tensor]:
        whole = self.undecided.get(id(operand.stored))
        if whole and whole.rivals:
            yield from whole.rivals()
        elif whole and all(outcome.is_certain for outcome in whole.outcomes):
            yield from (outcome.value for outcome in whole.outcomes)
        else:
            yield from ends(operand.value, slack)


Rule = Callable[[Call], Sequence[Estimate | None]]


def ends(value: Tensor, radius: Tensor) -> tuple[Tensor, Tensor]:
    if is_inexact(value.dtype):
        return value - radius, value + radius
    if value.dtype == torch.bool:
        return value & (radius == 0), value | (radius > 0)
    step = radius.clamp(max=2**31).to(value.dtype)
    return value - step, value + step


def named_arguments(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(argument_names(operator), args, strict=False)) | kwargs


@cache
def argument_names(operator: Any) -> list[str]:
    return [argument.name for argument in schema(operator).arguments]


@cache
def without_mutation(func: Any) -> Any:
    """The operator that returns what an in-place or out= one writes."""
    name, names = func.overloadpacket.__name__, [n for n in argument_names(func) if n != "out"]
    if not schema(func).is_mutable or not (name.endswith("_") or "out" in argument_names(func)):
        return None
    packet = getattr(getattr(torch.ops, func.namespace), name.removesuffix("_"), None)
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    kinds = [str(a.type) for a in schema(func).arguments if a.name != "out"]
    for overload in overloads:
        if (
            argument_names(overload) == names
            and [str(a.type) for a in schema(overload).arguments] == kinds
        ):
            return overload
    return None


def written_by(func: Any, arguments: dict[str, Any]) -> list[Tensor]:
    """What an operator changes on the side. Batch norm's schema does not own up to it."""
    names = ["running_mean", "running_var"] if arguments.get("training") else []
    if schema(func).is_mutable:
        names = [a.name for a in schema(func).arguments if a.alias_info and a.alias_info.is_write]
    return tensors_of([arguments.get(name) for name in names])


def stored_as(number: float, dtype: torch.dtype) -> float:
    stored = torch.tensor(number, dtype=torch.float64).to(dtype).item()
    return stored if math.isfinite(stored) else number


def tensors_of(result: Any) -> list[Tensor]:
    found: list[Tensor] = []
    for item in result if isinstance(result, _SEQUENCES) else [result]:
        if isinstance(item, _SEQUENCES):
            found += tensors_of(item)
        elif type(item) is not int and isinstance(item, Tensor):  # Sizes are many, and this is hot.
            found.append(item)
    return found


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
