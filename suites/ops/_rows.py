"""Turns a row of data into a case."""

import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from runparity import Case, Rng, Vector, case
from runparity.kit.torch_internals import pytree

from ._dtypes import F32
from ._operands import CATEGORY_OF, Draw, Operand, Weight


@dataclass(frozen=True)
class Layer:
    """In place of a row's function: makes a module, whose weights are then drawn."""

    make: Callable[[], nn.Module]


class Call(nn.Module):
    """Calls a function with inputs and weights in the places of its operands."""

    def __init__(self, function: Callable[..., Any], arguments: Any, weights: list[Tensor]) -> None:
        super().__init__()
        self.function = function
        self.arguments = arguments
        self.weights = nn.ParameterList(nn.Parameter(w, requires_grad=False) for w in weights)

    def forward(self, *inputs: Tensor) -> Any:
        given, held = iter(inputs), iter(self.weights)

        def fill(operand: Operand) -> Tensor:
            return next(held if isinstance(operand, Weight) else given)

        args, kwargs = pytree.tree_map_only(Operand, fill, self.arguments)
        return self.function(*args, **kwargs)


@dataclass(frozen=True)
class Row:
    name: str
    tag: str
    function: Callable[..., Any] | Layer
    arguments: Any
    dtypes: tuple[str, ...]
    skip: Collection[str]

    def build(self, dtype: torch.dtype, only: str | None = None) -> Case:
        """With all its vectors, or only the one of that name."""
        skip = self.skip if only is None else CATEGORY_OF.keys() - {only}
        return _build(self.name, self.function, self.arguments, dtype, skip)


# Other suites derive rows from these.
DECLARED: list[Row] = []


@dataclass(frozen=True)
class Family:
    """Declares rows that share a tag."""

    tag: str

    def __call__(
        self,
        name: str,
        function: Callable[..., Any] | Layer,
        /,
        *args: Any,
        on: tuple[str, ...] = F32,
        skip: Collection[str] = (),
        **kwargs: Any,
    ) -> None:
        """Declare the call `function(*args, **kwargs)` as a case on the dtypes `on`.

        Operands become tensors, and other arguments stay constants. The case has every vector
        that an operand offers, but for those in `skip`, where PyTorch leaves the answer open.
        """
        if strangers := set(skip) - CATEGORY_OF.keys():
            raise ValueError(f"row {name!r} skips unknown vectors: {sorted(strangers)}")

        row = Row(name, self.tag, function, (args, kwargs), on, skip)
        DECLARED.append(row)

        @case(name=name, dtypes=on, tags=[self.tag])
        def build(dtype: torch.dtype) -> Case:
            return row.build(dtype)


def _build(
    name: str,
    function: Callable[..., Any] | Layer,
    arguments: Any,
    dtype: torch.dtype,
    skip: Collection[str],
) -> Case:
    operands = [leaf for leaf in pytree.tree_leaves(arguments) if isinstance(leaf, Operand)]
    inputs = [operand for operand in operands if not isinstance(operand, Weight)]
    weights = [operand for operand in operands if isinstance(operand, Weight)]
    offered = {vector for operand in inputs for vector in operand.vectors(dtype)}
    vectors = [
        Vector(vector, tuple(_draw(f"{name}/{vector}", inputs, vector, dtype)), category=category)
        for vector, category in CATEGORY_OF.items()
        if vector in offered and vector not in skip
    ]
    if isinstance(function, Layer):
        function = _rng(name).initialise(function.make().to(dtype))
    return Case(Call(function, arguments, _draw(name, weights, "ordinary", dtype)).eval(), vectors)


def _draw(
    label: str, operands: Collection[Operand], vector: str, dtype: torch.dtype
) -> list[Tensor]:
    rng, tensors, varied = _rng(label), [], 0
    for operand in operands:
        varies = vector in operand.vectors(dtype)
        tensors.append(operand.tensor(Draw(rng, vector if varies else "ordinary", dtype, varied)))
        varied += varies
    return tensors


def _rng(label: str) -> Rng:
    """A stream for each vector, so that adding a vector leaves the others as they were."""
    return Rng(zlib.crc32(label.encode()))
