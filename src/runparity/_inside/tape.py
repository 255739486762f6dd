"""One call of a model as a list of steps, any stretch of which can run again on other values."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from runparity._base.torch_internals import pytree

# A shift adds a constant tensor, and a factor multiplies by one. A view keeps the order of the
# elements, and a move only picks or reorders them. An opaque step has weights and is no
# known product, such as an LSTM. An output hands a value to the caller.
Role = Literal[
    "input",
    "product",
    "norm",
    "opaque",
    "shift",
    "factor",
    "pointwise",
    "view",
    "move",
    "other",
    "output",
]
ELEMENTWISE: frozenset[Role] = frozenset(("shift", "factor", "pointwise"))
MOVING: frozenset[Role] = frozenset(("view", "move"))


class Refusal(Exception):
    """One of the model's operators does not take values or types that it never had."""


@dataclass(frozen=True)
class Ref:
    """Stands for the result of a step, among the arguments of a later one."""

    index: int


@dataclass(eq=False)
class Step:
    index: int
    # The operator, in words. The steps that one operator was split into share it.
    kind: str
    role: Role
    function: Callable[..., Tensor]
    arguments: Sequence[Any]
    shape: torch.Size
    dtype: torch.dtype
    module: str = ""
    module_class: str = ""
    # Whether its module has no modules of its own.
    is_in_leaf: bool = False
    # Whether it is the first step of a product, a convolution or a norm.
    is_anchor: bool = False
    # Whether a rounding error in its operands could change its result by any amount.
    is_open: bool = False
    # Whether it follows from integer inputs alone, as a mask does.
    is_exact: bool = False
    # The layers, with their kinds, that computed its constants. A file may have folded them.
    folded: Mapping[str, str] = field(default_factory=dict)
    reads: list[int] = field(default_factory=list)
    readers: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.reads = list(dict.fromkeys(ref.index for ref in _refs(self.arguments)))

    @property
    def has_weights(self) -> bool:
        return any(isinstance(leaf, Tensor) for leaf in pytree.tree_leaves(list(self.arguments)))

    @property
    def title(self) -> str:
        """Its module's name, and its operator's too if the module has others."""
        is_alone = self.is_in_leaf or self.role == "norm" or (self.is_anchor and self.has_weights)
        return self.module if self.module and is_alone else f"{self.module} {self.kind}".strip()

    @property
    def channel_axis(self) -> int:
        return 1 if self.kind in ("convolution", "batch_norm", "group_norm") else -1

    def operands(self, values: Mapping[int, Tensor]) -> list[Any]:
        return [_filled(argument, values) for argument in self.arguments]

    def __call__(self, operands: Sequence[Any]) -> Tensor:
        try:
            return widened(self.function(*operands))
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            raise Refusal(f"{self.kind}: {error}") from error


# Computes a step from its operands, in place of the step itself.
Compute = Callable[[Step, list[Any]], Tensor]


class Tape:
    """`steps` are in the order they ran, by index. Only those that reach an output are kept."""

    def __init__(self, steps: Sequence[Step], inputs: Mapping[int, Tensor]) -> None:
        needed = {step.index for step in steps if step.role == "output"}
        for step in reversed(steps):
            needed.update(step.reads if step.index in needed else ())
        self.steps = {step.index: step for step in steps if step.index in needed}
        self.inputs = {index: widened(value) for index, value in inputs.items() if index in needed}
        self.outputs = [step for step in self.steps.values() if step.role == "output"]
        for step in self.steps.values():
            for index in step.reads:
                self.steps[index].readers.append(step.index)

    def behind(self, last: int, known: Container[int]) -> tuple[list[Step], list[int]]:
        """The steps that compute `last` from known values, in order, and those values."""
        found, sources, waiting = {last}, set(), [last]
        while waiting:
            for index in self.steps[waiting.pop()].reads:
                if index in known or index in self.inputs:
                    sources.add(index)
                elif index not in found:
                    found.add(index)
                    waiting.append(index)
        return [self.steps[index] for index in sorted(found)], sorted(sources)

    def play(self, compute: Compute = Step.__call__) -> Iterator[tuple[Step, dict[int, Tensor]]]:
        """Each step once it has run, with the values that are still to be read."""
        return self.resume(dict(self.inputs), -1, compute)

    def resume(
        self, values: dict[int, Tensor], after: int, compute: Compute = Step.__call__
    ) -> Iterator[tuple[Step, dict[int, Tensor]]]:
        for step in self.steps.values():
            if step.index > after and step.role != "input":
                values[step.index] = compute(step, step.operands(values))
                yield step, values
                for index in step.reads:
                    if self.steps[index].readers[-1] == step.index:
                        del values[index]


def run(
    steps: Iterable[Step], given: Mapping[int, Tensor], compute: Compute = Step.__call__
) -> dict[int, Tensor]:
    """The given values, and those of the steps."""
    values = dict(given)
    for step in steps:
        values[step.index] = compute(step, step.operands(values))
    return values


def widened(tensor: Tensor) -> Tensor:
    """Steps run in float32 at least, so that their own rounding is small beside a file's."""
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor


def _refs(argument: Any) -> Iterator[Ref]:
    if isinstance(argument, Ref):
        yield argument
    elif isinstance(argument, list | tuple):
        for item in argument:
            yield from _refs(item)


def _filled(argument: Any, values: Mapping[int, Tensor]) -> Any:
    if isinstance(argument, Ref):
        return values[argument.index]
    if isinstance(argument, list | tuple):
        return [_filled(item, values) for item in argument]
    return widened(argument) if isinstance(argument, Tensor) else argument
