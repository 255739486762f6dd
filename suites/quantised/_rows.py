"""Turns a row of data into a case for each of its flows."""

import unittest
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from torch import Tensor, nn

from runparity import Case, Rng, case

from ._inputs import Input, draw, vectors

Batches = Sequence[tuple[Tensor, ...]]
_CALIBRATION_BATCHES = 4


class Flow(Protocol):
    """One way to quantise a model."""

    @property
    def name(self) -> str: ...

    @property
    def tags(self) -> Sequence[str]: ...

    def quantise(self, model: nn.Module, batches: Batches, operators: Sequence[str]) -> nn.Module:
        """Return a quantised copy, or raise `NotQuantised` if one of `operators` is left out."""


class NotQuantised(Exception):
    """A quantiser skips what it does not know in silence, and the row would then test nothing."""


@dataclass(frozen=True)
class Family:
    """Declares rows that share a tag."""

    tag: str

    def __call__(
        self,
        name: str,
        make: Callable[[], nn.Module],
        *inputs: Input,
        by: Sequence[Flow],
        of: str,
    ) -> None:
        """Declare `NAME_FLOW` for each flow. `of` names the operators that must be quantised."""
        for flow in by:
            self._declare(name, make, inputs, flow, of.split())

    def _declare(
        self,
        name: str,
        make: Callable[[], nn.Module],
        inputs: Sequence[Input],
        flow: Flow,
        operators: Sequence[str],
    ) -> None:
        @case(name=f"{name}_{flow.name}", tags=[self.tag, *flow.tags])
        def build() -> Case:
            # Seeded without the flow, so that the flows of a row quantise the same model.
            rng = Rng(zlib.crc32(name.encode()))
            model = rng.initialise(make())
            batches = [draw(inputs, rng) for _ in range(_CALIBRATION_BATCHES)]
            quantised = flow.quantise(model, batches, operators)
            return Case(quantised, vectors(inputs, rng), unquantised=model)


def needed(module: str) -> Any:
    """Import a quantiser only when a case is built, since that takes seconds."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        cure = f"pip install {module.partition('.')[0]}"
        raise unittest.SkipTest(f"this case's quantiser needs {error.name}: {cure}") from None
