"""Turns a row of data into a case, with a further one for each of its variations."""

import inspect
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runparity import Case, Rng, Vector, case
from runparity.kit.torch_internals import pytree

from ._operands import EQUAL, UNEQUAL, USUAL, Operand

Function = Callable[..., Any]
VARIATIONS = {
    "unequal": "every axis has another size",
    "given": "the constants are inputs",
    "channels_last": "images are in that memory format",
    "negated": "the inputs have the other sign",
    "exposed": "what goes through `tap` is an output too",
    "reused": "what goes through `tap` has a second reader",
}
_CALLS_WITH_STATE = 3
# By row: makes its case in one variation. A profile derives float16 rows from these.
BUILDERS: dict[str, Callable[[str], Case]] = {}


def conv(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """It keeps the image's size."""
    return F.conv2d(x, weight, bias, padding=weight.shape[-1] // 2)


class Pattern(nn.Module):
    """Calls a function with inputs and weights by name, and with `tap` if it takes that."""

    def __init__(self, function: Function, inputs: Sequence[str], variation: str) -> None:
        super().__init__()
        self.function, self.inputs, self.variation = function, inputs, variation
        self.names = list(inspect.signature(function).parameters)

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        tapped: list[Tensor] = []

        def tap(value: Tensor) -> Tensor:
            if self.variation in ("exposed", "reused"):
                tapped.append(value if self.variation == "exposed" else value.abs())
            return value

        known = {"tap": tap, **dict(zip(self.inputs, inputs, strict=True))}
        result = self.function(*(known[n] if n in known else getattr(self, n) for n in self.names))
        return [*pytree.tree_leaves(result), *tapped]


@dataclass(frozen=True)
class Family:
    """Declares rows that share a tag, and aim at the same passes."""

    tag: str
    passes: str = ""

    def aiming_at(self, passes: str) -> "Family":
        return replace(self, passes=passes)

    def __call__(self, name: str, function: Function, vary: str = "", **operands: Operand) -> None:
        """`vary` names variations. `operands` replace the usual ones of those names."""
        names = [each for each in inspect.signature(function).parameters if each != "tap"]
        used = {each: (USUAL | operands)[each] for each in names}
        if strangers := {*vary.split()} - VARIATIONS.keys():
            raise ValueError(f"row {name!r} has unknown variations: {sorted(strangers)}")
        params = {label: {"variation": label} for label in ("", *vary.split())}
        BUILDERS[name] = partial(_build, name, function, used)

        @case(name=name, dtypes=["float32"], params=params, tags=[self.tag, *self.passes.split()])
        def build(dtype: torch.dtype, variation: str) -> Case:
            return _build(name, function, used, variation)


def _build(name: str, function: Function, operands: Mapping[str, Operand], variation: str) -> Case:
    rng, sizes = Rng(zlib.crc32(name.encode())), UNEQUAL if variation == "unequal" else EQUAL
    roles = ("input", "parameter") if variation == "given" else ("input",)
    inputs = [each for each, operand in operands.items() if operand.role in roles]
    module = Pattern(function, inputs, variation)
    for each, operand in operands.items():
        if operand.role == "buffer":
            module.register_buffer(each, operand.draw(rng, sizes))
        elif each not in inputs:
            module.register_parameter(each, nn.Parameter(operand.draw(rng, sizes), False))

    def draw(each: str) -> Tensor:
        tensor = operands[each].draw(rng, sizes)
        tensor = -tensor if variation == "negated" else tensor
        is_laid_out = variation == "channels_last" and tensor.dim() == 4
        return tensor.contiguous(memory_format=torch.channels_last) if is_laid_out else tensor

    count = _CALLS_WITH_STATE if any(True for _ in module.buffers()) else 1
    calls = [tuple(map(draw, inputs)) for _ in range(count)]
    return Case(module.eval(), [Vector("ordinary", calls=calls)])
