"""A loaded model, with the inputs that it expects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch

from runparity._api.cases import Vector
from runparity._base.dtypes import spell_dtype
from runparity._base.torch_internals import pytree

Tensors = dict[str, torch.Tensor]


class Size(NamedTuple):
    """A size that may vary. Those of one name are equal."""

    name: str
    low: int = 1
    high: int | None = None

    def allows(self, size: int) -> bool:
        return self.low <= size and (self.high is None or size <= self.high)

    def __str__(self) -> str:
        if self.high is not None:
            return f"{self.name} {self.low}..{self.high}"
        return self.name if self.low <= 1 else f"{self.name} {self.low}.."


@dataclass(frozen=True)
class Slot:
    """One tensor input. What is None is not known. An index lies from 0 up to `choices`.

    If it is `resizable`, the shape is that of an example, and binds only the rank.
    """

    name: str
    dtype: torch.dtype | None = None
    shape: Sequence[int | Size] | None = None
    optional: bool = False
    choices: int | None = None
    resizable: bool = False

    @property
    def takes_one_row(self) -> bool:
        rows = self.shape[0] if self.shape else None
        return self.resizable or (rows.allows(1) if isinstance(rows, Size) else rows == 1)

    def __str__(self) -> str:
        shape = "" if self.shape is None else f"[{', '.join(map(str, self.shape))}]"
        words = [self.name, f"{spell_dtype(self.dtype) if self.dtype else ''}{shape}"]
        return " ".join(filter(None, [*words, "(optional)" * self.optional]))


class Sample(NamedTuple):
    """`place` is for errors, and `counted` that of `Vector`. A batch may carry labels too.

    `remarks` say what was done to it, or is amiss with it, in words that other samples share.
    """

    name: str
    place: str
    tensors: Tensors
    counted: torch.Tensor | None = None
    is_batch: bool = False
    remarks: Sequence[str] = ()

    @property
    def rows(self) -> int:
        """0 unless it is a loader's batch, whose tensors all have as many."""
        rows = {len(tensor) for tensor in self.tensors.values() if tensor.dim()}
        return min(rows) if self.is_batch and len(rows) == 1 else 0


class Media(Protocol):
    """Turns the files that people have, such as images, into a model's tensors."""

    @property
    def suffixes(self) -> Sequence[str]: ...
    def reader(self, files: Sequence[Path]) -> Callable[[str, Path], Iterator[Sample]]: ...


@dataclass
class Model:
    """`arrange` turns tensors, in the order of `slots`, into a vector's inputs.

    Without slots the model takes any tensors, and with `takes_other_names` further named ones. An
    input in one of the dtypes `converts` is cast to `dtype`. `settings` are further keywords of the
    Case. `is_cast_in_part` says that a cast reached only the inputs, as `module` is a function.
    If a Case gave its vectors lazily, `examples` has the first, and `stream` yields them all.
    """

    module: Callable[..., Any]
    slots: list[Slot] | None
    examples: Sequence[Vector]
    arrange: Callable[[Tensors], Any]
    stream: Iterator[Vector] | None = field(default=None, kw_only=True)
    dtype: torch.dtype | None = None
    converts: set[torch.dtype] = field(default_factory=lambda: {torch.float32})
    keeps_example: bool = False
    is_cast_in_part: bool = False
    takes_other_names: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    # False for the encoder of a model that generates: the gates are on its text.
    has_gates: bool = True
    media: Media | None = None
    # What was done to the inputs.
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def cast_weights(module: torch.nn.Module, dtype: torch.dtype) -> None:
    """Not `to(dtype)`, which would also drop the imaginary part of a complex buffer."""
    module._apply(lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor)


def widening(module: torch.nn.Module, dtype: torch.dtype) -> torch.nn.Module:
    """Make a float32 model take the inputs of its narrowed form, to stand as `unquantised`."""

    def widen(_: object, args: Any, kwargs: Any) -> Any:
        return pytree.tree_map_only(
            torch.Tensor, lambda t: t.float() if t.dtype == dtype else t, (args, kwargs)
        )

    module.register_forward_pre_hook(widen, with_kwargs=True)
    return module


def slot_of(name: str, tensor: torch.Tensor) -> Slot:
    return Slot(name, tensor.dtype, tuple(tensor.shape))
