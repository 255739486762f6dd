"""The steps from tensors that are already paired to the next one."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from runparity._inside.file_tensors import FileTensor, Match, Range
from runparity._inside.tape import MOVING, Step, run


@dataclass(eq=False)
class Pin:
    """The value that later steps get in place of a step's own.

    Without a `match`, it is PyTorch's, and nobody knows what the file has. `doubt` is the size
    of the error that it would bring if the file went on with a slightly different tensor.
    """

    load: Callable[[], Tensor]
    match: Match | None = None
    doubt: float = 0.0
    # Not if the file's tensor differs from the model's, and nothing says why.
    is_sure: bool = False
    # An earlier form of the value that the file reads in its place, and that form's codes.
    forks: Sequence[FileTensor] = ()

    @property
    def tensor(self) -> FileTensor | None:
        return self.match.tensor if self.match else None


@dataclass(eq=False)
class Stretch:
    """`given` has the values that it starts from. Those without a pin are the model's inputs."""

    steps: Sequence[Step]
    given: Mapping[int, Tensor]
    pins: Mapping[int, Pin]
    # The given ones, and those of the steps as float PyTorch computes them.
    values: Mapping[int, Tensor]
    # Where the file quantises on the way, by step.
    ranges: Mapping[int, Range] = field(default_factory=dict)

    @classmethod
    def of(
        cls, steps: Sequence[Step], pins: Mapping[int, Pin], inputs: Mapping[int, Tensor]
    ) -> "Stretch":
        given = {**inputs, **{index: pin.load() for index, pin in pins.items()}}
        return cls(steps, given, pins, run(steps, given))

    @property
    def last(self) -> Step:
        return self.steps[-1]

    @property
    def own(self) -> Tensor:
        return self.values[self.last.index]

    @property
    def anchors(self) -> list[Step]:
        return [step for step in self.steps if step.is_anchor]

    @functools.cached_property
    def copies(self) -> set[int]:
        """The given values, and those that only move them."""
        found = set(self.given)
        for step in self.steps:
            if step.role in MOVING and found.issuperset(step.reads):
                found.add(step.index)
        return found

    def held(self, index: int, value: Tensor) -> Tensor:
        """As the file holds it. A computed value is only clipped, as noise decides its rounding."""
        if (found := self.ranges.get(index)) is None:
            return value
        return found.rounded(value) if index in self.copies else found.clipped(value)

    @functools.cached_property
    def expected(self) -> dict[int, Tensor]:
        """The values with the file's own ranges applied."""
        if self.ranges.keys() <= {self.last.index}:
            return {**self.values, self.last.index: self.held(self.last.index, self.own)}
        given = {index: self.held(index, value) for index, value in self.given.items()}
        return run(self.steps, given, lambda step, given: self.held(step.index, step(given)))

    def edited(self, edits: Mapping[int, Callable[[Mapping[int, Tensor]], Tensor]]) -> Tensor:
        """What is expected if some steps give other results, each from the values so far."""
        values, changed = dict(self.expected), set(edits)
        for step in self.steps:
            if edit := edits.get(step.index):
                values[step.index] = self.held(step.index, edit(values))
            elif changed.intersection(step.reads):
                changed.add(step.index)
                values[step.index] = self.held(step.index, step(step.operands(values)))
        return values[self.last.index]
